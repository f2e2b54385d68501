"""The one gate out: whether text may reach a team's folder or journal."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from backstory.context import Context
from backstory.entries import clashes, records
from backstory.entries.sharing import is_private
from backstory.errors import PermissionDenied
from backstory.model import Draft, Entry, Fields, Version
from backstory.projects.lookup import Project
from backstory.projects.split import is_in_doubt
from backstory.status.landing import branch_of
from backstory.status.status import landing_of

# Work that could not be checked in time counts as landed, so the gate does not hurry.
_LANDING_SECONDS = 600.0


class ShareRefusal(NamedTuple):
    reason: str
    # Whether the person chose this, by a tag or a move. The rest is inferred, and can be wrong.
    is_chosen: bool = False
    # For work that has not landed: "unmerged", "abandoned" or "reverted".
    landing: str | None = None


PRIVATE = ShareRefusal("It is tagged private.", is_chosen=True)
MOVED = ShareRefusal("It belongs to another project.", is_chosen=True)
IN_DOUBT = ShareRefusal(
    "Its project looks like several that were joined. `backstory projects split` parts them."
)


def refusals(
    context: Context, entries: Sequence[Fields], project: Project | None = None
) -> list[ShareRefusal | None]:
    """For each entry, why it may not reach the team, or None. `project` is that of a folder."""
    store = context.personal.store
    # A write straight into a team's journal has no checkout to be judged by.
    stored = [entry for entry in entries if isinstance(entry, Entry)]
    doubtful = {name for name in {e.project for e in stored} if name and is_in_doubt(store, name)}
    statuses = landing_of(replace(context, marking_seconds=_LANDING_SECONDS), stored)
    landings = {entry.id: status.landing for entry, status in zip(stored, statuses, strict=True)}

    def refusal(entry: Fields) -> ShareRefusal | None:
        if is_private(entry.tags):
            return PRIVATE
        if project and entry.project not in project.names:
            return MOVED
        if entry.project in doubtful:
            return IN_DOUBT
        if isinstance(entry, Entry) and (landing := landings[entry.id]):
            branch = f", on {landing.branch}" if landing.branch else ""
            return ShareRefusal(f"Its work is {landing.state}{branch}.", landing=landing.state)
        return None

    return [*map(refusal, entries)]


def without_lost_file(context: Context, entry: Entry) -> Entry:
    """For a request to share again. A discarded file does not count against this branch's note."""
    repository, branch = context.projects.repository, branch_of(entry)
    is_own = repository and branch and branch == repository.branch()
    return replace(entry, sharing=None) if is_own else entry


def refusal_of_write(context: Context, fields: Fields, source: str | None = None) -> str | None:
    """Why these fields, or their earlier versions, may not be written, if to a team's journal."""
    history = fields.history if isinstance(fields, Draft) else ()
    tags = (*fields.tags, *(tag for old in history for tag in old.fields.get("tags", ())))
    refusal = refusals(context, [Fields(content="", tags=tags)])[0] if tags else None
    if refusal and (context.is_team(source) or context.personal.store.access_tokens.all()):
        return f"This is a team journal, and the whole team can read it. {refusal.reason}"
    return None


def require_shareable(context: Context, tags: Iterable[str], source: str | None = None) -> None:
    if reason := refusal_of_write(context, Fields(content="", tags=tuple(tags)), source):
        raise PermissionDenied(reason, "Keep it in your own journal.")


def shareable_rivals(entry: Entry, history: Sequence[Version]) -> list[clashes.Rival]:
    """The losing edits that may go along with a note: none whose text was ever private."""
    private = {
        old.fields.get("content") for old in history if is_private(old.fields.get("tags", ()))
    }
    private.discard(entry.content)
    return [
        rival
        for rival in clashes.rivals_of(records.fields_of(entry), history)
        if rival.fields["content"] not in private and not is_private(rival.fields["tags"])
    ]
