"""Files opened as text, plain or gzip."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from backstory.errors import BackstoryError, InvalidInput, NotFound, PermissionDenied
from backstory.limits import MB
from backstory.sources import bounds

_GZIP_MAGIC = b"\x1f\x8b"
_USUAL_LINE = 64 * 1024


class _BoundedGzip(io.RawIOBase):
    def __init__(self, compressed: io.BufferedReader) -> None:
        self._compressed = compressed
        self._gzip = gzip.GzipFile(fileobj=compressed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._gzip.readinto1(buffer)
        allowed = bounds.EXPANSION_EXEMPT_BYTES + bounds.EXPANSION * self._compressed.tell()
        if self._gzip.tell() > min(allowed, bounds.DECOMPRESSED_BYTES):
            raise InvalidInput(
                f"The file expands to over {bounds.EXPANSION} times its size, "
                f"or past {bounds.DECOMPRESSED_BYTES // MB:,} MB.",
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
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InvalidInput(
            f"The gzip data is damaged or cut short ({error}).", "Copy or compress it again."
        ) from None
    except OSError as error:
        raise unreadable(path, error) from None


def bounded_lines(text: TextIO, limit: Callable[[str], int]) -> Iterator[str | InvalidInput]:
    """A line that is too long for how it starts is passed over, and an error stands for it."""
    while line := text.readline(_USUAL_LINE):
        if len(line) == _USUAL_LINE and not line.endswith("\n"):
            longest = limit(line)
            line += text.readline(longest + 1 - len(line))
            if len(line) > longest and not line.endswith("\n"):
                yield InvalidInput(
                    f"The line is longer than {longest:,} characters.",
                    "Give each entry a line of its own.",
                )
                while line and not line.endswith("\n"):
                    line = text.readline(_USUAL_LINE)
                continue
        yield line


def unreadable(path: Path, error: OSError) -> BackstoryError:
    if isinstance(error, FileNotFoundError):
        return NotFound(f"{path} does not exist.", "Check the path.")
    kind = PermissionDenied if isinstance(error, PermissionError) else InvalidInput
    return kind(f"Cannot read {path}: {error.strerror}.", "Check the path and its permissions.")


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
