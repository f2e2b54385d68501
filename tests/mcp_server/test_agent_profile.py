"""`serve --profile agent`: its budgets, its pages, and how it learns the project."""

import json

import mcp_types as types
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp import Client
from support.checkouts import Checkout
from support.journals import add, fill
from support.running import call, mcp_client

from backstory import Journal
from backstory.mcp import budget
from backstory.mcp.profile import AGENT_TOOLS, EVERY_TOOL
from backstory.mcp.server import build_server
from backstory.mcp.service import Caller, Service

pytestmark = pytest.mark.anyio


def tools_of(journal, tools=AGENT_TOOLS):
    service = Service(journal, tools, for_agent=True)

    def run(tool, most=40_000, **arguments):
        reply = service.call(tool, arguments, Caller())
        assert reply["success"], reply
        assert len(json.dumps(reply, ensure_ascii=False)) <= most
        return reply

    return run


def pages(run, tool, **arguments):
    reply = run(tool, **arguments)
    yield reply
    while "nextOffset" in reply:
        assert f"offset={reply['nextOffset']}" in reply["hint"]
        yield (reply := run(tool, **arguments, offset=reply["nextOffset"]))


async def test_it_lists_few_small_tools_that_need_no_approval(path):
    async with mcp_client("--db", path, "--profile", "agent") as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        made = await call(client, "create_entry", content="Use cents.", entry_type="decision")
        brief = await call(client, "get_briefing")
    sent = [tool.model_dump(by_alias=True, exclude_none=True) for tool in tools.values()]
    assert len(sent) <= 9
    assert len(json.dumps(sent).encode()) <= 8_000
    assert {"search_entries", "get_briefing", "create_entry"} <= tools.keys()
    assert tools["search_entries"].meta == {"anthropic/alwaysLoad": True}
    for hints in (tool.annotations for tool in tools.values()):
        assert hints.open_world_hint is False
        assert hints.read_only_hint or hints.destructive_hint is False
    assert made["entry"]["entryType"] == "project_decision"
    assert json.dumps(brief).count("Use cents.") == 1


def test_a_default_search_is_small_and_the_rest_can_be_had(sqlite_journal):
    rows = [
        {"content": f'Case {n}: refunds are "retried".\n' * 40, "files": [f"{'a' * 90}/{n}.py"]}
        for n in range(10)
    ]
    fill(sqlite_journal, rows)
    run = tools_of(sqlite_journal)
    query = "when are refunds retried"
    whole, first = sqlite_journal.search(query), run("search_entries", 4_000, query=query)
    rest = run("search_entries", 4_000, query=query, offset=first["nextOffset"])
    assert first["count"] >= 5
    for hit, full in zip(first["entries"] + rest["entries"], whole["entries"], strict=False):
        assert (hit["id"], hit["confidence"]) == (full["id"], full["confidence"])
    assert rest["count"]


def test_what_tells_how_far_to_trust_a_hit_is_never_cut():
    marks = {
        "confidence": 0.4,
        "landing": "unmerged",
        "stale": {"reason": "x"},
        "status": "rejected",
    }
    hits = [
        {"id": n, "content": "word " * 100, "contentType": "message", "timestamp": "2026-01-02"}
        | {"exchange": {"asked": {"id": 50 + n, "content": "why " * 500}}, **marks}
        for n in range(10)
    ]
    said = {"unknownTerms": ["roses"], "hint": "These are guesses."}
    reply = budget.few_hits(budget.plain({"entries": hits, **said}), one_project=True)
    assert said.items() <= reply.items()
    assert len(reply["entries"]) >= 5
    for hit in reply["entries"]:
        assert marks.items() <= hit.items()
        assert hit["exchange"]["asked"]["content"].startswith("why")


def test_a_year_comes_in_pages_that_miss_nothing(sqlite_journal):
    rows = [{"content": f"{n} " + "log " * 200, "timestamp": "2025-03-04"} for n in range(200)]
    fill(sqlite_journal, rows, wait=False)
    run = tools_of(sqlite_journal, EVERY_TOOL)
    year = {"start_date": "2025-01-01", "end_date": "2025-12-31"}
    found = [*pages(run, "search_entries", **year, limit=500)]
    assert sorted(hit["id"] for page in found for hit in page["entries"]) == [*range(1, 201)]
    assert len(found) > 1
    for tool, arguments in [("search_by_date_range", year), ("export_entries", {})]:
        assert "fit" in run(tool, **arguments)["hint"]


def test_a_whole_conversation_and_its_longest_turn_can_be_read(journal):
    long = "".join(f'line "{n}"\n' for n in range(3_800))
    texts = [long if n == 7 else f"Turn {n}. " + "talk " * 300 for n in range(60)]
    turn = {"thread": "t", "content_type": "message", "timestamp": "2026-01-01", "role": "user"}
    fill(journal, [turn | {"content": text.strip()} for text in texts], wait=False)
    run = tools_of(journal)
    turns = [t for page in pages(run, "read_conversation", entry_id=40) for t in page["turns"]]
    assert [t["id"] for t in turns] == [*range(1, 61)]
    assert [t["id"] for t in turns if "truncated" in t] == [8]
    parts = [page["entry"]["content"] for page in pages(run, "get_entry_by_id", entry_id=8)]
    assert "".join(parts) == long.strip()
    near = run("get_entry_by_id", entry_id=30, context=50)
    assert (near["context"]["before"][-1]["id"], near["context"]["after"][0]["id"]) == (29, 31)
    assert "read_conversation" in near["hint"]


_TEXTS = st.text('a"\n', max_size=9).map(lambda text: text * 200)
_VALUES = st.recursive(
    _TEXTS, lambda v: st.lists(v, max_size=4) | st.dictionaries(st.sampled_from("abc"), v)
)


@given(_VALUES)
def test_a_reply_of_any_shape_is_cut_to_fit(value):
    reply = {"success": True, "value": value}
    cut = budget.within(reply, 1_000)
    assert budget.size_of(cut) <= 1_000
    assert cut == reply or "get_entry_by_id" in cut["hint"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_root_gives_the_project(path, tmp_path, home, mode):
    shop, farm = (Checkout(tmp_path / name, {name: ""}) for name in ("my shöp", "farm"))
    offered = []

    async def roots(_):
        return types.ListRootsResult(roots=[types.Root(uri=one.as_uri()) for one in offered])

    with Journal(path, folder=farm.root) as journal:
        add(journal, "Feed the hens at six", entry_type="project_decision")
    with Journal(path) as journal:
        service = Service(journal, AGENT_TOOLS, for_agent=True)
        service.needs_client_folder = True
        server = build_server(service, lambda _: Caller(folder=home))
        async with Client(server, list_roots_callback=roots, mode=mode) as client:
            assert "every project" in (await call(client, "create_entry", content="a"))["warning"]
            offered[:] = [tmp_path / "gone", shop.root]
            made = await call(client, "create_entry", content="Prices are in cents")
            assert "warning" not in made
            assert made["entry"]["project"]
            assert "hens" not in (await call(client, "get_briefing"))["text"]
            offered[:] = [farm.root]
            brief = (await client.read_resource("memory://briefing")).contents[0].text
            assert ("hens" in brief, "cents" in brief) == (True, False)
