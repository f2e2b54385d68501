"""Importing a file or folder that the user names."""

from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext, suppress
from itertools import islice
from os.path import lexists
from pathlib import Path, PurePosixPath
from typing import Any

from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records, snapshot
from backstory.entries.importer import Importer
from backstory.errors import BackstoryError, InvalidInput
from backstory.ingest.sections import Pairs, settle_records
from backstory.model import Draft, Problem, Progress, Reply, SourceItem, no_progress
from backstory.opening import open_store
from backstory.sources import markdown
from backstory.sources.detect import DatabaseReaders, from_file, origin_of_path, read_path
from backstory.sources.markdown import SUFFIXES
from backstory.status.outbound import refusal_of_write
from backstory.store import Store
from backstory.store.files import is_open
from backstory.team import read_team

_INGEST_IT = "Read it with `backstory ingest transcripts PATH`."
_SAMPLE_LINES = 10


class _DryRunOver(Exception):
    """Rolls a dry run back."""


def import_path(
    context: Context, path: Path, project: str | None, dry_run: bool, wait: bool, progress: Progress
) -> Reply:
    from backstory.transfer.claude_mem import ClaudeMemImport

    _refuse_own(context, path)
    claude_mem = ClaudeMemImport(context.personal.store, context.projects)
    if is_open(path):
        items = from_file(path, _read_open_journal(path))
    else:
        _refuse_transcript(path)
        items = read_path(path, DatabaseReaders(_read_journal, claude_mem.read))
    reply = _import(context, path, items, project, dry_run, wait, progress)
    if hint := claude_mem.hint():
        reply["hint"] = " ".join(filter(None, [reply.get("hint"), hint]))
    return reply | {"dry_run": True} if dry_run else reply


def import_markdown(
    context: Context, folder: Path, project: str | None, dry_run: bool, limit: int | None
) -> Reply:
    if not folder.is_dir():
        raise InvalidInput(f"source_dir {folder} is not a folder.", "Check the path.")
    notes = markdown.find_notes(folder)
    items = from_file(folder, markdown.read_notes(folder, notes[:limit]))
    reply = _import(context, folder, items, project, dry_run, True, no_progress)
    reply |= {
        # Bad files are listed in a reply that stands; a tool's failure means nothing was done.
        "success": True,
        "errors": [{"file": one["place"], "error": one["error"]} for one in reply["errors"]],
        "dry_run": dry_run,
        "truncated": len(notes) > (limit or len(notes)),
    }
    if reply["truncated"]:
        reply["hint"] = f"Read {limit} of {len(notes):,} files. Leave limit out to read them all."
    return reply


def _refuse_own(context: Context, path: Path) -> None:
    if _is_file_of(context.personal, path):
        raise InvalidInput(f"{path} is the journal being imported into.", "Name another with --db.")
    if any(read_team(context.team, lambda team: _is_file_of(team, path)).results):
        raise InvalidInput(
            f"{path} is the team journal, which is already searched along with your own.",
            "To copy its entries, leave out --team-db and TEAM_DB_PATH.",
        )


def _refuse_transcript(path: Path) -> None:
    """Refuse a transcript. Judge by several records, since one alone can look like an entry."""
    from backstory.agents.transcripts.formats import recognise
    from backstory.agents.transcripts.records import DATABASE, MARKDOWN, open_records

    if not path.is_file() or path.suffix.lower() in (MARKDOWN, DATABASE):
        return
    records: list[dict[str, Any]] = []
    with suppress(BackstoryError), open_records(path) as file:
        for line in islice(file.lines(0, 0), _SAMPLE_LINES):
            records += line.records
    others = [one for one in records if "content" not in map(str.lower, one)]
    is_enough = others and (others[0] is records[0] or 2 * len(others) > len(records))
    if is_enough and any(map(recognise, others)):
        raise InvalidInput(
            f"{path} is an agent's transcript, not a file of entries.",
            _INGEST_IT,
        )


def _is_chat(path: str) -> bool:
    """As a note, it would get past an erasure of the conversation, or its being off the record."""
    from backstory.agents.transcripts.formats import opens_like_a_transcript

    return opens_like_a_transcript(Path(path))


