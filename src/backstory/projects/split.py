"""Finding projects that were joined wrongly, and parting them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from backstory import limits
from backstory.projects.evidence import Candidate, Evidence
from backstory.projects.identity import living
from backstory.projects.registry import Move, Registry
from backstory.store.projects import Clue

# Every clone that has these can read them again, so none needs to be sorted by hand.
_FROM_THE_REPOSITORY = ("commit", "doc")
_UNSORTED = " (unsorted)"


class Doubt(NamedTuple):
    names: frozenset[str]
    # The names of the projects that they seem to hold.
    parts: tuple[str, ...]
    # False if the projects are apart, but have left entries under the name that they shared.
    is_joined: bool = True


def doubts(registry: Registry) -> Iterator[Doubt]:
    records = registry.checkouts
    alive = {key: one for key, one in records.items() if living(key, one)}
    named = {name for one in records.values() for name in (one.project, *one.former)}
    for family in sorted({registry.family(n) for n in (*named, *registry.aliases)}, key=min):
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
    candidates = [
        Candidate(key, one)
        for key, one in registry.checkouts.items()
        if not family.isdisjoint((one.project, *one.former))
    ]
    clues = _clues(registry, family)
    chosen = {name for name in family if registry.filed_as(name) != name}
    groups = _groups(family, candidates) if chosen else []
    shared = _part_copies(candidates) or _shared_names(family, candidates, clues, chosen)
    registry.detach(sorted(family))
    for group in groups:
        registry.join(*group)
    _record_parting(registry, candidates, shared)

    first: dict[str, int] = {}
    for clue in reversed(clues):
        if clue.auto_context and clue.project not in shared:
            first[clue.project] = clue.id
    evidence = Evidence(registry.store, candidates, first)
    of_checkout = {one.record.id: one.project for one in candidates}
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


def _groups(family: frozenset[str], candidates: list[Candidate]) -> list[list[str]]:
    """The names that each side of a merge had gathered by itself."""
    return [
        [one.project, *(name for name in one.record.former if name in family)]
        for one in candidates
        if one.project in family
    ]


def _part_copies(candidates: list[Candidate]) -> set[str]:
    """Gives each copy of a repository with no remote a name. Returns the names that they shared."""
    shared, taken = set(), set()
    for one in candidates:
        if one.repository and not one.record.origin:
            if one.project in taken:
                shared.add(one.project)
                one.project = f"{one.project}+{one.record.id[-6:]}"
            taken.add(one.project)
    for one in candidates:
        sources = (other for other in candidates if other.repository and other is not one)
        for source in sources:
            if source.repository and one.record.origin == str(source.repository.root):
                one.project = source.project
    return shared


def _shared_names(
    family: frozenset[str], candidates: list[Candidate], clues: list[Clue], chosen: set[str]
) -> set[str]:
    """The names under which several projects may have written."""
    if chosen or not clues:
        return set()
    held = {one.project for one in candidates}
    left = {name for one in candidates for name in one.record.former if name != one.project}
    if not held:
        return {clues[0].project}
    # Projects are joined through the name that they had first.
    return set(family & left | family - held) or {clues[0].project}


def _record_parting(registry: Registry, candidates: list[Candidate], shared: set[str]) -> None:
    for one in candidates:
        former = dict.fromkeys((*one.record.former, *sorted(shared - {one.project})))
        record = one.record._replace(project=one.project, former=tuple(former))
        registry.checkouts[one.git_folder] = record


def _clues(registry: Registry, family: frozenset[str]) -> list[Clue]:
    return registry.store.projects.clues(sorted(family))


def _is_rereadable(clue: Clue) -> bool:
    return clue.content_type in _FROM_THE_REPOSITORY
