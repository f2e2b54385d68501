"""Reading a repository's commits into the journal, and following them through rebases."""

from pathlib import Path

from backstory.checkout.repository import Repository
from backstory.errors import NotFound
from backstory.journal.core.context import Context
from backstory.journal.core.projects import Project
from backstory.journal.transfer.exclusions import Exclusions
from backstory.journal.transfer.importer import Importer
from backstory.model import Fields, Progress, Reply, origin_of
from backstory.sources.deadline import Deadline
from backstory.sources.git import Commits, Rewrite
from backstory.store import Store
from backstory.store.entries import Identity
from backstory.store.sources import tombstones_of
from backstory.text.times import now


def ingest_git(
    context: Context, folder: Path, *, wait: bool, progress: Progress, time_limit: float | None
) -> Reply:
    deadline, store = Deadline(time_limit), context.personal.store
    repository = Repository.around(folder)
    project = repository and context.projects.of_folder(repository.root)
    if not repository or not project:
        raise NotFound(
            f"{folder} is not in a git repository, or git cannot read it.",
            "Give the folder of a checkout, and check that `git status` works there.",
        )
    importer = Importer(context.personal, redact=context.redact, progress=progress)
    about: Reply = {"project": project.name, "more": False}
    if Exclusions(context).cover(repository.root, project):
        hint = "This project is excluded. `backstory ingest exclude` lists what is."
        return importer.report.reply() | about | {"hint": hint}
    origin = _origin_of_commits(store, project)
    commits = Commits(repository, store.sources.checkpoints(origin))
    rewrites = commits.rewrites()
    _keep_deleted(store, origin, rewrites)
    importer.store(
        deadline.bound(commits.read(origin, project.name)), origin=origin, total=commits.unread
    )
    _supersede(store, origin, rewrites)
    return importer.finish(wait=wait).reply() | about | {"more": commits.unread > 0}


def _origin_of_commits(store: Store, project: Project) -> str:
    """Named for the project as it was first called, so a new or renamed remote changes nothing.

    The root commit would not do: a shallow clone lacks it, and a fork shares it.
    """
    origins = [origin_of("git", name) for name in (project.name, *project.names)]
    return next(filter(store.sources.checkpoints, origins), origins[0])


def _stored(store: Store, origin: str, rewrites: list[Rewrite]) -> dict[str | None, Identity]:
    hashes = [commit for rewrite in rewrites for commit in (rewrite.old, rewrite.new)]
    return {
        one.source_id: one for one in store.entries.with_source_ids(hashes) if one.origin == origin
    }


def _keep_deleted(store: Store, origin: str, rewrites: list[Rewrite]) -> None:
    """A rebase must not bring a deleted entry back under a new hash."""
    stored = _stored(store, origin, rewrites)
    for old, new, is_reworded in rewrites:
        if not is_reworded and (old not in stored or stored[old].deleted_at):
            with store.writing():
                store.sources.bury(tombstones_of(Fields(content="", origin=origin, source_id=new)))


def _supersede(store: Store, origin: str, rewrites: list[Rewrite]) -> None:
    stored = _stored(store, origin, rewrites)
    pairs = [
        (stored[r.old].id, stored[r.new].id) for r in rewrites if {r.old, r.new} <= stored.keys()
    ]
    if pairs:
        with store.writing():
            for old, new in pairs:
                # Undoing a rebase makes the commit that was superseded the current one again.
                store.entries.update(new, {"superseded_by": None, "superseded_at": None})
                store.entries.update(old, {"superseded_by": new, "superseded_at": now()})
