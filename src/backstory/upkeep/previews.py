"""What a person was shown, in a preview or in the list of projects, is what is acted on."""

import json
import os
from collections import Counter, defaultdict
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.paths import is_absolute, path_name, real_path, same_path
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.errors import EditConflict, InvalidInput
from backstory.model import Reply
from backstory.projects.identity import CheckoutTracker, living
from backstory.projects.lookup import ALL, labels
from backstory.projects.registry import Registry
from backstory.projects.split import doubts
from backstory.store import Store
from backstory.store.projects import ProjectTally
from backstory.store.sources import project_tombstone

LISTED = "`backstory projects` lists them."


class ListedProject(NamedTuple):
    name: str
    # With its earlier names.
    names: frozenset[str]
    # Other rows of the list that a search of this project also covers.
    listed_apart: tuple[str, ...] = ()


def bind_to_preview(plan: object, previewed: str | None) -> str:
    """The id of a plan's preview. Refuses the plan if the caller saw a different one."""
    preview_id = blake2b(json.dumps(plan).encode(), digest_size=8).hexdigest()
    if previewed is not None and previewed != preview_id:
        raise EditConflict(
            "This is no longer what the preview showed, so nothing was changed.",
            "Preview it again.",
        )
    return preview_id


def listed_project(context: Context, given: str, store: Store) -> ListedProject:
    """The one row of the list that a name means. A search is looser, as it destroys nothing."""
    if (given := given.strip()).lower() in ("", ALL):
        raise InvalidInput(f"{given!r} does not name one project.", LISTED)
    projects, stored = context.projects, store.projects.names()
    registry = Registry(context.personal.store)
    exact = _exact_name(context, given, store, registry)
    project = (None if exact else projects.chosen(given)) or projects.called(exact or given)
    name = exact if exact and exact in stored else project.name
    names = Registry(store).family(*registry.family(name))
    apart = tuple(sorted({*project.names}.intersection(stored) - names))
    if not exact and any(one.lower().endswith(f"/{given.lower()}") for one in apart):
        choices = ", ".join([name, *apart])
        raise InvalidInput(f"project {given!r} could be any of {choices}.", "Give the whole name.")
    return ListedProject(name, names, apart)


def _exact_name(context: Context, given: str, store: Store, registry: Registry) -> str | None:
    known = {name: name for name in (*store.projects.names(), *registry.aliases)}
    known |= {label: name for name, label in shown_names(registry).items()}
    # Repeating a `forget` must not go on to the next project that the name fits.
    if given in known or store.sources.known_tombstones([project_tombstone(given)]):
        return known.get(given, given)
    if len(alike := {name for key, name in known.items() if key.lower() == given.lower()}) == 1:
        return alike.pop()
    folder = real_path(given, context.projects.folder)
    is_path = is_absolute(given) or given.startswith(("./", "../", ".\\", "..\\"))
    if (is_path or given == ".") and not os.path.lexists(folder / ".git"):
        # A folder inside a repository does not stand for all of it, unless one is working there.
        name = path_name(folder)
        name = next((one for one in known if name not in known and same_path(one, name)), name)
        return name if name in known or (is_path and given != "./") else None
    return None


def shown_names(registry: Registry) -> dict[str, str]:
    """A project named by a commit is shown as its folder, which another may be named for."""
    taken = set(registry.store.projects.names())
    return {
        name: f"{label} ({name[-6:]})" if label in taken - registry.family(name) else label
        for name, label in labels(registry).items()
    }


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
        shown_names(registry),
        {doubt.names for doubt in doubts(registry) if doubt.is_joined},
    )
    rows = []
    for family, counted in tallies.items():
        is_here = bool(here and here.name in family)
        name = here.name if here and is_here else main_name(registry, family)
        row = {"project": name, "name": shown.get(name, name), "current": is_here}
        row |= _counts(counted) | {"aliases": sorted(family - {name})}
        rows.append(row | {"folders": folders_of(registry, family), "doubtful": family in doubted})
    rows.sort(key=lambda row: (row["current"], row.get("lastEntry", "")), reverse=True)
    reply = {"success": True, "projects": rows, "count": len(rows), "withoutProject": loose}
    reply["changes"] = [
        {"change": number, "kind": undo["kind"], "entries": sum(map(len, undo["entries"].values()))}
        | {"projects": sorted(shown.get(name, name) for name in undo["names"])}
        for number, undo in reversed(registry.store.projects.moves().items())
    ]
    if warning := context.projects.warning() or " ".join(joined_wrongly(registry.store) or ()):
        reply["warning"] = warning
    return reply


def joined_wrongly(store: Store) -> tuple[str, str] | None:
    """What is in doubt, and what to do about it."""
    registry = Registry(store)
    CheckoutTracker(registry, Repository.at).refresh_all()
    shown = shown_names(registry)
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


def main_name(registry: Registry, family: frozenset[str]) -> str:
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


def folders_of(registry: Registry, family: frozenset[str]) -> list[str]:
    return [
        str(Path(key).parent if Path(key).name == ".git" else key)
        for key, one in registry.checkouts.items()
        if one.project in family and living(key, one)
    ]
