"""Stand-ins for what Wine lacks. Windows' Python loads this file as it starts."""

import os
import subprocess
import sys

# Wine has no WMI service. Without the module, `platform` uses older calls.
sys.modules["_wmi"] = None
# As Windows spells it, which decides how `shutil.which` spells a program.
os.environ["PATHEXT"] = os.environ["PATHEXT"].upper()

_run = subprocess.run


def _run_or_relay(command, *arguments, **options):
    """Git for Windows is not to be had, so the test's own process runs Linux's."""
    if not isinstance(command, list) or not str(command[0]).endswith("git.exe"):
        return _run(command, *arguments, **options)
    import json
    import socket

    port, token = os.environ["GIT_RELAY"].split()
    variables = {name: text for name, text in options["env"].items() if name.startswith("GIT_")}
    request = [token, command[1:], options["input"].decode("latin-1"), variables]
    with socket.create_connection(("127.0.0.1", int(port))) as relay, relay.makefile("rb") as reply:
        relay.sendall(json.dumps(request).encode() + b"\n")
        status, *printed = json.loads(reply.readline())
    return subprocess.CompletedProcess(command, status, *(one.encode("latin-1") for one in printed))


subprocess.run = _run_or_relay
