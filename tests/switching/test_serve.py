"""`serve` with memory-journal-mcp's flags and variables."""

import json
import re

import pytest
from support.journals import add, ids
from support.old_files import old_file, sql
from support.running import call, mcp_client, run_cli, run_process

from backstory import Journal
from backstory.cli.old_flags import IGNORED, REFUSED
from backstory.errors import Misconfigured
from backstory.mcp.service import Caller, Service
from backstory.mcp.tool import select_tools
from backstory.mcp.tools import TOOLS

pytestmark = pytest.mark.anyio

_DATES = "start_date end_date"
_GITHUB = "project_number issue_number pr_number workflow_run_id"
OLD_TOOLS = {
    "create_entry": f"""content entry_type tags is_personal significance_type auto_context {_GITHUB}
        project_owner issue_url pr_url pr_status workflow_name workflow_status share_with_team""",
    "create_entry_minimal": "content",
    "get_entry_by_id": "entry_id include_relationships",
    "get_recent_entries": "limit is_personal sort_by",
    "list_tags": "",
    "test_simple": "message",
    "search_entries": f"""query mode limit is_personal {_GITHUB} pr_status tags entry_type {_DATES}
        sort_by include_team""",
    "search_by_date_range": f"""{_DATES} entry_type tags is_personal {_GITHUB} limit sort_by
        include_team""",
    "semantic_search": f"""query entry_id limit similarity_threshold is_personal tags entry_type
        {_DATES} hint_on_empty include_team""",
    "get_vector_index_stats": "",
    "get_statistics": f"group_by {_DATES} project_breakdown",
    "get_cross_project_insights": f"{_DATES} min_entries",
    "link_entries": "from_entry_id to_entry_id relationship_type description",
    "visualize_relationships": "entry_id tags relationship_type depth limit",
    "export_entries": f"format {_DATES} entry_types tags limit",
    "export_markdown": f"output_dir {_DATES} entry_types tags limit",
    "import_markdown": "source_dir dry_run limit",
    "update_entry": "entry_id content entry_type is_personal tags",
    "delete_entry": "entry_id permanent",
    "merge_tags": "source_tag target_tag",
    "rebuild_vector_index": "",
    "add_to_vector_index": "entry_id",
    "backup_journal": "name",
    "list_backups": "",
    "restore_backup": "filename confirm",
    "cleanup_backups": "keep_count",
}


def chosen(rules):
    return {tool.name for tool in select_tools(TOOLS, rules).tools}


def test_every_old_tool_lists_every_old_argument():
    listed = {tool.name: set(tool.schema()["properties"]) for tool in TOOLS}
    for name, arguments in OLD_TOOLS.items():
        assert listed[name] >= set(arguments.split()), name


@pytest.mark.parametrize(("rules", "most"), [("full", 24_000), ("starter", 8_300)])
async def test_the_list_of_tools_is_small(path, rules, most):
    async with mcp_client("--db", path, "--tool-filter", rules) as client:
        listed = await client.list_tools()
    assert {tool.name for tool in listed.tools} == chosen(rules)
    assert len(json.dumps(listed.model_dump(mode="json", by_alias=True, exclude_none=True))) <= most


def test_rules_apply_in_order():
    assert chosen("essential") == set(list(OLD_TOOLS)[:6])
    assert chosen("starter") == chosen("core, search") == chosen("codemode")
    assert chosen("starter") == set(list(OLD_TOOLS)[:10])
    assert chosen("essential,+merge_tags,-core") == {"merge_tags"}
    assert chosen("-admin,+merge_tags") == chosen(None) - chosen("admin") | {"merge_tags"}
    assert chosen("full,-github,-team,-codemode,-team_search") == chosen("")
    assert chosen("readonly,+create_entry,+admin") == chosen("readonly")


@pytest.mark.parametrize(
    ("rules", "said"), [("-delete_entri", "'delete_entry'"), ("core,-core", "no tools")]
)
def test_a_filter_that_cannot_be_meant_is_refused(rules, said):
    with pytest.raises(Misconfigured, match=said):
        chosen(rules)


@pytest.mark.parametrize("is_migrated", [False, True])
async def test_readonly_changes_no_byte(path, is_migrated):
    old_file(path)
    if is_migrated:
        Journal(path).close()
    before = path.read_bytes()
    flags = ("--db", path, "--auto-rebuild-index")
    async with mcp_client(*flags, MEMORY_JOURNAL_MCP_TOOL_FILTER="readonly") as client:
        assert all(tool.annotations.read_only_hint for tool in (await client.list_tools()).tools)
        assert ids(await call(client, "search_entries", query="walrus importer"))[0] == 3
        assert (await call(client, "create_entry", content="New"))["success"] is False
        (health,) = (await client.read_resource("memory://health")).contents
        assert json.loads(health.text)["database"]["entryCount"] == 2
    assert path.read_bytes() == before
    assert not any(log.stat().st_size for log in path.parent.glob("*-wal"))


