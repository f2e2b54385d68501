"""The entries of a reply of `why`: a commit, a turn of a conversation, or a note."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from backstory import limits
from backstory.checkout.git import Commit
from backstory.checkout.repository import Repository, why_unreadable
from backstory.context import Context
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput
from backstory.ingest.commits import is_erased
from backstory.model import Entry, Filter, Reply
from backstory.parameters import storable
from backstory.replies import entry_reply, without_nulls
from backstory.search.filters import filter_of
from backstory.search.hits import CONTENT_CHARACTERS, dated_id
from backstory.search.later import taking_up
from backstory.status.status import Status, landing_of, status_fields
from backstory.text.excerpts import excerpt
from backstory.text.times import stamp
from backstory.why.ties import Tie

_LINE_CHARACTERS = 200
# The reason for a commit is in its body, so it gets more room than a search's hit.
_COMMIT_CHARACTERS = 1_500
FILES_SHOWN = 8
_NOT_SHOWN = ("uuid", "version", "score", "match", "confidence")


class TurnReason(NamedTuple):
    """The turn that stands for an exchange."""

    entry: Entry
    status: Status
    # "closing" or "prompt". None if only the tool call is known.
    kind: str | None
    asked: Entry | None = None


def repository_of(context: Context) -> Repository:
    if repository := context.projects.repository:
        return repository
    folder = context.projects.folder
    raise why_unreadable(folder) or InvalidInput(
        f"{folder} is not in a git repository.",
        "Ask from inside a checkout. Outside one, search with --file.",
    )


def commit_entry(context: Context, where: Filter, commit: Commit, path: str) -> Entry:
    """A commit that was never read into the journal is taken from git, with an id of 0."""
    entries = context.personal.store.entries
    ids = entries.commits_starting(commit.hash, replace(where, include_superseded=True))
    if own := [one for one in entries.get_many(ids).values() if one.source_id == commit.hash]:
        return own[0]
    is_withheld = is_erased(context, commit.hash)
    return Entry(
        id=0,
        content="" if is_withheld else _cleaned(context, commit.message),
        content_type="commit",
        entry_type="development_note",
        is_personal=False,
        timestamp=stamp(datetime.fromtimestamp(min(commit.seconds, 2**33), UTC)),
        author=None if is_withheld else commit.author,
        source_id=commit.hash,
        files=(path,) if path else (),
    )


def turn_of(context: Context, tie: Tie) -> TurnReason:
    """How the exchange ended in which a call was made."""
    store = context.personal.store
    ends = store.conversations.exchanges([tie.call.id]).get(tie.call.id, (None, None))
    turns = store.entries.get_many([*filter(None, ends)])
    asked, ended = (turns.get(number or 0) for number in ends)
    turn = ended or asked or tie.call
    kind = "closing" if ended else "prompt" if asked else None
    return TurnReason(turn, landing_of(context, [turn])[0], kind, asked if ended else None)


def turn_reply(context: Context, turn: TurnReason, full: bool) -> Reply:
    """Every turn that `why` shows is rendered here."""
    asked = turn.asked and {"id": turn.asked.id, **_content(turn.asked, full)}
    fields: Reply = {"turn": turn.kind, "exchange": asked and {"asked": asked}}
    if turn.kind == "closing":
        later = taking_up(context.personal, turn.entry, filter_of(context, {}))
        fields["revisitedBy"] = dated_id(later[0]) if later else None
    return reason_reply(turn.entry, context.personal.source, turn.status, full) | trimmed(fields)


def reason_reply(entry: Entry, source: str, status: Status, full: bool) -> Reply:
    reply = entry_reply(entry) | {"id": entry.id or None, "source": source if entry.id else None}
    if not full and len(entry.files) > FILES_SHOWN:
        reply |= {"files": list(entry.files[:FILES_SHOWN]), "fileCount": len(entry.files)}
    return trimmed(reply | _content(entry, full) | status_fields(status))


def trimmed(reply: Reply) -> Reply:
    return {name: value for name, value in without_nulls(reply).items() if name not in _NOT_SHOWN}


def shown_line(context: Context, line: str) -> str | None:
    return _cleaned(context, line).strip()[:_LINE_CHARACTERS] or None


def _content(entry: Entry, full: bool) -> Reply:
    most = _COMMIT_CHARACTERS if entry.content_type == "commit" else CONTENT_CHARACTERS
    return {"content": entry.content} if full else excerpt(entry.content, most)


def _cleaned(context: Context, text: str) -> str:
    """Text from git is redacted as if it were stored, but it is never refused."""
    return str(Cleaner(context.redact).scrub(storable(text[: limits.CONTENT_CHARACTERS])))
