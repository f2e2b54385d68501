"""What all commands share: the common options, the journal, and how they end."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from backstory import settings
from backstory.cli.terminal import warn
from backstory.errors import BackstoryError, StorageError

if TYPE_CHECKING:
    from backstory.journal import Journal
    from backstory.model import Reply


def common_options(hidden: bool = False) -> list[click.Parameter]:
    """Accepted both before a command's name and after it."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember, "hidden": hidden}
    return [
        click.Option(
            ["--db"], metavar="PATH|URL", help="The journal. [env: BACKSTORY_DB]", **shared
        ),
        click.Option(
            ["--team-db"],
            metavar="PATH|URL",
            help="The team's journal. [env: TEAM_DB_PATH]",
            **shared,
        ),
        click.Option(
            ["--model"],
            metavar="NAME|FOLDER",
            help="The embedding model. [env: BACKSTORY_MODEL]",
            **shared,
        ),
        click.Option(
            ["--no-redact"],
            is_flag=True,
            help="Store secrets as they are. [env: BACKSTORY_REDACT=0]",
            **shared,
        ),
        click.Option(["--json"], is_flag=True, help="Print the reply as JSON.", **shared),
    ]


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        context.meta[f"backstory.{option.name}"] = value


def common(name: str) -> Any:
    """A common option's value, or None."""
    return click.get_current_context().meta.get(f"backstory.{name}")


class Command(click.Command):
    """Takes the common options, and turns a failure into a message and exit status 1."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.params += common_options(hidden=True)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f": {error.filename}" if error.filename else ""
            failure: BackstoryError = StorageError(
                f"{error.strerror or error}{place}.",
                "Check the path, its permissions and the disk.",
            )
        except BackstoryError as error:
            failure = error
        if common("json"):
            _print_json(failure.reply())
        warn(f"Error: {failure.message}\n{failure.suggestion}")
        raise click.exceptions.Exit(1)


class Group(click.Group):
    """For a command that has subcommands."""

    command_class = Command

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.params += common_options(hidden=True)


def command(name: str | None = None, **named: Any) -> Callable[[Callable[..., Any]], Command]:
    return click.command(name, cls=Command, **named)


def journal_options() -> dict[str, Any]:
    return {
        "db": common("db"),
        "team_db": common("team_db") or settings.default_team_journal(),
        "model": common("model"),
        "redact": False if common("no_redact") else None,
    }


def open_journal(**options: Any) -> "Journal":
    """The journal that the common options name. It closes when the command ends."""
    from backstory.journal import Journal

    return click.get_current_context().with_resource(Journal(**(journal_options() | options)))


def finish(reply: "Reply", render: "Callable[[Reply], None]") -> None:
    """Print a reply, as JSON if that was asked for, and exit 1 if it reports a failure."""
    if common("json"):
        _print_json(reply)
    else:
        render(reply)
        if reply.get("privateSpans"):
            warn("What was marked <private> was left out.")
        if kinds := reply.get("redacted"):
            warn(f"Secrets were redacted: {', '.join(kinds)}.")
        for note in filter(None, map(reply.get, ("teamError", "warning", "hint"))):
            warn(note)
    if reply.get("success") is False:
        click.get_current_context().exit(1)


def _print_json(reply: "Reply") -> None:
    # ASCII, so that control characters of any range reach a terminal escaped.
    click.echo(json.dumps(reply, indent=2))