async def test_its_variables_are_honoured(path, tmp_path):
    with Journal(path) as journal:
        add(journal, "This one loses its vector")
    sql(path, "DELETE FROM embeddings")
    variables = {
        "DB_PATH": str(path),
        "TEAM_DB_PATH": str(tmp_path / "team.db"),
        "TEAM_AUTHOR": "a reviewer",
        "DEFAULT_PROJECT_NUMBER": "7",
        "AUTO_REBUILD_INDEX": "true",
        "ALLOWED_IO_ROOTS": json.dumps([str(tmp_path / "out")]),
    }
    async with mcp_client(**variables) as client:
        reply = await call(client, "create_entry", content="Shared", share_with_team=True)
        assert (reply["entry"]["projectNumber"], reply["author"]) == (7, "a reviewer")
        assert (await call(client, "get_vector_index_stats"))["itemCount"] == 2
        reply = await call(client, "export_markdown", output_dir=str(tmp_path / "out"))
        assert reply["exported_count"] == 2


def test_settings_without_meaning_warn_and_a_file_left_behind_is_named(home):
    before = old_file(home / "memory_journal.db").read_bytes()
    flags = [one for one in IGNORED if one.flag]
    result = run_process("serve", *(f"{f.flag}{'' if f.is_switch else '=1'}" for f in flags))
    assert (result.returncode, result.stdout) == (0, "")
    assert set(re.findall(r"(--\S+) has no meaning", result.stderr)) == {f.flag for f in flags}
    assert f'backstory serve --db "{home.resolve() / "memory_journal.db"}"' in result.stderr
    assert (home / "memory_journal.db").read_bytes() == before


@pytest.mark.parametrize("setting", REFUSED, ids=lambda setting: setting.flag)
def test_access_control_that_is_not_enforced_stops_the_server(path, setting, monkeypatch):
    by_flag = run_cli("serve", "--db", path, setting.flag, *([] if setting.is_switch else ["x"]))
    monkeypatch.setenv(setting.variable, "true")
    by_variable = run_cli("serve", "--db", path)
    assert (by_flag.exit_code, by_variable.exit_code) == (1, 1)
    assert setting.flag in by_flag.stderr
    assert setting.variable in by_variable.stderr
    assert not path.exists()


def test_scopes_stop_a_server_that_has_no_tokens(path, monkeypatch):
    monkeypatch.setenv("MCP_AUTH_SCOPES", "read")
    assert "MCP_AUTH_SCOPES" in run_cli("serve", "--db", path).stderr


def test_tools_touch_files_only_under_the_roots(sqlite_journal, tmp_path):
    root, outside = tmp_path / "root", tmp_path / "root-not"
    root.mkdir()
    outside.mkdir()
    (outside / "note.md").write_text("Not for the agent")
    (root / "door").symlink_to(outside)
    (root / "window.md").symlink_to(outside / "note.md")
    add(sqlite_journal, "A note")
    service = Service(sqlite_journal, TOOLS, [root])

    def code(tool, **arguments):
        return service.call(tool, arguments, Caller()).get("code")

    for place in (outside, root / ".." / outside.name, root / "door", root / "door/new", ""):
        assert code("export_markdown", output_dir=str(place)) == "PERMISSION_DENIED"
        assert code("import_markdown", source_dir=str(place)) == "PERMISSION_DENIED"
    assert code("attach_file", entry_id=1, file_path=str(root / "window.md")) == "PERMISSION_DENIED"
    assert code("export_markdown", output_dir=7) == "VALIDATION_ERROR"
    assert code("export_markdown", output_dir=str(root / "new")) is None
    assert code("export_markdown", output_dir=str(tmp_path / "backups/notes")) is None
    code("import_markdown", source_dir=str(root))
    assert sqlite_journal.statistics()["totalEntries"] == 1
    assert [file.name for file in outside.iterdir()] == ["note.md"]


def test_no_tool_is_pointed_at_the_journal_or_a_backup(sqlite_journal, path, tmp_path):
    service = Service(sqlite_journal, TOOLS, [tmp_path])
    for place in (path, f"{path}-wal", sqlite_journal.backup()["path"]):
        reply = service.call("export_markdown", {"output_dir": str(place)}, Caller())
        assert reply["code"] == "PERMISSION_DENIED"
