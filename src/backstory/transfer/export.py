"""The journal as JSON Lines, JSON or Markdown: in a reply, a file or a folder."""

import errno
import gzip
import io
import json
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.entries import snapshot
from backstory.entries.snapshot import Exported
from backstory.errors import BackstoryError, InvalidInput, PermissionDenied, StorageError
from backstory.limits import MB
from backstory.model import (
    CONTENT_GROUPS,
    EDITABLE_FIELDS,
    Draft,
    Entry,
    Filter,
    Progress,
    Reply,
    no_progress,
)
from backstory.replacing import replacing
from backstory.replies import entry_reply, link_reply
from backstory.sources import own_export
from backstory.sources.files import open_text
from backstory.sources.markdown import note_text, read_notes, section
from backstory.store.files import refuse_if_open
from backstory.store.store import Store

_FORMAT_OF_SUFFIX = {".json": "json", ".md": "markdown", ".markdown": "markdown"}
_REPLY_CHARACTERS = 5 * MB
_JSON_OPENING = '{"success": true, "format": "json", "entries": ['
_OWN_OPENING = re.compile(
    rf'\Z|{{"{own_export.MARKER}": |{re.escape(_JSON_OPENING)}\n|## .*\n\n.*\n\n<!-- backstory '
)
_PROGRESS_EVERY = 500
# JSON allows these raw, but many programs end a line at them.
_LINE_SEPARATORS = {character: f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
_SLUG_CHARACTERS = 50


def format_of(path: Path | None) -> str:
    name = Path(path.name.lower().removesuffix(".gz") if path else "")
    return _FORMAT_OF_SUFFIX.get(name.suffix, "jsonl")


def export_to(
    store: Store,
    target: Path | Callable[[str], object],
    format: str,
    where: Filter,
    progress: Progress,
) -> Reply:
    reply: Reply = {"success": True, "format": format}
    if isinstance(target, Path):
        _check_replaceable(target)
        count = write_export(store, target, format, where, progress)
        return reply | {"count": count, "path": str(target)}
    with store.db.reading():
        for piece in _text(store, format, where, progress):
            target(piece)
        return reply | {"count": store.entries.count(where)}


def write_export(
    store: Store,
    path: Path,
    format: str = "jsonl",
    where: Filter = snapshot.EVERYTHING,
    progress: Progress = no_progress,
) -> int:
    """Replace `path` with the journal as it stands at one moment, and count its entries."""
    with store.db.reading():
        write_privately(path, _text(store, format, where, progress))
        return store.entries.count(where)


def _check_replaceable(path: Path) -> None:
    """Overwrite only an earlier export or an empty file."""
    refuse_if_open(path, "Choose another name.")
    if path.is_file():
        with open_text(path) as text:
            if _OWN_OPENING.match(text.read(1000)):
                return
    if path.exists():
        raise InvalidInput(
            f"{path} exists and is not a file that Backstory exported.",
            "Choose another name, or remove it first.",
        )


def _text(store: Store, format: str, where: Filter, progress: Progress) -> Iterator[str]:
    """The caller holds a reading transaction until the last piece."""
    total = store.entries.count(where)
    if format == "json":
        yield _JSON_OPENING
    for done, piece in enumerate(_pieces(store, format, where)):
        if done % _PROGRESS_EVERY == 0:
            progress("Exporting", min(done, total), total)
        yield piece
    if format == "json":
        yield f'\n], "count": {total}, "total": {total}, "truncated": false}}\n'
    progress("Exporting", total, total)


def _pieces(store: Store, format: str, where: Filter) -> Iterable[str]:
    if format == "markdown":
        return (section(markdown_row(item)) for item in snapshot.in_order(store, where))
    if format == "json":
        rows = enumerate(map(_json_row, snapshot.in_order(store, where)))
        return (f"{',' if position else ''}\n{_one_line(row)}" for position, row in rows)
    return (f"{_one_line(row)}\n" for row in snapshot.rows(store, where))


def _one_line(row: dict[str, Any]) -> str:
    line = json.dumps(row, ensure_ascii=False)
    for character, escape in _LINE_SEPARATORS.items():
        line = line.replace(character, escape)
    return line


def _json_row(item: Exported) -> Reply:
    """The entry as tools show it, with what an import needs to know it again."""
    row = entry_reply(item.entry) | own_export.entry_row(item.draft)
    row["relationships"] = [
        link_reply(link) | {"target": named.target}
        for link, named in zip(item.links, item.draft.links, strict=True)
    ]
    return row


def markdown_row(item: Exported) -> dict[str, Any]:
    """Keys that memory-journal-mcp's files also have are spelled as they are there."""
    draft = item.draft
    names = ("uuid", *EDITABLE_FIELDS, "role", "auto_context", "updated_at", "collections")
    row = {"mj_id": draft.number} | {name: getattr(draft, name) for name in names}
    row["significance"] = row.pop("significance_type")
    row["superseded_by"], row["superseded_at"] = draft.superseded_by, draft.superseded_at
    row["relationships"] = tuple(
        {
            "type": link.relationship_type,
            "target_id": link.to_entry_id,
            "target": named.target,
            "created_at": link.created_at,
            **({"description": link.description} if link.description else {}),
        }
        for link, named in zip(item.links, draft.links, strict=True)
    )
    return {key: value for key, value in row.items() if value not in (None, ())}


_IN_A_REPLY: dict[str, Callable[[Exported], Any]] = {
    "json": _json_row,
    "jsonl": lambda item: f"{_one_line(_json_row(item))}\n",
    "markdown": lambda item: section(markdown_row(item)),
}


def export_reply(store: Store, format: str, where: Filter, limit: int) -> Reply:
    """The newest entries, as many as the limit and a reply's size allow."""
    exported: list[Any] = []
    room = _REPLY_CHARACTERS
    with store.db.reading():
        total = store.entries.count(where)
        for item in snapshot.with_links(store, store.entries.newest(where, limit)):
            piece = _IN_A_REPLY[format](item)
            if (room := room - len(json.dumps(piece))) < 0:
                break
            exported.append(piece)
    body = {"entries": exported} if format == "json" else {"content": "".join(exported)}
    count = len(exported)
    return {"success": True, "format": format, **body, "count": count, **_truncation(count, total)}


def conversation_notice(store: Store, where: Filter) -> Reply:
    """Warn that one project's export holds conversations, since it is likely to be shared."""
    asked = where.content_types
    kinds = tuple(kind for kind in CONTENT_GROUPS["conversation"] if not asked or kind in asked)
    if not where.projects or not kinds:
        return {}
    turns = store.entries.count(replace(where, content_types=kinds))
    warning = (
        f"This export includes your conversations with agents ({turns:,} of its entries). "
        "To leave them out, pass --content-type note."
    )
    return {"conversationEntries": turns, "warning": warning} if turns else {}


def _truncation(covered: int, total: int) -> Reply:
    reply: Reply = {"total": total, "truncated": covered < total}
    if covered < total:
        reply["hint"] = (
            f"These are the newest {covered:,} of {total:,}. Raise limit, narrow the dates, "
            "or run `backstory export` for all of them."
        )
    return reply


def write_privately(path: Path, chunks: Iterable[str], *, durable: bool = True) -> None:
    """Replace `path` only once all of it is written. A name ending in .gz is compressed."""
    try:
        with replacing(path) as partial, partial.open("wb") as file:
            _write(file, chunks, compressed=path.suffix.lower() == ".gz")
            if durable:
                os.fsync(file.fileno())
    except OSError as error:
        raise unwritable(path, error) from None


def _write(file: io.BufferedWriter, chunks: Iterable[str], compressed: bool) -> None:
    encoded = (chunk.encode() for chunk in chunks)
    if compressed:
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file) as packed:
            packed.writelines(encoded)
    else:
        file.writelines(encoded)
    file.flush()


