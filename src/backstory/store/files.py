"""The files that make up a SQLite database, and those that this process has open as journals.

On POSIX, closing any other handle on such a file drops SQLite's locks on it. Another process may
then delete the log that this one is still writing to. So ask here before reading a user's path.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from backstory.errors import InvalidInput

LOG = "-wal"
# The database, its write-ahead log and its rollback journal.
DATA_ENDINGS = ("", LOG, "-journal")
ENDINGS = (*DATA_ENDINGS, "-shm")

_SYNCED_FOLDER = re.compile(
    r"(?:Dropbox|OneDrive|Google ?Drive)(?: [(-].*)?|.* Dropbox|My Drive|iCloud ?Drive"
    r"|Mobile Documents|CloudStorage|Nextcloud|ownCloud|pCloud ?Drive|Box Sync",
    re.IGNORECASE,
)
# What Syncthing, Dropbox and Resilio put in a folder that they sync, whatever its name.
_SYNC_MARKERS = (".stfolder", ".dropbox.cache", ".sync/ID")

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


def synced_folder_advice(journal: Path | None) -> tuple[str, str] | None:
    """A warning and its remedy, if a file-syncing service would copy the journal's files."""
    for folder in Path(os.path.realpath(journal)).parents if journal else ():
        is_marked = any(os.path.lexists(folder / marker) for marker in _SYNC_MARKERS)
        if _SYNCED_FOLDER.fullmatch(folder.name) or is_marked:
            return (
                f"The journal is in {folder}, which looks like a synced folder. A service that "
                "copies its files while they are in use can damage it.",
                "Move it elsewhere. `backstory sync --everything FOLDER` carries it safely.",
            )
    return None
