"""The files that this process has open as journals.

On POSIX, closing any other handle on such a file drops SQLite's locks on it. Another process may
then delete the log that this one is still writing to. So ask here before reading a user's path.
"""

import os
from contextlib import suppress
from pathlib import Path

from backstory.errors import InvalidInput

_COMPANIONS = ("", "-wal", "-shm")
_open: dict[int, Path] = {}


def note_open(database: object, path: Path) -> None:
    _open[id(database)] = path


def note_closed(database: object) -> None:
    _open.pop(id(database), None)


def is_open(path: Path) -> bool:
    for journal in _open.copy().values():
        for ending in _COMPANIONS:
            with suppress(OSError):
                if path.samefile(f"{os.path.realpath(journal)}{ending}"):
                    return True
    return False


def refuse_if_open(path: Path, suggestion: str) -> None:
    if is_open(path):
        raise InvalidInput(f"{path} belongs to a journal that is open.", suggestion)
