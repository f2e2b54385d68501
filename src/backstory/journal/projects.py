"""Listing, moving, merging and splitting projects."""

from backstory.arguments import takes
from backstory.journal.base import JournalBase
from backstory.model import Reply
from backstory.upkeep import moves


class ProjectMoves(JournalBase):
    @takes()
    def projects(self) -> Reply:
        """Every project, with a readable `name`, its counts, earlier names and folders."""
        return moves.listing(self._context)

    @takes()
    def move_project(self, from_project: str, to_project: str, *, dry_run: bool = False) -> Reply:
        """Rename a project, or merge it into another. Its checkouts write to that from now on."""
        return moves.move(self._context, from_project, to_project, dry_run)

    @takes()
    def split_project(self, project: str | None = None, *, dry_run: bool = False) -> Reply:
        """Part projects that were joined: by default all that look wrong, or else the last merge.

        Entries that no evidence places are listed in `unsorted`, and go to a project of their own.
        """
        return moves.split(self._context, project, dry_run)

    @takes()
    def undo_project_change(self, *, dry_run: bool = False) -> Reply:
        """Take back the last move or split."""
        return moves.undo(self._context, dry_run)
