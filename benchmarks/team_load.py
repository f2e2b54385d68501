"""Many clients over two HTTP servers, with the database killed and restarted half-way.

Fails if an acknowledged write is missing afterwards, or if a server does not recover.
Starts a scratch PostgreSQL server from the programs on PATH.
"""

import argparse
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from scratch_postgres import scratch_postgres

from backstory import Journal

WRITE_SHARE = 0.3
SUBJECTS = ("ledger", "webhook", "cache", "scheduler", "login page", "exporter", "mail queue")
EVENTS = ("timed out", "was rewritten", "leaks memory", "retries twice", "needs an index")


class Call(NamedTuple):
    tool: str
    port: int
    started: float
    seconds: float
    # None if the call succeeded.
    failure: str | None
    # The id and text of an entry that the server said it had stored.
    written: tuple[int, str] | None


@contextmanager
def http_server(url, folder):
    command = [sys.executable, "-m", "backstory", "serve", "--db", url, "--transport", "http"]
    command += ["--server-host", "127.0.0.1", "--port", "0", "--rate-limit", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (found := re.search(r":(\d+)/mcp", line := process.stderr.readline())):
                if not line:
                    sys.exit("A server did not start.")
                sys.stderr.write(line)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr]).start()
            yield int(found[1])
        finally:
            process.terminate()
            process.wait()


def call(port, token, tool, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    message["params"] = {"name": tool, "arguments": arguments}
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    started = time.monotonic()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/mcp", json.dumps(message), headers)
        response = connection.getresponse()
        body = json.load(response)
    reply = body["result"]["structuredContent"] if response.status == 200 else body
    failure = None if reply["success"] else reply["code"]
    stored = tool == "create_entry" and not failure
    written = (reply["entry"]["id"], arguments["content"]) if stored else None
    return Call(tool, port, started, time.monotonic() - started, failure, written)


def work(number, token, ports, until):
    chance, calls = random.Random(number), []
    while time.monotonic() < until:
        port, text = chance.choice(ports), f"The {chance.choice(SUBJECTS)} {chance.choice(EVENTS)}"
        if chance.random() < WRITE_SHARE:
            content = f"{text}, says note {len(calls)} of client {number}."
            calls.append(call(port, token, "create_entry", content=content))
        else:
            calls.append(call(port, token, "search_entries", query=text))
        if calls[-1].failure:
            time.sleep(0.1)
    return calls


def run_clients(database, tokens, ports, seconds):
    """The calls, and when the database went down and came back."""
    for port in ports:
        call(port, tokens[0], "search_entries", query="load the model")
    with ThreadPoolExecutor(len(tokens)) as pool:
        until = time.monotonic() + seconds
        clients = [pool.submit(work, *client, ports, until) for client in enumerate(tokens)]
        time.sleep(seconds / 2)
        down = time.monotonic()
        database.stop()
        database.start()
        up = time.monotonic()
        return [one for client in clients for one in client.result()], down, up


def is_kept(journal, entry_id, content):
    hits = journal.search(f'"{content}"', mode="fts")["entries"]
    return [(hit["id"], hit["content"]) for hit in hits] == [(entry_id, content)]


def report(journal, calls, ports, down, up):
    """Whether the run passed."""
    for tool in ("create_entry", "search_entries"):
        times = [1000 * one.seconds for one in calls if one.tool == tool and not one.failure]
        p50, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{tool}: {len(times):,} calls, p50 {p50:.0f} ms, p95 {p95:.0f} ms")
    failed = [one for one in calls if one.failure]
    stray = [one for one in failed if one.started > up or one.started + one.seconds < down]
    print(f"down for {up - down:.1f} s: {len(failed):,} calls failed, {len(stray)} at other times")
    recovered = {one.port for one in calls if one.written and one.started > up}
    print(f"servers writing again: {len(recovered)} of {len(ports)}")
    written = [one.written for one in calls if one.written]
    lost = [entry for entry in written if not is_kept(journal, *entry)]
    print(f"acknowledged writes: {len(written):,}, lost: {len(lost)}")
    return not lost and not stray and recovered == set(ports)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with ExitStack() as stack:
        database = stack.enter_context(scratch_postgres())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        journal = stack.enter_context(Journal(database.url, folder=folder))
        tokens = [journal.create_token(f"client-{n}")["token"] for n in range(options.clients)]
        ports = [stack.enter_context(http_server(database.url, folder)) for _ in range(2)]
        calls, down, up = run_clients(database, tokens, ports, options.seconds)
        return 0 if report(journal, calls, ports, down, up) else 1


if __name__ == "__main__":
    sys.exit(main())
