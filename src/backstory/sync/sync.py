"""Choosing the folder, asking before the first write, and saying what was done."""

import json
from collections import Counter
from pathlib import Path

from backstory.checkout.deadline import Deadline
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries import clashes, erasure
from backstory.entries.agreed import FOLDER
from backstory.entries.exclusions import Exclusions
from backstory.entries.importer import Importer
from backstory.entries.remembered import KEY, remembered, skipped_files
from backstory.errors import InvalidInput, NotFound
from backstory.model import Filter, Problem, Progress, Reply, no_progress
from backstory.replies import without_nulls
from backstory.sync.segments import holds_a_journal
from backstory.sync.team_folder import Plan, TeamFolder
from backstory.text.excerpts import one_line
from backstory.text.times import now
from backstory.transfer.export import unwritable

_SUMMARY_CHARACTERS = 100
_HISTORY_REMAINS = (
    "The erased text is out of the folder. Git's history, or the syncing program's old versions, "
    "still has it."
)


def sync_with_team(
    context: Context, given: Path | None, confirm: bool, wait: bool, progress: Progress
) -> Reply:
    folder = _team_folder(context, given)
    if holds_a_journal(folder.path):
        raise InvalidInput(f"{folder.path} holds a whole journal.", "Pass --everything.")
    store = context.personal.store
    folder.read()
    may_write = confirm or bool(folder.state("consent"))
    plan = folder.write() if may_write else folder.plan()
    if confirm:
        with store.writing():
            folder.remember("consent", {"at": now()})
    reply = _received(context, folder, wait, progress) | folder.cleaner.notice()
    reply |= _planned(plan, is_done=may_write)
    warnings = [reply.get("warning")]
    if may_write and (plan.erased or plan.marks):
        warnings.append(_HISTORY_REMAINS)
    if may_write and plan.notes and folder.history.is_ignored(reply["written"][0]["file"]):
        warnings.append(f"Git ignores {folder.path}, so the team will not get these notes.")
    reply = without_nulls(reply | {"warning": " ".join(filter(None, warnings)) or None})
    return reply | _unconfirmed(folder.path) if plan and not may_write else reply


def read_team_notes(context: Context, checkout: Path) -> Reply:
    """For ingest, and so for hooks, which never write there. Nothing if the folder is as it was."""
    projects = context.projects
    is_current = checkout == projects.folder
    repository = projects.repository if is_current else Repository.around(checkout)
    project = projects.current if is_current else projects.of_folder(checkout)
    if (
        not project
        or not repository
        or Exclusions(context.personal.store).of_folder(repository.root, project)
    ):
        return {}
    try:
        folder = TeamFolder(context, project, repository.root, repository.root / FOLDER)
        if not folder.has_changed():
            return {}
        folder.read()
    except InvalidInput as error:
        return {
            "sharedNotes": {"success": False, "errors": [{"file": FOLDER, "error": str(error)}]}
        }
    return {"sharedNotes": _received(context, folder, False, no_progress)}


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
    return TeamFolder(context, project, repository.root if repository else None, path)


def _absolute(context: Context, given: Path) -> Path:
    """A link that the user names is followed. One that came with a clone is not."""
    path = context.projects.folder / given.expanduser()
    path = path.parent.resolve() / FOLDER if path.name == FOLDER else path.resolve()
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"{path} is not a folder.", "Name a folder, which need not exist yet.")
    return path


def _received(context: Context, folder: TeamFolder, wait: bool, progress: Progress) -> Reply:
    got = folder.received
    reply = _taken(context, len(got.created), sorted(got.erased), set(), wait, progress)
    return (
        reply
        | _about(context, folder.path, folder.files.problems)
        | {
            "updated": len(got.updated - got.created - got.deleted),
            "deleted": len(got.deleted),
        }
    )


def _planned(plan: Plan, *, is_done: bool) -> Reply:
    written = [
        {
            "file": note.file,
            "entryId": entry_id,
            "content": one_line(note.text["content"])[:_SUMMARY_CHARACTERS],
        }
        for entry_id, note in plan.notes.items()
    ]
    names = ("written", "removed") if is_done else ("toWrite", "toRemove")
    reply = dict(zip(names, (written, [*plan.deleted, *plan.erased]), strict=True))
    waiting = [{"file": file, "reason": reason} for file, reason in plan.waiting]
    return {"written": [], "removed": []} | reply | {"waiting": waiting}


