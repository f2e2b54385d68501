"""Erasing entries and versions for good, and wiping what they leave in the database's files."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from backstory.entries import records
from backstory.entries.remembered import erasure_advice
from backstory.errors import BackstoryError
from backstory.hook_files import HookFiles
from backstory.model import Entry, Filter, Progress, Reply, no_progress
from backstory.store import Store
from backstory.store.backups import KeptOnRestore
from backstory.store.sources import exact_tombstones, tombstones_of

EVERYTHING = Filter(include_deleted=True, include_superseded=True)
TRACES_REMAIN = "Traces remain in the database's files until `backstory doctor --fix` is run."

# About a second's work, after which other writers get a turn. Each batch rewrites most of the
# pages of the vocabulary, so smaller ones cost far more in all.
_BATCH = 8_000
_PAGE = 2_000
# Eight characters of both cases and digits, or a long run with digits that is no commit's hash.
_KEY_LIKE = re.compile(
    r"(?=.*\d)(?:(?=.*[a-z])(?=.*[A-Z]).{8,}|(?![0-9a-f]{40}$)(?=.*[a-zA-Z])[^-_]{20,})"
)
_WORD = re.compile(r"[^\s\"'`=:,;./()]{8,200}")


def pages(store: Store, where: Filter = EVERYTHING) -> Iterator[list[Entry]]:
    return store.entries.pages(where, _PAGE)


def erase(
    store: Store,
    ids: Sequence[int],
    versions: Sequence[tuple[int, int]] = (),
    progress: Progress = no_progress,
) -> set[int]:
    """`versions` pairs entries that stay with the numbers of their versions that go.

    Returns the ids that were still there to erase.
    """
    erased: set[int] = set()
    for start in range(0, len(ids), _BATCH):
        with store.writing():
            entries = store.entries.get_many(ids[start : start + _BATCH])
            records.erase(store, *entries.values())
        erased.update(entries)
        progress("Erasing", min(start + _BATCH, len(ids)), len(ids))
    with store.writing():
        for entry_id, number in versions:
            for version in store.versions.of([entry_id]).get(entry_id, ()):
                if version.version == number and (entry := store.entries.get(entry_id)):
                    store.erasure.remove_version(entry, version)
    return erased


def apply_tombstones(store: Store, tombstones: Sequence[str]) -> int:
    """Erase from a backup what has been erased since it was made. Returns how many entries."""
    with store.writing():
        if not (fresh := {*tombstones} - store.sources.buried(tombstones)):
            return 0
        store.sources.add_tombstones(sorted(fresh))
        erased, ids, outdated, versions = store.sources.erased_versions(), [], [], []
        for page in pages(store):
            for entry in page:
                if not fresh.isdisjoint(exact_tombstones(entry)):
                    ids.append(entry.id)
                elif erased.is_current_in(entry):
                    outdated.append(entry.id)
                elif erased.of(entry):
                    kept = store.versions.of([entry.id]).get(entry.id, ())
                    versions += [(entry.id, old.version) for old in kept if erased.has(entry, old)]
        erase(store, ids, versions)
        leave_out(store, outdated)
    return len(ids) + len(outdated)


def leave_out(backup: Store, ids: Sequence[int]) -> None:
    """Erase entries whose later versions are sound, and so must not be barred or erased by sync."""
    with backup.writing():
        entries = backup.entries.get_many(ids).values()
        records.erase(backup, *entries)
        backup.sources.remove_tombstones(
            [name for entry in entries for name in tombstones_of(entry)]
        )


def finish(store: Store, ids: Sequence[int], threads: set[str], *, thorough: bool) -> bool:
    """What follows an erasure from a journal in use. False if traces remain in its files."""
    HookFiles(store.db.location).forget(ids, threads)
    # The journal holds the tombstones too, so a folder that cannot be written is no failure.
    with suppress(OSError):
        store.backups.save_erasures(KeptOnRestore.of(store.db))
    try:
        return scrub(store, thorough=thorough)
    except BackstoryError:
        return False


def finish_one(store: Store, entry: Entry) -> str:
    """For a permanent delete, which must be quick and so looks into no backup. Gives a warning."""
    warning = (
        "Backups, exports and any team copy made earlier still hold this entry. "
        f"`backstory forget --entry-id {entry.id} --clean-backups` erases it from the backups."
    )
    warning = " ".join([warning, *erasure_advice(store)])
    is_scrubbed = finish(store, [entry.id], set(), thorough=False)
    return warning if is_scrubbed else f"{warning} {TRACES_REMAIN}"


def left_in_history(before: Entry, after: Entry, source: str | None) -> Reply:
    """Whoever edits a secret out believes it gone. The patterns missed it, or were switched off."""
    from backstory.text.secrets import find_secrets

    was, now = (f"{one.text}\n{json.dumps(one.metadata)}" for one in (before, after))
    if was == now:
        return {}
    secrets = [was[found.start : found.end] for found in find_secrets(was)]
    if all(text in now for text in (*secrets, *filter(_KEY_LIKE.fullmatch, _WORD.findall(was)))):
        return {}
    options = f"--entry-id {before.id} --version {before.version}"
    options += " --source team" * (source == "team")
    return {
        "warning": f"What was edited out may be a secret, and version {before.version} still "
        f"holds it. `backstory forget {options}` erases that version."
    }


def scrub(store: Store, *, thorough: bool = False) -> bool:
    """Only if `thorough` is a server's journal rewritten, which stops the team meanwhile."""
    removal = store.erasure.unscrubbed()
    if thorough:
        store.maintenance.compact()
    elif not store.db.scrub():
        return False
    if removal:
        with store.db.writing():
            store.erasure.note_scrubbed(removal)
    return True
