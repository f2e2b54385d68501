"""Running either kind of sync: choosing the folder, and writing only with consent."""

import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from backstory.checkout.deadline import Deadline
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries import erasure, records
from backstory.entries.cleaner import Cleaner
from backstory.entries.exclusions import Exclusions
from backstory.entries.importer import Importer
from backstory.entries.sharing import (
    FOLDER,
    KEY,
    is_private,
    journal_folder,
    last_synced,
    skipped_files,
)
from backstory.errors import InvalidInput, NotFound
from backstory.model import Entry, Problem, Progress, no_progress
from backstory.sync.branch_edits import end_copy, move_to_branch
from backstory.sync.segments import holds_a_journal
from backstory.sync.team_folder import Received, TeamFolder
from backstory.sync.team_writes import Plan, TeamWriter
from backstory.text.times import now
from backstory.transfer.export import unwritable


@dataclass
class SyncResult:
    """What either kind of sync did."""

    folder: Path
    # What was redacted on the way out.
    cleaner: Cleaner = field(default_factory=lambda: Cleaner(redacting=True))
    received: Received = field(default_factory=Received)
    problems: list[Problem] = field(default_factory=list)
    created: int = 0
    # Whether it had consent to write, and whether time ran out.
    may_write: bool = False
    has_more: bool = False
    # Why entries are not embedded yet.
    hint: str | None = None
    # Of a team's folder: what was written or, without consent, would be.
    plan: Plan = field(default_factory=Plan)
    is_ignored: bool = False
    # Of the whole journal.
    sent: int = 0
    erased: int = 0
    written: list[str] = field(default_factory=list)
    has_scrubbed_folder: bool = False
    has_traces: bool = False
    # Set instead if consent is needed: counts by project and content type.
    preview: list[tuple[str | None, str, int]] = field(default_factory=list)


def sync_with_team(
    context: Context,
    given: Path | None,
    confirm: bool,
    erasing: Container[str] | None,
    wait: bool,
    progress: Progress,
) -> SyncResult:
    """`confirm` consents to the first write, and to erasing the files in `erasing`, or all."""
    folder = _team_folder(context, given)
    if holds_a_journal(folder.path):
        raise InvalidInput(f"{folder.path} holds a whole journal.", "Pass --everything.")
    folder.read()
    writer, done = TeamWriter(folder), _result_of(folder)
    done.may_write, done.cleaner = confirm or bool(folder.state("consent")), writer.cleaner
    done.plan = writer.write(erasing if confirm else ()) if done.may_write else writer.plan()
    if confirm:
        with folder.store.writing():
            folder.remember("consent", {"at": now()})
    if done.may_write and (note := next(iter(done.plan.notes.values()), None)):
        done.is_ignored = folder.history.is_ignored(note.file)
    done.hint = _embed(context, done.created, wait, progress)
    return done


def read_team_notes(
    context: Context, checkout: Path, time_limit: float | None
) -> SyncResult | None:
    """For ingest, and so for hooks, which never write there. None if nothing has changed."""
    projects, deadline = context.projects, Deadline(time_limit)
    is_current = checkout == projects.folder
    repository = projects.repository if is_current else Repository.around(checkout)
    project = projects.current if is_current else projects.of_folder(checkout)
    if not project or not repository:
        return None
    if Exclusions(context.personal.store).of_folder(repository.root, project):
        return None
    try:
        folder = TeamFolder(context, project, repository, repository.root / FOLDER)
        if not folder.has_changed():
            return None
        is_whole = folder.read(deadline)
    except InvalidInput as error:
        return SyncResult(repository.root / FOLDER, problems=[Problem(FOLDER, str(error))])
    done = _result_of(folder)
    done.has_more, done.hint = not is_whole, _embed(context, done.created, False, no_progress)
    return done


def _result_of(folder: TeamFolder) -> SyncResult:
    got, problems = folder.received, [*folder.files.problems]
    if folder.excluded_by:
        problems.append(Problem(FOLDER, f"New notes are kept out by {folder.excluded_by}."))
    return SyncResult(folder.path, received=got, problems=problems, created=len(got.created))


def _team_folder(context: Context, given: Path | None) -> TeamFolder:
    projects = context.projects
    path = given and _absolute(context, given)
    nearest = next(one for one in (path, *path.parents) if one.is_dir()) if path else None
    repository = Repository.around(nearest) if nearest else projects.repository
    if repository and path in (None, repository.root):
        path = repository.root / FOLDER
    is_its_own = repository and path == repository.root / FOLDER
    project = projects.of_folder(repository.root) if repository and is_its_own else projects.current
    if not path or not project:
        raise InvalidInput(
            "A team's notes belong to a project, and this is not a git repository.",
            "Run it in the repository, or pass a folder and --everything for the whole journal.",
        )
    return TeamFolder(context, project, repository, path)


