"""Commands that find entries: search, recent, why, and the web page."""

from collections.abc import Iterable
from typing import Any

import click

from backstory.cli import rendering
from backstory.cli.command import command, common, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import plain, say, styled, warn
from backstory.journal import Journal
from backstory.model import CHANGE_TYPES, SURE, Reply
from backstory.text.excerpts import one_line

_MATCH_COLOURS = {"strict": "green", "weak": "red"}


@command()
@click.argument("query", nargs=-1)
@options_of(Journal.search, without=("query",))
def search(query: tuple[str, ...], **options: Any) -> None:
    """Search notes, commits and conversations.

    Put -- before a QUERY that starts with a dash: backstory search -- --dry-run
    """
    if options["grouped"] is None and not common("json"):
        options["grouped"] = not options["full"]
    reply = open_journal().search(" ".join(query), **options)
    finish(reply, lambda reply: _hits(reply, bool(options["full"])))


@command()
@options_of(Journal.recent)
def recent(**options: Any) -> None:
    """List the latest notes."""
    reply = open_journal().recent(**options)
    finish(reply, rendering.entry_list)
    if not reply["entries"] and not options["content_type"]:
        warn(rendering.ONLY_NOTES)


def _hits(reply: Reply, full: bool) -> None:
    for typed, meant in reply.get("corrections", {}).items():
        say(f"Read {typed!r} as {meant!r}.")
    if dropped := reply.get("droppedTerms"):
        say(f"Some hits lack: {', '.join(dropped)}.")
    if period := reply.get("dateBoost"):
        days = f"{period.get('startDate', 'the start')} to {period.get('endDate', 'today')}"
        say(f"Favouring {period['text']!r}: {days}.")
    if (unknown := reply.get("unknownTerms")) and "hint" not in reply:
        say(f"No entry holds: {', '.join(unknown)}.")
    for hit in reply["entries"]:
        _hit(hit, full)
    if not reply["entries"]:
        say("No hits.")


def _confidence(hit: Reply) -> str:
    if "confidence" not in hit:
        return f"{hit['score']:.2f}"
    word, colour = ("sure", "green") if hit["confidence"] >= SURE else ("guess", "yellow")
    return styled(f"{word} {hit['confidence']:.0%}", fg=colour)


def _turns(turns: Iterable[Reply]) -> None:
    for turn in turns:
        label = styled(f"{turn['part']} #{turn['id']}:", dim=True)
        click.echo(f"  {label} {plain(one_line(turn['content']))}")
        if later := turn.get("revisitedBy"):
            click.echo(styled(f"    Revisited later, in #{later['id']}.", fg="yellow"))


def _hit(hit: Reply, full: bool) -> None:
    how = styled(hit["match"], fg=_MATCH_COLOURS.get(hit["match"], "blue"))
    # With no query there is nothing to score.
    click.echo(rendering.heading(hit) + (f"  {how} {_confidence(hit)}" if "score" in hit else ""))
    text = "\n".join(filter(None, [hit.get("title"), hit["content"]]))
    snippet = hit.get("snippet", "")
    _turns(hit.get("before", ()))
    if "before" in hit or "after" in hit:
        _turns([hit | {"part": "match", "revisitedBy": None}])
    elif full:
        rendering.indented(text)
    elif not snippet:
        rendering.indented(rendering.preview(text))
    else:
        # A first line is often a subject, which says what the marked words belong to.
        if snippet.startswith("…") or hit.get("title"):
            rendering.indented(rendering.preview(text.partition("\n")[0]))
        click.echo(f"  {rendering.marked(snippet)}")
    _turns(hit.get("after", ()))
    if newer := hit.get("newer"):
        click.echo(styled(f"  A newer note says nearly the same: #{newer['id']}", fg="yellow"))
    replaced = {"replaced": hit["replaced"]} if "replaced" in hit else {}
    for part, turn in (hit.get("exchange", {}) | replaced).items():
        label = styled(f"{part} #{turn['id']}:", dim=True)
        click.echo(f"  {label} {plain(rendering.preview(turn['content']))}")
    rendering.staleness(hit | {"changed": None} if hit.get("contentType") in CHANGE_TYPES else hit)
    if parts := hit.get("explain"):
        shares = "  ".join(f"{name} {part:+.2f}" for name, part in parts.items())
        click.echo(styled(f"  {shares}", dim=True))
    say()


