"""Moving entries in and out."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.arguments import takes
from backstory.errors import InvalidInput
from backstory.journal.base import JournalBase, Location
from backstory.model import Filter, Progress, Reply, no_progress
from backstory.search.filters import filter_of
from backstory.store import Store

_FILTERS = ("start_date", "end_date", "entry_types", "tags", "project", "content_type")


class Transfer(JournalBase):
    """The readers and writers are imported on use, to keep other commands quick to start."""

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
        return replace(where, include_superseded=True, include_deleted=deleted_too)

    def _indexed(self) -> Store:
        """Rows that another program wrote get their UUIDs when they are indexed."""
        store = self._context.personal.store
        if not store.db.read_only:
            store.words.catch_up()
        return store


def path_of(given: object, name: str) -> Path:
    text = os.fspath(given) if isinstance(given, os.PathLike) else given
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise InvalidInput(f"{name} must be a path.", "Name a file or folder.", field=name)
    return Path(text)
