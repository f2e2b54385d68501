"""Moving, merging and splitting projects, and undoing those changes."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from backstory.context import Context
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput, NotFound
from backstory.model import Reply
from backstory.projects.registry import Move, Registry
from backstory.projects.split import doubts, plan_split
from backstory.store.projects import Alias
from backstory.upkeep.previews import (
    LISTED,
    bind_to_preview,
    folders_of,
    listed_project,
    main_name,
    shown_names,
)


def _exact(context: Context, given: str) -> str:
    return listed_project(context, given, context.personal.store).name


def _existing(context: Context, registry: Registry, given: str) -> frozenset[str]:
    family = registry.family(_exact(context, given))
    known = {*registry.store.projects.names(), *(o.project for o in registry.checkouts.values())}
    if family.isdisjoint(known):
        raise NotFound(f"There is no project {given!r}.", LISTED)
    return family


def _plan_move(context: Context, registry: Registry, source: str, target: str) -> Reply:
    old = _existing(context, registry, source)
    name = Cleaner(context.redact).field("project", _exact(context, target))
    if {registry.filed_as(one) for one in old} == {name}:
        raise InvalidInput(f"{source!r} and {target!r} are the same project.", LISTED)
    is_merge = name not in old and bool(
        registry.store.projects.last_written([*registry.family(name)])
    )
    reply = {"from": main_name(registry, old), "to": name, "merged": is_merge}
    reply["folders"] = folders_of(registry, old)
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


def _plan_undo(registry: Registry, change: int | None) -> Reply:
    moves = registry.store.projects.moves()
    if (change := change or max(moves, default=0)) not in moves:
        raise NotFound("No such move or split is left to undo.", LISTED)
    undo = moves[change]
    names = frozenset(undo["names"])
    if later := [n for n, one in moves.items() if n > change and names.intersection(one["names"])]:
        raise InvalidInput(
            f"These projects were changed again after that {undo['kind']}.",
            f"Undo change {later[-1]} first.",
        )
    if registry.family(*names) != names:
        raise InvalidInput(
            f"That {undo['kind']} cannot be undone: a remote has changed since.",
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
    return {"undone": undo["kind"], "change": change}


def _change(
    context: Context,
    kind: str,
    plan: Callable[[Registry], Reply],
    dry_run: bool,
    previewed: str | None,
) -> Reply:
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
        going = sorted((*pair, sorted(ids)) for pair, ids in moved.items())
        preview_id = bind_to_preview([kind, sorted(names), going], previewed)
        if not dry_run:
            registry.save()
            if kind == "undo":
                store.projects.remove_moves([details["change"]])
            elif is_changed:
                store.projects.add_move(
                    _undo_of(registry, registry.family(*names), moved, aliases, checkouts)
                    | {"kind": kind}
                )
                details["change"] = max(store.projects.moves())
    shown = shown_names(registry)
    steps = [
        {"from": shown.get(old, old), "to": shown.get(new, new), "entries": len(ids)}
        for (old, new), ids in sorted(moved.items())
    ]
    reply = {"success": True, "dryRun": dry_run, "changed": is_changed, "moves": steps}
    reply |= {"previewId": preview_id} if dry_run else {}
    parts = {main_name(registry, registry.family(name)) for name in names}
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


def move(context: Context, source: str, target: str, dry_run: bool, previewed: str | None) -> Reply:
    plan = partial(_plan_move, context, source=source, target=target)
    return _change(context, "move", plan, dry_run, previewed)


def split(context: Context, project: str | None, dry_run: bool, previewed: str | None) -> Reply:
    plan = partial(_plan_splits, context, project=project)
    return _change(context, "split", plan, dry_run, previewed)


def undo(context: Context, change: int | None, dry_run: bool, previewed: str | None) -> Reply:
    return _change(context, "undo", partial(_plan_undo, change=change), dry_run, previewed)
