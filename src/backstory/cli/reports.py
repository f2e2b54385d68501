"""Commands that sum up: the brief, conversations, stale notes, statistics and the graph."""

import math
from itertools import groupby
from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import command, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import plain, say, styled, table, warn
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import CONTENT_TYPES, SURE, Reply
from backstory.text.times import day_of

_PERIODS_SHOWN = 12
_FILES_SHOWN = 4


@command()
@options_of(Journal.statistics)
def stats(**options: Any) -> None:
    """Count notes by type and period."""
    journal = open_journal()
    finish(journal.statistics(**options), _statistics)
    if progress := Host(journal).store.metadata.published_progress():
        warn(f"In the background. {progress}.")


@command()
@options_of(Journal.insights)
def insights(**options: Any) -> None:
    """Compare projects' activity and tags."""
    reply = open_journal().insights(**options)
    finish(reply, _insights)
    if "message" in reply and not options["content_type"]:
        warn(rendering.ONLY_NOTES)


@command()
@click.argument("entry_id", metavar="[ID]", type=int, required=False)
@options_of(Journal.graph, without=("entry_id",))
def graph(**arguments: Any) -> None:
    """Draw entries' links as a Mermaid diagram."""
    reply = open_journal().graph(**arguments)
    finish(reply, lambda _: say(reply["mermaid"]) if reply["mermaid"] else warn(reply["message"]))


def _statistics(reply: Reply) -> None:
    links = reply["relationshipComplexity"]["totalRelationships"]
    others = reply.get("otherContentTypes", {})
    say(f"{'Notes' if others else 'Entries'}: {reply['totalEntries']:,}. Links: {links:,}.")
    if others:
        counts = " ".join(f"{CONTENT_TYPES[name].plural}: {n:,}." for name, n in others.items())
        say(f"{counts} Add --content-type all to count these by type and period.")
    if elsewhere := reply.get("inOtherProjects"):
        say(f"In other projects: {elsewhere:,}. Add --project all to include them.")
    by_type = sorted(reply["entriesByType"].items(), key=lambda item: -item[1])
    _section(["type", "entries"], [list(item) for item in by_type])
    significant = {one["period"]: one["significantCount"] for one in reply["decisionDensity"]}
    periods = reply["entriesByPeriod"]
    shown = periods if "dateRange" in reply else periods[:_PERIODS_SHOWN]
    _section(
        [reply["groupBy"], "entries", "significant"],
        [[one["period"], one["count"], significant.get(one["period"], 0)] for one in shown],
    )
    if len(periods) > len(shown):
        say(f"…and {len(periods) - len(shown):,} earlier. --since shows them.")
    breakdown = reply.get("projectBreakdown", [])
    _section(["project", "entries"], [list(one.values()) for one in breakdown])


def _insights(reply: Reply) -> None:
    if "message" in reply:
        say(reply["message"])
        return
    named = [(f"#{one['project_number']}", one) for one in reply["projects"]]
    named += [(one["project"], one) for one in reply.get("repositories", [])]
    columns = ("entry_count", "active_days", "first_entry", "last_entry")
    rows = [
        [name, *map(one.get, columns), ", ".join(tag["name"] for tag in one["top_tags"])]
        for name, one in named
    ]
    table([["project", "entries", "days", "first", "last", "top tags"], *rows])
    if inactive := [f"#{one['project_number']}" for one in reply["inactive_projects"]]:
        say(f"\nQuiet for over {reply['inactiveThresholdDays']} days: {', '.join(inactive)}.")


def _section(heading: list[object], rows: list[list[object]]) -> None:
    if rows:
        say()
        table([heading, *rows])


@command()
@click.option(
    "--file", "files", multiple=True, metavar="PATH", help="A file that the task concerns."
)
@options_of(Journal.brief, without=("not_thread", "files"))
def brief(files: tuple[str, ...], **options: Any) -> None:
    """Sum up the project, or say what bears on a task."""
    finish(open_journal().brief(files=files, **options), lambda reply: say(reply["text"]))


