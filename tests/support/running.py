"""Running Backstory as its users do."""

import json
import os
import subprocess
import sys

from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from backstory.cli import cli

COMMAND = (sys.executable, "-m", "backstory")


def run_cli(*arguments, stdin=None):
    """In this process. With --json, the result has the parsed `reply`."""
    arguments = [str(argument) for argument in arguments]
    result = CliRunner().invoke(cli, arguments, input=stdin, catch_exceptions=False)
    if "--json" in arguments and result.stdout:
        result.reply = json.loads(result.stdout)
    return result


def run_process(*arguments, stdin="", **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", timeout=120, **options
    )


def mcp_client(*arguments, **environment):
    """The official client, on `backstory serve` in a process of its own."""
    return Client(
        StdioServerParameters(
            command=COMMAND[0],
            args=[*COMMAND[1:], "serve", *map(str, arguments)],
            env=os.environ | environment,
        )
    )


async def call(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).structured_content
