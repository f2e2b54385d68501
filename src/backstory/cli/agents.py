"""Commands that wire Backstory into coding agents, and take it out again."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from backstory import settings
from backstory.agents.agent import Agent
from backstory.agents.catalogue import known_agents
from backstory.background import start_detached
from backstory.cli import rendering
from backstory.cli.command import command, common, finish, journal_options, open_journal
from backstory.cli.terminal import progress_bars, say, warn
from backstory.embedding.model_files import full_name
from backstory.errors import BackstoryError, NotFound
from backstory.install import wiring
from backstory.journal.host import Host
from backstory.model import Reply

_AGENT_NAMES = " or ".join(", ".join(agent.name for agent in known_agents()).rsplit(", ", 1))
_PARTS = {
    "server": "the MCP server",
    "hooks": "the hooks",
    "plugin": "the plugin",
    "permissions": "the permission to search",
}
_VERBS = {"added": "add", "updated": "update", "removed": "remove"}
_READ_NOW = "Read your past agent conversations, and this repository's commits and docs, now?"
_LATER = "To read history later: `backstory ingest transcripts`, `ingest git` and `ingest docs`."
_IN_THE_BACKGROUND = (
    "This project's last month came first. The rest of your history follows in the background, at "
    "low priority. `backstory stats` shows the time left."
)
_SECONDS_FOR_HISTORY = 27.0


def _agents_named(context: click.Context, parameter: click.Parameter, names: Any) -> list[Agent]:
    def letters(name: str) -> str:
        return re.sub(r"[\W_]|cli$", "", name.lower())

    known = {letters(name): one for one in known_agents() for name in (one.name, *one.aliases)}
    if unknown := [name for name in names if letters(name) not in known]:
        raise click.BadParameter(f"{unknown[0]!r} is not one of {_AGENT_NAMES}.")
    return list(dict.fromkeys(known[letters(name)] for name in names))


def _agent_options(function: Callable[..., None]) -> Callable[..., None]:
    agents = click.argument("agents", nargs=-1, metavar="[AGENT]...", callback=_agents_named)
    dry_run = click.option("--dry-run", is_flag=True, help="Show what would change.")
    return agents(dry_run(function))


@command(epilog=f"AGENT is {_AGENT_NAMES}. Without one, every agent found.")
@_agent_options
@click.option("--yes", "-y", is_flag=True, help="Say yes to what it would ask.")
@click.option(
    "--allow-reading/--no-allow-reading",
    default=None,
    help="Let agents use the tools that only read without asking you.",
)
@click.option("--no-ingest", is_flag=True, help="Do not offer to read existing history.")
def install(
    agents: list[Agent], dry_run: bool, yes: bool, allow_reading: bool | None, no_ingest: bool
) -> None:
    """Add Backstory to your coding agents."""
    from backstory.mcp.profile import AGENT_TOOLS

    agents = agents or wiring.found_agents()
    if not agents:
        raise NotFound("No coding agent was found.", f"Name one: {_AGENT_NAMES}.")
    asking = ", ".join(agent.title for agent in wiring.would_ask(agents))
    was_declined = allow_reading is False
    if allow_reading is None:
        question = f"Let {asking} search and read the journal without asking you each time?"
        allow_reading = yes or bool(asking and not dry_run and _confirm(question))
    reading_tools = [tool.name for tool in AGENT_TOOLS if not tool.writes]
    changes = wiring.wire(
        agents, _journal_options(), reading_tools, allow_reading=allow_reading, dry_run=dry_run
    )
    reply = _reply(changes, dry_run) | {"steps": wiring.steps_for(agents, changes)}
    if asking and not (allow_reading or was_declined):
        reply["steps"].append(
            f"{asking}: to search without being asked, run `backstory install --allow-reading`."
        )
    if not common("json"):
        _report(reply, "already has")
    theirs = _agents_journal(agents)
    if not (dry_run or no_ingest) and (yes or _confirm(_READ_NOW)):
        reply |= _ingest(theirs)
    elif not dry_run:
        reply["hint"] = _LATER
    if not dry_run and (advice := _language_advice(reply, theirs)):
        reply["warning"] = advice
    finish(reply, _after_install)


@command(epilog=f"AGENT is {_AGENT_NAMES}. Without one, every agent found.")
@_agent_options
def uninstall(agents: list[Agent], dry_run: bool) -> None:
    """Take Backstory out of your coding agents. The journal stays."""
    changes = wiring.unwire(agents, dry_run=dry_run)
    finish(_reply(changes, dry_run), lambda reply: _report(reply, "does not have"))


def _journal_options() -> list[str]:
    """From the environment too, since an agent may not be started from this shell."""
    places = {
        "--db": common("db") or os.environ.get("BACKSTORY_DB"),
        "--team-db": common("team_db") or settings.default_team_journal(),
    }
    options = [word for flag, place in places.items() if place for word in (flag, _absolute(place))]
    if model := common("model") or settings.default_model():
        options += ["--model", full_name(model)]
    return options + (["--no-redact"] if common("no_redact") else [])


def _agents_journal(agents: list[Agent]) -> dict[str, Any]:
    """Options that open the journal which the agents use. It may differ from this shell's."""
    flags = wiring.recorded_options(agents)
    names = {"--db": "db", "--team-db": "team_db", "--model": "model"}
    options: dict[str, Any] = {names[flag]: flags[flag][1] for flag in names if flag in flags}
    return options | ({"redact": False} if "--no-redact" in flags else {})


