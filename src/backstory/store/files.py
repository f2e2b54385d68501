"""The files that make up a SQLite database, and those that this process has open as journals.

On POSIX, closing any other handle on such a file drops SQLite's locks on it. Another process may
then delete the log that this one is still writing to. So ask here before reading a user's path.
"""

import os
from contextlib import suppress
from pathlib import Path

from backstory.errors import InvalidInput

LOG = "-wal"
# The database, its write-ahead log and its rollback journal.
DATA_ENDINGS = ("", LOG, "-journal")
ENDINGS = (*DATA_ENDINGS, "-shm")

_open: dict[int, Path] = {}


def files_of(database: Path) -> list[Path]:
    """The database and its side files, existing or not. SQLite resolves symbolic links."""
    return [Path(os.path.realpath(database) + ending) for ending in ENDINGS]


def note_open(database: object, path: Path) -> None:
    _open[id(database)] = path


def note_closed(database: object) -> None:
    _open.pop(id(database), None)


def is_open(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    for file in (file for journal in _open.copy().values() for file in files_of(journal)):
        with suppress(OSError):
            if real == file or real.samefile(file):
                return True
    return False


def refuse_if_open(path: Path, suggestion: str) -> None:
    if is_open(path):
        raise InvalidInput(f"{path} belongs to a journal that is open.", suggestion)
