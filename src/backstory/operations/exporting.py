"""The journal as JSON Lines, JSON or Markdown text."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from backstory.errors import InvalidInput
from backstory.limits import MB
from backstory.model import EDITABLE_FIELDS, Draft, Filter, Progress, Reply, no_progress
from backstory.operations import snapshot
from backstory.operations.export_files import write_privately
from backstory.operations.snapshot import Exported
from backstory.replies import entry_reply, link_reply
from backstory.sources import own_export
from backstory.sources.files import open_text
from backstory.sources.markdown import section
from backstory.store.sqlite.open_files import refuse_if_open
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
        _check_replaceable(store, target)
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


def _check_replaceable(store: Store, path: Path) -> None:
    """Only an earlier export, or an empty file, may give way to a new one."""
    if str(path).startswith(f"{store.db.location}-") and path.name.endswith(("-wal", "-shm")):
        raise InvalidInput(f"{path} belongs to the journal.", "Choose another name.")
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
    return (
        _one_line(
            own_export.entry_row(item) if isinstance(item, Draft) else own_export.record_row(item)
        )
        + "\n"
        for item in snapshot.whole(store, where)
    )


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
    return {"success": True, "format": format, **body, "count": count, **cut_short(count, total)}


def cut_short(covered: int, total: int) -> Reply:
    reply: Reply = {"total": total, "truncated": covered < total}
    if covered < total:
        reply["hint"] = (
            f"These are the newest {covered:,} of {total:,}. Raise limit, narrow the dates, "
            "or run `backstory export` for all of them."
        )
    return reply
