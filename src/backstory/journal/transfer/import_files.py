"""Importing a file or folder that the user names."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError, InvalidInput, StorageError
from backstory.journal.core.context import Context
from backstory.journal.transfer import snapshot
from backstory.journal.transfer.importer import Importer, Report
from backstory.model import Draft, Progress, Reply, SourceItem, no_progress
from backstory.sources import markdown
from backstory.sources.detect import from_file, origin_of_path, read_path
from backstory.sources.json_files import read_jsonl
from backstory.store import open_store
from backstory.store.files import is_open


class _Rehearsed(Exception):
    """Rolls a dry run back."""


def import_path(
    context: Context, path: Path, project: str | None, dry_run: bool, wait: bool, progress: Progress
) -> Reply:
    _refuse_own(context, path)
    if is_open(path):
        items = from_file(path, _read_open_journal(path))
    else:
        items = read_path(path, _read_journal)
    reply = _import(context, path, items, project, dry_run, wait, progress).reply()
    return reply | {"dry_run": True} if dry_run else reply


def import_markdown(
    context: Context, folder: Path, project: str | None, dry_run: bool, limit: int | None
) -> Reply:
    if not folder.is_dir():
        raise InvalidInput(f"source_dir {folder} is not a folder.", "Check the path.")
    notes = markdown.find_notes(folder)
    items = from_file(folder, markdown.read_notes(folder, notes[:limit]))
    report = _import(context, folder, items, project, dry_run, True, no_progress)
    reply = report.reply() | {
        # Bad files are listed in a reply that stands; a tool's failure means nothing was done.
        "success": True,
        "errors": [{"file": place, "error": message} for place, message in report.problems],
        "dry_run": dry_run,
        "truncated": len(notes) > (limit or len(notes)),
    }
    if reply["truncated"]:
        reply["hint"] = f"Read {limit} of {len(notes):,} files. Leave limit out to read them all."
    return reply


def restore_export(volume: EmbeddedStore, path: Path, progress: Progress = no_progress) -> Report:
    """Load a JSON Lines export of our own as it stands: nothing is redacted, checked or respelled.

    Call it inside the transaction that emptied the journal, which a damaged file then undoes.
    """
    importer = Importer(volume, redact=False, verbatim=True, progress=progress)
    importer.store(read_jsonl(path, trusted=True))
    if problems := importer.report.problems:
        raise StorageError(f"{path} is damaged at {': '.join(problems[0])}", "Use another backup.")
    return importer.report


def _refuse_own(context: Context, path: Path) -> None:
    if _is_file_of(context.personal, path):
        raise InvalidInput(f"{path} is the journal being imported into.", "Name another with --db.")
    is_teams = False
    with suppress(BackstoryError):
        is_teams = bool(context.team and context.team.attempt(lambda team: _is_file_of(team, path)))
    if is_teams:
        raise InvalidInput(
            f"{path} is the team journal, which is already searched along with your own.",
            "To copy its entries, leave out --team-db and TEAM_DB_PATH.",
        )


def _is_file_of(volume: EmbeddedStore, path: Path) -> bool:
    try:
        return path.samefile(volume.store.db.location)
    except OSError:
        return False


def _import(
    context: Context,
    path: Path,
    items: Iterable[SourceItem],
    project: str | None,
    dry_run: bool,
    wait: bool,
    progress: Progress,
) -> Report:
    chosen = context.projects.chosen(project) if project else None
    importer = Importer(
        context.personal, redact=context.redact, progress=progress, by=context.writer()
    )
    if context.serves_team:
        items = _signed(items, context.signature())

    def store() -> None:
        importer.store(items, origin=origin_of_path(path), project=chosen and chosen.name)

    if not dry_run:
        store()
        return importer.finish(wait=wait)
    with suppress(_Rehearsed), context.personal.store.db.writing():
        store()
        raise _Rehearsed
    return importer.report


def _signed(items: Iterable[SourceItem], author: str) -> Iterator[SourceItem]:
    for item in items:
        if isinstance(item, Draft):
            item.author, item.is_personal = author, False
        yield item


def _read_journal(copy: Path) -> Iterator[SourceItem]:
    with closing(open_store(str(copy))) as store:
        store.words.catch_up()
        yield from snapshot.whole(store)


def _read_open_journal(path: Path) -> Iterator[SourceItem]:
    """Through SQLite alone, which keeps this process's locks on it."""
    with closing(open_store(str(path), read_only=True)) as store, store.db.reading():
        yield from snapshot.whole(store)
