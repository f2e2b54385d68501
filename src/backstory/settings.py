"""Defaults, and the environment variables that override them."""

import os
from pathlib import Path

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
OFF_THE_RECORD = "BACKSTORY_OFF_THE_RECORD"
_NO = ("0", "false", "no", "off")
_SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")
_hook_session: list[str] = []


def data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("backstory", appauthor=False)


def usual_journal() -> str:
    return str(data_folder() / "journal.db")


def default_journal() -> str:
    return os.environ.get("BACKSTORY_DB") or usual_journal()


def default_team_journal() -> str | None:
    return os.environ.get("TEAM_DB_PATH") or None


def default_author() -> str | None:
    return os.environ.get("TEAM_AUTHOR") or None


def default_model() -> str | None:
    """None leaves the choice to the journal, which remembers the model it was embedded with."""
    return os.environ.get("BACKSTORY_MODEL") or None


def redaction_enabled() -> bool:
    return os.environ.get("BACKSTORY_REDACT", "").lower() not in _NO


def is_off_the_record() -> bool:
    return os.environ.get(OFF_THE_RECORD, "").strip().lower() not in {"", *_NO}


def agent_sessions() -> list[str]:
    """The ids of the conversation that this process works for, as far as they are known."""
    if _hook_session:
        return [*_hook_session]
    return [session for name in _SESSION_VARIABLES if (session := os.environ.get(name))]


def note_agent_session(session: str) -> None:
    """For a server, which outlives the conversation that its environment names."""
    _hook_session[:] = [session]


def is_postgres_url(location: str) -> bool:
    return location.lower().startswith(("postgresql://", "postgres://"))
