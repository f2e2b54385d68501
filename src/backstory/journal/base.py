"""Opening and closing a journal."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from backstory import settings
from backstory.checkout.paths import local_path
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.opening import open_store
from backstory.projects.lookup import Projects
from backstory.team import Team

Location = str | os.PathLike[str]


class JournalBase:
    def __init__(
        self,
        db: Location | None = None,
        *,
        team_db: Location | None = None,
        model: Location | None = None,
        folder: Location | None = None,
        author: str | None = None,
        read_only: bool = False,
        redact: bool | None = None,
        download: bool = True,
        default_project_number: int | None = None,
    ) -> None:
        """Open a journal, creating it if need be. One object may be used from many threads.

        `db` and `team_db` are paths or `postgresql://` URLs. `folder` is where the work is being
        done, and so decides the project. With `download` off, a missing model is not fetched.
        """
        store = open_store(os.fspath(db or settings.default_journal()), read_only=read_only)
        chosen_model = os.fspath(model) if model else settings.default_model()
        personal = EmbeddedStore("personal", store, chosen_model, download=download)
        self._context = Context(
            personal=personal,
            team=_team_of(personal, os.fspath(team_db), read_only) if team_db else None,
            projects=Projects(store, Path(local_path(os.fspath(folder or "."))).absolute()),
            author=author or settings.default_author(),
            redact=settings.redaction_enabled() if redact is None else redact,
            default_project_number=default_project_number,
        )
        self._on_close = ExitStack()

    def close(self) -> None:
        self._on_close.close()
        if self._context.team:
            self._context.team.close()
        self._context.personal.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _team_of(personal: EmbeddedStore, location: str, read_only: bool) -> Team:
    return Team(
        lambda: personal.with_store(open_store(location, read_only=read_only), "team"),
        is_remote=settings.is_postgres_url(location),
    )
