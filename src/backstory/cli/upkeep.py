"""Commands for backups, health checks, indexes and a shared server's tokens."""

import sys
from pathlib import Path
from typing import Any

import click

from backstory import settings
from backstory.cli.command import Group, command, common, finish, open_journal
from backstory.cli.hook import show_activity
from backstory.cli.options import options_of
from backstory.cli.terminal import plain, progress_bars, say, styled, table, warn
from backstory.errors import NotFound
from backstory.hooks.activity import hook_activity
from backstory.install.wiring import describe_wiring
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.limits import MB
from backstory.model import Reply
from backstory.opening import backups_of_file
from backstory.store.database import Damaged
from backstory.upkeep.backups import listing, provenance, restore_copy
from backstory.upkeep.doctor import unopenable

_COLOURS = {"ok": "green", "warning": "yellow", "damaged": "red"}


@command()
@click.argument("action", type=click.Choice(["list", "prune"]), required=False)
@options_of(Journal.backup)
@options_of(Journal.prune_backups, without=("source",))
def backup(action: str | None, name: str | None, source: str | None, **pruning: Any) -> None:
    """Back up the journal, or list or prune its backups."""
    if (name is not None and action) or (pruning["keep_count"] is not None and action != "prune"):
        raise click.UsageError("--name is for a new backup, and --keep-count for `backup prune`.")
    file = _file(source)
    if action == "list":
        reply = listing(backups_of_file(file)) if file else open_journal().backups(source=source)
        finish(reply, _backups)
    elif action == "prune":
        finish(open_journal().prune_backups(source=source, **pruning), _message)
    else:
        _require(file)
        finish(open_journal().backup(name, source=source), _message)


@command()
@click.argument("filename", metavar="BACKUP")
@click.option("--yes", "-y", "--confirm", is_flag=True, help="Do not ask first.")
@options_of(Journal.restore)
def restore(
    filename: str,
    yes: bool,
    other_journal: bool | None,
    include_erased: bool | None,
    source: str | None,
) -> None:
    """Replace the journal with a backup, given by name or path.

    The journal is backed up first, even if it is damaged.
    """
    given = Path(filename).expanduser()
    chosen = given if given.name != filename or given.is_file() else filename
    # A file is not opened first: it may be too damaged for that.
    copies = backups_of_file(file) if (file := _file(source)) else None
    if not yes and sys.stdin.isatty():
        backups = copies or Host(open_journal()).backups(source)
        if notice := provenance(backups.find(chosen)):
            warn(notice)
        click.confirm(plain(f"Undo every change made since {filename}?"), abort=True, err=True)
        other_journal = True
    if copies:
        finish(restore_copy(copies, chosen, bool(other_journal), bool(include_erased)), _message)
    else:
        erased = bool(include_erased)
        reply = open_journal().restore(chosen, confirm=True, include_erased=erased, source=source)
        finish(reply, _message)


@command()
@options_of(Journal.reindex)
def reindex(**options: Any) -> None:
    """Embed what is missing, or switch to the model given with --model."""
    with progress_bars() as progress:
        reply = open_journal().reindex(progress=progress, **options)
    summary = "Embedded {embedded:,} with {modelName}. In the index: {entriesIndexed:,}."
    finish(reply, lambda _: say(summary.format_map(reply)))


@command()
@options_of(Journal.doctor)
def doctor(fix: bool | None, redact: bool | None, source: str | None) -> None:
    """Check the journal, its indexes, the model and the agents' settings.

    Exits 1 on damage.
    """
    try:
        with progress_bars() as progress:
            journal = open_journal()
            reply = journal.doctor(
                fix=bool(fix), redact=redact or False, source=source, progress=progress
            )
        reply["hooks"] = hook_activity(journal)
    except Damaged as error:
        if not (file := _file(source)):
            raise
        reply = unopenable(file, error)
    finish(reply | {"agents": describe_wiring()}, _report)


def _file(source: str | None) -> Path | None:
    """The journal's file, if it is known to be one."""
    if source == "team":
        location = common("team_db") or settings.default_team_journal()
    else:
        location = common("db") or settings.default_journal()
    if not location or settings.is_postgres_url(location):
        return None
    return Path(location).expanduser().absolute()


def _require(file: Path | None) -> None:
    # Opening would create it, and a mistyped path would be backed up as an empty journal.
    if file and not file.exists():
        raise NotFound(f"There is no journal at {file}.", "Check the path given with --db.")


def _message(reply: Reply) -> None:
    say(reply["message"])


def _backups(reply: Reply) -> None:
    if reply["backups"]:
        say(f"In {reply['backupsDirectory']}:")
        rows: list[list[object]] = [
            [
                one["filename"],
                one["createdAt"][:19].replace("T", " "),
                f"{one['sizeBytes'] / MB:.1f}",
                one.get("journal", "this one"),
            ]
            for one in reply["backups"]
        ]
        table([["backup", "made (UTC)", "MB", "journal"], *rows])


def _report(reply: Reply) -> None:
    say(reply["journal"])
    for fault in reply.get("repaired", []):
        say(f"Repaired: {fault}")
    for check in reply["checks"]:
        status = styled(f"{check['status']:8}", fg=_COLOURS[check["status"]])
        click.echo(f"{status} {check['name']:10} {plain(check['detail'])}")
        if check["suggestion"]:
            say(f"{'':19} {check['suggestion']}")
    if reply.get("compacted"):
        say("Ran VACUUM and ANALYZE.")
    if "hooks" in reply:
        show_activity(reply["hooks"])
    for row in reply["agents"]:
        fault = f": {row['error']}" if "error" in row else ""
        say(f"{row['agent']} {row['part']}: {row['state']}{fault} ({row['path']})")


@click.group(cls=Group)
def token() -> None:
    """Manage who may use a shared HTTP server."""


@token.command("create")
@click.argument("person")
@click.option("--read-only", is_flag=True, help="May search and read, but not write.")
@click.option("--admin", is_flag=True, help="May also back up, restore and use the file tools.")
@click.option("--share-existing", is_flag=True, help="Let the team read entries marked personal.")
def _create(person: str, read_only: bool, admin: bool, share_existing: bool) -> None:
    """Print a new token. What is written with it is signed PERSON."""
    if read_only and admin:
        raise click.UsageError("Choose --read-only or --admin, not both.")
    access = "admin" if admin else "read-only" if read_only else "read-write"
    reply = open_journal().create_token(person, access=access, share_existing=share_existing)
    finish(reply, lambda reply: say(reply["token"]))


@token.command("list")
def _list() -> None:
    """Show who has a token."""
    finish(open_journal().list_tokens(), _show)


@token.command("revoke")
@click.argument("holder", metavar="ID|PERSON")
def _revoke(holder: str) -> None:
    """End one token, or all of a person's, at once."""
    finish(open_journal().revoke_token(holder), _show)


def _show(reply: Reply) -> None:
    fields = ("id", "person", "access", "createdAt", "revokedAt")
    rows = [[token[field] for field in fields] for token in reply["tokens"]]
    if rows:
        table([["id", "person", "access", "created", "revoked"], *rows])
    else:
        say("No tokens. Make one with `backstory token create PERSON`.")