def _absolute(place: str) -> str:
    return place if settings.is_postgres_url(place) else str(Path(place).expanduser().absolute())


def _reply(changes: list[Reply], dry_run: bool) -> Reply:
    success = all(change["state"] != "failed" for change in changes)
    return {"success": success, "dryRun": dry_run, "changes": changes}


def _confirm(question: str) -> bool:
    if common("json") or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    return click.confirm(question, default=True)


def _language_advice(reply: Reply, options: dict[str, Any]) -> str | None:
    """Only for a journal that exists already: do not create one or ask a server for this."""
    location = options.get("db") or common("db") or settings.default_journal()
    if "ingested" in reply or Path(location).expanduser().is_file():
        with suppress(BackstoryError):
            return Host(open_journal(**options, read_only=True)).language_advice()
    return None


def _ingest(options: dict[str, Any]) -> Reply:
    host, replies = Host(open_journal(**options)), {}
    journal = host.recent_history_only(_SECONDS_FOR_HISTORY)
    with progress_bars() as progress:
        replies["transcripts"] = read = journal.ingest_transcripts(progress=progress)
        if host.projects.repository:
            replies["commits"] = journal.ingest_git(progress=progress)
            replies["documents"] = journal.ingest_docs(progress=progress)
    has_no_model = any(reply.get("degraded") for reply in replies.values())
    if not read["more"] and (has_no_model or not host.store.vectors.backlog(up_to=1)):
        return {"ingested": replies}
    _ingest_the_rest(journal_options() | options)
    return {"ingested": replies, "hint": _IN_THE_BACKGROUND}


def _ingest_the_rest(options: dict[str, Any]) -> None:
    # In the environment, since other users can read a command's arguments, and so a URL's password.
    given = {
        "BACKSTORY_DB": options["db"],
        "BACKSTORY_MODEL": options["model"],
        "BACKSTORY_REDACT": "0" if options["redact"] is False else None,
    }
    command = [sys.executable, "-P", "-m", "backstory", "ingest", "transcripts"]
    start_detached(command, os.environ | {name: value for name, value in given.items() if value})


def _report(reply: Reply, unchanged_verb: str) -> None:
    titles = {agent.name: agent.title for agent in known_agents()}
    for change in reply["changes"]:
        title, part, state = titles[change["agent"]], _PARTS[change["part"]], change["state"]
        if state == "failed":
            warn(f"{title}: {change['path']} was left alone, because {change['error']}.")
            warn("Add this to it by hand:" if "snippet" in change else f"Remove {part} by hand.")
        elif state == "unchanged":
            say(f"{title}: {change['path']} {unchanged_verb} {part}.")
        else:
            verb = f"would {_VERBS[state]}" if reply["dryRun"] else state
            say(f"{title}: {verb} {part} in {change['path']}")
        if "backup" in change:
            say(f"  The old file is {change['backup']}")
        if "snippet" in change:
            rendering.indented(change["snippet"])
    if not reply["changes"]:
        say("No coding agent was found.")


def _after_install(reply: Reply) -> None:
    for kind, ingested in reply.get("ingested", {}).items():
        click.echo(f"{kind.capitalize()}: ", nl=False)
        rendering.import_report(ingested)
    if not reply["dryRun"] and any(change["state"] in _VERBS for change in reply["changes"]):
        say("Restart any agent that is running.")
    if reply["steps"]:
        say("Left for you:")
        rendering.indented("\n".join(reply["steps"]))
