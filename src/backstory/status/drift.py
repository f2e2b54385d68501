"""Comparing what entries say with the files of this checkout."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from backstory import limits
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.drift import Checkout, Drift, FileSnapshot
from backstory.context import Context
from backstory.entries import records
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import Entry, Filter
from backstory.projects.lookup import Project
from backstory.status.cache import cached
from backstory.text.times import seconds_of, stamp

_SNAPSHOT_SECONDS = 0.3
_FORMER_FILES = 10
# Where the stored text may differ from the file: two spaces are left of a comment in MDX.
_BREAK = re.compile(r"\n|  |\[REDACTED[^]]*\]")


def checkout_of(context: Context) -> Checkout:
    """Call it only inside a repository."""
    return cached(context, Checkout)


def former_files(
    context: Context, path: str, seconds: float, standing: Filter | None = None
) -> tuple[tuple[str, str | None], ...]:
    """A file's earlier paths, as `Filter` takes them, as far back as there is time to look.

    `standing` says that only the standing facts that pass it matter, so older history is skipped.
    """
    found: list[tuple[str, str | None]] = []
    since = None
    if standing and not context.team:
        if not (first := context.personal.store.outline.first_standing(standing)):
            return ()
        since = seconds_of(first)
    if context.projects.repository:
        renames = checkout_of(context).renames
        with suppress(Overdue, InvalidInput):
            for old, until in renames.former_paths(path, Deadline(seconds), since):
                found.append((old, stamp(datetime.fromtimestamp(until, UTC)) if until else None))
    return tuple(found[:_FORMER_FILES])


def drifts_of(context: Context, entries: Sequence[Entry]) -> list[Drift | None]:
    """None where nothing has changed, and where time ran out before that was known."""
    here, drifts = context.projects.current, dict[int, Drift]()
    ours = {row: entry for row, entry in enumerate(entries) if is_of_checkout(here, entry)}
    if not ours:
        return [None] * len(entries)
    deadline = Deadline(context.marking_seconds)
    with suppress(Overdue), checkout_of(context).locked(deadline) as checkout:
        claims = [
            (row, snapshot_key(entry), claim)
            for row, entry in zip(ours, as_last_worded(context, [*ours.values()]), strict=True)
            if (claim := checkout.claim_of(entry))
        ]
        if not claims:
            return [None] * len(entries)
        seen = snapshots_of(context, [key for _, key, _ in claims])
        with suppress(Overdue):
            # Half the time is kept for files, which are far quicker to check than symbols.
            checkout.prepare(
                [(claim, seen.get(key, {})) for _, key, claim in claims], deadline.halved()
            )
        for row, key, claim in claims:
            with suppress(Overdue):
                drift = checkout.drift(claim, seen.get(key, {}), deadline)
                if drift.has_losses or drift.changed_files:
                    drifts[row] = drift
    return [drifts.get(row) for row in range(len(entries))]


def document_mismatches(context: Context, entries: Sequence[Entry]) -> list[str | None]:
    """For each section of a document that this checkout's copy lacks, the reason."""
    here, repository = context.projects.current, context.projects.repository
    if not here or not repository or all(entry.content_type != "doc" for entry in entries):
        return [None] * len(entries)
    text_of = cache(lambda path: _text_of(repository.root, path))

    def mismatch(entry: Entry) -> str | None:
        if entry.content_type != "doc" or not entry.files or entry.project not in here.names:
            return None
        path, text = entry.files[0], text_of(entry.files[0])
        if text is None:
            return f"{path} is not in this checkout."
        is_same = all(line.strip() in text for line in _BREAK.split(entry.content))
        return None if is_same else f"{path} reads otherwise in this checkout."

    return [mismatch(entry) for entry in entries]


def _text_of(root: Path, path: str) -> str | None:
    try:
        file = (root / path).resolve()
        if not file.is_relative_to(root) or not file.is_file():
            return None
        with file.open(encoding="utf-8", errors="replace") as opened:
            return opened.read(limits.DOCUMENT_BYTES)
    except (OSError, ValueError, RuntimeError):
        return None


def note_written(context: Context, entry: Entry, before: Entry | None = None) -> None:
    """Without a snapshot, only file times could tell what was uncommitted when it was written."""
    if before is None or _wording(before) != _wording(entry):
        with suppress(Overdue, BackstoryError):
            record_snapshot(context, entry, Deadline(_SNAPSHOT_SECONDS))


def record_snapshot(context: Context, entry: Entry, deadline: Deadline) -> None:
    """From now on, compare what the entry names with how it stands at this moment."""
    here, store = context.projects.current, context.personal.store
    if here is None or not is_of_checkout(here, entry):
        return
    with checkout_of(context).locked(deadline) as checkout:
        claim = checkout.claim_of(entry)
        snapshot = claim and checkout.snapshot(claim, deadline)
    if snapshot:
        with store.db.writing():
            store.sightings.record(snapshot_key(entry), here.name, snapshot)


def as_last_worded(context: Context, entries: Sequence[Entry]) -> list[Entry]:
    """Date each entry by the last edit to its text or files, since it describes that moment."""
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


def snapshot_key(entry: Entry) -> str:
    return entry.uuid or str(entry.id)


def snapshots_of(context: Context, keys: Sequence[str]) -> dict[str, FileSnapshot]:
    here = context.projects.current
    return dict(context.personal.store.sightings.of(keys, here.names)) if here and keys else {}
