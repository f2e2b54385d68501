"""The command that coding agents run at their events."""

import os
import sys
import threading
import time
from contextlib import suppress
from io import BufferedIOBase
from typing import cast

import click

from backstory import settings
from backstory.cli.command import command, common
from backstory.hooks import supervisor
from backstory.hooks.hooks import Hook, HookInput, read_input

# By then a supervisor that is still there has ended the worker.
_GRACE_SECONDS = 0.2


@command()
@click.argument("event")
def hook(event: str) -> None:
    """Answer one of Claude Code's events.

    EVENT is SessionStart, UserPromptSubmit or Stop, and its details come as JSON on stdin.
    Always exits 0, within two seconds. `backstory install` sets the hooks up.
    """
    supervised = os.environ.get(supervisor.DEADLINE_VARIABLE)
    deadline = float(supervised) if supervised else time.time() + supervisor.SECONDS
    if supervised:
        seconds = deadline + _GRACE_SECONDS - time.time()
        threading.Timer(seconds, supervisor.end_own_processes).start()
    try:
        _answer(event, deadline)
    except Exception as error:
        click.echo(f"backstory hook: {error}", err=True)
    finally:
        if supervised:
            # Python would wait for threads that are still embedding, and take time to tidy up.
            with suppress(OSError):
                sys.stderr.flush()
            supervisor.end_own_processes()


def _answer(event: str, deadline: float) -> None:
    stdin = cast(BufferedIOBase, sys.stdin.buffer)
    options = {
        "db": common("db"),
        "team_db": common("team_db") or settings.default_team_journal(),
        "model": common("model"),
        "redact": False if common("no_redact") else None,
    }
    details = HookInput() if stdin.isatty() else read_input(stdin)
    Hook(details, options, deadline, click.echo).run(event)
