"""Choose the reader for a path by what it holds."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backstory.errors import InvalidInput
from backstory.model import Draft, SourceItem, origin_of
from backstory.sources import markdown
from backstory.sources.files import check_expansion, not_utf8, open_text
from backstory.sources.json_files import is_json_document, read_json_document, read_jsonl
from backstory.sources.markdown import is_document, read_document
from backstory.sources.memory_servers import (
    is_graph,
    oldest_first,
    read_graph,
    read_local_memory,
    read_memory_journal,
    tolerate_types,
)
from backstory.sources.rows import DistinctIds

if TYPE_CHECKING:
    from backstory.store.foreign import ForeignDatabase

_HEAD_CHARACTERS = 8192
_SQLITE_MAGIC = "SQLite format 3\0"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n")
_FORMATS = (
    "Import JSON Lines, JSON, Markdown, a folder of Markdown notes, "
    "or a database of Backstory, claude-mem, memory-journal-mcp or local-memory-mcp. "
    "`backstory ingest` reads transcripts, and a repository's documents."
)


class DatabaseReaders(NamedTuple):
    """For the databases that take more than this layer to read."""

    # Given a disposable copy of a database that Backstory wrote.
    journal: Callable[[Path], Iterator[SourceItem]]
    claude_mem: Callable[["ForeignDatabase"], Iterator[SourceItem]]


def read_path(path: Path, readers: DatabaseReaders | None = None) -> Iterator[SourceItem]:
    """Raises if the path cannot be read at all; lesser faults come as problems."""
    return from_file(path, _recognised(path, readers))


def origin_of_path(path: Path) -> str:
    return origin_of("file", os.path.realpath(path))


def from_file(path: Path, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
    origin, paths = origin_of_path(path), (os.path.realpath(path),)
    for item in items:
        if isinstance(item, Draft):
            item.paths = item.paths or paths
            if item.source_id and not item.origin:
                item.origin = origin
            if item.number and item.uuid:
                tolerate_types(item)  # a migrated journal may still hold the other tool's
        yield item


def _recognised(path: Path, readers: DatabaseReaders | None) -> Iterator[SourceItem]:
    if path.is_dir():
        notes = markdown.find_notes(path)
        if not notes:
            raise InvalidInput(f"The folder {path} holds no Markdown files.", _FORMATS)
        return markdown.read_notes(path, notes)
    if path.exists() and not path.is_file():
        return read_jsonl(path)  # a pipe can be read only once
    head = _head(path)
    check_expansion(path)
    if head.startswith(_SQLITE_MAGIC):
        return _read_database(path, readers)
    if "\0" in head[:8]:
        raise not_utf8()
    if is_document(head):
        return oldest_first(read_document(path, DistinctIds()))
    is_note = path.suffix.lower() in markdown.SUFFIXES and not head.lstrip().startswith('{"')
    if is_graph(head) and not is_note:
        return read_graph(path)
    if is_json_document(head):
        return oldest_first(read_json_document(path, head))
    if is_note or _FRONT_MATTER.match(head):
        return markdown.read_notes(path.resolve().parent, [path.resolve()])
    if head.strip() and "{" not in head and path.suffix.lower() not in (".jsonl", ".ndjson", ".gz"):
        raise InvalidInput(f"{path} is in no format that Backstory reads.", _FORMATS)
    return read_jsonl(path)


def _head(path: Path) -> str:
    """Whole lines where the file has them, so that a damaged end spoils only itself."""
    head = ""
    with open_text(path) as text:
        try:
            while len(head) < _HEAD_CHARACTERS and (line := text.readline(_HEAD_CHARACTERS)):
                head += line
        except EOFError:
            if not head:
                raise
    return head


def _read_database(path: Path, readers: DatabaseReaders | None) -> Iterator[SourceItem]:
    from backstory.store.foreign import open_foreign

    with open_foreign(path) as database:
        if readers and "backstory_metadata" in database.tables:
            yield from readers.journal(database.copy)
        elif readers and database.tables >= {"sdk_sessions", "observations"}:
            yield from readers.claude_mem(database)
        elif database.columns("memory_journal") >= {"id", "content"}:
            yield from read_memory_journal(database)
        elif database.columns("memories") >= {"id", "repo", "content", "created_at"}:
            yield from read_local_memory(database)
        else:
            raise InvalidInput(f"{path} is a SQLite database, but not a journal.", _FORMATS)
