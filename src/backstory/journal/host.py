"""What the front ends need of a journal beyond its public methods. Not for other programs."""

import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from backstory.briefing.briefer import Briefer
from backstory.checkout.deadline import Deadline
from backstory.context import Context
from backstory.conversations.conversation import Conversation
from backstory.embedding.embedded_store import language_advice
from backstory.entries import records
from backstory.entries.gate import is_kept_out
from backstory.entries.sharing import journal_folder
from backstory.errors import Misconfigured
from backstory.ingest.source import ingest
from backstory.journal import Journal
from backstory.journal.overview import Overview
from backstory.model import Entry, Reply, no_progress
from backstory.projects.lookup import Projects
from backstory.settings import is_postgres_url
from backstory.store.backups import Backups
from backstory.team import read_team
from backstory.upkeep import access
from backstory.upkeep.housekeeping import Housekeeping


class Host:
    """Gives views of a journal, which share its connections, and the parts that a front end reads.

    A view is a `Journal` with another folder, author or time limit. It needs no closing.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._context = journal._context
        self.store = self._context.personal.store
        self.projects = self._context.projects

    @property
    def overview(self) -> Overview:
        return Overview(self._context)

    @property
    def housekeeping(self) -> Housekeeping:
        context, on_close = self._context, self._journal._on_close
        return Housekeeping(context.personal, context.team, context.projects, on_close)

    @property
    def briefer(self) -> Briefer:
        return Briefer(self._context)

    def conversation(self, entry_id: int, source: str | None = None) -> Conversation:
        return Conversation.holding(self._context.embedded_store(source).store, entry_id)

    def entry_as_of(self, entry_id: int, moment: str, source: str | None) -> Entry:
        """With the text that it had then."""
        store = self._context.embedded_store(source).store
        entry, versions = records.require(store, entry_id), store.versions.of([entry_id])
        later = [old for old in versions.get(entry_id, ()) if old.replaced_at >= moment]
        return replace(entry, **records.restored(later[0])) if later else entry

    def commits_of(self, thread: str) -> list[Reply]:
        """The stored commits that a conversation produced, oldest first, each with `evidence`."""
        from backstory.why.ties import commits_of

        return commits_of(self._context, thread)

    def has_team(self) -> bool:
        return self._context.team is not None or self._context.serves_team

    def is_on_a_server(self) -> bool:
        return is_postgres_url(self.store.db.location)

    def backups(self, source: str | None = None) -> Backups:
        return self._context.embedded_store(source).store.backups

    def files(self) -> list[Path]:
        """The files of the personal and team journals, where they are not on a server."""
        files = [self.store.maintenance.file]
        files += read_team(self._context.team, lambda team: team.store.maintenance.file).results
        return [file for file in files if file]

    def acting_for(self, author: str) -> Journal:
        return self._view(replace(self._context, author=author))

    def marking_within(self, seconds: float) -> Journal:
        """A view with less time than usual, or none, to compare hits with the checkout."""
        return self._view(replace(self._context, marking_seconds=seconds))

    def recent_history_only(self, seconds: float) -> Journal:
        """A view that ingests this project's last month, and more only if that is little."""
        return self._view(replace(self._context, recent_only_until=Deadline(seconds)))

    def working_in(self, folder: Path, *, own_project: bool = False) -> Journal:
        """A view from another folder. `own_project` makes a project of one that has no git."""
        projects = Projects(self.store, folder, folder_is_project=own_project)
        return self._view(replace(self._context, projects=projects))

    def ingest_conversation(self, transcript: Path, *, wait: bool, time_limit: float) -> None:
        """For a hook: its own transcript, which is of this folder unless it names another."""
        from backstory.ingest.transcripts import TranscriptSource

        source = partial(
            TranscriptSource, self._context, transcript, newest_first=True, is_hooks_own=True
        )
        ingest(self._context, source, wait=wait, progress=no_progress, time_limit=time_limit)

    def is_off_the_record(self, session: str | None) -> bool:
        return is_kept_out(self.store, session)

    def keep_off_the_record(self, session: str | None, transcript: Path | None) -> None:
        """Keep a session out, and erase what was already read of it."""
        from backstory.ingest.off_the_record import keep_out
        from backstory.ingest.transcripts import TranscriptSource

        if session:
            keep_out(self.store, session)
        if transcript and transcript.is_file():
            # An agent may call the conversation something else in its transcript.
            source = partial(
                TranscriptSource, self._context, transcript, newest_first=False, off_the_record=True
            )
            ingest(self._context, source, wait=False, progress=no_progress, time_limit=None)

    def team_alone(self) -> Journal:
        """A view for reading in which the team's journal is the only one."""
        context, team = self._context, self._context.embedded_store("team")
        return self._view(replace(context, personal=team, team=None, own=context.personal))

    def opened_to_team(self) -> Journal:
        """A view for a shared server: its journal is the team's, and its folder is no project."""
        context = self._context
        if context.team:
            raise Misconfigured(
                "A shared server holds the team's journal, and cannot have a second one.",
                "Name the team's journal with --db, and leave out --team-db and TEAM_DB_PATH.",
            )
        access.open_to_team(self.store)
        context.personal.source = "team"
        projects = Projects(self.store, context.projects.folder, has_checkout=False)
        return self._view(replace(context, serves_team=True, projects=projects))

    def language_advice(self) -> str | None:
        advice = language_advice(self._context.personal)
        return str(advice) if advice else None

    def read_team_notes(self, time_limit: float) -> bool:
        """For hooks. False if time ran out."""
        from backstory.sync.sync import read_team_notes

        done = read_team_notes(self._context, self._context.projects.folder, time_limit)
        return not (done and done.has_more)

    def sync_remembered(self, *, wait: bool, time_limit: float) -> None:
        """For hooks: keep in step the folder, if any, that carries the whole journal."""
        if journal_folder(self.store):
            from backstory.sync.sync import sync_everything

            sync_everything(self._context, None, False, wait, no_progress, time_limit)

    def _view(self, context: Context) -> Journal:
        view = copy.copy(self._journal)
        view._context = context
        return view
