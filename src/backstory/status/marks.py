"""Telling the reader when a hit may no longer be true of this checkout."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.drift import Drift, Sighting
from backstory.context import Context
from backstory.entries import records
from backstory.errors import BackstoryError
from backstory.model import Entry, Reply
from backstory.projects.lookup import Project
from backstory.replies import without_nulls
from backstory.status.documents import missing_here
from backstory.status.landing import mark_landing

_SIGHTING_SECONDS = 0.3
_NAMED_IN_REASON = 3

_log = logging.getLogger(__name__)


def mark_stale(context: Context, hits: Sequence[tuple[Entry, Reply]]) -> None:
    """Add `landing`, `stale` and `changed` to the replies of the entries that need them."""
    mark_landing(context, hits)
    mark_drift(context, hits)


def mark_drift(context: Context, hits: Sequence[tuple[Entry, Reply]]) -> None:
    """The same for hits whose `landing` is marked already."""
    # What was never in this checkout has not gone from it.
    landed = [(entry, reply) for entry, reply in hits if "landing" not in reply]
    try:
        with suppress(Overdue):
            _mark(context, landed, context.marking_seconds)
    except Exception:
        # A remark on the hits is never worth losing them for.
        _log.warning("Could not check whether the hits are stale.", exc_info=True)


def note_written(context: Context, entry: Entry, before: Entry | None = None) -> None:
    """Without a sighting, only file times could tell what was uncommitted when it was written."""
    if before is None or _wording(before) != _wording(entry):
        with suppress(Overdue, BackstoryError):
            record_sighting(context, entry, Deadline(_SIGHTING_SECONDS))


def record_sighting(context: Context, entry: Entry, deadline: Deadline) -> None:
    """From now on, compare what the entry names with how it stands at this moment."""
    here, store = context.projects.current, context.personal.store
    if here is None or not is_of_checkout(here, entry):
        return
    with context.checkout.turn(deadline) as checkout:
        claim = checkout.claim_of(entry)
        sighting = claim and checkout.sighting(claim, deadline)
    if sighting:
        with store.db.writing():
            store.sightings.record(sighting_key(entry), here.name, sighting)


def as_last_worded(context: Context, entries: Sequence[Entry]) -> list[Entry]:
    """Each dated by the last edit to what it says, since that is what it speaks of."""
    store = context.personal.store
    edited = [entry.uuid for entry in entries if entry.version > 1 and entry.uuid]
    # A team's entry has its versions here only if it was written here.
    own = {one.uuid: one.id for one in store.entries.with_uuids(edited)}
    versions = store.versions.of(list(own.values())) if own else {}
    dated = []
    for entry in entries:
        moments = [
            old.replaced_at
            for old in versions.get(own.get(entry.uuid, 0), ())
            if _wording(replace(entry, **records.restored(old))) != _wording(entry)
        ]
        dated.append(
            replace(entry, timestamp=max(moments), auto_context=None) if moments else entry
        )
    return dated


def _wording(entry: Entry) -> tuple[str, tuple[str, ...]]:
    return entry.text, entry.files


def is_of_checkout(here: Project | None, entry: Entry) -> bool:
    return here is not None and (not entry.project or entry.project in here.names)


def sighting_key(entry: Entry) -> str:
    return entry.uuid or str(entry.id)


def sightings_of(context: Context, keys: Sequence[str]) -> dict[str, Sighting]:
    here = context.projects.current
    return dict(context.personal.store.sightings.of(keys, here.names)) if here and keys else {}


def remark_on(drift: Drift) -> Reply:
    if drift.is_stale:
        stale = {
            "reason": _sentence(_losses(drift)),
            "renamedTo": next(iter(drift.renamed.values()), None),
            "files": drift.gone_files or None,
            "symbols": drift.gone_symbols or None,
        }
        return {"stale": without_nulls(stale)}
    if files := drift.changed_files:
        verb = "has" if len(files) == 1 else "have"
        named = files[:_NAMED_IN_REASON]
        others = f" and {len(files) - len(named)} more" if len(files) > len(named) else ""
        reason = f"{', '.join(named)}{others} {verb} changed since."
        return {"changed": {"reason": reason, "files": named}}
    return {}


def _mark(context: Context, hits: Sequence[tuple[Entry, Reply]], seconds: float) -> None:
    if not (here := context.projects.current):
        return
    ours = [(entry, reply) for entry, reply in hits if is_of_checkout(here, entry)]
    missing = missing_here(context, (entry for entry, _ in ours))
    for entry, reply in ours:
        if entry.content_type == "doc" and entry.id in missing:
            reply["stale"] = {"reason": missing[entry.id]}
    if not (ours := [(entry, reply) for entry, reply in ours if "stale" not in reply]):
        return
    deadline = Deadline(seconds)
    with context.checkout.turn(deadline) as checkout:
        worded = as_last_worded(context, [entry for entry, _ in ours])
        claims = [
            (sighting_key(entry), claim, reply)
            for entry, (_, reply) in zip(worded, ours, strict=True)
            if (claim := checkout.claim_of(entry))
        ]
        seen = sightings_of(context, [key for key, _, _ in claims])
        with suppress(Overdue):
            # Half the time is kept for files, which are far quicker to check than symbols.
            checkout.prepare(
                ((one, seen.get(key, {})) for key, one, _ in claims), deadline.halved()
            )
        for key, claim, reply in claims:
            with suppress(Overdue):
                reply |= remark_on(checkout.drift(claim, seen.get(key, {}), deadline))


def _losses(drift: Drift) -> list[str]:
    files = [
        f"{path} was renamed to {drift.renamed[path]}"
        if path in drift.renamed
        else f"{path} no longer exists"
        for path in drift.gone_files
    ]
    return files + [f"{symbol} is no longer in the code" for symbol in drift.gone_symbols]


def _sentence(clauses: list[str]) -> str:
    unnamed = len(clauses) - _NAMED_IN_REASON
    return "; ".join(clauses[:_NAMED_IN_REASON]) + (
        f"; and {unnamed} more." if unnamed > 0 else "."
    )
