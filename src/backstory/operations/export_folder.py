"""The journal as a folder of Markdown files, one an entry."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from backstory.model import Draft, Entry, Filter, Progress, Reply, no_progress
from backstory.operations import snapshot
from backstory.operations.export_files import slug, unwritable, write_privately
from backstory.operations.exporting import cut_short, markdown_row
from backstory.operations.snapshot import Exported
from backstory.sources.markdown import note_text, read_notes
from backstory.store.store import Store


def export_folder(
    store: Store,
    folder: Path,
    where: Filter,
    limit: int | None = None,
    progress: Progress = no_progress,
) -> Reply:
    """With a limit, the newest entries."""
    with store.db.reading():
        total = store.entries.count(where)
        items: Iterable[Exported] = (
            snapshot.in_order(store, where)
            if limit is None
            else snapshot.with_links(store, store.entries.newest(where, limit))
        )
        writer = _FolderWriter(store, folder)
        for done, item in enumerate(items, 1):
            writer.write(item)
            progress("Exporting", done, min(total, limit or total))
    return {
        "success": True,
        "exported_count": len(writer.written),
        "output_dir": str(folder),
        "files": writer.written,
        "skipped": len(writer.errors),
        "errors": writer.errors,
        **cut_short(len(writer.written) + len(writer.errors), total),
    }


class _FolderWriter:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store = store
        self._folder = folder
        self.written: list[str] = []
        self.errors: list[Reply] = []
        self._present: dict[str, list[Path]] = defaultdict(list)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for path in sorted(folder.glob("*.md")):
                self._present[path.name.partition("-")[0]].append(path)
        except OSError as error:
            raise unwritable(folder, error) from None

    def write(self, item: Exported) -> None:
        entry = item.entry
        path = self._folder / f"{entry.id}-{slug(entry.title or entry.content)}.md"
        # An entry keeps its first name, or an edit would leave two files claiming to be it.
        if earlier := self._earlier_file(entry):
            path, draft = earlier
            if not snapshot.was_ever(self._store, entry, draft):
                return self._skip(path, "It has edits that the journal lacks. Import it first.")
        elif os.path.lexists(path):
            return self._skip(path, "Another file has this name. Move it or export elsewhere.")
        # Waiting for the disk on each file would make a large export take minutes.
        write_privately(path, [note_text(markdown_row(item))], durable=False)
        return self.written.append(path.name)

    def _earlier_file(self, entry: Entry) -> tuple[Path, Draft] | None:
        for path in self._present[str(entry.id)]:
            for draft in () if path.is_symlink() else read_notes(self._folder, [path]):
                # A document of many entries gives a line as well as its name.
                if isinstance(draft, Draft) and (draft.uuid, draft.place) == (
                    entry.uuid,
                    path.name,
                ):
                    return path, draft
        return None

    def _skip(self, path: Path, reason: str) -> None:
        self.errors.append({"file": path.name, "error": f"Left as it is. {reason}"})
