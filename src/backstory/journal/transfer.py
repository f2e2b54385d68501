"""Moving entries in and out."""

from pathlib import Path

from backstory.journal.arguments import takes
from backstory.journal.base import JournalBase, Location
from backstory.model import Progress, Reply, no_progress
from backstory.operations.importing import Importer


class Transfer(JournalBase):
    @takes()
    def import_path(
        self,
        path: Location,
        *,
        project: str | None = None,
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Reply:
        """Read a file or folder of any known format. With `wait`, return once all is embedded."""
        from backstory.sources.detect import read_path

        context = self._context
        chosen = context.projects.chosen(project) if project else None
        importer = Importer(context.personal, redact=context.redact, progress=progress)
        importer.store(read_path(Path(path)), project=chosen and chosen.name)
        return importer.finish(wait=wait).reply()
