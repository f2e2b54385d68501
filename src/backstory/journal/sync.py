"""The journal's methods for sync. The work is imported on use, to keep other commands quick."""

from backstory.arguments import takes
from backstory.entries.clashes import list_clashes
from backstory.errors import InvalidInput
from backstory.journal.base import JournalBase, Location
from backstory.journal.transfer import path_of
from backstory.model import Progress, Reply, no_progress
from backstory.notes import edits
from backstory.search.filters import filter_of


class Sync(JournalBase):
    @takes(unchecked=("folder",))
    def sync(
        self,
        folder: Location | None = None,
        *,
        everything: bool = False,
        stop: bool = False,
        confirm: bool = False,
        wait: bool = True,
        progress: Progress = no_progress,
    ) -> Reply:
        """Keep a folder in step with this project's shared notes, or with `everything`.

        The first write to a folder needs `confirm`. Without it, the reply is a failure that has
        `needsConsent` and shows what would leave. With `wait`, return once all is embedded.
        """
        from backstory.sync import sync

        if self._context.serves_team:
            raise InvalidInput("A shared server does not sync.", "Run it on your own journal.")
        self._context.personal.store.require_writable()
        if stop:
            return sync.stop(self._context)
        run = sync.sync_everything if everything else sync.sync_with_team
        given = None if folder is None else path_of(folder, "folder")
        return run(self._context, given, confirm, wait, progress)

    @takes()
    def clashes(self, *, project: str | None = None, limit: int = 50) -> Reply:
        """The notes that were edited in two places at once, each with the `others` that lost."""
        where = filter_of(self._context, {"project": project})
        return list_clashes(self._context.personal.store, where, limit)

    @takes()
    def settle_clash(
        self, entry_id: int, *, version: int | None = None, expected_version: int | None = None
    ) -> Reply:
        """Keep the text that is shown, or another `version`. Any edit settles a clash too."""
        return edits.settle_clash(self._context, entry_id, version, expected_version)
