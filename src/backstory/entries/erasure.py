"""Erasing entries and versions for good: from a journal, its files and its automatic backups.

Only a person's request comes here, or the tombstone of one from another of their machines.
Whatever is merely inferred sets `deleted_at`, which can be undone.
"""

import gzip
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries import records, snapshot
from backstory.entries.damaged_files import blank_texts, texts_of
from backstory.entries.sharing import drop_erased_words, erasure_advice
from backstory.errors import BackstoryError, StorageError
from backstory.hook_files import HookFiles
from backstory.model import Entry, Filter, Progress, Reply, Version, no_progress
from backstory.opening import open_backup, open_in_memory
from backstory.replacing import replacing
from backstory.store import Store
from backstory.store.backups import EXPORT, KeptOnRestore
from backstory.store.sources import (
    ErasedVersions,
    exact_tombstones,
    tombstones_blocking,
    version_tombstones,
)

EVERYTHING = snapshot.EVERYTHING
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


@dataclass
class Remnants:
    """What a backup holds of what is erased."""

    entries: set[int] = field(default_factory=set)
    # Entries that the journal keeps, but whose text in the backup is erased.
    outdated: set[int] = field(default_factory=set)
    # Entries that stay, each with the number of a version that goes.
    versions: set[tuple[int, int]] = field(default_factory=set)
    # What must be lifted to bring them back.
    tombstones: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.entries) + len(self.outdated) + len(self.versions)

    def remove_from(self, backup: Store) -> None:
        erase(backup, sorted(self.entries), sorted(self.versions))
        with backup.writing():
            # A tombstone would make sync erase the later version too.
            outdated = backup.entries.get_many(sorted(self.outdated)).values()
            records.erase(backup, *outdated, tombstones=False)


def pages(store: Store, where: Filter = EVERYTHING) -> Iterator[list[Entry]]:
    return store.entries.pages(where, _PAGE)


def erase(
    store: Store,
    ids: Sequence[int],
    versions: Sequence[tuple[int, int]] = (),
    progress: Progress = no_progress,
    only: Callable[[Entry], bool] = lambda entry: True,
) -> set[int]:
    """Erase entries, and versions of others. Returns the ids of the entries that it erased.

    `only` is asked inside the transaction, since another writer may have changed the entry.
    """
    erased: set[int] = set()
    for start in range(0, len(ids), _BATCH):
        with store.writing():
            entries = [*filter(only, store.entries.get_many(ids[start : start + _BATCH]).values())]
            records.erase(store, *entries)
        erased.update(entry.id for entry in entries)
        progress("Erasing", min(start + _BATCH, len(ids)), len(ids))
    with store.writing():
        for entry_id, number in versions:
            for version in store.versions.of([entry_id]).get(entry_id, ()):
                if version.version == number and (entry := store.entries.get(entry_id)):
                    erase_version(store, entry, version)
                    drop_erased_words(store, entry)
    return erased


def erase_version(store: Store, entry: Entry, version: Version) -> None:
    blank_texts(store, texts_of(version))
    store.erasure.remove_version(entry, version)


def finish(store: Store, ids: Sequence[int], threads: set[str], *, thorough: bool) -> bool:
    """What follows every erasure from a journal in use. False if traces remain in its files."""
    HookFiles(store.db.location).forget(ids, threads)
    # The journal holds the tombstones too, so a folder that cannot be written is no failure.
    with suppress(OSError):
        store.backups.save_erasures(KeptOnRestore.of(store.db))
    # Before the scrub, which is what marks an erasure as finished.
    clean_automatic_backups(store)
    try:
        return not (thorough or store.erasure.unscrubbed()) or scrub(store, thorough=thorough)
    except BackstoryError:
        return False


def finish_one(store: Store, entry: Entry) -> str:
    """For a permanent delete. Returns a warning."""
    warnings = [
        "Exports, a team copy and the backups that you made earlier still hold this entry. "
        f"`backstory forget --entry-id {entry.id} --clean-backups` erases it from the backups.",
        *erasure_advice(store),
    ]
    if not finish(store, [entry.id], set(), thorough=False):
        warnings.append(TRACES_REMAIN)
    return " ".join(warnings)


def scrub(store: Store, *, thorough: bool = False) -> bool:
    """Wipe freed pages. PostgreSQL's are rewritten only if `thorough`, as that blocks the team."""
    removal = store.erasure.unscrubbed()
    if thorough:
        store.maintenance.compact()
    elif not store.db.scrub():
        return False
    if removal:
        with store.db.writing():
            store.erasure.note_scrubbed(removal)
    return True


def clean_automatic_backups(store: Store) -> tuple[list[Path], list[Path]]:
    """Take all that is erased out of them. Returns those that held any, and those that failed."""
    cleaned, failed = [], []
    for backup in store.backups.listed() if store.sources.has_tombstones() else ():
        try:
            if backup.is_automatic:
                with opened(backup.path) as copy:
                    remnants = remnants_in(copy, store)
                if remnants:
                    with opened(backup.path, rewrite=True) as copy:
                        remnants.remove_from(copy)
                    cleaned.append(backup.path)
        except (BackstoryError, OSError):
            failed.append(backup.path)
    return cleaned, failed


def tombstones_against(store: Store) -> set[str]:
    """Every tombstone that would erase something which the journal holds."""
    names: set[str] = set()
    for page in pages(store):
        history = store.versions.of([entry.id for entry in page if entry.version > 1])
        for entry in page:
            names.update(tombstones_blocking(entry))
            for old in history.get(entry.id, ()):
                names.update(version_tombstones(entry, old))
    return names


