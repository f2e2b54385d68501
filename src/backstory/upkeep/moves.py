"""Listing, moving, merging and splitting projects."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput, NotFound
from backstory.model import Reply
from backstory.projects.identity import CheckoutTracker, living
from backstory.projects.lookup import ALL, labels
from backstory.projects.registry import Move, Registry
from backstory.projects.split import doubts, plan_split
from backstory.store import Store
from backstory.store.projects import Alias, ProjectTally

_LISTED = "`backstory projects` lists them."


def listing(context: Context) -> Reply:
    registry, here = context.projects.refreshed(), context.projects.current
    tallies: dict[frozenset[str], list[ProjectTally]] = defaultdict(list)
    loose = 0
    for tally in registry.store.projects.tallies():
        if tally.project:
            tallies[registry.family(tally.project)].append(tally)
        else:
            loose += tally.entries
    if here:
        tallies.setdefault(registry.family(here.name), [])
    shown, doubted = (
        labels(registry),
        {doubt.names for doubt in doubts(registry) if doubt.is_joined},
    )
    rows = []
    for family, counted in tallies.items():
        is_here = bool(here and here.name in family)
        name = here.name if here and is_here else _main_name(registry, family)
        row = {"project": name, "name": shown.get(name, name), "current": is_here}
        row |= _counts(counted) | {"aliases": sorted(family - {name})}
        rows.append(row | {"folders": _folders(registry, family), "doubtful": family in doubted})
    rows.sort(key=lambda row: (row["current"], row.get("lastEntry", "")), reverse=True)
    reply = {"success": True, "projects": rows, "count": len(rows), "withoutProject": loose}
    if warning := context.projects.warning() or " ".join(joined_wrongly(registry.store) or ()):
        reply["warning"] = warning
    return reply


def joined_wrongly(store: Store) -> tuple[str, str] | None:
    """What is in doubt, and what to do about it."""
    registry = Registry(store)
    CheckoutTracker(registry, Repository.at).refresh_all()
    shown = labels(registry)
    found = []
    for names, parts, is_joined in doubts(registry):
        listed = " and ".join(shown.get(part, part) for part in parts)
        old = shown.get(min(names), min(names))
        found.append(
            f"{listed} are joined as one project, but look like several."
            if is_joined
            else f"Entries stayed under {old} when {listed} left that name."
        )
    advice = (
        "`backstory projects split` sorts their entries by evidence. "
        "If it is all one project, say so with `backstory projects move FROM TO`."
    )
    return (" ".join(found), advice) if found else None


def _main_name(registry: Registry, family: frozenset[str]) -> str:
    held = (one.project for one in registry.checkouts.values() if one.project in family)
    name = next(held, None) or registry.store.projects.last_written(sorted(family)) or min(family)
    return registry.filed_as(name)


def _counts(tallies: list[ProjectTally]) -> Reply:
    by_type: Counter[str] = Counter()
    for tally in tallies:
        by_type[tally.content_type] += tally.entries
    reply: Reply = {"entries": by_type.total(), "byContentType": dict(sorted(by_type.items()))}
    if tallies:
        reply["firstEntry"] = min(str(tally.first) for tally in tallies)
        reply["lastEntry"] = max(str(tally.last) for tally in tallies)
    return reply


def _folders(registry: Registry, family: frozenset[str]) -> list[str]:
    return [
        str(Path(key).parent if Path(key).name == ".git" else key)
        for key, one in registry.checkouts.items()
        if one.project in family and living(key, one)
    ]


def _exact(context: Context, given: str) -> str:
    """A name that entries have stands for itself, even where a wider project covers it."""
    if (given := given.strip()).lower() in ("", ALL):
        raise InvalidInput(f"{given!r} does not name one project.", _LISTED)
    if given in context.personal.store.projects.names():
        return given
    project = context.projects.chosen(given)
    return project.name if project else given


def _existing(context: Context, registry: Registry, given: str) -> frozenset[str]:
    family = registry.family(_exact(context, given))
    known = {*registry.store.projects.names(), *(o.project for o in registry.checkouts.values())}
    if family.isdisjoint(known):
        raise NotFound(f"There is no project {given!r}.", _LISTED)
    return family


def _plan_move(context: Context, registry: Registry, source: str, target: str) -> Reply:
    old = _existing(context, registry, source)
    name = Cleaner(context.redact).field("project", _exact(context, target))
    if {registry.filed_as(one) for one in old} == {name}:
        raise InvalidInput(f"{source!r} and {target!r} are the same project.", _LISTED)
    is_merge = name not in old and bool(
        registry.store.projects.last_written([*registry.family(name)])
    )
    reply = {"from": _main_name(registry, old), "to": name, "merged": is_merge}
    reply["folders"] = _folders(registry, old)
    registry.join(*old, name)
    for one in (family := registry.family(name)):
        registry.aliases[one] = Alias(min(family), None if one == name else name)
    registry.moves.append(Move(old, name))
    return reply


def _plan_splits(context: Context, registry: Registry, project: str | None) -> Reply:
    if project:
        families = [_existing(context, registry, project)]
    else:
        families = [doubt.names for doubt in doubts(registry)] or _last_merge(context, registry)
    merged = {
        number: name
        for undo in reversed(registry.store.projects.moves().values())
        if undo["kind"] == "move"
        for name, ids in undo["entries"].items()
        for number in ids
    }
    unsorted = []
    for family in families:
        is_merged = any(registry.filed_as(name) != name for name in family)
        is_shared = any(not family.isdisjoint(one.former) for one in registry.checkouts.values())
        held = {one.project for one in registry.checkouts.values() if one.project in family}
        is_doubted = family in {doubt.names for doubt in doubts(registry)}
        if is_merged or is_doubted or (is_shared and len(family) == len(held) == 1):
            unsorted += plan_split(registry, family, merged if is_merged else {})
    return {"unsorted": unsorted}


def _last_merge(context: Context, registry: Registry) -> list[frozenset[str]]:
    """That of this folder's project, if it had one."""
    here = context.projects.current
    families = [
        registry.family(undo["names"][0])
        for undo in reversed(registry.store.projects.moves().values())
        if undo["kind"] == "move"
    ]
    return sorted(families, key=lambda family: not (here and here.name in family))[:1]


