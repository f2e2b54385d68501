"""Entries in order of time or importance, with no query."""

from typing import NamedTuple

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError
from backstory.model import Entry, Filter, Reply
from backstory.operations.context import Context
from backstory.operations.past import as_it_stood
from backstory.replies import entry_reply
from backstory.search.importance import importances


class Listed(NamedTuple):
    entry: Entry
    source: str
    importance: float | None


def list_entries(
    context: Context,
    where: Filter,
    limit: int,
    sort_by: str | None,
    *,
    source: str | None = None,
    include_team: bool = False,
) -> Reply:
    by_importance = sort_by == "importance"
    listed = _of_volume(context.volume(source), where, limit, by_importance)
    hint = None
    if include_team and context.team and source is None:
        try:
            shared = context.team.attempt(
                lambda team: _of_volume(team, where, limit, by_importance)
            )
            own = {one.entry.uuid for one in listed}
            listed += [one for one in shared if not one.entry.uuid or one.entry.uuid not in own]
        except BackstoryError as error:
            hint = f"The team journal was left out. {error}"
    listed.sort(
        key=lambda one: (one.importance or 0, one.entry.timestamp, one.entry.id), reverse=True
    )
    entries = [_reply(one) for one in listed[:limit]]
    reply = {"success": True, "entries": entries, "count": len(entries), "degraded": bool(hint)}
    return reply | {"hint": hint} if hint else reply


def _of_volume(
    volume: EmbeddedStore, where: Filter, limit: int, by_importance: bool
) -> list[Listed]:
    with as_it_stood(volume, where) as parts:
        return [
            listed
            for part, passing in parts
            for listed in (_most_important if by_importance else _newest)(part, passing, limit)
        ]


def _newest(volume: EmbeddedStore, where: Filter, limit: int) -> list[Listed]:
    return [
        Listed(entry, volume.source, None) for entry in volume.store.entries.newest(where, limit)
    ]


def _most_important(volume: EmbeddedStore, where: Filter, limit: int) -> list[Listed]:
    # Without links or significance an entry has only its age, so the newest of those will do.
    store = volume.store
    newest = [(e.id, e.timestamp, e.significance_type) for e in store.entries.newest(where, limit)]
    rows = {row[0]: row for row in (*newest, *store.links.notable(where))}
    scores = {i: parts.total for i, parts in importances(store, rows.values()).items()}
    best = sorted(rows, key=lambda i: (scores[i], rows[i][1] or "", i), reverse=True)[:limit]
    return [Listed(e, volume.source, scores[e.id]) for e in store.entries.get_many(best).values()]


def _reply(listed: Listed) -> Reply:
    reply = entry_reply(listed.entry) | {"source": listed.source}
    if listed.importance is not None:
        reply["importanceScore"] = round(listed.importance, 2)
    return reply
