"""Indexes, backups, erasure, checks, projects and a shared server's tokens."""

import os
from pathlib import Path
from typing import Any

from backstory.arguments import takes
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import InvalidInput
from backstory.journal.base import JournalBase, Location
from backstory.model import Progress, Reply, no_progress
from backstory.parameters import PARAMETERS
from backstory.upkeep import moves
from backstory.upkeep.access import create_token, list_tokens, revoke_tokens
from backstory.upkeep.indexes import index_entry, index_stats, reindex
from backstory.upkeep.previews import listing


class UpkeepMethods(JournalBase):
    @takes()
    def index_stats(self, *, source: str | None = None) -> Reply:
        """The model, how many entries it has embedded, and how many are `pending`."""
        return index_stats(self._context.embedded_store(source))

    @takes()
    def reindex(
        self,
        *,
        start_over: bool = False,
        source: str | None = None,
        progress: Progress = no_progress,
    ) -> Reply:
        """Embed what is missing, waiting for the model. A change of model starts over."""
        return reindex(self._writable(source), start_over, progress)

    @takes()
    def index_entry(self, entry_id: int, *, source: str | None = None) -> Reply:
        """Embed one entry now."""
        return index_entry(self._writable(source), entry_id)

    @takes()
    def backup(self, name: str | None = None, *, source: str | None = None) -> Reply:
        """Copy the journal, as it stands at one moment, to its backups folder."""
        from backstory.upkeep import backups

        return backups.back_up(self._context.embedded_store(source).store, name)

    @takes()
    def backups(self, *, source: str | None = None) -> Reply:
        """The backups, newest first."""
        from backstory.upkeep import backups

        return backups.listing(self._context.embedded_store(source).store.backups)

    @takes(unchecked=("filename",))
    def restore(
        self,
        filename: Location,
        *,
        confirm: bool,
        other_journal: bool = False,
        include_erased: bool = False,
        source: str | None = None,
    ) -> Reply:
        """Check a backup, back up the journal, then replace it.

        Text names a file in the backups folder. A `Path` may be anywhere. What was erased since
        the backup stays out, unless `include_erased`.
        """
        from backstory.upkeep import backups

        if not confirm:
            raise InvalidInput(
                "confirm must be true: a restore undoes every change since the backup.",
                "Pass confirm=true.",
            )
        is_path = isinstance(filename, os.PathLike)
        given = Path(filename) if is_path else PARAMETERS["filename"].check(filename)
        return backups.restore(self._writable(source).store, given, other_journal, include_erased)

    @takes()
    def prune_backups(self, keep_count: int = 5, *, source: str | None = None) -> Reply:
        """Delete all but the newest of this journal's backups."""
        from backstory.upkeep import backups

        return backups.prune(self._writable(source).store.backups, keep_count)

    @takes("project", "thread", "start_date", "end_date", "containing", "entry_id", "version")
    def forget(
        self,
        *,
        dry_run: bool = False,
        confirm: bool = False,
        exclude: bool = False,
        clean_backups: bool = False,
        previewed: str | None = None,
        source: str | None = None,
        progress: Progress = no_progress,
        **filters: Any,
    ) -> Reply:
        """Erase what passes all the filters, for good. It needs `confirm`, or `dry_run` to look.

        They are `project`, `thread`, `start_date`, `end_date`, `containing`, and `entry_id` with
        or without an earlier `version`. Without `project`, every project is covered. Pass a
        dry run's `previewId` as `previewed` to erase nothing unless it is just what that showed.
        """
        from backstory.upkeep.forget import Forgetting

        if not dry_run:
            if not confirm:
                raise InvalidInput(
                    "confirm must be true: only a backup can bring back what is forgotten.",
                    "Pass dry_run=true to see what would go, then confirm=true.",
                )
            self._writable(source)
        forgetting = Forgetting(
            self._context,
            source,
            filters,
            progress,
            clean_backups=clean_backups,
            previewed=previewed,
        )
        return forgetting.preview() if dry_run else forgetting.erase(exclude=exclude)

    @takes(unchecked=("path",))
    def put_on_the_record(self, thread: str, path: Location | None = None) -> Reply:
        """Undo "off the record", so that `ingest_transcripts` reads the conversation again.

        `path` is its transcript or a folder that holds it, if not one of the agents' usual ones.
        """
        from backstory.ingest.off_the_record import put_on_the_record

        projects = self._context.projects
        folder = projects.repository.root if projects.repository else projects.folder
        put_on_the_record(self._writable(None).store, thread, Path(path) if path else None, folder)
        return {"success": True, "thread": thread}

    @takes()
    def doctor(
        self,
        *,
        fix: bool = False,
        redact: bool = False,
        source: str | None = None,
        progress: Progress = no_progress,
    ) -> Reply:
        """Check storage, indexes, the model and stored secrets. Damage makes `success` false."""
        from backstory.upkeep.doctor import examine

        if fix or redact:
            self._writable(source)
        return examine(self._context, source, fix, progress, redact=redact)

    def _writable(self, source: str | None) -> EmbeddedStore:
        embedded_store = self._context.embedded_store(source)
        embedded_store.store.require_writable()
        return embedded_store

    @takes()
    def create_token(
        self, person: str, *, access: str = "read-write", share_existing: bool = False
    ) -> Reply:
        """Make a token for the HTTP server. The first one makes this a team's journal."""
        return create_token(self._context.personal.store, person, access, share_existing)

    @takes()
    def list_tokens(self) -> Reply:
        """Every token ever made, without the secrets, which are not kept."""
        return list_tokens(self._context.personal.store)

    @takes()
    def revoke_token(self, holder: str) -> Reply:
        """End one token, or all of a person's, at once and on every server."""
        return revoke_tokens(self._context.personal.store, holder)

    @takes()
    def projects(self) -> Reply:
        """Every project, with a readable `name`, its counts, earlier names and folders."""
        return listing(self._context)

    @takes()
    def move_project(
        self,
        from_project: str,
        to_project: str,
        *,
        dry_run: bool = False,
        previewed: str | None = None,
    ) -> Reply:
        """Rename a project, or merge it into another. Its checkouts write to that from now on."""
        return moves.move(self._context, from_project, to_project, dry_run, previewed)

    @takes()
    def split_project(
        self, project: str | None = None, *, dry_run: bool = False, previewed: str | None = None
    ) -> Reply:
        """Part projects that were joined: by default all that look wrong, or else the last merge.

        Entries that no evidence places are listed in `unsorted`, and go to a project of their own.
        """
        return moves.split(self._context, project, dry_run, previewed)

    @takes()
    def undo_project_change(
        self, change: int | None = None, *, dry_run: bool = False, previewed: str | None = None
    ) -> Reply:
        """Take back a move or split that `projects` lists under `changes`: by default the last."""
        return moves.undo(self._context, change, dry_run, previewed)
