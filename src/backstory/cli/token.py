"""Commands for a shared server's tokens."""

import click

from backstory.cli.command import Group, finish, open_journal
from backstory.cli.terminal import say, table
from backstory.model import Reply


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
