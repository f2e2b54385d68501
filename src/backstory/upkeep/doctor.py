"""Checking a journal, and repairing what is derived."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from backstory.checkout.git import git_version
from backstory.context import Context
from backstory.embedding.backfill import embed_backlog
from backstory.embedding.embedded_store import EmbeddedStore, language_advice
from backstory.entries import erasure
from backstory.entries.sharing import sync_health
from backstory.errors import BackstoryError, StorageError
from backstory.model import Progress, Reply
from backstory.opening import backups_of_file
from backstory.store import Store
from backstory.store.backups import Backups
from backstory.store.files import synced_folder_advice
from backstory.upkeep.previews import joined_wrongly
from backstory.upkeep.repairs import mended, not_mended, run_repairs
from backstory.upkeep.stored_secrets import PRIVATE, findings, redact_stored

_FIX = "Run `backstory doctor --fix`."
_LISTED = 20


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "damaged"]
    detail: str
    suggestion: str | None = None


Checker = Callable[[EmbeddedStore], Check | None]
"""Only reads. None stands for having nothing to say."""


def examine(
    context: Context, source: str | None, fix: bool, progress: Progress, *, redact: bool = False
) -> Reply:
    embedded_store = context.embedded_store(source)
    store = embedded_store.store
    progress("Checking", 0, None)
    if faults := store.maintenance.damage():
        # Nothing more is read, and nothing written: either could make it worse.
        return _report(store.db.location, [_damaged_file(" ".join(faults[:3]), store.backups)])
    if embedded_store is context.personal:
        run_repairs(context, again=True)
    redacted = redact_stored(store, progress) if redact else {}
    repaired = _fix(embedded_store, progress) if fix else []
    entries, deleted, *_ = store.tallies.totals()
    checks = [Check("integrity", "ok", f"Entries: {entries:,}. Deleted: {deleted:,}.")]
    checks += filter(
        None, (_guarded(name, check, embedded_store) for name, check in CHECKS.items())
    )
    checks += filter(None, [_git(context)])
    report = _report(store.db.location, checks) | redacted
    return report | {"repaired": repaired, "compacted": True} if fix else report


def unopenable(journal: Path, error: BackstoryError) -> Reply:
    """The report on a file too damaged to open."""
    return _report(str(journal), [_damaged_file(error.message, backups_of_file(journal))])


def _fix(embedded_store: EmbeddedStore, progress: Progress) -> list[str]:
    """Returns what was wrong."""
    indexes = _guarded("indexes", _indexes, embedded_store)
    repaired = [indexes.detail] if indexes and indexes.status == "damaged" else []
    if repaired:
        _repair(embedded_store.store)
    if _model(embedded_store).status == "ok":
        embed_backlog(embedded_store, progress)
    erasure.clean_automatic_backups(embedded_store.store)
    erasure.scrub(embedded_store.store, thorough=True)
    return repaired


def _report(location: str, checks: list[Check]) -> Reply:
    damaged = [check for check in checks if check.status == "damaged"]
    report = {
        "success": True,
        "journal": location,
        "checks": [check._asdict() for check in checks],
    }
    if damaged:
        return report | StorageError(damaged[0].detail, damaged[0].suggestion or _FIX).reply()
    return report


def _damaged_file(detail: str, backups: Backups) -> Check:
    listed = sorted(backups.listed(), key=lambda backup: not backup.is_own)
    advice = (
        f'Bring back the newest backup with `backstory restore "{listed[0].path.name}"`.'
        if listed
        else f"There is no backup in {backups.folder}. Copy the file, then save what can be read "
        "with `backstory export` or the sqlite3 shell's .recover."
    )
    return Check("integrity", "damaged", detail, advice)


def _guarded(name: str, check: Checker, embedded_store: EmbeddedStore) -> Check | None:
    try:
        return check(embedded_store)
    except StorageError as error:
        return Check(name, "damaged", error.message, _FIX)


def _indexes(embedded_store: EmbeddedStore) -> Check:
    store = embedded_store.store
    faults = store.maintenance.index_faults()
    with store.db.reading():
        if ids := store.index_check.misindexed():
            faults.append(f"The keyword index is wrong for entries {_some(ids)}.")
        if not store.vocabulary.is_correct():
            faults.append("The counts of words are wrong.")
        if ids := store.index_check.misembedded():
            faults.append(f"The vector index is wrong for entries {_some(ids)}.")
    if faults:
        return Check("indexes", "damaged", " ".join(faults), _FIX)
    if waiting := store.vectors.backlog():
        detail = f"Entries waiting to be embedded: {waiting:,}."
        remedy = store.metadata.published_progress() or "Run `backstory reindex`"
        return Check("indexes", "warning", detail, f"{remedy}.")
    return Check("indexes", "ok", "They agree with the entries.")


def _repair(store: Store) -> None:
    store.maintenance.repair_indexes()
    with store.writing():
        # Words that do not match mean that the text changed unnoticed, so the vectors are stale.
        stale = {*store.index_check.misindexed(), *store.index_check.misembedded()}
        store.index_check.embed_again(list(stale))
        store.words.rebuild()
        store.metadata.start_epoch()


def _model(embedded_store: EmbeddedStore) -> Check:
    try:
        embedder = embedded_store.embedder(None)
        if embedded_store.store.vectors.count():
            embedded_store.space(None)
    except BackstoryError as error:
        return Check("model", "warning", f"{error.message} Search uses keywords.", error.suggestion)
    return Check("model", "ok", f"{embedded_store.model}, {embedder.dimensions} dimensions.")


def _git(context: Context) -> Check | None:
    """Of this machine and folder, which a server's journal has nothing to do with."""
    if context.serves_team:
        return None
    try:
        git_version()
    except BackstoryError as error:
        return Check("git", "warning", error.message, error.suggestion)
    warning = context.projects.warning()
    return Check("git", "warning", warning) if warning else None