def _is_file_of(embedded_store: EmbeddedStore, path: Path) -> bool:
    try:
        return path.samefile(embedded_store.store.db.location)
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
) -> Reply:
    chosen = context.projects.chosen(project) if project else None
    importer = Importer(
        context.personal, redact=context.redact, progress=progress, by=context.writer()
    )
    if context.serves_team:
        items = _signed(items, context.signature())
    store, origin = context.personal.store, origin_of_path(path)
    is_markdown = path.is_dir() or path.suffix.lower() in markdown.SUFFIXES
    notes = MarkdownImport(store, path if path.is_dir() else path.resolve().parent, origin)
    lacks_project = False

    def watched(items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        nonlocal lacks_project
        for item in items:
            if is_markdown and isinstance(item, Draft) and _is_chat(item.paths[0]):
                yield Problem(item.place, f"It is an agent's transcript. {_INGEST_IT}")
                continue
            if isinstance(item, Draft) and (refusal := refusal_of_write(context, item)):
                yield Problem(item.place, refusal)
                continue
            lacks_project |= isinstance(item, Draft) and not (chosen or item.project or item.uuid)
            yield item

    with suppress(_DryRunOver), store.db.writing() if dry_run else nullcontext():
        given = notes.following_renames(items) if is_markdown else items
        importer.store(watched(given), origin=origin, project=chosen and chosen.name)
        notes.settle()
        if dry_run:
            raise _DryRunOver
    report = importer.report if dry_run else importer.finish(wait=wait)
    reply = report.reply()
    if lacks_project and report.created and (hint := _no_project_hint(context, path, is_markdown)):
        reply["hint"] = " ".join(filter(None, [reply.get("hint"), hint]))
    return reply


def _no_project_hint(context: Context, path: Path, is_markdown: bool) -> str | None:
    """Say that the entries have no project, to someone likely to assume that they do."""
    if context.serves_team:
        return None
    holder = is_markdown and Repository.around(path if path.is_dir() else path.parent)
    if not holder and not context.projects.repository:
        return None
    hint = (
        "The entries belong to no project, so every project's searches and briefs include them. "
        "To move them into one, import again with `--project .` from its folder."
    )
    better = " For a repository's own documents, `backstory ingest docs` also follows their edits."
    return hint + better if holder else hint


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
    """Read it through SQLite: opening the file directly would drop this process's locks on it."""
    with closing(open_store(str(path), read_only=True)) as store, store.db.reading():
        yield from snapshot.whole(store)


class MarkdownImport:
    """Matches a folder of Markdown notes with what an earlier import of it stored."""

    def __init__(self, store: Store, folder: Path, origin: str) -> None:
        self._store, self._folder, self._origin = store, folder, origin
        self._records: list[str] = []
        self._has_changed_records = False

    def following_renames(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        items = list(items)
        drafts = [one for one in items if isinstance(one, Draft) and one.origin == self._origin]
        stored = {one.source_id: one for one in self._store.entries.with_origin(self._origin)}
        for draft in drafts:
            if "status" in (draft.metadata or {}) and draft.source_id and not draft.number:
                self._records.append(draft.source_id)
                known = stored.get(draft.source_id)
                self._has_changed_records |= not known or known.source_digest != draft.source_digest
        new = [one for one in drafts if one.source_id not in stored and _file_of(one.source_id)]
        unseen = stored.keys() - {one.source_id for one in drafts} if new else set()
        gone = [stored[name].id for name in unseen if self._is_gone(name)]
        if gone:
            with self._store.writing():
                self._rename(gone, new)
        yield from items

    def settle(self) -> None:
        """Apply the decision records' statuses, only if one changed: a reinstatement then lasts."""
        if self._has_changed_records:
            family = {
                one.id: one.source_id for one in self._store.entries.with_origin(self._origin)
            }
            names = set(self._records)
            settle_records(self._store, [i for i, name in family.items() if name in names], family)

    def _is_gone(self, source_id: str | None) -> bool:
        name = _file_of(source_id)
        # By its exact name, for a file system that ignores letter case.
        return bool(name) and not (
            lexists(file := self._folder / name) and file in file.parent.iterdir()
        )

    def _rename(self, gone: list[int], new: list[Draft]) -> None:
        entries = self._store.entries.get_many(gone)
        pairs = Pairs(new, entries)
        pairs.by(lambda draft: draft.source_digest, lambda entry: entry.source_digest)
        # Notes that were made from one template have much in common, so the bar is high.
        pairs.by_likeness(lambda draft: draft.content, lambda entry: entry.content, least=0.8)
        for index, entry in pairs.found.items():
            draft = new[index]
            self._store.entries.update(entry.id, {"source_id": draft.source_id})
            is_unchanged = entry.source_digest == draft.source_digest
            if is_unchanged and entry.title == PurePosixPath(_file_of(entry.source_id)).stem:
                records.revise(self._store, entry, {"title": draft.title}, "import")


def _file_of(source_id: str | None) -> str:
    """Empty unless the id is a file's path, with or without a section's name."""
    names = (source_id or "", (source_id or "").partition("#")[0])
    return next((name for name in names if name.lower().endswith(SUFFIXES)), "")
