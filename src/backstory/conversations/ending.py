"""Where the last conversation on this branch ended, and what it left to do."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from backstory.checkout.git import ask_git
from backstory.context import Context
from backstory.model import Entry, Filter, Reply
from backstory.replies import without_nulls
from backstory.store import Store
from backstory.text.times import day_of
from backstory.text.tokens import estimate_tokens

# Of what was asked, and of how it ended. They are tried in turn until the text fits.
_CHARACTERS = ((160, 400), (100, 200), (50, 80))
_MOST_TASKS = 5

# Tools that write a whole list of tasks, and Claude Code's two that change one task.
_LIST_TOOLS = ("TodoWrite", "todo_write", "write_todos", "update_plan")
_TASK_TOOLS = ("TaskCreate", "TaskUpdate")
_CALLS = 200
_LISTED_TASK = re.compile(r"\{[^{}]*\}")
_CREATED_TASK = re.compile(r"^Task #(\w+) created successfully: (.+)", re.MULTILINE)
_FIELD = re.compile(r"^(taskId|status): (\w+)", re.MULTILINE)
_OPEN = ("pending", "in_progress")

_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_ITEM = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+(.+)")
_UNCHECKED = re.compile(r"\s*[-*]\s+\[ \]\s+(.+)")
_LEFT = re.compile(
    r"""\b(?: next\ steps? | to-?dos?: | to\ do: | left\ to\ do | what['’]s\ left
           | remaining(?:\ work|\ steps|\ tasks|\ items|:) | remains?\ to | what\ remains
           | still\ (?:to\ do|to\ be|needs?|needed|open|missing|left|outstanding|ha(?:ve|s)\ to)
           | (?:is|are|have|has)\ not\ yet | (?:is|are|have|has)(?:\ not|n['’]t)\ (?:\w+\ ){1,6}yet
           | (?:you|we)(?:['’]ll|\ will)\ need\ to )(?!\w)
      | ^\W*(?:next|to-?do|remaining|follow-ups?|outstanding|not\ (?:yet\ )?done)\W*(?:[:,]|$)""",
    re.IGNORECASE | re.VERBOSE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")


class Ending(NamedTuple):
    text: str
    turns: list[Reply]
    left: list[str]


def last_conversation(context: Context, where: Filter, tokens: int) -> Ending | None:
    """Of one's own conversations. None if there is none, or no room for it."""
    store, repository = context.personal.store, context.projects.repository
    here = context.projects.current
    is_here = here is not None and here.name in where.projects
    branch = (
        ask_git(repository.root, "branch", "--show-current") if repository and is_here else None
    )
    last_id = store.recollections.last_turn(where, branch or None)
    if last_id is None or (last := store.entries.get(last_id)) is None:
        return None
    prompt, closing = store.threads.exchanges([last_id])[last_id]
    opening = next(iter(store.recollections.openings(replace(where, thread=last.thread), 1)), None)
    named = {"It began": opening, "Last asked": prompt != opening and prompt, "It ended": closing}
    if closing == opening:
        del named["It began"]
    entries = store.entries.get_many([number for number in named.values() if number])
    turns = {lead: entries[number] for lead, number in named.items() if number in entries}
    left = _open_tasks(store, last.thread or "")
    if "It ended" in turns:
        left = left or _left_in(turns["It ended"].content)
    else:
        left.insert(0, "the last request, which got no answer")
    on_branch = f" on {branch[:60]}" if branch and "branch" in (last.metadata or {}) else ""
    heading = f"## Last conversation{on_branch} ({day_of(last.timestamp)})"
    source = context.personal.source
    for asked, ended in _CHARACTERS:
        replies = {
            lead: _turn(turn, source, ended if lead == "It ended" else asked)
            for lead, turn in turns.items()
        }
        lines = [f"- #{turn['id']} {lead}: {turn['content']}" for lead, turn in replies.items()]
        tasks = [one_line(task, asked) for task in left[:_MOST_TASKS]]
        text = "\n".join([heading, *lines, *(f"- Left to do: {task}" for task in tasks)])
        if estimate_tokens(text) <= tokens:
            return Ending(text, list(replies.values()), tasks)
    return None


def one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    if len(line) <= most:
        return line
    cut = line[:most]
    return f"{cut.rpartition(' ')[0] if ' ' in cut[-30:] else cut}…"


def _turn(turn: Entry, source: str, most: int) -> Reply:
    line = one_line(turn.content, most)
    return without_nulls(
        {
            "id": turn.id,
            "role": turn.role,
            "timestamp": turn.timestamp,
            "content": line,
            "truncated": line != " ".join(turn.content.split()) or None,
            "source": source,
        }
    )


def _open_tasks(store: Store, thread: str) -> list[str]:
    """What the agent's own list of tasks still held."""
    ids = store.recollections.calls(thread, (*_LIST_TOOLS, *_TASK_TOOLS), _CALLS)
    calls = store.entries.get_many(ids)
    tasks: dict[str, str] = {}
    for text in (calls[number].content for number in ids if number in calls):
        if not text.startswith(_TASK_TOOLS):
            tasks = {task: task for task in _listed_tasks(text)}
        elif created := _CREATED_TASK.search(text):
            tasks[created[1]] = created[2]
        elif (fields := dict(_FIELD.findall(text))).get("status", _OPEN[0]) not in _OPEN:
            tasks.pop(fields.get("taskId", ""), None)
    return list(tasks.values())


def _listed_tasks(call: str) -> Iterator[str]:
    """Task by task, since a long call is stored with its middle cut out."""
    for text in _LISTED_TASK.findall(call):
        with suppress(ValueError):
            task = json.loads(text)
            name = task.get("content") or task.get("step") or task.get("description")
            if name and task.get("status") in _OPEN:
                yield str(name)


def _left_in(reply: str) -> list[str]:
    """Unchecked boxes, what is said to remain, and a question that awaits its answer."""
    lines = [line for line in _CODE.sub("", reply).replace("**", "").splitlines() if line.strip()]
    left: list[str] = []
    in_list = False
    for line in lines:
        item = _ITEM.match(line)
        if box := _UNCHECKED.match(line):
            left.append(box[1])
        elif item and in_list:
            left.append(item[1])
        else:
            sentences = _SENTENCE_END.split(item[1] if item else line.strip())
            said = [sentence for sentence in sentences if _LEFT.search(sentence)]
            is_heading = line.lstrip().startswith("#") or line.rstrip().endswith(":")
            in_list = bool(said) and (is_heading or len(line.split()) <= 2)
            left += [] if in_list else said
    if lines and lines[-1].rstrip().endswith(("?", "？")):
        question = _SENTENCE_END.split(lines[-1].strip())[-1]
        left += [] if question in left else [f"an answer to “{question}”"]
    return left
