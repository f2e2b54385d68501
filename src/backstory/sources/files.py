"""Files opened as text, plain or gzip, and JSON parsed within limits."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TextIO

from backstory import limits
from backstory.errors import BackstoryError, InvalidInput, NotFound, PermissionDenied
from backstory.limits import MB, too_deep

_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile)
_USUAL_LINE = 64 * 1024
# The largest attachment in base64, and an entry's other values.
_LONGEST_PART = limits.ATTACHMENT_BYTES * 4 // 3 + limits.ROW_CHARACTERS
_OWN_ROW = b'\n{"backstory": '

STRING = r'"(?:[^"\\]++|\\.)*+"'


class _BoundedGzip(io.RawIOBase):
    def __init__(self, compressed: io.BufferedReader) -> None:
        self._compressed = compressed
        self._gzip = gzip.GzipFile(fileobj=compressed)
        self._tail = b"\n"
        self._own_row_ends = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._gzip.readinto1(buffer)
        # Our own export may be of any size, and an attachment may compress to almost nothing.
        seen = self._tail + bytes(buffer[:count])
        self._tail = seen[1 - len(_OWN_ROW) :]
        if _OWN_ROW in seen:
            self._own_row_ends = self._gzip.tell() + limits.EXPORTED_ROW_CHARACTERS
        allowed = limits.EXPANSION_EXEMPT_BYTES + limits.EXPANSION * self._compressed.tell()
        if self._gzip.tell() > max(min(allowed, limits.DECOMPRESSED_BYTES), self._own_row_ends):
            raise InvalidInput(
                f"The file expands to over {limits.EXPANSION} times its size, "
                f"or past {limits.DECOMPRESSED_BYTES // MB:,} MB.",
                "If you trust it, decompress it and import the result.",
            )
        return count

    def close(self) -> None:
        self._gzip.close()
        super().close()


@contextmanager
def open_text(path: Path, *, trusted: bool = False) -> Iterator[TextIO]:
    """UTF-8 with any line ends. Bad bytes are left for `check_utf8`, to spoil one row only."""
    try:
        with path.open("rb") as raw:
            data: Any = raw
            if raw.peek(2).startswith(_GZIP_MAGIC):
                data = (
                    gzip.GzipFile(fileobj=raw) if trusted else io.BufferedReader(_BoundedGzip(raw))
                )
            with io.TextIOWrapper(data, "utf-8-sig", "surrogateescape") as text:
                yield text
    except _GZIP_DAMAGE as error:
        raise InvalidInput(
            f"The gzip data is damaged or cut short ({error}).", "Copy or compress it again."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None


def check_expansion(path: Path) -> None:
    """Refuse a bomb before any of its rows is stored. Damage is left for the reader to place."""
    with path.open("rb") as raw, suppress(*_GZIP_DAMAGE), _BoundedGzip(raw) as data:
        while data.read(MB):
            continue


def bounded_lines(text: TextIO, limit: Callable[[str], int]) -> Iterator[str | InvalidInput]:
    """A line that is too long for how it starts is passed over, and an error stands for it."""
    while line := text.readline(_USUAL_LINE):
        is_whole = len(line) < _USUAL_LINE or line.endswith("\n")
        yield line if is_whole else _long_line(text, line, limit(line))


def _long_line(text: TextIO, piece: str, longest: int) -> str | InvalidInput:
    """Only a row of many objects is very long, so one huge value is not held to find that out."""
    pieces, size, unbroken = [], 0, 0
    while piece:
        size += len(piece.removesuffix("\n"))
        has_object = '{"' in piece or piece.endswith("{")
        unbroken = len(piece) + (0 if has_object else unbroken)
        if unbroken > _LONGEST_PART:
            longest = min(longest, _LONGEST_PART)
        if size > limits.EXPORTED_ROW_CHARACTERS:
            raise _too_long(longest)  # it may never end
        if size <= longest:
            pieces.append(piece)
        piece = "" if piece.endswith("\n") else text.readline(_USUAL_LINE)
    return "".join(pieces) if size <= longest else _too_long(longest)


def _too_long(longest: int) -> InvalidInput:
    return InvalidInput(
        f"The line is longer than {longest:,} characters.", "Give each entry a line of its own."
    )


def unreadable(path: Path, error: OSError) -> BackstoryError:
    if isinstance(error, FileNotFoundError):
        return NotFound(f"{path} does not exist.", "Check the path.")
    kind = PermissionDenied if isinstance(error, PermissionError) else InvalidInput
    return kind(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.")


def utf8_text(data: bytes) -> str:
    """Without a byte order mark. NUL is refused, since it means UTF-16 or binary data."""
    text = data.decode("utf-8-sig", "surrogateescape")
    check_utf8(text)
    if "\0" in text:
        raise not_utf8()
    return text


def check_utf8(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise not_utf8() from None


def not_utf8() -> InvalidInput:
    return InvalidInput(
        "The text is not UTF-8; it may be UTF-16, a Windows code page or binary data.",
        "Save the file as UTF-8.",
    )


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


# Not strict, so that a typed tab inside a string is a tab.
_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, strict=False)


def parse_json(text: str) -> Any:
    check_utf8(text)
    if len(text) > limits.ROW_VALUES and _values_in(text) > limits.ROW_VALUES:
        raise InvalidInput(
            f"The entry holds more than {limits.ROW_VALUES:,} values.", "Split it into several."
        )
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise too_deep() from None
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except ValueError as error:
        cause = str(error).partition(":")[0]
    raise InvalidInput(f"Not valid JSON ({cause}).", 'Write each entry as {"content": "..."}.')


def _values_in(text: str) -> int:
    # The closing quote is optional, or each quote in an unclosed string would start a new scan.
    structure = re.sub(f"{STRING}?", "", text, count=limits.ROW_VALUES, flags=re.DOTALL)
    return sum(map(structure.count, ",[{"))