@command()
@click.argument("query", nargs=-1)
@options_of(Journal.conversations, without=("query",))
def conversations(query: tuple[str, ...], **options: Any) -> None:
    """List conversations, with their goals and outcomes.

    For a stand-up report: backstory conversations --since monday
    """
    reply = open_journal().conversations(" ".join(query), **options)
    is_narrowed = bool(query) or any(options.values())
    finish(reply, lambda reply: _conversations(reply, bool(query), is_narrowed))


def _conversations(reply: Reply, is_ranked: bool, is_narrowed: bool) -> None:
    rows = reply["conversations"]
    has_many_projects = len({row.get("project") for row in rows}) > 1
    for day, of_day in groupby(rows, lambda row: day_of(row["endedAt"])):
        if not is_ranked:
            click.echo(styled(f"{day}\n", bold=True))
        for row in of_day:
            began = day_of(row["startedAt"])
            details = [
                day if is_ranked and began == day else began != day and f"{began} to {day}",
                has_many_projects and row.get("project"),
                *(row.get(name) for name in ("agent", "branch")),
                row.get("scripted") and "scripted",
            ]
            _conversation(row, "  ".join(str(one) for one in details if one))
    if "nextOffset" in reply:
        of_all = f" of {reply['total']:,}" if "total" in reply else ""
        warn(f"These are {len(rows)}{of_all}. Add --offset {reply['nextOffset']} for the next.")
    if rows:
        warn("To read one: backstory show ID --conversation")
    elif is_narrowed:
        say("No conversation fits.")
    else:
        say("No conversations. `backstory ingest transcripts` reads them.")


def _conversation(row: Reply, details: str) -> None:
    click.echo(styled(f"#{row['id']} ", fg="cyan", bold=True) + styled(row["goal"], bold=True))
    if details or "landing" in row:
        landing = styled(f"  {row['landing']}", fg="red") if "landing" in row else ""
        click.echo(styled(f"  {details}".rstrip(), dim=True) + landing)
    lines = [("Outcome", row.get("outcome"))]
    if match := row.get("match"):
        guess = ", a guess" * (match.get("confidence", 1) < SURE)
        lines.append((f"Found #{match['id']}{guess}", match["content"]))
    lines += [("Left to do", task) for task in row["leftToDo"]]
    for commit in row["commits"]:
        landing = f" ({commit['landing']})" if "landing" in commit else ""
        lines.append(("Commit", f"{(commit['sourceId'] or '')[:10]} {commit['subject']}{landing}"))
    if earlier := row.get("commitCount", 0):
        lines.append(("Commits", f"{earlier} in all"))
    shown = row["files"][:_FILES_SHOWN]
    others = row.get("fileCount", len(row["files"])) - len(shown)
    lines.append(("Files", ", ".join(shown) + f" and {others} more" * bool(others)))
    for label, text in lines:
        if text:
            click.echo(f"  {styled(f'{label}:', dim=True)} {plain(text)}")
    say()


@command()
@click.option("--confirm", type=int, metavar="ID", help="Record that this note still holds.")
@options_of(Journal.stale, without=("time_limit",))
def stale(confirm: int | None, **options: Any) -> None:
    """List notes that name files or symbols now gone."""
    journal = open_journal()
    if confirm is None:
        finish(journal.stale(time_limit=math.inf, **options), _stale_notes)
    else:
        finish(journal.confirm(confirm), lambda _: say(f"Confirmed #{confirm}."))


def _stale_notes(reply: Reply) -> None:
    for entry in reply["entries"]:
        rendering.entry_list({"entries": [entry]})
        rendering.staleness(entry)
        say()
    for note in reply.get("notLanded", ()):
        say(f"#{note['id']} is not stale. Its code is not in this checkout:")
        rendering.staleness(note)
    if reply.get("more"):
        say("There are more: raise --limit to see them.")
    if reply["entries"]:
        say("Edit, supersede or delete each, or keep it with `backstory stale --confirm ID`.")
    elif "hint" not in reply:
        say("No note is stale.")
