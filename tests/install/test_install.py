import codecs
import json
import os
import shlex
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.running import run_cli
from support.transcripts import Claude

from backstory.agents.catalogue import known_agents
from backstory.install import json_editing
from backstory.install.wiring import describe_wiring, launcher

NAMES = [agent.name for agent in known_agents()]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="POSIX links and permissions")

JSONC = """// My servers
{
\t"servers": {
\t\t/* "backstory": {} */
\t\t"döcs": {"url": "https://example.com/a//b", "note": "}, /* */"}, // keep
\t},
\t"inputs": [],
}
"""
TOML = '# Mine\nmodel = "o"  # fast\n\n[mcp_servers.docs]\ncommand = "dôcs"\n\n[tui]\ntheme = "x"\n'


def agent_named(name):
    return next(agent for agent in known_agents() if agent.name == name)


def saved(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def servers(name):
    agent = agent_named(name)
    text = agent.settings().config.read_text("utf-8-sig")
    is_toml = agent.settings().syntax == "toml"
    values = tomllib.loads(text) if is_toml else json_editing.parse(text, with_comments=True)
    return values[agent.settings().servers_key]


def files_in(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def states():
    return [row["state"] for row in describe_wiring()]


@pytest.mark.parametrize("name", NAMES)
def test_install_is_idempotent_and_uninstall_undoes_it(name, home):
    assert run_cli("install", name).exit_code == 0
    entry = servers(name)["backstory"]
    command = entry["command"] if name == "opencode" else [entry["command"], *entry["args"]]
    assert command == [*launcher(), "serve", "--profile", "agent"]
    assert set(states()) == {"installed"}
    written = files_in(home)
    assert "already has" in run_cli("install", name).stdout
    assert files_in(home) == written
    assert run_cli("uninstall").exit_code == 0
    assert files_in(home).keys() == {path for path in files_in(home) if path.suffix == ".bak"}


def test_only_agents_that_are_there_are_wired(home):
    assert "claude-code" in run_cli("install").stderr
    (home / ".cursor").mkdir()
    changes = run_cli("install", "--json").reply["changes"]
    assert [change["path"] for change in changes] == [
        str(home / ".cursor" / name) for name in ("mcp.json", "hooks.json")
    ]
    assert run_cli("install", "emacs").exit_code == 2
    assert run_cli("install", "Gemini CLI", "VS-Code", "claude").exit_code == 0


def test_moved_settings_folders_are_followed(home, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.setenv(variable, str(home / "moved"))
    run_cli("install", "claude-code", "codex", "gemini")
    expected = (
        ".claude.json",
        "settings.json",
        "config.toml",
        "hooks.json",
        ".gemini/settings.json",
    )
    written = {file for file in files_in(home) if file.name != "profiles.json"}
    assert written == {home / "moved" / name for name in expected}


def test_a_dry_run_shows_the_change_and_makes_none(home):
    result = run_cli("install", "--dry-run", "--yes", *NAMES)
    assert "would add" in result.stdout
    assert "[mcp_servers.backstory]" in result.stdout
    assert list(home.iterdir()) == []
    run_cli("install", *NAMES)
    written = files_in(home)
    assert "would remove" in run_cli("uninstall", "--dry-run").stdout
    assert files_in(home) == written


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("vscode", JSONC),
        ("codex", TOML),
        ("codex", 'model = "o"\n'),
        ("cursor", '{"mcpServers":{"a":{"command":"a"}},"n":1.50}'),
        ("gemini", '{\n    "theme": "dark" // mine\n}\n'),
    ],
)
def test_files_come_back_byte_for_byte(name, text, line_end, mark):
    original = mark + text.replace("\n", line_end).encode()
    config = saved(agent_named(name).settings().config, original)
    change, _ = run_cli("install", name, "--json").reply["changes"]
    assert "backstory" in servers(name)
    assert config.with_name(os.path.split(change["backup"])[1]).read_bytes() == original
    written = config.read_bytes()
    assert written.startswith(mark)
    assert written.count(b"\r") == (written.count(b"\n") if b"\r" in original else 0)
    run_cli("uninstall", name)
    assert config.read_bytes() == original


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("vscode", ""),
        ("vscode", "// nothing yet"),
        ("vscode", '{"servers": { // none\n}}'),
        ("codex", 'mcp_servers = { docs = { command = "d" } }'),
        ("codex", 'mcp_servers.docs.command = "d"\nmodel = "o"\n'),
        ("codex", '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "b"'),
    ],
)
def test_unusual_layouts_are_wired(name, text):
    saved(agent_named(name).settings().config, text)
    assert run_cli("install", name).exit_code == 0
    assert servers(name)["backstory"]["args"][-1] == "agent"
    assert run_cli("uninstall", name).exit_code == 0
    assert set(states()) == {"not installed"}


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("cursor", b'{\n"mcpServers": {', "line 2"),
        ("cursor", b"[]", "not an object"),
        ("cursor", b'{"mcpServers": null}', "mcpServers is not an object"),
        ("cursor", b"[" * 100_000, "not valid JSON"),
        ("cursor", b"/* " * 100_000, "not valid JSON"),
        ("cursor", "{}".encode("utf-16"), "UTF-8"),
        ("cursor", b'{"mcpServers": {"backstory": {"url": "x"}}}', "remote server"),
        ("claude-desktop", b"{} // not allowed here", "not valid JSON"),
        ("codex", b"model = ", "not valid TOML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_is_left_alone_with_the_snippet(name, data, cause):
    config = saved(agent_named(name).settings().config, data)
    result = run_cli("install", name, "gemini")
    assert result.exit_code == 1
    assert cause in result.stderr
    assert '"serve"' in result.stdout
    assert "backstory" in servers("gemini")
    run_cli("uninstall", name)
    assert files_in(config.parent)[config] == data


def test_other_hooks_and_additions_to_our_entry_survive(home):
    theirs = {"type": "command", "command": "notify backstory-hook done"}
    original = {"model": "opus", "hooks": {"Stop": [{"matcher": "", "hooks": [theirs]}]}}
    settings = saved(home / ".claude/settings.json", json.dumps(original, indent=2))
    old = {"command": "/gone/backstory", "args": ["serve"], "env": {"A": "1"}}
    saved(home / ".claude.json", json.dumps({"mcpServers": {"backstory": old}}))
    assert states() == ["broken", "not installed"]
    run_cli("install")
    run_cli("--db", "my journal.db", "install", "--team-db", "postgresql://db.example/team")
    options = ["--db", str(home / "my journal.db"), "--team-db", "postgresql://db.example/team"]
    assert servers("claude-code")["backstory"]["args"][-4:] == options
    assert servers("claude-code")["backstory"]["env"]["A"] == "1"
    first, ours = json.loads(settings.read_text())["hooks"]["Stop"]
    assert first["hooks"] == [theirs]
    assert (ours["hooks"][0]["type"], ours["hooks"][0]["tool"]) == ("mcp_tool", "hook")
    (start,) = json.loads(settings.read_text())["hooks"]["SessionStart"]
    words = [*launcher(), "hook", "SessionStart", *options]
    assert shlex.split(start["hooks"][0]["command"])[-len(words) :] == words
    run_cli("uninstall")
    assert settings.read_text() == json.dumps(original, indent=2)


@posix_only
def test_links_and_permissions_are_kept_and_backups_are_private(home):
    real = saved(home / "dotfiles/mcp.json", "{}")
    real.chmod(0o640)
    link = home / ".cursor/mcp.json"
    link.parent.mkdir()
    link.symlink_to(real)
    run_cli("install")
    assert link.is_symlink()
    assert "backstory" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640
    assert list(real.parent.iterdir()) == [real]
    assert [backup.stat().st_mode & 0o777 for backup in link.parent.glob("*.bak")] == [0o600]


def test_a_write_that_fails_leaves_the_file_whole(home, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    config = saved(home / ".cursor/mcp.json", '{"a": 1}')
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in run_cli("install").stderr
    assert config.read_text() == '{"a": 1}'
    assert {path.suffix for path in config.parent.iterdir()} == {".json", ".bak"}


def test_history_is_read_only_on_request(home, cli, path):
    Claude().user("Why is checkout slow?").save(home / ".claude/projects/shop/session-1.jsonl")
    assert "backstory ingest" in cli("install").stderr
    cli("install", "--yes", "--no-ingest")
    assert not path.exists()
    assert "Transcripts: 1 added." in cli("install", "--yes").stdout


_values = st.recursive(
    st.none() | st.integers() | st.text('a"\\/*,}é', max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=6,
)


@given(
    st.dictionaries(st.sampled_from("abcd"), _values),
    st.sampled_from("abcd"),
    _values,
    st.sampled_from(["", " ", "\n", " // x,}\n", "/* , */"]),
    st.sampled_from(["", ","]),
)
def test_an_edit_changes_one_member_whatever_the_layout(members, name, value, gap, comma):
    listed = f"{gap},{gap}".join(f'"{k}"{gap}:{json.dumps(v)}' for k, v in members.items())
    text = json_editing.put(f"{{{gap}{listed}{comma * bool(members)}{gap}}}", [name], value)
    assert json_editing.parse(text, with_comments=True) == members | {name: value}
    members.pop(name, None)
    assert json_editing.parse(json_editing.drop(text, [name]), with_comments=True) == members


@given(
    st.lists(_values, max_size=3),
    st.lists(_values, max_size=3),
    st.sampled_from(["", " ", "\n", " // x,]\n"]),
)
def test_a_list_becomes_any_other(old, new, gap):
    items = f",{gap}".join(map(json.dumps, old))
    text = f'{{"a": [{gap}{items}{gap}]}}'
    for wanted in (new, [*old[1:], *new]):
        edited = json_editing.put(text, ["a"], wanted)
        assert json_editing.parse(edited, with_comments=True) == {"a": wanted}