@command()
@click.argument("target", required=False)
@click.option(
    "--diff",
    is_flag=False,
    flag_value="HEAD",
    metavar="[RANGE]",
    help="Say what history holds against the uncommitted changes, or those of a git range.",
)
@options_of(Journal.why, without=("target", "diff", "time_limit"))
def why(target: str | None, **options: Any) -> None:
    """Say why code is there, or what history holds against a diff.

    TARGET is PATH, PATH:LINE, PATH:LINE-LINE or a symbol. With --diff, it narrows the check to a
    file or folder.
    """
    reply = open_journal().why(target, **options)
    if "filesChecked" not in reply:
        finish(reply, _reasons)
    elif reply["entries"] or common("json"):
        finish(reply, _findings)
    else:
        say(reply["hint"])


def _findings(reply: Reply) -> None:
    for entry in reply["entries"]:
        change = entry["change"]
        place = ":".join(str(change[part]) for part in ("path", "line") if part in change)
        also = f" (also {', '.join(change['alsoIn'])})" if "alsoIn" in change else ""
        click.echo(f"{styled(place + also, bold=True)}  {styled(entry['finding'], fg='red')}")
        for sign, side in (("+", "added"), ("-", "removed")):
            if side in change:
                click.echo(styled(f"  {sign} {change[side]}", dim=True))
        click.echo(f"  {rendering.heading(entry)}")
        rendering.indented(entry["reason"])
        if turn := entry.get("conversation"):
            if asked := turn.get("exchange", {}).get("asked"):
                rendering.indented(f"Asked (#{asked['id']}): {rendering.preview(asked['content'])}")
            rendering.indented(f"Said (#{turn['id']}): {rendering.preview(turn['content'])}")
        rendering.staleness(entry)
        say()


def _reasons(reply: Reply) -> None:
    say(f"{reply['target']}\n" if reply["entries"] else f"Nothing is known of {reply['target']}.")
    for entry in reply["entries"]:
        click.echo(f"{styled(_relation(entry), fg='green')}  {rendering.heading(entry)}")
        if "line" in entry:
            click.echo(styled(f"  > {entry['line']}", dim=True))
        if asked := entry.get("exchange", {}).get("asked"):
            rendering.indented(f"Asked: {rendering.preview(asked['content'])}")
        text = "\n".join(filter(None, [entry.get("title"), entry["content"]]))
        if entry["contentType"] == "commit":
            rendering.indented(text + "…" * entry.get("truncated", False))
        elif "snippet" in entry and "truncated" in entry:
            rendering.indented(entry.get("title", ""))
            click.echo(f"  {rendering.marked(entry['snippet'])}")
        else:
            rendering.indented(text + "…" * entry.get("truncated", False))
        rendering.staleness(entry | {"changed": None})
        say()


def _relation(entry: Reply) -> str:
    if entry["relation"] == "produced":
        return f"produced {entry.get('commit', 'the edit')[:10]} (by {entry['evidence']})"
    if entry["relation"] == "names":
        return f"names {entry['named']}"
    return str(entry["relation"]) + (f" in {entry['path']}" if "path" in entry else "")


@command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port to listen on; 0 for any free one. [default: 7410, or a free one]",
)
def ui(port: int | None) -> None:
    """Search, read and correct the journal in a browser."""
    from backstory.web.app import PageServer

    with PageServer(open_journal(), port) as server:
        finish({"success": True, "url": server.url}, _print_address)
        server.run()


def _print_address(reply: Reply) -> None:
    say(reply["url"])
    click.echo("Open this address in a browser, and keep it to yourself. Ctrl+C stops.", err=True)
