"""A file that memory-journal-mcp 7.7.0 wrote, against the answers that it gave."""

import json
import shutil

import pytest
import sqlite_vec
from mcp import Client
from support.journals import add, ids
from support.old_files import old_search, other_program, sql
from support.running import call

from backstory import Journal
from backstory.mcp.server import build_server
from backstory.mcp.service import Service
from backstory.mcp.tools import TOOLS

pytestmark = pytest.mark.anyio


@pytest.fixture
def sample(shared, path):
    shutil.copyfile(shared / "data/journals/memory-journal.db", path)
    return json.loads((shared / "data/journals/memory-journal.expected.json").read_text("utf-8"))


def cut_to(reply, expected):
    """Without the fields that only Backstory has."""
    if isinstance(expected, dict):
        return {name: cut_to(reply[name], value) for name, value in expected.items()}
    return reply


@pytest.fixture(params=["migrated", "read-only", "imported"])
def opened(request, sample, path, tmp_path):
    is_imported = request.param == "imported"
    location = tmp_path / "new.db" if is_imported else path
    with Journal(location, read_only=request.param == "read-only") as journal:
        if is_imported:
            journal.import_path(path)
        yield journal


def comparable(links, is_imported):
    """An import numbers links afresh, and respells their times."""
    if not is_imported:
        return links
    times = [link["createdAt"][:19].replace("T", " ") for link in links]
    return {(*list(link.values())[1:-1], time) for link, time in zip(links, times, strict=True)}


def test_importance_is_broken_down_to_the_same_digits(sample, path):
    with Journal(path) as journal:
        causal = journal.get(3)["importanceBreakdown"]["causal"]
    assert causal == sample["get_entry_by_id"]["3"]["importanceBreakdown"]["causal"]


async def test_it_reads_back_as_that_tool_read_it(sample, opened, tmp_path):
    is_imported = (tmp_path / "new.db").exists()
    async with Client(build_server(Service(opened, TOOLS))) as client:
        for entry_id, expected in sample["get_entry_by_id"].items():
            reply = await call(client, "get_entry_by_id", entry_id=int(entry_id))
            if expected["success"]:
                parts = expected.pop("importanceBreakdown")
                del expected["importance"], parts["recency"]
                assert cut_to(reply["importanceBreakdown"], parts) == pytest.approx(parts, abs=5e-3)
                links = comparable(expected.pop("relationships"), is_imported)
                assert comparable(reply["relationships"], is_imported) == links
            else:
                assert reply["error"].startswith(expected.pop("error"))
                del expected["suggestion"]
            assert cut_to(reply, expected) == expected
        for tool in (
            "list_tags",
            "get_statistics",
            "get_vector_index_stats",
            "get_cross_project_insights",
            "visualize_relationships",
        ):
            assert cut_to(await call(client, tool), sample[tool]) == sample[tool]
        for query, ranked in sample["semantic_search"].items():
            reply = await call(client, "semantic_search", query=query, similarity_threshold=0)
            assert ids(reply)[0] == ranked[0][0]


def test_no_row_is_lost_and_its_vectors_are_left_alone(sample, path):
    def vectors():
        with other_program(path) as connection:
            connection.enable_load_extension(True)
            connection.load_extension(sqlite_vec.loadable_path())
            return connection.execute("SELECT entry_id, embedding FROM vec_embeddings").fetchall()

    before, counts = vectors(), sample["raw_sql_counts"]
    with Journal(path) as journal:
        for table in ("tags", "entry_tags", "relationships"):
            assert sql(path, f"SELECT count(*) FROM {table}") == [(counts[table],)]
        assert sql(path, "SELECT count(*) FROM memory_journal") == [(counts["entries"],)]
        new = add(journal, "Pelicans nest here")
        journal.delete(27, permanent=True)
        assert journal.doctor(fix=True)["success"]
    assert old_search(path, "pelicans") == [new]
    assert vectors() == before
    assert len(before) == counts["vectors"]