def _plan_undo(registry: Registry) -> Reply:
    moves = registry.store.projects.moves()
    if not moves:
        raise NotFound("No move or split is left to undo.", _LISTED)
    undo = moves[max(moves)]
    names = frozenset(undo["names"])
    if registry.family(*names) != names:
        raise InvalidInput(
            f"The last {undo['kind']} cannot be undone: a remote has changed since.",
            "Use `backstory projects move` or `backstory projects split`.",
        )
    registry.detach(sorted(names))
    registry.aliases |= {name: Alias(*alias) for name, alias in undo["aliases"].items()}
    for key, (project, former) in undo["checkouts"].items():
        if (record := registry.checkouts.get(key)) and record.project in names:
            registry.checkouts[key] = record._replace(project=project, former=tuple(former))
    back = {number: name for name, ids in undo["entries"].items() for number in ids}
    own = {one.id: registry.filed_as(one.project) for one in registry.checkouts.values()}
    going: dict[str, set[int]] = defaultdict(set)
    for number, filing in registry.store.projects.filings(sorted(names)).items():
        # What was written since goes with the checkout that it was written in.
        since = own.get(filing.checkout or "") if number > undo["lastEntry"] else None
        going[back.get(number) or since or filing.project].add(number)
    registry.moves += [Move.of(ids, names, name) for name, ids in going.items()]
    return {"undone": undo["kind"]}


def _change(context: Context, kind: str, plan: Callable[[Registry], Reply], dry_run: bool) -> Reply:
    store = context.personal.store
    if not dry_run:
        store.require_writable()
    refreshed = context.projects.refreshed()
    with store.db.reading() if dry_run else store.writing():
        registry = refreshed if dry_run else Registry(store)
        aliases, checkouts = dict(registry.aliases), dict(registry.checkouts)
        details = plan(registry)
        moved = registry.preview()
        names = {
            n for n in {*aliases, *registry.aliases} if aliases.get(n) != registry.aliases.get(n)
        }
        names |= {name for pair in moved for name in pair}
        is_changed = bool(names) or checkouts != registry.checkouts
        if not dry_run:
            registry.save()
            if kind == "undo":
                store.projects.remove_moves([max(store.projects.moves())])
            elif is_changed:
                store.projects.add_move(
                    _undo_of(registry, registry.family(*names), moved, aliases, checkouts)
                    | {"kind": kind}
                )
    shown = labels(registry)
    steps = [
        {"from": shown.get(old, old), "to": shown.get(new, new), "entries": len(ids)}
        for (old, new), ids in sorted(moved.items())
    ]
    reply = {"success": True, "dryRun": dry_run, "changed": is_changed, "moves": steps}
    parts = {_main_name(registry, registry.family(name)) for name in names}
    reply["projects"] = sorted(shown.get(name, name) for name in parts)
    return reply | {"moved": sum(map(len, moved.values()))} | details


def _undo_of(
    registry: Registry,
    names: frozenset[str],
    moved: dict[tuple[str, str], list[int]],
    aliases: dict[str, Alias],
    checkouts: dict[str, Any],
) -> Reply:
    entries: dict[str, list[int]] = defaultdict(list)
    for (old, _), ids in moved.items():
        entries[old] += ids
    changed = {key: one for key, one in checkouts.items() if registry.checkouts.get(key) != one}
    renamed = {
        name
        for key, one in changed.items()
        for name in (one.project, registry.checkouts[key].project)
    }
    return {
        "names": sorted(names := registry.family(*names, *renamed)),
        "entries": entries,
        "lastEntry": registry.store.db.last_entry_id(),
        "aliases": {name: alias for name, alias in aliases.items() if name in names},
        "checkouts": {key: (one.project, one.former) for key, one in changed.items()},
    }


def move(context: Context, from_project: str, to_project: str, dry_run: bool) -> Reply:
    return _change(
        context,
        "move",
        lambda registry: _plan_move(context, registry, from_project, to_project),
        dry_run,
    )


def split(context: Context, project: str | None, dry_run: bool) -> Reply:
    return _change(
        context, "split", lambda registry: _plan_splits(context, registry, project), dry_run
    )


def undo(context: Context, dry_run: bool) -> Reply:
    return _change(context, "undo", _plan_undo, dry_run)
