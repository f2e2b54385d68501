"""How a checkout has moved on from what an entry says of it."""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple, Self

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import TreeEntry
from backstory.checkout.history import History, Renames
from backstory.checkout.removals import Removals
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import paths_named, symbols_named
from backstory.checkout.worktree import Worktree
from backstory.model import OUTPUT_TYPES, Entry
from backstory.text.times import seconds_of

FileSnapshot = Mapping[str, str]
"""The state of each name in an entry, by `key_of`: a blob id, `PRESENT` or `ABSENT`."""

PRESENT, ABSENT = "+", "-"
# A file's time comes from a clock that lags by up to a tick.
_TICK_SECONDS = 0.005


class Claim(NamedTuple):
    """What an entry names, and when."""

    paths: tuple[str, ...]
    symbols: tuple[str, ...]
    commit: str | None
    seconds: float
    # A commit describes its own tree. Anything else may have seen uncommitted work.
    is_exact: bool


class Drift(NamedTuple):
    gone_files: list[str]
    renamed: dict[str, str]
    gone_symbols: list[str]
    changed_files: list[str]

    @property
    def has_losses(self) -> bool:
        """Whether a file or symbol is no longer where the entry has it."""
        return bool(self.gone_files or self.gone_symbols)

    @property
    def has_removals(self) -> bool:
        """Whether any of those is gone altogether, and not just renamed."""
        return bool(self.gone_symbols) or any(path not in self.renamed for path in self.gone_files)


def key_of(name: str) -> str:
    """Hashed, so that a snapshot keeps none of the text of an entry that is later erased."""
    return blake2b(name.encode(errors="replace"), digest_size=5).hexdigest()


