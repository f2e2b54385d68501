"""A working copy of what the journal knows of projects, and the moves that a change calls for.

Changes are worked out on the copy and then saved in one transaction. So a preview, or a reader
that may not write, reaches the same answer as a writer.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from backstory.model import origin_of
from backstory.store import Store
from backstory.store.projects import Alias, Filing

T = TypeVar("T")


class Move(NamedTuple):
    sources: frozenset[str]
    target: str
    # Given an entry's id and its checkout, whether it goes.
    takes: Callable[[int, str | None], bool] = lambda number, checkout: True
    # For the entries that record no checkout.
    checkout: str | None = None

    @classmethod
    def of(
        cls, ids: set[int], sources: frozenset[str], target: str, checkout: str | None = None
    ) -> "Move":
        return cls(sources, target, lambda number, _: number in ids, checkout)


class Registry:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._checkouts, self._aliases = store.projects.checkouts(), store.projects.all_aliases()
        self.checkouts, self.aliases = dict(self._checkouts), dict(self._aliases)
        self.moves: list[Move] = []

    def family(self, *names: str) -> frozenset[str]:
        """These names, and every other that their projects have."""
        families = {self.aliases[name].family for name in names if name in self.aliases}
        return frozenset(
            (*names, *(n for n, one in self.aliases.items() if one.family in families))
        )

    def filed_as(self, name: str) -> str:
        """What new entries record."""
        return (name in self.aliases and self.aliases[name].moved_to) or name

    def join(self, *names: str) -> None:
        self._group(self.family(*names))

    def detach(self, names: Iterable[str]) -> None:
        """Each becomes a project with one name."""
        for name in names:
            rest = self.family(name) - {name}
            self.aliases.pop(name, None)
            self._group(rest)

    def _group(self, family: frozenset[str]) -> None:
        for name in family:
            moved_to = self.aliases.pop(name, Alias("")).moved_to
            if len(family) > 1:
                self.aliases[name] = Alias(min(family), moved_to if moved_to in family else None)

    @property
    def has_changes(self) -> bool:
        return bool(self.moves) or (self.checkouts, self.aliases) != (
            self._checkouts,
            self._aliases,
        )

    def is_current(self) -> bool:
        """Whether nobody else has saved since this copy was made."""
        projects = self.store.projects
        return (projects.checkouts(), projects.all_aliases()) == (self._checkouts, self._aliases)

    def preview(self) -> dict[tuple[str, str], list[int]]:
        """The entries that would move, by their old project and their new one."""
        found: dict[tuple[str, str], list[int]] = defaultdict(list)
        for move in self.moves:
            for old, ids in self._taken_by(move).items():
                if old.project != move.target:
                    found[old.project, move.target] += ids
        return found

    def save(self) -> None:
        """Inside the caller's transaction."""
        if changes := _changes(self._checkouts, self.checkouts):
            self.store.projects.save_checkouts(changes)
        if names := _changes(self._aliases, self.aliases):
            self.store.projects.save_aliases(names)
        for move in self.moves:
            self._carry_out(move)
        self._checkouts, self._aliases = dict(self.checkouts), dict(self.aliases)
        self.moves = []

    def _taken_by(self, move: Move) -> dict[Filing, list[int]]:
        groups: dict[Filing, list[int]] = defaultdict(list)
        for number, filing in self.store.projects.filings(sorted(move.sources)).items():
            if move.takes(number, filing.checkout):
                groups[filing].append(number)
        return groups

    def _carry_out(self, move: Move) -> None:
        projects = self.store.projects
        for old, ids in self._taken_by(move).items():
            new = Filing(move.target, self._origin(old, move), old.checkout or move.checkout)
            if new == old:
                continue
            projects.refile(ids, new)
            if old.origin and new.origin and new.origin != old.origin:
                projects.drop_copies(ids, new.origin)
                # Another clone may have the same commits, and must now get its own entries.
                projects.read_again([old.origin])

    def _origin(self, old: Filing, move: Move) -> str | None:
        """The origin of a repository's commits or documents is made from its project's name."""
        kind = (old.origin or "").partition(":")[0]
        was = {name for one in move.sources for name in self._family_before(one)}
        if old.origin not in {origin_of(kind, name) for name in was}:
            return old.origin
        origins = [origin_of(kind, n) for n in (move.target, *sorted(self.family(move.target)))]
        return next(filter(self.store.sources.checkpoints, origins), origins[0])

    def _family_before(self, name: str) -> list[str]:
        own = self._aliases.get(name)
        return [name, *(n for n, one in self._aliases.items() if own and one.family == own.family)]


def _changes(before: Mapping[str, T], after: Mapping[str, T]) -> dict[str, T | None]:
    return {key: after.get(key) for key in {*before, *after} if before.get(key) != after.get(key)}
