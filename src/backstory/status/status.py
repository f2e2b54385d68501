"""Whether an entry holds in this checkout. Every feature asks here, so that they all agree.

To add a state: give `Status` a field, set it in `Status.stored` if the entry itself tells, or else
in a step of `status_of`; then add it to `is_current` and to `status_fields`.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from backstory.checkout.drift import Drift
from backstory.context import Context
from backstory.model import OUTPUT_TYPES, Entry, Reply
from backstory.replies import without_nulls
from backstory.status.drift import document_mismatches, drifts_of
from backstory.status.landing import Landing, landings_of

T = TypeVar("T")

_NAMED_IN_REASON = 3
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Status:
    """The defaults say that an entry holds. They also stand for what could not be checked."""

    is_superseded: bool = False
    # A turn that the person took back, by a rewind or an undo.
    is_withdrawn: bool = False
    # What a decision record says of itself, such as "accepted" or "rejected".
    decision: str | None = None
    content_type: str = "note"
    # Set only for work that is unmerged, abandoned or reverted.
    landing: Landing | None = None
    # For a document's section that is another branch's or has been edited since: the reason.
    mismatch: str | None = None
    # Set only if files or symbols that the entry names are gone, renamed or changed.
    drift: Drift | None = None

    @classmethod
    def stored(cls, entry: Entry) -> Self:
        """What the entry itself tells, without a look at the checkout."""
        return cls(
            is_superseded=bool(entry.superseded_at),
            is_withdrawn=(entry.metadata or {}).get("withdrawn") is True,
            decision=entry.status,
            content_type=entry.content_type,
        )

    @property
    def has_landed(self) -> bool:
        return self.landing is None

    @property
    def is_accepted(self) -> bool:
        """False for a decision record that was rejected, or is only proposed."""
        return self.decision in (None, "accepted")

    @property
    def is_stale(self) -> bool:
        """Whether what the entry claims is about something that is no longer here."""
        if self.mismatch or not self.drift:
            return bool(self.mismatch)
        # Commits and tool calls record what happened, which stays true when the code moves on.
        if self.content_type in ("commit", *OUTPUT_TYPES):
            return False
        # So does a conversation, but its advice is outdated once the code is removed.
        return self.drift.has_removals if self.content_type == "message" else self.drift.has_losses

    @property
    def is_current(self) -> bool:
        was_replaced = self.is_superseded or self.is_withdrawn
        return not was_replaced and self.is_accepted and self.has_landed and not self.is_stale


def landing_of(context: Context, entries: Sequence[Entry]) -> list[Status]:
    """The cheap part of `status_of`. It reads no file, and runs git only after a branch moves."""
    landings = _or_unknown(landings_of, context, entries)
    statuses = map(Status.stored, entries)
    return [
        replace(status, landing=landing) if landing else status
        for status, landing in zip(statuses, landings, strict=True)
    ]


def status_of(
    context: Context,
    entries: Sequence[Entry],
    known: Sequence[Status] | None = None,
    *,
    check_code: bool = True,
) -> list[Status]:
    """One for each entry. `known` is what `landing_of` has already said of the same entries.

    Landing and code each get `context.marking_seconds`. Without `check_code`, the files and
    symbols that an entry names are not looked for.
    """
    statuses = list(landing_of(context, entries) if known is None else known)
    # Code that was never in this checkout has not gone from it.
    rows = [row for row, status in enumerate(statuses) if status.has_landed]
    mismatches = _or_unknown(document_mismatches, context, [entries[row] for row in rows])
    for row, mismatch in zip(rows, mismatches, strict=True):
        if mismatch:
            statuses[row] = replace(statuses[row], mismatch=mismatch)
    rows = [row for row in rows if check_code and not statuses[row].mismatch]
    drifts = _or_unknown(drifts_of, context, [entries[row] for row in rows])
    for row, drift in zip(rows, drifts, strict=True):
        if drift:
            statuses[row] = replace(statuses[row], drift=drift)
    return statuses


def _or_unknown(
    check: Callable[[Context, Sequence[Entry]], list[T | None]],
    context: Context,
    entries: Sequence[Entry],
) -> list[T | None]:
    """A check that fails must not cost the reader the entries themselves."""
    try:
        return check(context, entries) if entries else []
    except Exception:
        _log.warning("Could not check whether the entries hold here.", exc_info=True)
        return [None] * len(entries)


def status_fields(status: Status) -> Reply:
    """A status as replies spell it. `entry_reply` gives `supersededBy` and `status`."""
    return ({"withdrawn": True} if status.is_withdrawn else {}) | _checkout_fields(status)


def _checkout_fields(status: Status) -> Reply:
    if landing := status.landing:
        revert = {"id": landing.revert_id, "sourceId": landing.revert}
        return without_nulls(
            {
                "landing": landing.state,
                "branch": landing.branch,
                "revertedBy": without_nulls(revert) or None,
                "stillStands": list(landing.still_stands) or None,
            }
        )
    if status.mismatch:
        return {"stale": {"reason": status.mismatch}}
    if not (drift := status.drift):
        return {}
    if drift.has_losses:
        return {"stale" if status.is_stale else "gone": _losses(drift)}
    return {"changed": _changes(drift.changed_files)}


def add_status(replies: Iterable[Reply], statuses: Iterable[Status]) -> None:
    for reply, status in zip(replies, statuses, strict=True):
        reply |= status_fields(status)


def _losses(drift: Drift) -> Reply:
    clauses = [
        f"{path} was renamed to {drift.renamed[path]}"
        if path in drift.renamed
        else f"{path} no longer exists"
        for path in drift.gone_files
    ]
    clauses += [f"{symbol} is no longer in the code" for symbol in drift.gone_symbols]
    if (unnamed := len(clauses) - _NAMED_IN_REASON) > 0:
        clauses[_NAMED_IN_REASON:] = [f"and {unnamed} more"]
    return without_nulls(
        {
            "reason": f"{'; '.join(clauses)}.",
            "renamedTo": next(iter(drift.renamed.values()), None),
            "files": drift.gone_files or None,
            "symbols": drift.gone_symbols or None,
        }
    )


def _changes(files: list[str]) -> Reply:
    verb = "has" if len(files) == 1 else "have"
    named = files[:_NAMED_IN_REASON]
    others = f" and {len(files) - len(named)} more" if len(files) > len(named) else ""
    return {"reason": f"{', '.join(named)}{others} {verb} changed since.", "files": named}
