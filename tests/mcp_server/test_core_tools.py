import json

import pytest
from support.running import call, mcp_client

pytestmark = pytest.mark.anyio


async def test_an_agent_stores_and_recalls(location):
    async with mcp_client("--db", location) as client:
        made = await call(
            client, "create_entry", content="The job queue runs on Redis.", tags=["queue"]
        )
        first = made["entry"]["id"]
        second = (await call(client, "create_entry_minimal", content="Lunch is at noon."))["entry"][
            "id"
        ]
        await call(client, "link_entries", from_entry_id=second, to_entry_id=first)
        await call(client, "update_entry", entry_id=second, tags=["food"])

        result = await client.call_tool(
            "search_entries", {"query": "which queue backend do we use"}
        )
        assert json.loads(result.content[0].text) == result.structured_content
        assert result.structured_content["entries"][0]["id"] == first
        assert (await call(client, "semantic_search", query="midday meal"))["entries"][0][
            "id"
        ] == second
        assert len((await call(client, "get_entry_by_id", entry_id=first))["relationships"]) == 1
        assert (await call(client, "list_tags"))["count"] == 2

        await call(client, "delete_entry", entry_id=second)
        day = made["entry"]["timestamp"][:10]
        assert (await call(client, "search_by_date_range", start_date=day, end_date=day))[
            "count"
        ] == 1
        assert (await call(client, "get_recent_entries"))["count"] == 1


async def test_failures_set_is_error_and_say_what_to_do(path):
    failures = [
        ("search_entries", {"querry": "x"}, "VALIDATION_ERROR", "'query'"),
        ("search_entries", {"query": "x" * 2001}, "VALIDATION_ERROR", "2,000"),
        ("search_entries", {"query": "x", "limit": "ten"}, "VALIDATION_ERROR", "limit"),
        ("create_entry", {}, "VALIDATION_ERROR", "content is required"),
        ("create_entry_minimal", {"content": "x", "tags": []}, "VALIDATION_ERROR", "tags"),
        ("get_entry_by_id", {"entry_id": 41}, "RESOURCE_NOT_FOUND", "41"),
        ("no_such_tool", {}, "RESOURCE_NOT_FOUND", "no_such_tool"),
    ]
    async with mcp_client("--db", path) as client:
        for tool, arguments, code, named in failures:
            result = await client.call_tool(tool, arguments)
            reply = result.structured_content
            assert (result.is_error, reply["success"], reply["code"]) == (True, False, code)
            assert named in reply["error"]
            assert reply["suggestion"]


async def test_schemas_mark_what_is_required_and_list_enums(path):
    async with mcp_client("--db", path) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    schema = tools["create_entry"].input_schema
    assert schema["required"] == ["content"]
    assert "code_fact" in schema["properties"]["entry_type"]["enum"]
    assert tools["search_entries"].annotations.read_only_hint
