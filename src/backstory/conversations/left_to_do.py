"""What a conversation left to do."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from backstory.model import Entry
from backstory.store import Store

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


def open_tasks(store: Store, turn: Entry) -> list[str]:
    """What the agent's own list of tasks still held."""
    ids = store.conversations.calls(turn, (*_LIST_TOOLS, *_TASK_TOOLS), _CALLS)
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


def left_in(reply: str) -> list[str]:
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