def _language(embedded_store: EmbeddedStore) -> Check | None:
    advice = language_advice(embedded_store)
    return Check("language", "warning", *advice) if advice else None


def _backups(embedded_store: EmbeddedStore) -> Check | None:
    """Ids never go back, so a backup with higher ones shows that the journal was made anew."""
    backups, last = embedded_store.store.backups, embedded_store.store.db.last_entry_id()
    for backup in backups.listed():
        if backup.is_own and backups.last_entry_id(backup.path) > last:
            name = backup.path.name
            detail = f"The journal was lost and started afresh: {name} has entries that it lacks."
            advice = (
                f'Run `backstory restore "{name}"`, or delete the backups that you do not want.'
            )
            return Check("backups", "warning", detail, advice)
    return None


def _erasures(embedded_store: EmbeddedStore) -> Check | None:
    if embedded_store.store.erasure.unscrubbed():
        detail = "Traces of what was erased may remain in the database's files."
        advice = f"If a `backstory forget` was cut short, repeat it. Otherwise: {_FIX}"
        return Check("erasures", "warning", detail, advice)
    return None


def _projects(embedded_store: EmbeddedStore) -> Check | None:
    doubt = joined_wrongly(embedded_store.store)
    return doubt and Check("projects", "warning", *doubt)


def _repairs(embedded_store: EmbeddedStore) -> Check | None:
    """What an earlier release stored wrongly. Nothing can be done about the rest, so it is ok."""
    said = [*mended(embedded_store.store), *not_mended(embedded_store.store)]
    return Check("repairs", "ok", " ".join(said)) if said else None


def _synced_folder(embedded_store: EmbeddedStore) -> Check | None:
    advice = synced_folder_advice(embedded_store.store.maintenance.file)
    return advice and Check("location", "warning", *advice)


def _secrets(embedded_store: EmbeddedStore) -> Check:
    """Names their entries and kinds, never the secrets themselves."""
    found = findings(embedded_store.store)
    private = [number for number, kinds in found if PRIVATE in kinds]
    secrets = [
        f"{number} ({', '.join(others)})"
        for number, kinds in found
        if (others := [kind for kind in kinds if kind != PRIVATE])
    ]
    if not found:
        return Check("secrets", "ok", "None found.")
    details = [
        f"{what} stored in entries {_some(ids)}, or in their history or attachments."
        for what, ids in (("Secrets are", secrets), ("Text marked <private> is", private))
        if ids
    ]
    advice = "`backstory doctor --redact` takes that out of the journal for good."
    return Check(
        "secrets", "warning", " ".join(details), "Revoke the secrets. " * bool(secrets) + advice
    )


def _some(items: Sequence[object]) -> str:
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(map(str, items[:_LISTED])) + more


def _sync(embedded_store: EmbeddedStore) -> Check | None:
    detail, suggestion = sync_health(embedded_store.store)
    return Check("sync", "warning" if suggestion else "ok", detail, suggestion) if detail else None


CHECKS: dict[str, Checker] = {
    "location": _synced_folder,
    "indexes": _indexes,
    "model": _model,
    "language": _language,
    "backups": _backups,
    "erasures": _erasures,
    "projects": _projects,
    "sync": _sync,
    "repairs": _repairs,
    "secrets": _secrets,
}
