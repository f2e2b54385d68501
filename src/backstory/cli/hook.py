"""The command that coding agents run at their events, and the one that shows how it went."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from backstory import settings
from backstory.agents.catalogue import hook_input
from backstory.cli.command import command, common, finish, journal_options, open_journal
from backstory.cli.terminal import say
from backstory.errors import Misconfigured
from backstory.hook_files import hooks_folder
from backstory.hooks import moments, supervisor
from backstory.hooks.command import DEADLINE_VARIABLE, seconds
from backstory.hooks.hooks import Hook
from backstory.hooks.payload import Payload
from backstory.model import Reply

if TYPE_CHECKING:
    from backstory.journal import Journal

# The supervisor ends the worker at the deadline. If it has died, the worker exits this much later.
_GRACE_SECONDS = 0.2
_ENTRIES_SHOWN = 6
_MOMENT = click.Choice([*moments.MOMENTS, "all"], case_sensitive=False)


@command()
@click.argument("event")
def hook(event: str) -> None:
    """Answer one of a coding agent's events.

    EVENT is SessionStart, SubagentStart, UserPromptSubmit, PostToolUse, PostToolUseFailure,
    PreCompact or Stop, or another agent's name for one, and its details come as JSON on stdin.
    Always exits 0, within two seconds. `backstory install` sets the hooks up.
    """
    supervised = os.environ.get(DEADLINE_VARIABLE)
    deadline = float(supervised) if supervised else time.time() + seconds()
    if supervised:
        left = deadline + _GRACE_SECONDS - time.time()
        threading.Timer(left, supervisor.end_own_processes).start()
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
    given = hook_input(event, {} if stdin.isatty() else Payload(stdin.read1).whole())
    options = journal_options() | {"download": False}
    opener = partial(_opened, options, given.folder or Path())

    def answer(reply: str) -> None:
        if reply:
            click.echo(reply)

    Hook(given, common("db") or settings.default_journal(), deadline).run(answer, opener)


@contextmanager
def _opened(options: dict[str, Any], folder: Path, read_only: bool) -> "Iterator[Journal]":
    from backstory.journal import Journal
    from backstory.journal.host import Host

    with Journal(**options, read_only=read_only) as journal:
        yield Host(journal).working_in(folder.absolute(), own_project=True)


@command()
@click.option("--off", type=_MOMENT, multiple=True, help="Stop speaking at this moment.")
@click.option("--on", type=_MOMENT, multiple=True, help="Speak at this moment again.")
def hooks(off: tuple[str, ...], on: tuple[str, ...]) -> None:
    """Show what the hooks have said, or turn their moments off and on."""
    from backstory.hooks.activity import hook_activity

    off, on = (moments.MOMENTS if "all" in named else named for named in (off, on))
    if off or on:
        moments.turn(on=on, off=off)
        now_off = moments.turned_off()
        if unchanged := sorted(set(on) - set(off) & now_off | set(off) - now_off):
            raise Misconfigured(
                f"{', '.join(unchanged)} could not be changed.",
                f"Unset {moments.OFF_VARIABLE}, and check that {hooks_folder()} can be written.",
            )
    finish(
        {"success": True, "hooks": hook_activity(open_journal(read_only=True))},
        lambda reply: show_activity(reply["hooks"]),
    )


def show_activity(activity: Reply) -> None:
    if "since" not in activity:
        say("No hook has run for this journal yet.")
    else:
        say(f"Hooks since {_minute(activity['since'])} UTC:")
    for row in activity["moments"]:
        counts = f"spoke {row['spoke']}, silent {row['silent']}, timed out {row['timedOut']}"
        failed = f", failed {row['failed']}" if row["failed"] else ""
        say(f"  {row['moment']:8} {'on ' if row['on'] else 'off'}  {counts}{failed}")
    if "warning" in activity:
        say(f"Warning: {activity['warning']}")
    latest = {
        "Last spoke": next(iter(activity["last"]), None),
        "Last silent": activity.get("lastSilence"),
        "Last trouble": activity.get("lastTrouble"),
    }
    for label, event in latest.items():
        if event:
            say(f"{label}, {_minute(event['timestamp'])} ({event['moment']}): {event['why']}")
            for entry in event["entries"][:_ENTRIES_SHOWN]:
                say(f"  #{entry['id']} {entry['content']}")
                if "evidence" in entry:
                    say(f"    Given as a {entry['size']}: {entry['evidence']}.")


def _minute(timestamp: str) -> str:
    return timestamp[:16].replace("T", " ")
