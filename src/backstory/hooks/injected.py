"""Which entries a session has been given, kept in a file so that no hook waits for the journal."""

import time
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from backstory import settings
from backstory.model import Reply

# Claude Code keeps a session that long.
_KEPT_SECONDS = 30 * 24 * 3600


class Injected:
    def __init__(self, journal: str, session: str | None) -> None:
        name = blake2b(f"{journal}\n{session}".encode(errors="replace"), digest_size=16).hexdigest()
        self._file = _folder() / name if session else None
        self._keys: set[str] = set()
        if self._file:
            with suppress(OSError):
                self._keys = set(self._file.read_text("ascii", "replace").split())

    def __contains__(self, entry: Reply) -> bool:
        return _key(entry) in self._keys

    def add(self, entries: Iterable[Reply]) -> None:
        if self._file and (lines := "".join(f"{_key(entry)}\n" for entry in entries)):
            # Saying a thing twice is better than never saying it.
            with suppress(OSError):
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self._file.open("a", encoding="ascii") as file:
                    file.write(lines)


def forget_old_sessions() -> None:
    with suppress(OSError):
        for file in _folder().iterdir():
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()


def _folder() -> Path:
    return settings.data_folder() / "injected"


def _key(entry: Reply) -> str:
    return f"{entry['source']}:{entry['id']}"
