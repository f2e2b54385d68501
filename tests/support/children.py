"""Commands run in a child process that has less than the tests have: rights, disk or memory."""

import json
import subprocess
import sys

import pytest

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and modes")

_PROGRAM = """
import json, os, resource, sys
from support.running import run_cli

def run(commands):
    results = [run_cli(*command, "--json") for command in commands]
    return [{**result.reply, "status": result.exit_code} for result in results]

rehearsal, restriction, commands = json.load(sys.stdin)
run(rehearsal)
exec(restriction)
print(json.dumps(run(commands)))
"""


def restricted(restriction, commands, *, rehearsal=(), launcher=(), **options):
    """Each command's reply and `status`. The rehearsal comes first, and loads what they need."""
    program = f"import sys; sys.path[:] = {sys.path!r}\n{_PROGRAM}"
    child = subprocess.run(
        [*launcher, sys.executable, "-c", program],
        input=json.dumps([rehearsal, restriction, commands], default=str),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout)