def remnants_in(backup: Store, journal: Store) -> Remnants:
    every = [name for page in journal.sources.tombstone_pages() for name in page]
    found = erased_since(
        backup, journal.sources.known_tombstones(every) - backup.sources.known_tombstones(every)
    )
    uuids = {entry.uuid: entry.id for entry in backup.entries.get_many([*found.entries]).values()}
    # An earlier release imported tombstones even for entries that the journal holds.
    found.entries -= {uuids[one.uuid] for one in journal.entries.with_uuids([*uuids])}
    outdated = backup.entries.get_many([*found.outdated]).values()
    found.outdated -= {entry.id for entry in outdated if _was_undone(entry, backup, journal)}
    return found


def _was_undone(entry: Entry, backup: Store, journal: Store) -> bool:
    """Whether a restore took this edit back, so that its number went to another text."""

    def edited_at(store: Store, entry_id: int) -> set[str]:
        history = store.versions.of([entry_id]).get(entry_id, ())
        return {old.replaced_at for old in history if old.version == entry.version - 1}

    own = journal.entries.with_uuids([entry.uuid])
    then, now = edited_at(backup, entry.id), own and edited_at(journal, own[0].id)
    return bool(then and now and then != now)


def erased_since(backup: Store, tombstones: set[str]) -> Remnants:
    """What these tombstones, which are newer than the backup, name in it."""
    found, erased = Remnants(), ErasedVersions(tombstones)
    for entry in (entry for page in pages(backup) for entry in page) if tombstones else ():
        is_erased = not tombstones.isdisjoint(exact_tombstones(entry))
        if is_erased:
            found.entries.add(entry.id)
            found.tombstones.update(tombstones.intersection(tombstones_blocking(entry)))
        if not erased.of(entry):
            continue
        history = backup.versions.of([entry.id]).get(entry.id, ())
        gone = [old for old in history if erased.has(entry, old)]
        if erased.is_current_in(entry):
            found.outdated.update([entry.id] * (not is_erased))
            times = (at for number, at in erased.of(entry) if number == str(entry.version))
            gone += [Version(entry.version, at, "", {}) for at in times]
        elif not is_erased:
            found.versions.update((entry.id, old.version) for old in gone)
        found.tombstones.update(name for old in gone for name in version_tombstones(entry, old))
    return found


@contextmanager
def opened(backup: Path, *, rewrite: bool = False) -> Iterator[Store]:
    """A backup as a journal. With `rewrite`, what that then holds replaces the backup."""
    state = backup.stat()
    if backup.name.endswith(EXPORT):
        with closing(open_in_memory()) as store:
            load_export(store, backup)
            yield store
            if rewrite:
                _rewrite_export(store, backup)
    else:
        with open_backup(backup, rewrite=rewrite) as store:
            yield store
            if rewrite:
                scrub(store)
    if rewrite:
        # Its age is its place in the list.
        os.utime(backup, ns=(state.st_atime_ns, state.st_mtime_ns))


def load_export(store: Store, path: Path) -> None:
    """Fill an empty journal from our own export: nothing is redacted, checked or respelled."""
    from backstory.entries.importer import Importer
    from backstory.sources.json_files import read_jsonl

    importer = Importer(EmbeddedStore("personal", store), redact=False, verbatim=True)
    importer.store(read_jsonl(path, trusted=True))
    if problems := importer.report.problems:
        raise StorageError(f"{path} is damaged at {': '.join(problems[0])}", "Use another backup.")


def _rewrite_export(store: Store, path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        with gzip.GzipFile("", "wb", fileobj=file) as packed:
            packed.writelines(f"{json.dumps(row)}\n".encode() for row in snapshot.rows(store))
        file.flush()
        os.fsync(file.fileno())


def left_in_history(before: Entry, after: Entry, source: str | None) -> Reply:
    """Warn whoever edits a secret out, and so believes it gone, that a version still holds it."""
    if not _secrets_removed(_text_of(records.snapshot(before)), after):
        return {}
    options = f"--entry-id {before.id} --version {before.version}"
    options += " --source team" * (source == "team")
    return {
        "warning": f"What was edited out may be a secret, and version {before.version} still "
        f"holds it. `backstory forget {options}` erases that version."
    }


def versions_sharing(store: Store, entry: Entry, number: int) -> frozenset[int]:
    """This earlier version, and the others that have its text or a secret edited out of it."""
    history = {old.version: old.fields for old in store.versions.of([entry.id]).get(entry.id, ())}
    if not (fields := history.get(number)):
        return frozenset([number])
    secrets = _secrets_removed(_text_of(fields), entry)
    return frozenset(
        version
        for version, other in history.items()
        if version == number
        or other.get("content") == fields.get("content") != entry.content
        or any(secret in _text_of(other) for secret in secrets)
    )


def _text_of(fields: Mapping[str, Any]) -> str:
    parts = (fields.get("title"), fields.get("content"), *fields.get("tags", ()))
    return "\n".join([*filter(None, parts), json.dumps(fields.get("metadata"))])


def _secrets_removed(was: str, entry: Entry) -> list[str]:
    """Also what merely looks like a key, since the patterns missed it or were switched off."""
    if was == (now := _text_of(records.snapshot(entry))):
        return []
    from backstory.text.secrets import find_secrets

    secrets = [was[found.start : found.end] for found in find_secrets(was)]
    secrets += filter(_KEY_LIKE.fullmatch, _WORD.findall(was))
    return [secret for secret in secrets if secret not in now]