def _absolute(context: Context, given: Path) -> Path:
    """A link that the user names is followed. One that came with a clone is not."""
    path = context.projects.folder / given.expanduser()
    path = path.parent.resolve() / FOLDER if path.name == FOLDER else path.resolve()
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"{path} is not a folder.", "Name a folder, which need not exist yet.")
    return path


def sync_everything(
    context: Context,
    given: Path | None,
    confirm: bool,
    wait: bool,
    progress: Progress,
    time_limit: float | None = None,
) -> SyncResult:
    from backstory.sync.everything import JournalSync

    store, known = context.personal.store, journal_folder(context.personal.store)
    folder = _own_folder(context, given, known.get("folder"))
    may_write = confirm or known.get("folder") == str(folder)
    if not may_write and (preview := store.sync.counts()):
        return SyncResult(folder, preview=preview)
    # A missing folder is made again only on request, since its disk may be detached.
    if confirm:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise unwritable(folder, error) from None
    if confirm and known.get("folder") != str(folder):
        with store.writing():
            store.metadata.set(KEY, json.dumps({"folder": str(folder)}))
    if not folder.is_dir():
        raise NotFound(
            f"{folder} does not exist.",
            "Check that its disk is attached, or pass --yes to create it.",
        )
    store.words.catch_up()
    run = JournalSync(store, folder, Deadline(time_limit), progress)
    is_done = run.run(write=may_write)
    if is_done and may_write:
        with store.writing():
            store.metadata.set(KEY, json.dumps({"folder": str(folder), "at": now()}))
    received = Received(updated=run.replica.updated)
    done = SyncResult(folder, run.cleaner, received, skipped_files(store), run.replica.created)
    done.may_write, done.has_more = may_write, not is_done
    done.sent, done.erased = run.sent, len(run.erased)
    done.written, done.has_scrubbed_folder = sorted(run.written | run.scrubbed), bool(run.scrubbed)
    if run.erased or (wait and store.erasure.unscrubbed()):
        is_scrubbed = erasure.finish(store, run.erased, run.erased_threads, thorough=False)
        done.has_traces = bool(run.erased) and not is_scrubbed
    done.hint = _embed(context, done.created, wait, progress)
    return done


def stop(context: Context) -> str | None:
    """Returns the folder that was kept in step."""
    store = context.personal.store
    with store.writing():
        folder: str | None = journal_folder(store).get("folder")
        store.metadata.set(KEY, "{}")
    return folder


def _own_folder(context: Context, given: Path | None, known: str | None) -> Path:
    if not given and not known:
        raise InvalidInput(
            "--everything needs a folder the first time.",
            "Name a private one, such as a private repository or a folder that Syncthing carries.",
        )
    folder = _absolute(context, given) if given else Path(str(known))
    known_to_teams = {one["folder"] for one in context.personal.store.sync.team_folders()}
    if any(
        str(one) in known_to_teams or (one.name == FOLDER and (one.parent / ".git").exists())
        for one in (folder, *folder.parents)
    ):
        raise InvalidInput(
            f"{folder} is for the team's notes, and must not get your whole journal.",
            "Name a private folder outside the project.",
        )
    return folder


def _embed(context: Context, created: int, wait: bool, progress: Progress) -> str | None:
    importer = Importer(context.personal, redact=context.redact, progress=progress)
    importer.report.created = created
    return importer.finish(wait=wait).hint


def keep_to_branch(context: Context, entry: Entry) -> Entry:
    """After an edit, keep it to this branch, unless it made the note private or moved it.

    Returns the note itself, not a copy.
    """
    projects, last = context.projects, last_synced(entry, FOLDER)
    if not last or not (repository := projects.repository) or not (project := projects.current):
        return entry
    with suppress(InvalidInput):
        folder = TeamFolder(context, project, repository, repository.root / FOLDER)
        if not (last.branch or folder.history.branch or is_private(entry.tags)):
            return entry
        with folder.writing() as shared:
            entry = records.require(folder.store, entry.id, deleted_too=True)
            if not (original := shared.by_id.get(last.id)):
                return entry
            if is_private(entry.tags) or entry.project not in project.names:
                copies = (*shared.last.items(), *shared.other_copies.items())
                for copy in [one for one, its in copies if its.branch and its.id == last.id]:
                    end_copy(shared, shared.entry(copy), keep_changes=copy == entry.id)
            elif entry.id == original and last.id not in shared.copies:
                is_ahead = shared.is_ahead(entry, shared.last[original])
                if is_ahead and folder.is_on_default_branch(original):
                    move_to_branch(shared, entry)
            return shared.entry(original)
    return entry
