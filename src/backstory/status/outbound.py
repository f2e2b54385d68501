"""The one gate out: whether text may reach a team's folder or journal."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from backstory.checkout.git import ask_git
from backstory.context import Context
from backstory.entries import clashes, records
from backstory.entries.sharing import FOLDER, is_private, last_synced, original_of
from backstory.errors import PermissionDenied
from backstory.model import Draft, Entry, Fields, Version
from backstory.projects.lookup import Project
from backstory.projects.split import is_in_doubt
from backstory.status.landing import Landing, branch_of
from backstory.status.status import landing_of
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.store.erasure import EDITS

# Work that could not be checked in time counts as landed, so the gate does not hurry.
_LANDING_SECONDS = 600.0
_TEXT_FIELDS = ("content", "title", "tags", "files", "metadata")


class ShareRefusal(NamedTuple):
    reason: str
    # Whether the person chose this, by a tag or a move. The rest is inferred, and can be wrong.
    is_chosen: bool = False
    # For work that has not landed: "unmerged", "abandoned" or "reverted".
    landing: str | None = None
    # Whether that work is only an edit, so that what the team has already may stay.
    is_of_edit: bool = False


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
    # Edits come first, so that an entry's own work has the last word.
    edits = _edits_in_effect(context, stored)
    works = [*map(_with_branch, (*edits, *stored))]
    statuses = landing_of(replace(context, marking_seconds=_LANDING_SECONDS), works)
    in_progress = cache(partial(_work_in_progress, context))
    landings = {}
    for place, (work, status) in enumerate(zip(works, statuses, strict=True)):
        landing, branch = status.landing, branch_of(work)
        if not landing and branch and (_position(work).get("commit"), branch) in in_progress():
            landing = Landing("unmerged", branch)
        if landing:
            landings[work.id] = landing, place < len(edits)

    def refusal(entry: Fields) -> ShareRefusal | None:
        if is_private(entry.tags):
            return PRIVATE
        if project and entry.project not in project.names:
            return MOVED
        if entry.project in doubtful:
            return IN_DOUBT
        if isinstance(entry, Entry) and entry.id in landings:
            landing, is_of_edit = landings[entry.id]
            branch = f", on {landing.branch}" if landing.branch else ""
            reason = f"{'An edit of it' if is_of_edit else 'Its work'} is {landing.state}{branch}."
            return ShareRefusal(reason, landing=landing.state, is_of_edit=is_of_edit)
        return None

    return [*map(refusal, entries)]


def _with_branch(work: Entry) -> Entry:
    """Work on a detached HEAD is judged as a branch of its own."""
    if branch_of(work) or not (commit := _position(work).get("commit")):
        return work
    position = {"branch": f"detached {commit[:7]}", "commit": commit}
    return replace(work, auto_context=json.dumps(position))


def _position(work: Entry) -> dict[str, str]:
    return {name: str(value) for name, value in (decoded(work.auto_context, dict) or {}).items()}


def _work_in_progress(context: Context) -> set[tuple[str | None, str]]:
    """The commit and branch of each other worktree that has changes to commit."""
    repository = context.projects.repository
    if not repository or not repository.head() or len(worktrees := repository.worktrees()) < 2:
        return set()
    landed = (repository.branch(), *repository.refs().defaults)
    return {
        (commit, branch)
        for folder, commit, branch in worktrees
        if branch not in landed
        and Path(folder).is_dir()
        and ask_git(Path(folder), "status", "--porcelain")
    }


def note_edit(store: Store, entry: Entry, position: Mapping[str, str]) -> None:
    """Record the branch and commit at which the edit was made that has just been stored."""
    if entry.content_type == "note" and not original_of(entry):
        name = EDITS + entry.uuid
        edits = json.loads(store.metadata.get(name) or "{}")
        store.metadata.set(name, json.dumps(edits | {entry.updated_at: position}))


def note_filed(store: Store, entry: Entry) -> None:
    """Once a note's file is written, its edits have landed wherever that file is."""
    if edits := json.loads(store.metadata.get(name := EDITS + entry.uuid) or "{}"):
        store.metadata.set(
            name, json.dumps({at: one | {"filed": True} for at, one in edits.items()})
        )


def _edits_in_effect(context: Context, entries: Sequence[Entry]) -> list[Entry]:
    """Each recorded edit that gave a field its present value, as if it had made the entry."""
    store, repository = context.personal.store, context.projects.repository
    edited = {EDITS + entry.uuid: entry for entry in entries if entry.version > 1}
    found = []
    for name, stored in store.metadata.get_many([*edited]).items() if edited else ():
        entry, positions = edited[name], json.loads(stored)
        # As stored, since a caller may have left out its metadata and its file.
        current = records.snapshot(whole := records.require(store, entry.id, deleted_too=True))
        last = last_synced(whole, FOLDER)
        if repository and last and (repository.root / FOLDER / last.file).exists():
            positions = {at: one for at, one in positions.items() if "filed" not in one}
        unchanged = {key: current[key] for key in _TEXT_FIELDS if current.get(key)}
        history = [(old.replaced_at, old.fields) for old in clashes.history_of(store, entry)]
        # Where the version before an edit was erased, that edit may have changed anything.
        for at in positions.keys() - dict(history).keys():
            history.insert(sum(other < at for other, _ in history), (at, {}))
        for at, before in reversed(history):
            same = {key: value for key, value in unchanged.items() if before.get(key) == value}
            if same != unchanged and (position := positions.get(at)):
                where: dict[str, Any] = {"auto_context": json.dumps(position), "timestamp": at}
                found.append(replace(entry, sharing=None, metadata=None, **where))
            unchanged = same
    return found


def without_lost_file(context: Context, entry: Entry) -> Entry:
    """For a request to share again. A discarded file does not count against this branch's note."""
    repository, branch = context.projects.repository, branch_of(entry)
    is_own = repository and branch and branch == repository.branch()
    return replace(entry, sharing=None) if is_own else entry


def refusal_of_write(context: Context, fields: Fields, source: str | None = None) -> str | None:
    """Why these fields, or their earlier versions, may not be written, if to a team's journal."""
    history = fields.history if isinstance(fields, Draft) else ()
    # An imported row is not checked yet, and may hold anything.
    lists = (fields.tags, *(old.fields.get("tags") for old in history))
    given = (tag for one in lists for tag in (one if isinstance(one, list | tuple) else [one]))
    tags = tuple(tag for tag in given if isinstance(tag, str))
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
