"""A transcript as a stream of records, read from any point: JSON, Markdown or a database."""

import codecs
import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from backstory import limits
from backstory.agents.events import LISTED, decode, decoded, mapping
from backstory.errors import InvalidInput, Misconfigured
from backstory.limits import MB
from backstory.sources.files import not_utf8, unreadable
from backstory.store.foreign import OpenCodeDatabase, open_opencode

# A line can hold several screenshots in base64.
RECORD_BYTES = 32 * MB

_FINGERPRINT_BYTES = 1024
# Many lines are longer than the default buffer.
_BUFFER_BYTES = 1 << 17
_ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"

MARKDOWN, DATABASE = ".md", ".db"
# Aider appends every session to one file.
_SESSION_START = b"# aider chat started at "


class Line(NamedTuple):
    number: int
    # The offset after it.
    end: int
    # Several, where a writer left out a line end.
    records: list[dict[str, Any]]
    # Why the rest of the line could not be read.
    fault: InvalidInput | None
    # It may yet be rewritten, so reading cannot resume after it.
    is_document: bool


class Records(Protocol):
    def fingerprint(self, offset: int) -> int:
        """Tells whether what came before the offset is still there."""

    def lines(self, offset: int, number: int) -> Iterator[Line]: ...


class JsonLines:
    def __init__(self, raw: IO[bytes], data: IO[bytes], *, may_be_array: bool = False) -> None:
        self._may_be_array = may_be_array
        self._raw = raw
        self._data = data

    def fingerprint(self, offset: int) -> int:
        # Going back in compressed data means starting again, and nobody appends to it.
        if self._data is not self._raw:
            return os.fstat(self._raw.fileno()).st_size
        position, start = self._raw.tell(), max(0, offset - _FINGERPRINT_BYTES)
        self._raw.seek(start)
        fingerprint = zlib.crc32(self._raw.read(offset - start))
        self._raw.seek(position)
        return fingerprint

    def lines(self, offset: int, number: int) -> Iterator[Line]:
        """Stops short of a last line that is still being written."""
        self._data.seek(offset)
        is_first = offset == 0
        while line := self._data.readline(RECORD_BYTES + 1):
            self._check_expansion()
            number += 1
            if is_first and b"\0" in line[:4]:
                raise not_utf8()
            if is_first and b"}\r{" in line:
                raise InvalidInput("Its lines end in CR alone.", "Save it with LF or CRLF.")
            if not (text := line.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            is_array = self._may_be_array and text.startswith(b"[")
            if is_first and (is_array or text == b"{") and len(line) <= RECORD_BYTES:
                text += self._data.read(RECORD_BYTES)
                text = b'{"%s":%s}' % (LISTED.encode(), text) if is_array else text
                yield Line(number, 0, *_parsed(text), is_document=True)
                return
            is_first = False
            records, fault = _parsed(line if len(line) > RECORD_BYTES else text)
            if not self._finish(line) and fault:
                return
            yield Line(number, self._data.tell(), records, fault, is_document=False)

    def _finish(self, line: bytes) -> bool:
        """Pass over the rest of a line that is too long. False if the line may yet grow."""
        if len(line) <= RECORD_BYTES:
            return line.endswith(b"\n")
        while line and not line.endswith(b"\n"):
            line = self._data.readline(MB)
            self._check_expansion()
        return True

    def _check_expansion(self) -> None:
        if self._data is self._raw:
            return
        allowed = RECORD_BYTES + limits.EXPANSION * self._raw.tell()
        if self._data.tell() > min(allowed, limits.DECOMPRESSED_BYTES):
            raise InvalidInput(
                f"The file expands to over {limits.EXPANSION} times its size, "
                f"or past {limits.DECOMPRESSED_BYTES // MB:,} MB.",
                "If you trust it, decompress it and ingest the result.",
            )


def _parsed(data: bytes) -> tuple[list[dict[str, Any]], InvalidInput | None]:
    if len(data) > RECORD_BYTES:
        return [], InvalidInput(f"The record is over {RECORD_BYTES // MB} MB.", "It was skipped.")
    records: list[dict[str, Any]] = []
    try:
        records.extend(decode(data.decode(errors="replace")))
    except InvalidInput as error:
        return records, error
    return records, None


@contextmanager
def open_file(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """The file itself, and its data once decompressed."""
    damage: tuple[type[Exception], ...] = (EOFError, zlib.error, gzip.BadGzipFile)
    try:
        if not path.is_file():
            raise InvalidInput(f"{path} is not a regular file.", "Give a file or a folder.")
        with path.open("rb", _BUFFER_BYTES) as raw:
            codec: Any = gzip if path.suffix == ".gz" else None
            if path.suffix == ".zst":
                codec = _zstd()
                damage += (codec.ZstdError,)
            with codec.open(raw) if codec else raw as data:
                yield raw, data
    except damage as error:
        raise InvalidInput(
            f"The compressed data is damaged or cut short ({error}).", "Copy the file again."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None


def _zstd() -> Any:
    try:
        return import_module(_ZSTD_MODULE)
    except ImportError:
        raise Misconfigured(
            "This Python cannot read Zstandard files.", "Install the package backports.zstd."
        ) from None


class Markdown(JsonLines):
    """A record is `{"markdown": TEXT}`, a whole session."""

    def lines(self, offset: int, number: int) -> Iterator[Line]:
        self._data.seek(offset)
        session = bytearray()
        while line := self._data.readline(RECORD_BYTES + 1):
            if not session and b"\0" in line[:4]:
                raise not_utf8()
            if line.startswith(_SESSION_START) and session.strip(b"\xef\xbb\xbf \r\n"):
                number, offset = number + session.count(b"\n"), offset + len(session)
                yield Line(number, offset, [_markdown(session)], None, is_document=False)
                session.clear()
            session += line
            if len(session) > RECORD_BYTES:
                raise InvalidInput(
                    f"A session in it is over {RECORD_BYTES // MB} MB.", "Split the file."
                )
        if session.strip():
            yield Line(number + 1, offset, [_markdown(session)], None, is_document=True)


def _markdown(data: bytearray) -> dict[str, str]:
    text = data.decode("utf-8-sig", "replace")
    return {"markdown": text.replace("\r\n", "\n").replace("\r", "\n").lstrip()}


class Messages:
    """One session, a message at a time, in the shape that `opencode export` gives.

    Offsets count messages.
    """

    def __init__(self, database: OpenCodeDatabase, session: str) -> None:
        self._database = database
        self._session = session

    def fingerprint(self, offset: int) -> int:
        last = self._database.message_id(self._session, offset - 1) if offset else ""
        undone = self._database.session(self._session).get("revert") or ""
        return zlib.crc32(f"{last}{undone}".encode())

    def lines(self, offset: int, number: int) -> Iterator[Line]:
        about, may_change = self._database.session(self._session), False
        for end, message in enumerate(self._database.messages(self._session, offset), offset + 1):
            info = mapping(decoded(message.data)) | {"id": message.id}
            parts = [mapping(decoded(data)) | {"id": id} for id, data in message.parts]
            record = {"info": about, "messages": [{"info": info, "parts": parts}]}
            # Parts are added to a message after it is made.
            is_open = info.get("role") == "assistant" and "completed" not in mapping(
                info.get("time")
            )
            may_change = may_change or is_open
            yield Line(end, end, [record], None, may_change or info.get("role") != "assistant")


@contextmanager
def open_records(path: Path) -> Iterator[Records]:
    """A session in a database is named as if it were a file in a folder."""
    if path.parent.suffix.lower() == DATABASE and path.parent.is_file():
        with open_opencode(path.parent) as database:
            yield Messages(database, path.name)
        return
    if path.suffix.lower() == DATABASE:
        with open_opencode(path) as database:
            # Only a database that could not be listed, or is empty, is read by its own name.
            database.sessions()
            yield Messages(database, "")
        return
    with open_file(path) as (raw, data):
        kind = Markdown if path.suffix.lower() == MARKDOWN else JsonLines
        yield kind(raw, data, may_be_array=path.suffix.lower() == ".json")
