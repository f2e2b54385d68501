"""Moving entries in and out: import, export, ingest and sync."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from backstory.arguments import takes
from backstory.checkout.paths import local_path
from backstory.entries import exclusions
from backstory.entries.clashes import open_clashes
from backstory.errors import InvalidInput
from backstory.ingest.source import HistorySource, Ingested, ingest
from backstory.journal import sync_replies
from backstory.journal.base import JournalBase, Location
from backstory.model import Filter, Progress, Reply, no_progress
from backstory.notes import sharing
from backstory.parameters import storable
from backstory.search.filters import filter_of
from backstory.store import Store

_FILTERS = ("start_date", "end_date", "entry_types", "tags", "project", "content_type")


class TransferMethods(JournalBase):
    """Each feature is imported on use, to keep other commands quick to start."""

    @takes(unchecked=("path",))
    def import_path(
        self,
        path: Location,
        *,
        project: str | None = None,
        dry_run: bool = False,
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Reply:
        """Read a file or folder of any known format. With `wait`, return once all is embedded."""
        from backstory.transfer.import_files import import_path

        return import_path(self._context, path_of(path, "path"), project, dry_run, wait, progress)

    @takes(unchecked=("source_dir",))
    def import_markdown(
        self,
        source_dir: Location,
        *,
        dry_run: bool = False,
        limit: int | None = None,
        project: str | None = None,
    ) -> Reply:
        """Read a folder of Markdown files, or only the first `limit` of them."""
        from backstory.transfer.import_files import import_markdown

        folder = path_of(source_dir, "source_dir")
        return import_markdown(self._context, folder, project, dry_run, limit)

    @takes(*_FILTERS, unchecked=("to",))
    def export(
        self,
        to: Location | Callable[[str], object],
        *,
        format: str | None = None,
        progress: Progress = no_progress,
        **filters: Any,
    ) -> Reply:
        """Write the journal, all projects by default, to a path or piece by piece to a function.

        `format` defaults to what the path's suffix says, else to `jsonl`, the fullest. Markdown
        goes into a folder, a file an entry, unless the path ends in `.md`.
        """
        from backstory.transfer import export

        target = to if callable(to) else path_of(to, "to").resolve()
        path = target if isinstance(target, Path) else None
        format = format or export.format_of(path)
        where = self._exported({"project": "all"} | filters, deleted_too=format == "jsonl")
        if path and format == "markdown" and (path.is_dir() or export.format_of(path) != format):
            reply = export.export_folder(self._indexed(), path, where, progress=progress)
            reply["success"] = not reply["errors"]
        else:
            reply = export.export_to(self._indexed(), target, format, where, progress)
        return reply | export.conversation_notice(self._context.personal.store, where)

    @takes(*_FILTERS)
    def export_entries(self, format: str = "json", *, limit: int = 100, **filters: Any) -> Reply:
        """The newest notes, with their links, in the reply itself."""
        from backstory.transfer.export import export_reply

        return export_reply(self._indexed(), format, self._exported(filters, notes=True), limit)

    @takes(*_FILTERS, unchecked=("output_dir",))
    def export_markdown(self, output_dir: Location, *, limit: int = 100, **filters: Any) -> Reply:
        """Write the newest notes to a folder, a file an entry."""
        from backstory.transfer.export import export_folder

        folder, where = (
            path_of(output_dir, "output_dir").resolve(),
            self._exported(filters, notes=True),
        )
        return export_folder(self._indexed(), folder, where, limit)

    def _exported(
        self, filters: dict[str, Any], *, notes: bool = False, deleted_too: bool = False
    ) -> Filter:
        where = filter_of(self._context, filters, notes=notes)
        return replace(where, include_superseded=True, include_deleted=deleted_too, not_uuids=())

    def _indexed(self) -> Store:
        """Rows that another program wrote get their UUIDs when they are indexed."""
        store = self._context.personal.store
        if not store.db.read_only:
            store.words.catch_up()
        return store

    @takes(unchecked=("repo",))
    def ingest_git(
        self,
        repo: Location | None = None,
        *,
        wait: bool = True,
        progress: Progress = no_progress,
        time_limit: float | None = None,
    ) -> Reply:
        """Read the commits that are new in a repository, by default the journal's folder.

        With `wait`, return once all is embedded. After `time_limit` seconds reading stops at the
        next checkpoint, and the reply has `more` set if there is more to read.
        """
        from backstory.ingest.commits import CommitSource

        folder = path_of(repo, "repo").absolute() if repo else self._context.projects.folder
        source = partial(CommitSource, self._context, folder, time_limit)
        return self._from_checkout(folder, source, wait, progress, time_limit)

    @takes(unchecked=("repo",))
    def ingest_docs(
        self,
        repo: Location | None = None,
        *,
        wait: bool = True,
        progress: Progress = no_progress,
        time_limit: float | None = None,
    ) -> Reply:
        """Bring the journal into line with a repository's documents, section by section.

        The arguments are as for `ingest_git`.
        """
        from backstory.ingest.documents import DocumentSource

        folder = path_of(repo, "repo").absolute() if repo else self._context.projects.folder
        source = partial(
            DocumentSource, self._context.personal.store, self._context.projects, folder, time_limit
        )
        return self._from_checkout(folder, source, wait, progress, time_limit)

    @takes(unchecked=("path",))
    def ingest_transcripts(
        self,
        path: Location | None = None,
        *,
        wait: bool = True,
        progress: Progress = no_progress,
        time_limit: float | None = None,
    ) -> Reply:
        """Read what is new in a transcript, a folder of them, or the agents' usual folders.

        `wait` and `time_limit` are as for `ingest_git`.
        """
        from backstory.ingest.transcripts import TranscriptSource

        given = path_of(path, "path") if path else None
        # With little time, the latest conversations matter most.
        source = partial(
            TranscriptSource, self._context, given, newest_first=time_limit is not None
        )
        self._repair(time_limit is None)
        done = ingest(self._context, source, wait=wait, progress=progress, time_limit=time_limit)
        # This is a hook's last step, so nothing waits for the repairs or for a team journal.
        self._repair(time_limit is not None and not path)
        if not path:
            sharing.take_back(self._context)
        return _ingest_reply(done)

    @takes()
    def exclude_project(self, project: str) -> Reply:
        """Stop reading the history of a project, or of all under a folder. Stored entries stay."""
        exclusions.exclude(self._context.personal.store, self._context.projects, project)
        return self.excluded_projects()

    @takes()
    def include_project(self, project: str) -> Reply:
        """Lift an exclusion. The next ingest reads what was passed over."""
        exclusions.include(self._context.personal.store, self._context.projects, project)
        return self.excluded_projects()

    @takes()
    def excluded_projects(self) -> Reply:
        """The projects and folders whose history is not read."""
        known = exclusions.Exclusions(self._context.personal.store)
        reply: Reply = {"success": True, "excluded": sorted(map(storable, known.rules))}
        if marker := known.marker_over(self._context.projects.folder):
            reply["hint"] = storable(f"{marker} keeps this folder out too.")
        return reply

    def _repair(self, has_time: bool) -> None:
        if has_time:
            from backstory.upkeep.repairs import run_repairs

            run_repairs(self._context)

    def _from_checkout(
        self,
        folder: Path,
        source: Callable[[], HistorySource],
        wait: bool,
        progress: Progress,
        time_limit: float | None,
    ) -> Reply:
        """The team's notes come first: they are few, and matter most."""
        from backstory.sync.sync import read_team_notes

        self._repair(time_limit is None)
        notes = read_team_notes(self._context, folder, time_limit)
        reply = _ingest_reply(
            ingest(self._context, source, wait=wait, progress=progress, time_limit=time_limit)
        )
        if notes:
            reply["sharedNotes"] = sync_replies.received(self._context, notes)
            reply["more"] |= notes.has_more
        if time_limit is None:
            sharing.take_back(self._context)
        return reply

    @takes(unchecked=("folder", "erasing"))
    def sync(
        self,
        folder: Location | None = None,
        *,
        everything: bool = False,
        stop: bool = False,
        confirm: bool = False,
        erasing: Collection[str] | None = None,
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Reply:
        """Keep a folder in step with this project's shared notes, or with `everything`.

        The first write to a folder needs `confirm`. Without it, the reply is a failure that has
        `needsConsent` and shows what would leave. Erasures reach a team only with `confirm` too:
        all that `toErase` lists, or the files in `erasing`. `wait` is as for `ingest_git`.
        """
        from backstory.sync import sync

        if self._context.serves_team:
            raise InvalidInput("A shared server does not sync.", "Run it on your own journal.")
        self._context.personal.store.require_writable()
        context, given = self._context, None if folder is None else path_of(folder, "folder")
        if stop:
            return {"success": True, "stopped": sync.stop(context)}
        if everything:
            done = sync.sync_everything(context, given, confirm, wait, progress)
            return sync_replies.of_everything(context, done)
        withdrawal = sharing.take_back(context)
        done = sync.sync_with_team(context, given, confirm, erasing, wait, progress)
        return sync_replies.taken_back(sync_replies.with_team(context, done), withdrawal)

    @takes()
    def clashes(self, *, project: str | None = None, limit: int = 50) -> Reply:
        """The notes that were edited in two places at once, each with the `others` that lost."""
        store, where = self._context.personal.store, filter_of(self._context, {"project": project})
        found = open_clashes(store, where)
        elsewhere = len(open_clashes(store, replace(where, projects=()))) - len(found)
        return sync_replies.clashes(found, limit, elsewhere)


def _ingest_reply(done: Ingested) -> Reply:
    report, result, advice = done
    reply = report.reply() | {"more": result.more, **(result.sections or {})}
    optional: Reply = {"project": result.project, "hint": result.hint}
    if counts := result.transcripts:
        reply |= {
            # A killed agent leaves a torn line, which nobody can mend and no later pass meets.
            "success": not counts.unreadable,
            "transcripts": counts.by_agent,
            "otherFiles": counts.other_files,
            "unknownRecords": counts.unknown_records,
            "ownCalls": counts.own_calls,
            "excludedTurns": reply.pop("excluded", 0),
        }
        optional |= {"offTheRecordTurns": counts.off_the_record, "repaired": counts.repaired}
        optional["withdrawnTurns"] = counts.withdrawn
    reply |= {name: value for name, value in optional.items() if value}
    return {"warning": advice} | reply if advice else reply


def path_of(given: object, name: str) -> Path:
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise InvalidInput(f"{name} must be a path.", "Name a file or folder.", field=name)
    # Windows' shells leave `~` as it is.
    return Path(os.path.expanduser(local_path(text)))  # noqa: PTH111 (never raises)
