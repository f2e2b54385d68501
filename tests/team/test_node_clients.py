import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.requirements import unavailable
from support.serving import http_server

from backstory import Journal

FOLDER = Path(__file__).parents[1] / "node"
CONFORMANCE = FOLDER / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
# The suite's other scenarios call tools, prompts and resources of its own invention.
GENERAL_SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "resources-list",
    "prompts-list",
    "dns-rebinding-protection",
]


@pytest.fixture(scope="module")
def node():
    program = shutil.which("node")
    version = program and subprocess.check_output([program, "--version"], text=True)
    if not version or int(version[1:].split(".")[0]) < 22:
        unavailable("no Node 22 or later on PATH")
    if not CONFORMANCE.exists():
        unavailable("no npm packages: run `npm install --prefix tests/node`")

    def run(*arguments, **environment):
        done = subprocess.run(
            [program, *arguments],
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def server(node, tmp_path_factory):
    with http_server(tmp_path_factory.mktemp("conformance") / "journal.db") as started:
        yield started


def test_the_typescript_client_works_with_a_token(node, location):
    with Journal(location) as journal:
        token = journal.create_token("member")["token"]
    with http_server(location) as server:
        seen = json.loads(node(FOLDER / "client.js", server.url, TOKEN=token))
    assert "search_entries" in seen["tools"]
    (hit,) = seen["found"]["entries"]
    assert (hit["content"], hit["author"], seen["refusal"]) == ("Retries back off.", "member", 401)


@pytest.mark.parametrize("scenario", GENERAL_SCENARIOS)
def test_the_conformance_suite_passes(node, server, scenario):
    report = node(CONFORMANCE, "server", "--url", server.url, "--scenario", scenario)
    assert "SUCCESS" in report
    assert " 0 failed" in report