def sync_everything(
    context: Context,
    given: Path | None,
    confirm: bool,
    wait: bool,
    progress: Progress,
    time_limit: float | None = None,
) -> Reply:
    from backstory.sync.everything import JournalSync

    store, known = context.personal.store, remembered(context.personal.store)
    folder = _own_folder(context, given, known.get("folder"))
    may_write = confirm or known.get("folder") == str(folder)
    if not may_write and (preview := _preview(context, folder))["total"]:
        return preview | _unconfirmed(folder)
    # Unasked, a folder is not made again: its disk may only be detached.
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
    created, erased = run.replica.created, run.erased
    reply = _taken(context, created, erased, run.erased_threads, wait, progress)
    reply |= _about(context, folder, skipped_files(store)) | run.cleaner.notice()
    reply |= {"updated": len(run.replica.updated), "sent": run.sent, "more": not is_done}
    reply["written"] = [{"file": name} for name in sorted(run.written | run.scrubbed)]
    if run.scrubbed:
        reply["warning"] = " ".join(filter(None, [reply.get("warning"), _HISTORY_REMAINS]))
    if not may_write:
        reply["hint"] = "The folder was only read. Pass --yes to write to it and keep it in step."
    return reply


def stop(context: Context) -> Reply:
    store = context.personal.store
    with store.writing():
        folder = remembered(store).get("folder")
        store.metadata.set(KEY, "{}")
    return {"success": True, "stopped": folder}


def _own_folder(context: Context, given: Path | None, known: str | None) -> Path:
    if not given and not known:
        raise InvalidInput(
            "--everything needs a folder the first time.",
            "Name a private one, such as a private repository or a folder that Syncthing carries.",
        )
    folder = _absolute(context, given) if given else Path(str(known))
    if folder.name == FOLDER and (folder.parent / ".git").exists():
        raise InvalidInput(
            f"{folder} is for the team's notes, and must not get your whole journal.",
            "Name a private folder outside the project.",
        )
    return folder


def _preview(context: Context, folder: Path) -> Reply:
    projects: Counter[str | None] = Counter()
    kinds: Counter[str] = Counter()
    for project, content_type, count in context.personal.store.sync.counts():
        projects[project] += count
        kinds[content_type] += count
    return {
        "folder": str(folder),
        "total": kinds.total(),
        "contentTypes": dict(kinds.most_common()),
        "projects": [
            {"project": name, "label": name and context.projects.label(name), "count": n}
            for name, n in projects.most_common()
        ],
    }


def _unconfirmed(folder: Path) -> Reply:
    refusal = InvalidInput(
        f"Nothing was written: the first write to {folder} needs your consent.",
        "Repeat the command with --yes.",
    )
    return refusal.reply() | {"needsConsent": True}


def _taken(
    context: Context,
    created: int,
    erased: list[int],
    threads: set[str],
    wait: bool,
    progress: Progress,
) -> Reply:
    """What follows any arrival: embedding, and wiping what was erased."""
    store = context.personal.store
    reply: Reply = {"created": created, "erased": len(erased)}
    if erased or (wait and store.erasure.unscrubbed()):
        is_scrubbed = erasure.finish(store, erased, threads, thorough=False)
        reply |= {"warning": erasure.TRACES_REMAIN} if erased and not is_scrubbed else {}
    importer = Importer(context.personal, redact=context.redact, progress=progress)
    importer.report.created = created
    hint = importer.finish(wait=wait).hint
    return reply | {"degraded": True, "hint": hint} if hint else reply


def _about(context: Context, folder: Path, problems: list[Problem]) -> Reply:
    open_clashes = clashes.list_clashes(context.personal.store, Filter(), 0)["total"]
    return {
        "success": not problems,
        "folder": str(folder),
        "clashes": open_clashes,
        "errors": [{"file": file, "error": message} for file, message in sorted(problems)],
    }
