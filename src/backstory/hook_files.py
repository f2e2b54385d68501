"""What the hooks keep between events, in files so that no hook waits for the journal.

They hold digests, entry numbers and fixed phrases: never a prompt, a path or an entry's text.
A file that cannot be used is ignored: repeating a memory is better than failing an agent.
"""

import json
import os
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from backstory import settings

# Claude Code keeps a session that long.
_SESSION_SECONDS = 30 * 24 * 3600
# About 4,000 events. Past this, the older half is dropped.
_LOG_BYTES = 500_000


def hooks_folder() -> Path:
    return settings.data_folder() / "hooks"


def digest_of(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def read_lines(file: Path) -> list[str]:
    try:
        return file.read_text("ascii", "replace").splitlines()
    except OSError:
        return []


def write_lines(file: Path, lines: Iterable[str], mode: str) -> None:
    with suppress(OSError):
        for folder in (settings.data_folder(), hooks_folder(), file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file.open(mode, encoding="ascii") as stream:
            stream.write("".join(f"{line}\n" for line in lines))


class HookFiles:
    """The hook files of one journal."""

    def __init__(self, location: str) -> None:
        if settings.is_postgres_url(location):
            from urllib.parse import parse_qsl, unquote

            # One database has many spellings, with and without a password.
            address, _, query = location.partition("://")[2].partition("?")
            in_path = address.rpartition("/")[2] if "/" in address else ""
            name = dict(parse_qsl(query)).get("dbname") or unquote(in_path)
        else:
            name = os.path.realpath(os.path.expanduser(location))  # noqa: PTH111 (never raises)
        self._folder = hooks_folder() / digest_of(name)
        self._log = self._folder / "events.jsonl"

    def session(self, session: str, subagent: str | None) -> Path:
        return self._folder / f"{digest_of(session)}-{digest_of(subagent or '')}.session"

    def record(self, event: dict[str, Any]) -> None:
        write_lines(self._log, [json.dumps(event, separators=(",", ":"))], "a")
        with suppress(OSError):
            if self._log.stat().st_size > _LOG_BYTES:
                lines = read_lines(self._log)
                write_lines(self._log, lines[len(lines) // 2 :], "w")

    def events(self) -> list[dict[str, Any]]:
        """Oldest first."""
        events = []
        for line in read_lines(self._log):
            # A hook may be killed in the middle of a line.
            with suppress(ValueError):
                events.append(json.loads(line))
        return [event for event in events if isinstance(event, dict)]

    def drop_old_sessions(self) -> None:
        with suppress(OSError):
            for file in self._sessions():
                if file.stat().st_mtime < time.time() - _SESSION_SECONDS:
                    file.unlink()

    def forget(self, entry_ids: Collection[int], threads: Collection[str]) -> None:
        """Leave no trace of these entries having been injected, nor of these sessions."""
        keys = {f"personal:{entry_id}" for entry_id in entry_ids}
        names = set(map(digest_of, threads))
        with suppress(OSError):
            for file in self._sessions():
                if file.name.partition("-")[0] in names:
                    file.unlink()
                    continue
                lines = read_lines(file)
                if (kept_lines := [one for one in lines if keys.isdisjoint(one.split())]) != lines:
                    write_lines(file, kept_lines, "w")
        events = self.events()
        kept = [
            event
            for event in events
            if event.get("session") not in names and keys.isdisjoint(event.get("entries", ()))
        ]
        if kept != events:
            write_lines(self._log, (json.dumps(one, separators=(",", ":")) for one in kept), "w")

    def _sessions(self) -> list[Path]:
        return [*self._folder.glob("*.session")]
