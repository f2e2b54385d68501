"""Every call that the replaced tools' manuals show, and the faults that those tools have."""

import re

import pytest
import yaml
from mcp import Client
from support.journals import add, fill, ids, texts
from support.old_files import sql
from support.running import call, mcp_client

from backstory import Journal
from backstory.errors import InvalidInput, MemoryConflict
from backstory.mcp.server import build_server
from backstory.mcp.service import Service
from backstory.mcp.tools import TOOLS

pytestmark = pytest.mark.anyio

_CALL = re.compile(rf"\b({'|'.join(tool.name for tool in TOOLS)})\((\{{.*?\}})?\)", re.S)


def shown_calls(folder):
    for page in sorted(folder.iterdir()):
        for tool, arguments in _CALL.findall(page.read_text("utf-8")):
            # Without its comments, a JavaScript object is YAML.
            yield tool, yaml.safe_load(re.sub(r"//.*", "", arguments)) or {}


async def test_every_call_in_the_manuals_works(shared, sqlite_journal, path):
    lazy = "Implemented lazy loading for ML dependencies - startup improved"
    row = {"content": lazy, "timestamp": "2025-10-04 16:45:30", "is_personal": False}
    row |= {"entry_type": "technical_achievement", "tags": ["performance", "sprint-15"]}
    fill(sqlite_journal, [row, "Chose PostgreSQL, a decision made for connection pooling"])
    calls = list(shown_calls(shared / "spec"))
    assert len(calls) == 50
    async with mcp_client("--db", path) as client:
        for tool, arguments in calls:
            result = await client.call_tool(tool, arguments)
            reply = result.structured_content
            assert not result.is_error, (tool, arguments, reply)
            is_about_it = arguments.get("query", "").startswith("lazy loading")
            if is_about_it or arguments.get("start_date", "").startswith("2025"):
                assert texts(reply)[0] == lazy
            if arguments.get("sort_by") == "importance":
                assert all("importanceScore" in entry for entry in reply["entries"])


def test_a_soft_and_then_a_permanent_delete_leave_the_index_sound(journal):
    gone, kept = add(journal, "Flaky walrus test"), add(journal, "Stable walrus test")
    journal.delete(gone)
    journal.delete(gone, permanent=True)
    assert ids(journal.search("walrus", mode="fts")) == [kept]
    assert journal.doctor()["success"]


async def test_an_update_neither_empties_an_entry_nor_ignores_a_field(sqlite_journal):
    entry_id = add(sqlite_journal, "As written")
    async with Client(build_server(Service(sqlite_journal, TOOLS))) as client:
        for fields in ({"content": ""}, {"content": "  "}, {"contents": "Misspelt"}):
            reply = await call(client, "update_entry", entry_id=entry_id, **fields)
            assert reply["code"] == "VALIDATION_ERROR"
        reply = await call(client, "update_entry", entry_id=entry_id, significance_type="release")
    assert (reply["entry"]["content"], reply["entry"]["significanceType"]) == (
        "As written",
        "release",
    )


def test_a_tag_filter_finds_a_tagged_entry_that_is_far_from_the_nearest(journal):
    rows = [f"Database tuning, step {number}" for number in range(120)]
    fill(journal, [*rows, {"content": "Tuning the guitar", "tags": ["rare"]}])
    reply = journal.semantic_search("database tuning", tags=["rare"], similarity_threshold=0.1)
    assert texts(reply) == ["Tuning the guitar"]


def test_team_entries_are_in_hybrid_results(path, tmp_path):
    with Journal(tmp_path / "team.db") as team:
        add(team, "Rotate the signing keys monthly")
    with Journal(path, team_db=tmp_path / "team.db") as journal:
        add(journal, "Lunch is at noon")
        assert journal.search("signing keys", mode="hybrid")["entries"][0]["source"] == "team"


@pytest.mark.parametrize("method", ["between", "statistics", "insights"])
def test_an_impossible_date_is_refused(sqlite_journal, method):
    with pytest.raises(InvalidInput, match="2026-13-45"):
        getattr(sqlite_journal, method)(start_date="2026-13-45", end_date="2027-01-01")


def test_a_row_stamped_by_sqlite_is_found_on_its_day(sqlite_journal, path):
    insert = "INSERT INTO memory_journal (entry_type, content, timestamp) VALUES ('other', 'x', ?)"
    sql(path, insert, ("2025-10-04 16:45:30",))
    day = {"start_date": "2025-10-04", "end_date": "2025-10-04"}
    assert sqlite_journal.between(**day)["count"] == 1
    assert sqlite_journal.statistics(**day)["totalEntries"] == 1


def test_a_duplicate_is_caught_however_many_facts_there_are(journal):
    fact = {"content": "Invoices are rounded half to even", "entry_type": "project_decision"}
    others = [
        fact | {"content": f"Service {number} listens on its own port", "significance": "decision"}
        for number in range(30)
    ]
    fill(journal, [*others[:15], fact, *others[15:]])
    with pytest.raises(MemoryConflict):
        journal.add(**fact)