def unwritable(path: Path, error: OSError) -> BackstoryError:
    message = f"Cannot write {path}: {error.strerror}."
    if isinstance(error, PermissionError) or error.errno == errno.EROFS:
        return PermissionDenied(message, "Choose a folder you can write to.")
    if isinstance(error, FileNotFoundError | FileExistsError | NotADirectoryError):
        return InvalidInput(message, "Check the path.")
    return StorageError(message, "Free some space or choose another place.")


def slug(text: str) -> str:
    """Letters and digits only, so that no text can name another folder, a device or a stream."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text[:200]).lower())
    return "-".join(words)[:_SLUG_CHARACTERS].rstrip("-") or "untitled"


def export_folder(
    store: Store,
    folder: Path,
    where: Filter,
    limit: int | None = None,
    progress: Progress = no_progress,
) -> Reply:
    """With a limit, the newest entries."""
    with store.db.reading():
        total = store.entries.count(where)
        items: Iterable[Exported] = (
            snapshot.in_order(store, where)
            if limit is None
            else snapshot.with_links(store, store.entries.newest(where, limit))
        )
        writer = _FolderWriter(store, folder)
        for done, item in enumerate(items, 1):
            writer.write(item)
            progress("Exporting", done, min(total, limit or total))
    return {
        "success": True,
        "exported_count": len(writer.written),
        "output_dir": str(folder),
        "files": writer.written,
        "skipped": len(writer.errors),
        "errors": writer.errors,
        **_truncation(len(writer.written) + len(writer.errors), total),
    }


class _FolderWriter:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self.written: list[str] = []
        self.errors: list[Reply] = []
        self._present: dict[str, list[Path]] = defaultdict(list)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in sorted(folder.glob("*.md")):
                self._present[path.name.partition("-")[0]].append(path)
        except OSError as error:
            raise unwritable(folder, error) from None

    def write(self, item: Exported) -> None:
        entry = item.entry
        path = self._folder / f"{entry.id}-{slug(entry.title or entry.content)}.md"
        # An entry keeps its first name, or an edit would leave two files claiming to be it.
        if earlier := self._earlier_file(entry):
            path, draft = earlier
            if not snapshot.was_ever(self._store, entry, draft):
                return self._skip(path, "It has edits that the journal lacks. Import it first.")
        elif os.path.lexists(path):
            return self._skip(path, "Another file has this name. Move it or export elsewhere.")
        # Waiting for the disk on each file would make a large export take minutes.
        write_privately(path, [note_text(markdown_row(item))], durable=False)
        return self.written.append(path.name)

    def _earlier_file(self, entry: Entry) -> tuple[Path, Draft] | None:
        for path in self._present[str(entry.id)]:
            for draft in () if path.is_symlink() else read_notes(self._folder, [path]):
                # A document of many entries gives a line as well as its name.
                if isinstance(draft, Draft) and (draft.uuid, draft.place) == (
                    entry.uuid,
                    path.name,
                ):
                    return path, draft
        return None

    def _skip(self, path: Path, reason: str) -> None:
        self.errors.append({"file": path.name, "error": f"Left as it is. {reason}"})
