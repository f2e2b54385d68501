"""Where the last conversation on this branch ended, and what it left to do."""

from typing import NamedTuple

from backstory.context import Context
from backstory.conversations.conversation import Conversation, latest_conversations
from backstory.conversations.turns import Turn
from backstory.model import Filter, Reply
from backstory.replies import without_nulls
from backstory.text.excerpts import shorten
from backstory.text.gist import gist_line
from backstory.text.times import day_of
from backstory.text.tokens import estimate_tokens

# Of what was asked, and of how it ended. They are tried in turn until the text fits.
_CHARACTERS = ((120, 280), (100, 200), (50, 80))
_MOST_TASKS = 5


class Ending(NamedTuple):
    text: str
    turns: list[Reply]
    left: list[str]
    thread: str


def last_conversation(context: Context, where: Filter, tokens: int) -> Ending | None:
    """Of one's own conversations. None if there is none, or no room for it."""
    if not (conversation := _last(context, where)):
        return None
    opening, last = conversation.goal, conversation.last_exchange
    named = {"It began": opening, "Last asked": last.prompt, "It ended": last.closing}
    if opening and last.prompt and last.prompt.id == opening.id:
        del named["Last asked"]
    if opening and last.closing and last.closing.id == opening.id:
        del named["It began"]
    branch = _branch_of(conversation)
    on_branch = f" on {branch[:60]}" if branch else ""
    heading = f"## Last conversation{on_branch} ({day_of(conversation.entry.timestamp)})"
    for asked, ended in _CHARACTERS:
        replies = {
            lead: _turn(turn, context.personal.source, ended if lead == "It ended" else asked)
            for lead, turn in named.items()
            if turn
        }
        lines = [f"- #{turn['id']} {lead}: {turn['content']}" for lead, turn in replies.items()]
        tasks = [shorten(task, asked) for task in conversation.left_to_do[:_MOST_TASKS]]
        text = "\n".join([heading, *lines, *(f"- Left to do: {task}" for task in tasks)])
        if estimate_tokens(text) <= tokens:
            return Ending(text, list(replies.values()), tasks, conversation.thread)
    return None


def _last(context: Context, where: Filter) -> Conversation | None:
    """The newest, unless it is known to be of another branch and this one has had its own."""
    store, repository = context.personal.store, context.projects.repository
    here = context.projects.current
    found = latest_conversations(store, where, 1)
    if found and _branch_of(found[0]) and repository and here and here.name in where.projects:
        branch = repository.branch()
        found = (branch and latest_conversations(store, where, 1, branch)) or found
    return next(iter(found), None)


def _branch_of(conversation: Conversation) -> str:
    return str((conversation.entry.metadata or {}).get("branch") or "")


def _turn(turn: Turn, source: str, most: int) -> Reply:
    whole = " ".join(turn.text.split())
    line = whole if len(whole) <= most else gist_line(turn.text, most)
    return without_nulls(
        {
            "id": turn.id,
            "role": turn.entry.role,
            "timestamp": turn.entry.timestamp,
            "content": line,
            "truncated": line != whole or None,
            "source": source,
        }
    )
