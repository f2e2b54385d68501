"""Backups, health checks and indexes."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from backstory.embedding.backfill import SMALL_BACKLOG, embed_backlog
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import BackstoryError, InvalidInput
from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase, Location
from backstory.model import Progress, Reply, no_progress
from backstory.operations import indexing
from backstory.operations.backups import Backups, back_up, restore
from backstory.parameters import PARAMETERS, Parameter, define

define(
    Parameter("start_over", "boolean", "Embed every entry again, not only what is missing."),
    Parameter("filename", "string", "The backup's file name.", most=255),
    Parameter("confirm", "boolean", "Must be true."),
    Parameter("keep_count", "integer", "How many of the newest backups to keep."),
    Parameter("fix", "boolean", "Rebuild faulty indexes, then VACUUM and ANALYZE."),
)

# Time for a client to finish its handshake.
_WARM_UP_DELAY = 1.0


class Upkeep(JournalBase):
    @takes()
    def index_stats(self, *, source: str | None = None) -> Reply:
        """The model, how many entries it has embedded, and how many are `pending`."""
        return indexing.index_stats(self._context.volume(source))

    @takes()
    def reindex(
        self,
        *,
        start_over: bool = False,
        source: str | None = None,
        progress: Progress = no_progress,
    ) -> Reply:
        """Embed what is missing, waiting for the model. A change of model starts over."""
        return indexing.reindex(self._writable(source), start_over, progress)

    @takes()
    def index_entry(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Embed one entry now."""
        return indexing.index_entry(self._writable(source), entry_id)

    @takes()
    def backup(self, name: str | None = None, *, source: str | None = None) -> Reply:
        """Copy the journal, as it stands at one moment, to its backups folder."""
        return back_up(self._context.volume(source), name)

    @takes()
    def backups(self, *, source: str | None = None) -> Reply:
        """The backups, newest first."""
        return self._backups(source).listing()

    @takes(unchecked=("filename",))
    def restore(self, filename: Location, *, confirm: bool, source: str | None = None) -> Reply:
        """Check a backup, back up the journal, then replace it.

        Text names a file in the backups folder. A `Path` may be anywhere.
        """
        if not confirm:
            raise InvalidInput(
                "confirm must be true: a restore undoes every change since the backup.",
                "Pass confirm=true.",
            )
        is_path = isinstance(filename, os.PathLike)
        given = Path(filename) if is_path else PARAMETERS["filename"].check(filename)
        return restore(self._writable(source), given)

    @takes()
    def prune_backups(self, keep_count: int = 5, *, source: str | None = None) -> Reply:
        """Delete all but the newest backups."""
        return Backups.of(self._writable(source)).prune(keep_count)

    @takes()
    def doctor(
        self, *, fix: bool = False, source: str | None = None, progress: Progress = no_progress
    ) -> Reply:
        """Check storage, indexes, the model and stored secrets. Damage makes `success` false."""
        from backstory.operations.doctor import examine

        volume = self._writable(source) if fix else self._context.volume(source)
        return examine(volume, fix, progress)

    def _writable(self, source: str | None) -> EmbeddedStore:
        volume = self._context.volume(source)
        volume.store.require_writable()
        return volume

    def _backups(self, source: str | None = None) -> Backups:
        return Backups.of(self._context.volume(source))

    def _has_team(self) -> bool:
        return self._context.team is not None or self._context.serves_team

    def _files(self) -> list[Path]:
        """Those of the personal and team journals that are files."""
        files = [self._context.personal.store.maintenance.file]
        if team := self._context.team:
            with suppress(BackstoryError):
                files.append(team.attempt(lambda volume: volume.store.maintenance.file))
        return [file for file in files if file]

    def _health(self) -> Reply:
        store = self._context.personal.store
        names = ("entryCount", "deletedEntryCount", "relationshipCount", "tagCount")
        counts = dict(zip(names, store.tallies.totals(), strict=True))
        return {"path": store.db.location, "sizeBytes": store.maintenance.size(), **counts}

    def _has_small_backlog(self) -> bool:
        waiting = self._context.personal.store.vectors.waiting(SMALL_BACKLOG + 1)
        return 0 < len(waiting) <= SMALL_BACKLOG

    def _embed_until(self, stop: threading.Event) -> None:
        embed_backlog(self._context.personal, stop=stop)

    def _queue_missing_vectors(self) -> None:
        indexing.queue_missing(self._context.personal.store)

    @contextmanager
    def _warming_up(self) -> Iterator[None]:
        """For servers: load the model shortly after start, ahead of the first search."""
        timer = threading.Timer(_WARM_UP_DELAY, indexing.load_model, [self._context.personal])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
