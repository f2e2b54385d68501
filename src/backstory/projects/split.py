"""Finding projects that were joined wrongly, and parting them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.checkout.paths import path_inside, path_name
from backstory.checkout.repository import Repository, checkout_root
from backstory.model import origin_of
from backstory.projects.identity import living
from backstory.projects.registry import Move, Registry
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.store.projects import CheckoutRecord, Clue
from backstory.text.times import seconds_of

# Every clone that has these can read them again, so none needs to be sorted by hand.
_FROM_THE_REPOSITORY = ("commit", "doc")
_UNSORTED = " (unsorted)"


class Doubt(NamedTuple):
    names: frozenset[str]
    # The names of the projects that they seem to hold.
    parts: tuple[str, ...]
    # False if the projects are apart, but have left entries under the name that they shared.
    is_joined: bool = True


class Claimant:
    """A checkout, and the project that its entries are to have."""

    def __init__(self, git_folder: str, record: CheckoutRecord) -> None:
        self.git_folder, self.record, self.project = git_folder, record, record.project
        self.repository = Repository.at(Path(git_folder)) if living(git_folder, record) else None

    @cached_property
    def commits(self) -> set[str]:
        return self.repository.all_commits() if self.repository else set()

    @cached_property
    def branches(self) -> set[str]:
        return self.repository.branch_names() if self.repository else set()


class CheckoutFinder:
    """Tells which of several checkouts an entry was written in, when it does not record one."""

    def __init__(
        self, store: Store, claimants: Sequence[Claimant], left_at: Mapping[str, int]
    ) -> None:
        """`left_at` has, for some projects, an entry by which they had a name of their own."""
        self._store = store
        self._claimants = claimants
        self._left_at = left_at
        self._of_folder: dict[str, Claimant | None] = {}

    def writer_of(self, clue: Clue) -> Claimant | None:
        """None unless the evidence leaves one project."""
        known = (one for one in self._claimants if one.record.id == clue.checkout)
        if certain := next(known, None) or self._in_folder(self._folders.get(clue.thread or "")):
            return certain
        left = list(self._claimants)
        for test in self._tests(clue):
            # A checkout that is gone cannot be ruled out, and a test that all fail says nothing.
            if any(one.repository and test(one, one.repository) for one in left):
                left = [one for one in left if not one.repository or test(one, one.repository)]
        return left[0] if len({one.project for one in left}) == 1 else None

    def _tests(self, clue: Clue) -> Iterator[Callable[[Claimant, Repository], bool]]:
        if clue.content_type == "commit":
            yield lambda one, _: (clue.source_id or "").partition("+")[0] in one.commits
            return
        position = decoded(clue.auto_context, dict) or {}
        if commit := str(position.get("commit") or ""):
            yield lambda one, _: commit in one.commits
            yield lambda one, _: clue.id < self._left_at.get(one.project, clue.id + 1)
            yield lambda _, repository: repository.was_at(commit, seconds_of(clue.timestamp))
            yield lambda one, _: str(position.get("branch")) in one.branches
        if files := [name for name in decoded(clue.files, list) or () if isinstance(name, str)]:
            yield lambda _, repository: any(os.path.lexists(repository.root / f) for f in files)

    @cached_property
    def _folders(self) -> dict[str, str]:
        """Where each conversation took place, as noted when its transcript was read."""
        states = self._store.sources.checkpoints(origin_of("transcripts", "")).values()
        sessions = (state.get("session") or {} for state in states)
        return {one["thread"]: one.get("folder", "") for one in sessions if one.get("thread")}

    def _in_folder(self, folder: str | None) -> Claimant | None:
        if not folder:
            return None
        if folder not in self._of_folder:
            root = checkout_root(Path(folder))
            repository = Repository.at(root) if root else None
            git_folder = repository and path_name(repository.git_folder)
            fitting = (
                one
                for one in self._claimants
                if one.git_folder == git_folder
                or (not root and path_inside(folder, str(Path(one.git_folder).parent)) is not None)
            )
            self._of_folder[folder] = next(fitting, None)
        return self._of_folder[folder]


def is_in_doubt(store: Store, project: str) -> bool:
    """Whether the project looks like several that were joined wrongly. It does not run git."""
    return any(doubt.is_joined for doubt in doubts(Registry(store), project))


def doubts(registry: Registry, only: str | None = None) -> Iterator[Doubt]:
    """Of every project, or `only` of one."""
    records = registry.checkouts
    alive = {key: one for key, one in records.items() if living(key, one)}
    named = {name for one in records.values() for name in (one.project, *one.former)}
    names = [only] if only else [*named, *registry.aliases]
    for family in sorted(set(map(registry.family, names)), key=min):
        held = {registry.filed_as(one.project) for one in records.values() if one.project in family}
        copies = [key for key, one in alive.items() if one.project in family and not one.origin]
        if len(held) > 1:
            yield Doubt(family, tuple(sorted(held)))
        elif len(copies) > len({alive[key].project for key in copies}):
            yield Doubt(family, tuple(key.removesuffix(".git").rstrip("/\\") for key in copies))
        elif len(family) > 2 and (parts := _used_together(_clues(registry, family), registry)):
            yield Doubt(family, parts)
        elif not any(one.project in family for one in alive.values()):
            heirs = {one.project for one in alive.values() if family & set(one.former)}
            if heirs and any(not _is_rereadable(one) for one in _clues(registry, family)):
                yield Doubt(family, tuple(sorted(heirs)), is_joined=False)


def _used_together(clues: Iterable[Clue], registry: Registry) -> tuple[str, ...]:
    """Names that are used by turns are no sequence of renames. For a journal that was imported."""
    turns: list[str] = []
    for clue in clues:
        is_doubtful = clue.auto_context and not clue.checkout
        if is_doubtful and turns[-1:] != [name := registry.filed_as(clue.project)]:
            turns.append(name)
    later = [name for name in turns if name != turns[0]]
    is_mixed = any(
        later[at] != later[at - 1] and later[at] in later[:at] for at in range(len(later))
    )
    return tuple(sorted(set(later))) if is_mixed else ()


def plan_split(registry: Registry, family: frozenset[str], merged: Mapping[int, str]) -> list[int]:
    """Changes the registry, and returns the entries that no evidence places.

    `merged` has the earlier project of each entry that a person's move brought here.
    """
    claimants = [
        Claimant(key, one)
        for key, one in registry.checkouts.items()
        if not family.isdisjoint((one.project, *one.former))
    ]
    clues = _clues(registry, family)
    chosen = {name for name in family if registry.filed_as(name) != name}
    groups = _groups(family, claimants) if chosen else []
    shared = _part_copies(claimants) or _shared_names(family, claimants, clues, chosen)
    registry.detach(sorted(family))
    for group in groups:
        registry.join(*group)
    _record_parting(registry, claimants, shared)

    first: dict[str, int] = {}
    for clue in reversed(clues):
        if clue.auto_context and clue.project not in shared:
            first[clue.project] = clue.id
    evidence = CheckoutFinder(registry.store, claimants, first)
    of_checkout = {one.record.id: one.project for one in claimants}
    going: dict[tuple[str, str | None], set[int]] = defaultdict(set)
    unsorted: list[int] = []
    for clue in clues:
        target = merged.get(clue.id) or of_checkout.get(clue.checkout or "") or clue.project
        checkout = None
        if clue.project in shared and clue.checkout not in of_checkout:
            if writer := evidence.writer_of(clue):
                target, checkout = writer.project, writer.record.id
            elif not _is_rereadable(clue):
                target = clue.project[: limits.NAME_CHARACTERS - len(_UNSORTED)] + _UNSORTED
                unsorted.append(clue.id)
        going[target, checkout].add(clue.id)
    registry.moves += [Move.of(ids, family, *place) for place, ids in going.items()]
    return unsorted


def _groups(family: frozenset[str], claimants: list[Claimant]) -> list[list[str]]:
    """The names that each side of a merge had gathered by itself."""
    return [
        [one.project, *(name for name in one.record.former if name in family)]
        for one in claimants
        if one.project in family
    ]


def _part_copies(claimants: list[Claimant]) -> set[str]:
    """Gives each copy of a repository with no remote a name. Returns the names that they shared."""
    shared, taken = set(), set()
    for one in claimants:
        if one.repository and not one.record.origin:
            if one.project in taken:
                shared.add(one.project)
                one.project = f"{one.project}+{one.record.id[-6:]}"
            taken.add(one.project)
    for one in claimants:
        sources = (other for other in claimants if other.repository and other is not one)
        for source in sources:
            if source.repository and one.record.origin == str(source.repository.root):
                one.project = source.project
    return shared


def _shared_names(
    family: frozenset[str], claimants: list[Claimant], clues: list[Clue], chosen: set[str]
) -> set[str]:
    """The names under which several projects may have written."""
    if chosen or not clues:
        return set()
    held = {one.project for one in claimants}
    left = {name for one in claimants for name in one.record.former if name != one.project}
    if not held:
        return {clues[0].project}
    # Projects are joined through the name that they had first.
    return set(family & left | family - held) or {clues[0].project}


def _record_parting(registry: Registry, claimants: list[Claimant], shared: set[str]) -> None:
    for one in claimants:
        former = dict.fromkeys((*one.record.former, *sorted(shared - {one.project})))
        record = one.record._replace(project=one.project, former=tuple(former))
        registry.checkouts[one.git_folder] = record


def _clues(registry: Registry, family: frozenset[str]) -> list[Clue]:
    return registry.store.projects.clues(sorted(family))


def _is_rereadable(clue: Clue) -> bool:
    return clue.content_type in _FROM_THE_REPOSITORY