class Checkout:
    """What is known of a checkout so far. For one thread at a time: see `locked`."""

    def __init__(self, repository: Repository) -> None:
        self._lock = threading.Lock()
        self.worktree = Worktree(repository)
        self._root = repository.root.as_posix()
        self._history = History(repository)
        self.renames = Renames(self.worktree)
        self._removals = Removals(self.worktree)

    @contextmanager
    def locked(self, deadline: Deadline) -> Iterator[Self]:
        if not self._lock.acquire(timeout=deadline.left()):
            raise Overdue
        try:
            yield self
        finally:
            self._lock.release()

    def claim_of(self, entry: Entry) -> Claim | None:
        # Tool output names many things that it is not about.
        text = "" if entry.content_type in OUTPUT_TYPES else entry.text
        # A document's file is where it stands, not what it is about.
        files = () if entry.content_type == "doc" else entry.files
        paths, symbols = _names(text, tuple(map(str, files)), self._root)
        if not paths and not symbols:
            return None
        is_commit = entry.content_type == "commit"
        commit = (entry.source_id or "").partition("+")[0] if is_commit else _recorded_commit(entry)
        return Claim(paths, symbols, commit, seconds_of(entry.timestamp), is_commit)

    def is_too_old(self, entry: Entry, deadline: Deadline) -> bool:
        """Whether it was written before the first commit. This is quicker than `claim_of`."""
        if entry.auto_context:
            return False
        return self._history.commit_at(seconds_of(entry.timestamp), deadline) is None

    def prepare(self, claims: Sequence[tuple[Claim, FileSnapshot]], deadline: Deadline) -> None:
        """Look for all their symbols in one pass over the files, and ask git side by side."""
        self._removals.refresh(deadline)
        files = (
            (claim.commit, name)
            for claim, _ in claims
            for name in claim.paths
            if claim.commit and claim.is_exact and not self._removals.rules_out(claim.commit, name)
        )
        self._history.find_files(files, deadline)
        symbols: dict[str, set[str]] = defaultdict(set)
        for claim, seen in claims:
            if claim.symbols and (commit := self._baseline(claim, deadline)):
                possible = self._possible(claim, commit, seen)
                self.worktree.look_first_in(claim.paths, possible)
                symbols[commit].update(possible)
        lacking = self.worktree.lacking(set().union(*symbols.values()), deadline)
        wanted = {commit: named & lacking for commit, named in symbols.items()}
        self._history.find_holders(wanted, self.worktree.unread, deadline)

    def drift(
        self, claim: Claim, seen: FileSnapshot, deadline: Deadline, *, in_detail: bool = True
    ) -> Drift:
        """Without detail, renames and mere changes are not looked for."""
        commit = self._baseline(claim, deadline)
        if commit is None:
            return Drift([], {}, [], [])
        names = [name for name in claim.paths if in_detail or not self.worktree.stamp(name)]
        gone, kept = [], {}
        for name, then, since in self._files_then(claim, names, commit, seen, deadline):
            if self.worktree.last_change(then.path) < since:
                continue
            if self.worktree.stamp(then.path):
                kept[then.path] = then.blob
            elif self._is_gone(name, then, deadline):
                gone.append(then)
        drift = Drift(list(dict.fromkeys(then.path for then in gone)), {}, [], [])
        try:
            for then in gone if in_detail else ():
                if new := self.renames.new_path(commit, then, deadline):
                    drift.renamed[then.path] = new
            drift.gone_symbols.extend(self._gone_symbols(claim, commit, seen, deadline))
            now = self.worktree.blobs(() if drift.has_losses else filter(kept.get, kept), deadline)
            drift.changed_files.extend(path for path, blob in now.items() if blob != kept[path])
        except Overdue:
            # Running out of time for the rest must not hide that a file is gone.
            if not gone:
                raise
        return drift

    def snapshot(self, claim: Claim, deadline: Deadline) -> FileSnapshot:
        commit = self._baseline(claim, deadline)
        paths = {}
        for name in claim.paths:
            then = self._history.file(commit, name, deadline) if commit else None
            paths[name] = then.path if then else name
        blobs = self.worktree.blobs(paths.values(), deadline)
        lacking = self.worktree.lacking(claim.symbols, deadline)
        states = {symbol: ABSENT if symbol in lacking else PRESENT for symbol in claim.symbols}
        for name, path in paths.items():
            states[f"/{name}"] = blobs.get(path, PRESENT) if self.worktree.stamp(path) else ABSENT
        return {key_of(name): state for name, state in states.items()}

    def _baseline(self, claim: Claim, deadline: Deadline) -> str | None:
        commit = claim.commit
        if commit and (self._removals.covers(commit) or self._history.has(commit, deadline)):
            return commit
        return self._history.commit_at(claim.seconds, deadline)

    def _files_then(
        self, claim: Claim, names: list[str], commit: str, seen: FileSnapshot, deadline: Deadline
    ) -> Iterator[tuple[str, TreeEntry, float]]:
        """Each file that existed, and the time before which a change to it was already known."""
        for name in names:
            state = seen.get(key_of(f"/{name}")) if seen else None
            if not state and self._is_as_it_was(claim, commit, name):
                continue
            then = None if state == ABSENT else self._history.file(commit, name, deadline)
            if state and state != ABSENT:
                blob = None if state == PRESENT else state
                yield name, TreeEntry(then.path if then else name, blob), -math.inf
            elif then:
                yield name, then, _known_until(claim)

    def _is_as_it_was(self, claim: Claim, commit: str, name: str) -> bool:
        """As far as that can be told without git."""
        found = self.worktree.stamp(name)
        is_older = found is not None and found.changed < _known_until(claim)
        return is_older or self._removals.rules_out(commit, name)

    def _is_gone(self, name: str, then: TreeEntry, deadline: Deadline) -> bool:
        self.worktree.survey(deadline)
        # `pool.py` is as good a name for the file after it moves to another folder.
        still_fits = name != then.path and self.worktree.ending_in(name)
        return not still_fits and not self.worktree.is_unread(then.path)

    def _possible(self, claim: Claim, commit: str, seen: FileSnapshot) -> dict[str, str | None]:
        """The symbols that may have existed, with the state that each was last seen in."""
        states = {one: seen.get(key_of(one)) if seen else None for one in claim.symbols}
        return {
            symbol: state
            for symbol, state in states.items()
            if state == PRESENT
            or not (
                state
                or self._history.is_known_to_lack(commit, symbol)
                or self._removals.rules_out(commit, symbol)
            )
        }

    def _gone_symbols(
        self, claim: Claim, commit: str, seen: FileSnapshot, deadline: Deadline
    ) -> list[str]:
        states = self._possible(claim, commit, seen)
        lacking = self.worktree.lacking(states, deadline)
        missing = [symbol for symbol in states if symbol in lacking]
        holders = self._history.holders(commit, missing, self.worktree.unread, deadline)
        return [
            symbol
            for symbol, paths in holders.items()
            if not any(map(self.worktree.is_unread, paths))
            and (
                states[symbol] == PRESENT
                or any(self.worktree.last_change(path) >= _known_until(claim) for path in paths)
            )
        ]


def _known_until(claim: Claim) -> float:
    """An entry already knew of any uncommitted change made before it was written."""
    return -math.inf if claim.is_exact else claim.seconds - _TICK_SECONDS


@lru_cache(maxsize=512)
def _names(text: str, files: tuple[str, ...], root: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    paths = paths_named(text, files, root)
    return paths, symbols_named(text, paths)


def _recorded_commit(entry: Entry) -> str | None:
    try:
        return str(json.loads(entry.auto_context or "{}")["commit"])
    except (ValueError, TypeError, KeyError):
        return None
