"""Resources and prompts, through a real client."""

import json

import pytest
from mcp import Client, MCPError
from support.journals import add, ids
from support.running import call

from backstory.mcp.server import build_server
from backstory.mcp.service import Caller, Service
from backstory.mcp.tools import TOOLS

pytestmark = pytest.mark.anyio

DECISION = "Chose a queue for the walrus importer"
ARGUMENTS = {
    "query": "walrus",
    "start_date": "2000-01-01",
    "end_date": "2999-01-01",
    "project_number": "7",
    "pr_number": "41",
}


def connect(journal, caller=None):
    fields = {"project_number": 7, "issue_number": 8, "pr_number": 41, "workflow_run_id": 9}
    add(journal, DECISION, entry_type="project_decision", significance_type="decision", **fields)
    journal.link(add(journal, "Lunch was late", tags=["food"]), 1)
    return Client(build_server(Service(journal, TOOLS), lambda _: caller or Caller()))


async def read(client, path):
    (content,) = (await client.read_resource(f"memory://{path}")).contents
    return json.loads(content.text) if content.mime_type == "application/json" else content.text


async def test_each_resource_holds_what_its_name_says(journal):
    async with connect(journal) as client:
        listed = (await client.list_resources()).resources
        held = {one.name: await read(client, one.name) for one in listed}
        for template in (await client.list_resource_templates()).resource_templates:
            kind, _, ending = template.name.split("/")
            number = {"projects": 7, "issues": 8, "prs": 41}[kind]
            assert ids(await read(client, f"{kind}/{number}/{ending}")) == [1]
            assert ids(await read(client, f"{kind}/99/{ending}")) == []
        assert "ping" in (await call(client, "test_simple", message="ping"))["message"]
    assert DECISION in held["briefing"]
    assert (ids(held["recent"]), ids(held["significant"])) == ([2, 1], [1])
    assert held["tags"]["tags"] == [{"name": "food", "count": 1}]
    assert held["statistics"]["totalEntries"] == held["health"]["database"]["entryCount"] == 2
    assert held["health"]["vectorIndex"]["itemCount"] == 2
    assert held["graph/recent"].startswith("graph TD")
    assert "E2 -->|references| E1" in held["graph/recent"]


async def test_each_prompt_brings_the_entries_it_asks_about(journal):
    async with connect(journal) as client:
        for prompt in (await client.list_prompts()).prompts:
            arguments = {one.name: ARGUMENTS.get(one.name, "") for one in prompt.arguments}
            text = (await client.get_prompt(prompt.name, arguments)).messages[0].content.text
            assert ("create_entry" if "session" in prompt.name else DECISION) in text
            assert "Lunch" not in text or not {"pr_number", "project_number"} & set(arguments)


async def test_a_bad_address_or_argument_is_named(sqlite_journal):
    async with connect(sqlite_journal) as client:
        for path in ("nothing", "issues/x/entries", "issues/0/entries", "team/recent"):
            with pytest.raises(MCPError, match=r"no resource|issue_number"):
                await read(client, path)
        for name, arguments, said in (
            ("find-related", {}, "query is required"),
            ("prepare-retro", {"days": "-3"}, "days cannot be"),
            ("prepare-retro", {"day": "3"}, "Did you mean 'days'"),
            ("nothing", {}, "no prompt"),
        ):
            with pytest.raises(MCPError, match=said):
                await client.get_prompt(name, arguments)


async def test_a_reader_sees_no_paths_and_is_not_asked_to_write(sqlite_journal, tmp_path):
    reader = Caller("a reader", may_write=False, is_admin=False)
    async with connect(sqlite_journal, reader) as client:
        assert tmp_path.name not in json.dumps(await read(client, "health"))
        assert not [one for one in (await client.list_prompts()).prompts if "session" in one.name]
        assert (await call(client, "list_backups"))["code"] == "PERMISSION_DENIED"
