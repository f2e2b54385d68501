import pytest

from backstory.agents.transcripts import echo
from backstory.agents.transcripts.echo import is_own_call
from backstory.mcp.tools import TOOLS

OWN_COMMANDS = [
    'backstory search "retry storm"',
    "backstory --db /tmp/j.db --json recent | jq .entries",
    "/home/someone/.local/bin/backstory show 12",
    r'& "C:\Program Files\Python\Scripts\backstory.exe" search retry',
    "uvx backstory search retry",
    "uvx backstory@latest search retry",
    "uvx --from git+https://example.com/backstory backstory brief",
    "uv run --no-sync backstory search retry",
    "pipx run backstory search retry",
    "python3.12 -m backstory search retry",
    ".venv/bin/python -m backstory search retry",
    'BACKSTORY_DB="/tmp/my journal.db" NO_COLOR=1 backstory search retry',
    "env -i timeout 5 .venv/bin/backstory search retry",
    "cd shop && backstory search retry 2>&1 | head",
    "echo note | backstory add -",
    "git status\nbackstory \\\n  search retry",
    'for q in a b; do backstory search "$q"; done',
    'echo "found: $(backstory search retry)"',
    "found=`backstory search retry`",
    "bash -lc 'cd shop; backstory search \"it is\"'",
]
OTHER_COMMANDS = [
    "cd ~/code/backstory && pytest -q",
    "grep -rn backstory src",
    'git commit -m "Make backstory search faster; backstory add too"',
    "cat docs/backstory.md",
    "uv add backstory",
    "uv run mypy src/backstory --strict",
    "python backstory_report.py search",
    "BACKSTORY_DB=/tmp/j.db pytest",
]


@pytest.mark.parametrize("command", OWN_COMMANDS + OTHER_COMMANDS)
def test_a_command_is_ours_only_if_it_runs_backstory(command):
    expected = command in OWN_COMMANDS
    assert is_own_call("Bash", {"command": command}) is expected
    assert is_own_call("exec_command", {"cmd": command}) is expected
    assert is_own_call("shell", {"command": ["bash", "-lc", command]}) is expected


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mcp__backstory__anything_new", {}),
        ("mcp__memory-journal__list_tags", {}),
        ("mcp__notes__search_entries", {}),
        ("mcp_notes_semantic_search", {}),
        ("notes.get_entry_by_id", {}),
        ("search_entries", {}),
        ("ReadMcpResourceTool", {"server": "notes", "uri": "memory://briefing"}),
        ("shell", {"command": ["backstory", "search", "retry"]}),
        ("exec", 'const hits = await tools.mcp__notes__search_entries({query: "retry"})'),
        ("exec", 'await tools.exec_command({cmd: "backstory search retry"})'),
    ],
)
def test_our_tools_are_known_under_any_server_name(tool, arguments):
    assert is_own_call(tool, arguments)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("mcp__github__list_tags", {}),
        ("mcp__cms__search_entries", {"spaceId": "a", "environmentId": "b", "query": "x"}),
        ("mcp__cms__search_entries", {"query": {"content_type": "post"}}),
        ("mcp__github__search_code", {"query": "backstory search"}),
        ("Write", {"file_path": "README.md", "content": "backstory search retry"}),
        ("apply_patch", "*** Begin Patch\n*** Update File: README.md\n backstory search retry"),
    ],
)
def test_other_tools_are_history_even_if_they_mention_ours(tool, arguments):
    assert not is_own_call(tool, arguments)


def test_every_tool_of_the_server_is_listed():
    assert {tool.name for tool in TOOLS} - {
        *echo.TOOLS,
        *echo.ENTRY_TOOLS,
        *echo.COMMON_TOOLS,
    } == set()
