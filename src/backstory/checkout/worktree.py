"""What a checkout holds now. An answer is kept for as long as the files behind it are untouched."""

import os
import posixpath
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import ask_git
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import is_code, symbols_in
from backstory.errors import InvalidInput

_LARGEST_READ = 2 * limits.MB
# Looking at every file may take up a twentieth of the time, and no more.
_REST_PER_SURVEY = 20
# A survey as quick as this is not worth saving.
_NEGLIGIBLE_SECONDS = 0.001
_REMEMBERED = 100_000


class FileStat(NamedTuple):
    """Differs after any write."""

    changed: float
    size: int
    inode: int
    is_file: bool


class Worktree:
    def __init__(self, repository: Repository) -> None:
        self.repository, self.root = repository, repository.root
        self._prefix = f"{self.root}{os.sep}"
        # Counts the surveys that found a change.
        self.generation = 0
        self.untracked: list[str] = []
        # Code that a sparse checkout leaves out, or that is too large to read.
        self.unread: list[str] = []
        self._files: list[str] = []
        self._sparse: set[str] = set()
        self._stamps: dict[str, FileStat | None] = {}
        self._next_survey = 0.0
        self._blobs: dict[str, tuple[FileStat | None, str]] = {}
        self._seen_in: dict[str, tuple[str, FileStat | None]] = {}
        # For a symbol not found yet, how many of the files have been read.
        self._searched: dict[str, int] = {}

    def stamp(self, path: str) -> FileStat | None:
        try:
            status = os.lstat(self._prefix + path)
        except (OSError, ValueError):
            return None
        changed = max(status.st_mtime, status.st_ctime)
        return FileStat(changed, status.st_size, status.st_ino, stat.S_ISREG(status.st_mode))

    def last_change(self, path: str) -> float:
        """For a path that is missing, of the nearest folder that is not."""
        while not (found := self.stamp(path)) and path:
            path = posixpath.dirname(path)
        return found.changed if found else time.time()

    def survey(self, deadline: Deadline) -> None:
        """Notice changes anywhere. Only a claim that something is absent needs this."""
        started = time.monotonic()
        if started < self._next_survey:
            return
        stamps = self._stamps_of(self._stamps, deadline)
        cost = time.monotonic() - started
        if not stamps or stamps != self._stamps:
            self._list(deadline)
        if cost > _NEGLIGIBLE_SECONDS:
            self._next_survey = time.monotonic() + _REST_PER_SURVEY * cost

    def ending_in(self, name: str) -> list[str]:
        return [path for path in self._files if path.endswith(f"/{name}") and self.stamp(path)]

    def is_unread(self, path: str) -> bool:
        """Left out by a sparse checkout, or too large to read."""
        found = self.stamp(path)
        return found.size > _LARGEST_READ if found else path in self._sparse

    def blobs(self, paths: Iterable[str], deadline: Deadline) -> dict[str, str]:
        """The id that git would give each file, so that line endings count as they do there."""
        stamps = {p: s for p in paths if (s := self.stamp(p)) and s.is_file}
        stamps = {path: s for path, s in stamps.items() if s.size <= _LARGEST_READ}
        if new := [path for path, s in stamps.items() if self._blobs.get(path, (None,))[0] != s]:
            ids = (ask_git(self.root, "hash-object", "--", *new, deadline=deadline) or "").split()
            if len(ids) != len(new):
                return {}
            self._blobs |= {path: (stamps[path], blob) for path, blob in zip(new, ids, strict=True)}
        return {path: self._blobs[path][1] for path in stamps}

    def look_first_in(self, paths: Iterable[str], symbols: Iterable[str]) -> None:
        """A symbol is often in a file named along with it, which saves reading all the others."""
        new = {one for one in symbols if one not in self._seen_in and one not in self._searched}
        for path in paths:
            if not new:
                break
            new -= self._look_in(path, new)

    def lacking(self, symbols: Collection[str], deadline: Deadline) -> set[str]:
        """The symbols that are nowhere in the code."""
        if len(self._seen_in) + len(self._searched) > _REMEMBERED + len(symbols):
            self._seen_in, self._searched = {}, {}
        missing = {symbol for symbol in symbols if not self._is_where_last_seen(symbol)}
        if missing:
            self.survey(deadline)
            unsettled = {one for one in missing if self._searched.get(one, 0) < len(self._files)}
            missing -= self._search(unsettled, deadline)
        return missing

    def _is_where_last_seen(self, symbol: str) -> bool:
        if symbol not in self._seen_in:
            return False
        path, then = self._seen_in[symbol]
        if self.stamp(path) == then or self._look_in(path, {symbol}):
            return True
        del self._seen_in[symbol]
        # It may have moved to a file that is not listed yet.
        self._next_survey = 0.0
        return False

    def _search(self, symbols: set[str], deadline: Deadline) -> set[str]:
        missing = set(symbols)
        position = min((self._searched.pop(symbol, 0) for symbol in symbols), default=0)
        try:
            while missing and position < len(self._files):
                deadline.left()
                missing -= self._look_in(self._files[position], missing)
                position += 1
        finally:
            self._searched |= dict.fromkeys(missing, position)
        return symbols - missing

    def _look_in(self, path: str, symbols: set[str]) -> set[str]:
        before = self.stamp(path) if is_code(path) else None
        if not before or not before.is_file or before.size > _LARGEST_READ:
            return set()
        try:
            data = Path(self._prefix + path).read_bytes()
        except OSError:
            return set()
        found = set() if b"\0" in data else symbols_in(data.decode("latin-1"), symbols)
        self._seen_in |= dict.fromkeys(found, (path, before))
        return found

    def _list(self, deadline: Deadline) -> None:
        options = ("-t", "--cached", "--others", "--exclude-standard")
        try:
            records = self.repository.files(*options, deadline=deadline)
        except InvalidInput:
            # With no list of files, every symbol would seem to be gone.
            raise Overdue from None
        tags = {record[2:]: record[0] for record in records}
        # A folder's time changes when a file in it comes or goes.
        self._stamps = self._stamps_of({*tags, *_folders_of(tags)}, deadline)
        self._files = list(tags)
        self.untracked = [path for path, tag in tags.items() if tag == "?"]
        skipped = [path for path, tag in tags.items() if tag == "S"]
        self._sparse = {*skipped, *_folders_of(skipped)}
        large = [path for path, s in self._stamps.items() if s and s.size > _LARGEST_READ]
        self.unread = [*filter(is_code, [*skipped, *large])]
        self._searched.clear()
        self.generation += 1

    def _stamps_of(self, paths: Iterable[str], deadline: Deadline) -> dict[str, FileStat | None]:
        return {path: self.stamp(path) for path in paths if deadline.left()}


def _folders_of(paths: Iterable[str]) -> set[str]:
    folders = {""}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in folders:
            folders.add(path)
    return folders
