"""Files that hold an export: private, whole or absent, and never in place of someone else's."""

import errno
import gzip
import io
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from backstory.errors import BackstoryError, InvalidInput, PermissionDenied, StorageError
from backstory.replacing import replacing

_SLUG_CHARACTERS = 50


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
