"""Telling the reader when a hit may no longer be true of this checkout."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from weakref import WeakKeyDictionary

from backstory.checkout.allowance import Allowance, Overdue
from backstory.checkout.drift import Checkout, Drift, Sighting
from backstory.journal.core.context import Context
from backstory.journal.core.projects import Projects
from backstory.model import Entry, Reply
from backstory.replies import without_nulls

# What a search may spend on hits it has not checked before.
COLD_SECONDS = 0.4
_NAMED_IN_REASON = 3

_checkouts: WeakKeyDictionary[Projects, tuple[Checkout, threading.Lock]] = WeakKeyDictionary()
_seconds: ContextVar[float] = ContextVar("staleness_seconds")
_log = logging.getLogger(__name__)


def mark_stale(context: Context, hits: Sequence[tuple[Entry, Reply]]) -> None:
    """Add what is known to each entry's reply, in place."""
    try:
        with suppress(Overdue):
            _mark(context, hits, _seconds.get(COLD_SECONDS))
    except Exception:
        # A remark on the hits is never worth losing them for.
        _log.warning("Could not check whether the hits are stale.", exc_info=True)


@contextmanager
def marking_within(seconds: float) -> Iterator[None]:
    """For a caller with less time than usual, or none."""
    token = _seconds.set(seconds)
    try:
        yield
    finally:
        _seconds.reset(token)


def record_sighting(context: Context, entry: Entry, allowance: Allowance) -> None:
    """From now on, compare what the entry names with how it stands at this moment."""
    here, store = context.projects.current, context.personal.store
    if here is None or not is_of_checkout(context, entry):
        return
    with checkout_of(context, allowance) as checkout:
        claim = checkout.claim_of(entry)
        sighting = claim and checkout.sighting(claim, allowance)
    if sighting:
        with store.db.writing():
            store.sightings.record(sighting_key(entry), here.name, sighting)


def is_of_checkout(context: Context, entry: Entry) -> bool:
    here = context.projects.current
    return here is not None and (not entry.project or entry.project in here.names)


def sighting_key(entry: Entry) -> str:
    return entry.uuid or str(entry.id)


def sightings_of(context: Context, keys: Sequence[str]) -> dict[str, Sighting]:
    here = context.projects.current
    return dict(context.personal.store.sightings.of(keys, here.names)) if here and keys else {}


@contextmanager
def checkout_of(context: Context, allowance: Allowance) -> Iterator[Checkout]:
    """What is known of the checkout, which lasts as long as the journal is open."""
    projects = context.projects
    assert projects.repository
    checkout, turn = _checkouts.get(projects) or _checkouts.setdefault(
        projects, (Checkout(projects.repository.root), threading.Lock())
    )
    if not turn.acquire(timeout=allowance.left()):
        raise Overdue
    try:
        yield checkout
    finally:
        turn.release()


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
    ours = [(entry, reply) for entry, reply in hits if is_of_checkout(context, entry)]
    if not ours:
        return
    allowance = Allowance(seconds)
    with checkout_of(context, allowance) as checkout:
        claims = [
            (sighting_key(entry), claim, reply)
            for entry, reply in ours
            if (claim := checkout.claim_of(entry))
        ]
        seen = sightings_of(context, [key for key, _, _ in claims])
        with suppress(Overdue):
            # Half the time is kept for files, which are far quicker to check than symbols.
            checkout.prepare((claim for _, claim, _ in claims), Allowance(seconds / 2))
        for key, claim, reply in claims:
            with suppress(Overdue):
                reply |= remark_on(checkout.drift(claim, seen.get(key, {}), allowance))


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
