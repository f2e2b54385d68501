"""What the front ends need of a journal beyond its public methods. Not for other programs."""

import copy
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from backstory.briefing.recollection import Recollection
from backstory.context import Context
from backstory.conversations.conversation import Conversation
from backstory.embedding.backfill import SMALL_BACKLOG, BackgroundEmbedding, embed_backlog
from backstory.embedding.embedded_store import language_advice
from backstory.entries.remembered import remembered
from backstory.errors import BackstoryError, Misconfigured
from backstory.ingest.source import ingest
from backstory.journal import Journal
from backstory.model import Reply, no_progress
from backstory.projects.lookup import Projects
from backstory.reports.overview import Overview
from backstory.settings import is_postgres_url
from backstory.store.access_tokens import Grant
from backstory.store.backups import Backups
from backstory.upkeep import access
from backstory.upkeep.indexes import queue_missing

# Time for a client to finish its handshake.
_WARM_UP_DELAY = 1.0


class Host:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._context = journal._context
        self._store = self._context.personal.store

    @property
    def overview(self) -> Overview:
        return Overview(self._context)

    @property
    def recollection(self) -> Recollection:
        return Recollection(self._context)

    def is_in_repository(self) -> bool:
        return self._context.projects.repository is not None

    def has_project(self) -> bool:
        return self._context.projects.chosen(None) is not None

    def conversation(self, entry_id: int, source: str | None = None) -> Conversation:
        return Conversation.holding(self._context.embedded_store(source).store, entry_id)

    def commits_of(self, thread: str) -> list[Reply]:
        """The stored commits that a conversation produced, oldest first, each with `evidence`."""
        from backstory.why.ties import commits_of

        return commits_of(self._context, thread)

    def has_team(self) -> bool:
        return self._context.team is not None or self._context.serves_team

    def is_on_a_server(self) -> bool:
        return is_postgres_url(self._store.db.location)

    def check_reachable(self) -> None:
        self._store.metadata.epoch()

    def backups(self, source: str | None = None) -> Backups:
        return self._context.embedded_store(source).store.backups

    def files(self) -> list[Path]:
        """Those of the personal and team journals that are files."""
        files = [self._store.maintenance.file]
        if team := self._context.team:
            with suppress(BackstoryError):
                files.append(
                    team.attempt(lambda embedded_store: embedded_store.store.maintenance.file)
                )
        return [file for file in files if file]

    def grant_of(self, token: str) -> Grant | None:
        return access.grant_of(self._store, token)

    def acting_for(self, author: str) -> Journal:
        return self._view(replace(self._context, author=author))

    def marking_within(self, seconds: float) -> Journal:
        """A view with less time than usual, or none, to compare hits with the checkout."""
        return self._view(replace(self._context, marking_seconds=seconds))

    @contextmanager
    def recent_history_only(self, seconds: float) -> Iterator[Journal]:
        """A view that ingests this project's last month, and more only if that is little."""
        time_is_up = threading.Event()
        timer = threading.Timer(seconds, time_is_up.set)
        timer.start()
        try:
            yield self._view(replace(self._context, hurry=time_is_up))
        finally:
            timer.cancel()

    def working_in(self, folder: Path, *, own_project: bool = False) -> Journal:
        """A view from another folder. `own_project` makes a project of one that has no git."""
        projects = Projects(self._store, folder, folder_is_project=own_project)
        return self._view(replace(self._context, projects=projects))

    def keep_off_the_record(self, session: str | None, transcript: Path | None) -> None:
        """For good, with whatever was read of it already."""
        from backstory.ingest.off_the_record import keep_out
        from backstory.ingest.transcripts import TranscriptSource

        if session:
            keep_out(self._store, session)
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
        """For a shared server, whose journal is the team's and whose own folder means nothing."""
        context = self._context
        if context.team:
            raise Misconfigured(
                "A shared server holds the team's journal, and cannot have a second one.",
                "Name the team's journal with --db, and leave out --team-db and TEAM_DB_PATH.",
            )
        access.open_to_team(self._store)
        context.personal.source = "team"
        projects = Projects(self._store, context.projects.folder, has_checkout=False)
        return self._view(replace(context, serves_team=True, projects=projects))

    def language_advice(self) -> str | None:
        advice = language_advice(self._context.personal)
        return str(advice) if advice else None

    def sync_remembered(self, *, wait: bool, time_limit: float) -> None:
        """For hooks: keep in step the folder, if any, that carries the whole journal."""
        if remembered(self._store):
            from backstory.sync.sync import sync_everything

            sync_everything(self._context, None, False, wait, no_progress, time_limit)

    def has_small_backlog(self) -> bool:
        return 0 < len(self._store.vectors.waiting(SMALL_BACKLOG + 1)) <= SMALL_BACKLOG

    def has_backlog(self) -> bool:
        return bool(self._store.vectors.backlog(up_to=1))

    def progress_elsewhere(self) -> str | None:
        """How far any process has got with reading or embedding, and the time left."""
        return self._store.metadata.published_progress()

    def queue_missing_vectors(self) -> None:
        queue_missing(self._store)

    def embed_until(self, stop: threading.Event) -> None:
        embed_backlog(self._context.personal, own=self._context.projects.own_names(), stop=stop)

    def embed_in_background(self) -> None:
        """For servers: keep working off the backlog until the journal is closed."""
        journal, context = self._journal, self._context
        if not journal._background and not self._store.db.read_only:
            team = [context.team.embedded_store] if context.team else []
            embedded_stores = [lambda: context.personal, *team]
            journal._background = BackgroundEmbedding(embedded_stores, context.projects.own_names)

    @contextmanager
    def warming_up(self) -> Iterator[None]:
        """For servers: load the model shortly after start, ahead of the first search."""
        timer = threading.Timer(_WARM_UP_DELAY, self._load_model)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def release_memory(self) -> None:
        """For servers, between calls: each agent has one of its own, and most are idle."""
        import ctypes

        self._store.db.release_memory()
        # glibc keeps what has been freed, until it is asked for it.
        if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)

    def _load_model(self) -> None:
        with suppress(BackstoryError):
            self._context.personal.embedder(None)

    def _view(self, context: Context) -> Journal:
        view = copy.copy(self._journal)
        view._context = context
        return view
