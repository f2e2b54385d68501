"""The web page's command."""

import click

from backstory.cli.command import command, finish, open_journal
from backstory.cli.terminal import say
from backstory.model import Reply


@command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port to listen on; 0 for any free one. [default: 7410, or a free one]",
)
def ui(port: int | None) -> None:
    """Search, read and correct the journal in a browser."""
    from backstory.web.server import PageServer

    with PageServer(open_journal(), port) as server:
        finish({"success": True, "url": server.url}, _announce)
        server.run()


def _announce(reply: Reply) -> None:
    say(reply["url"])
    click.echo("Open this address in a browser, and keep it to yourself. Ctrl+C stops.", err=True)
