"""Reading commits, documents and agents' conversations into the journal."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from backstory.arguments import takes
from backstory.ingest.exclusions import Exclusions
from backstory.ingest.source import Source, ingest
from backstory.journal.base import JournalBase, Location
from backstory.model import Progress, Reply, no_progress


class Ingest(JournalBase):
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

        folder = Path(repo).absolute() if repo else self._context.projects.folder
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

        folder = Path(repo).absolute() if repo else self._context.projects.folder
        source = partial(DocumentSource, self._context, folder, time_limit)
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

        given = Path(path) if path else None
        # With little time, the latest conversations matter most.
        source = partial(
            TranscriptSource, self._context, given, newest_first=time_limit is not None
        )
        return ingest(self._context, source, wait=wait, progress=progress, time_limit=time_limit)

    @takes()
    def exclude_project(self, project: str) -> Reply:
        """Stop reading the history of a project, or of all under a folder. Stored entries stay."""
        return Exclusions(self._context).add(project)

    @takes()
    def include_project(self, project: str) -> Reply:
        """Lift an exclusion. The next ingest reads what was passed over."""
        return Exclusions(self._context).remove(project)

    @takes()
    def excluded_projects(self) -> Reply:
        """The projects and folders whose history is not read."""
        return Exclusions(self._context).reply()

    def _from_checkout(
        self,
        folder: Path,
        source: Callable[[], Source],
        wait: bool,
        progress: Progress,
        time_limit: float | None,
    ) -> Reply:
        """The team's notes come first: they are few, and matter most."""
        from backstory.sync.sync import read_team_notes

        notes = read_team_notes(self._context, folder)
        reply = ingest(self._context, source, wait=wait, progress=progress, time_limit=time_limit)
        return reply | notes
