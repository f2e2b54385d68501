"""What `install` writes for each agent: upgrades, the environment, permissions and steps."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from support.running import run_cli
from support.transcripts import Claude

from backstory.agents.agent import Launch, app_folder, program_of
from backstory.agents.catalogue import known_agents
from backstory.install.wiring import describe_wiring, launcher


def saved(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value, indent=2))
    return path


def loaded(path):
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text())


def test_what_the_first_release_wrote_is_upgraded_and_keeps_its_journal(home):
    program, journal = launcher()[0], ["--db", "/old/journal.db"]
    server = {"type": "stdio", "command": program, "args": ["serve", *journal]}
    config = saved(home / ".claude.json", {"mcpServers": {"backstory": server}})
    hooks = {
        event: [{"hooks": [{"type": "command", "command": f"{program} hook {event} --db /old"}]}]
        for event in ("SessionStart", "UserPromptSubmit", "Stop")
    }
    settings = saved(home / ".claude/settings.json", {"hooks": hooks})
    codex = f'[mcp_servers.backstory]\ncommand = "{program}"\nargs = ["serve", "--no-redact"]\n'
    codex = saved(home / ".codex/config.toml", f'{codex}env_vars = ["MINE"]\n\n[tui]\nx = 1\n')
    assert run_cli("install").exit_code == 0
    assert loaded(config)["mcpServers"]["backstory"]["args"][-4:] == [
        "--profile",
        "agent",
        *journal,
    ]
    kinds = {
        e: [g["hooks"][0]["type"] for g in groups]
        for e, groups in loaded(settings)["hooks"].items()
    }
    assert kinds.pop("SessionStart") == ["command"]
    assert list(kinds.values()) == [["mcp_tool"]] * 5
    assert "hook SessionStart --db /old/journal.db" in settings.read_text()
    entry = loaded(codex)["mcp_servers"]["backstory"]
    assert (entry["args"][-1], entry["env_vars"][0]) == ("--no-redact", "MINE")
    assert not any("error" in row for row in describe_wiring())


def test_a_new_agent_and_the_history_join_the_journal_that_the_others_use(home, monkeypatch):
    def journal_of(file):
        return loaded(home / file)["mcpServers"]["backstory"]["args"][3:]

    monkeypatch.chdir(home)
    theirs = ["--db", str(home / "theirs.db")]
    run_cli("install", "claude-code", "codex", *theirs)
    Claude("earlier", home).user("Why integer cents?").save(home / ".claude/projects/a/b.jsonl")
    (home / ".cursor").mkdir()
    assert run_cli("install", "--yes").exit_code == 0
    assert journal_of(".cursor/mcp.json") == theirs
    assert "Why integer" in run_cli("search", "--mode", "fts", "cents", *theirs).stdout
    # Named alone, it is not known to belong with them.
    run_cli("install", "gemini")
    assert journal_of(".gemini/settings.json") == []


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME and a POSIX shell")
def test_an_agent_that_passes_on_nothing_reaches_the_same_journal(home, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "my data"))
    monkeypatch.setenv("BACKSTORY_HOOK_SECONDS", "120")
    run_cli("add", "Store money as integer cents", "--type", "project_decision", "--project", home)
    run_cli("install", "codex", "gemini")
    monkeypatch.delenv("XDG_DATA_HOME")
    run_cli("install")
    bare = {"HOME": str(home), "PATH": os.environ["PATH"]}
    server = loaded(home / ".codex/config.toml")["mcp_servers"]["backstory"]
    recent = subprocess.run([*launcher(), "recent"], env=bare | server["env"], capture_output=True)
    assert b"integer cents" in recent.stdout
    [group] = loaded(home / ".gemini/settings.json")["hooks"]["SessionStart"]
    command = group["hooks"][0]["command"]
    payload = json.dumps({"cwd": str(home)}).encode()
    brief = subprocess.run(command, shell=True, env=bare, input=payload, capture_output=True)
    assert b"integer cents" in brief.stdout


def test_a_password_is_named_and_never_written(home, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "q7Zr2Lm9")
    monkeypatch.setenv("TEAM_AUTHOR", "Élodie")
    run_cli("install", *(agent.name for agent in known_agents()), "--team-db", "postgresql:///team")
    gemini = json.loads((home / ".gemini/settings.json").read_bytes())["mcpServers"]["backstory"]
    assert (gemini["env"]["PGPASSWORD"], gemini["env"]["TEAM_AUTHOR"]) == ("$PGPASSWORD", "Élodie")
    assert b'"PGPASSWORD"' in (home / ".codex/config.toml").read_bytes()
    assert not any(b"q7Zr2Lm9" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_only_reading_is_allowed_and_only_on_request(home):
    original = '{\n  "permissions": {"allow": ["Bash(ls)", "Read"]}\n}\n'
    settings = saved(home / ".claude/settings.json", original)
    policy = home / ".gemini/policies/backstory.toml"
    assert "--allow-reading" in run_cli("install", "claude", "gemini").stdout
    assert "--allow-reading" not in run_cli("install", "--yes", "--no-allow-reading").stdout
    assert (len(loaded(settings)["permissions"]["allow"]), policy.exists()) == (2, False)
    run_cli("install", "--allow-reading")
    [rule] = loaded(policy)["rule"]
    assert "search_entries" in rule["toolName"]
    assert {"create_entry", "update_entry", "delete_entry"}.isdisjoint(rule["toolName"])
    allowed = [f"mcp__backstory__{tool}" for tool in rule["toolName"]]
    assert loaded(settings)["permissions"]["allow"] == ["Bash(ls)", "Read", *allowed]
    assert "--allow-reading" not in run_cli("install").stdout
    run_cli("uninstall")
    assert (settings.read_text(), policy.exists()) == (original, False)


def test_the_user_is_told_of_a_step_when_it_becomes_theirs():
    assert "/hooks" in run_cli("install", "codex").stdout
    assert run_cli("install", "codex", "--json").reply["steps"] == []


def test_others_hooks_keep_their_layout_and_comments(home):
    original = (
        '{"version": 1, "hooks": {\n  "stop": [\n    {"command": "say done"} // mine\n  ]\n}}'
    )
    hooks = saved(home / ".cursor/hooks.json", original)
    run_cli("install")
    assert "// mine" in hooks.read_text()
    assert "hook stop" in hooks.read_text()
    run_cli("uninstall")
    assert hooks.read_text() == original


def test_the_hooks_that_vs_code_and_copilot_share_stay_until_both_are_gone(home):
    hooks = home / ".copilot/hooks/backstory.json"
    run_cli("install", "vscode")
    assert {row["agent"] for row in describe_wiring()} == {"vscode"}
    run_cli("install", "copilot")
    run_cli("uninstall", "vscode")
    assert hooks.exists()
    run_cli("uninstall", "copilot")
    assert not hooks.exists()


def test_a_plugin_of_the_same_name_is_left_alone(home):
    plugin = saved(home / ".config/opencode/plugins/backstory.js", "// My own")
    assert "not Backstory's" in run_cli("install").stderr
    run_cli("uninstall")
    assert plugin.read_text() == "// My own"


@pytest.mark.parametrize("agent", ["pi", "cline", "droid"])
def test_an_agent_is_set_up_seen_by_doctor_and_left_as_it_was(agent, home):
    assert run_cli("install", agent).exit_code == 0
    rows = describe_wiring()
    assert [(row["agent"], row["state"]) for row in rows] == [(agent, "installed")] * 2
    assert run_cli("uninstall").exit_code == 0
    assert not any(os.path.exists(row["path"]) for row in rows)  # noqa: PTH110


def test_droids_hooks_join_the_list_in_force_and_hide_none_of_the_users(home):
    theirs = [{"hooks": [{"type": "command", "command": "say done"}]}]
    files = {
        home / ".factory/settings.json": {"hooks": {"Stop": theirs}},
        home / ".factory/hooks.json": {"SessionStart": theirs},
    }
    general, own = (saved(*file) for file in files.items())
    for _ in range(2):
        assert run_cli("install", "droid").exit_code == 0
        assert {event: len(one) for event, one in loaded(general)["hooks"].items()} == {"Stop": 2}
        counts = {event: len(one) for event, one in loaded(own).items()}
        assert counts == {"SessionStart": 2, "UserPromptSubmit": 1, "PostToolUse": 1}
    run_cli("uninstall", "droid")
    assert {file: loaded(file) for file in files} == files


@pytest.mark.parametrize("shell", ["bash", "powershell", "cmd"])
def test_a_hooks_program_survives_windows_quoting(shell, monkeypatch):
    program = "C:/Users/Ann O'Neil’s $x/backstory.EXE"
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        command = Launch([program], [], {}, [], 10, []).hook_command("Stop", windows_shell=shell)
    assert ("O''Neil’’s" in command) == (shell == "powershell")
    assert program_of(command) == program


@pytest.mark.parametrize("existing", [[], ["usual"], ["packaged", "usual"]], ids=str)
def test_claude_desktop_from_the_store_gets_the_file_that_it_reads(cli, home, existing):
    folders = {
        "packaged": home / "Packages/Claude_1a2b/LocalCache/Roaming/Claude",
        "usual": app_folder("Claude"),
    }
    for name, folder in folders.items():
        folder.mkdir(parents=True)
        if name in existing:
            (folder / "claude_desktop_config.json").write_text("{}")
    cli("install", "claude-desktop", "--no-ingest")
    files = {name: folder / "claude_desktop_config.json" for name, folder in folders.items()}
    written = [
        name for name, file in files.items() if file.exists() and "backstory" in file.read_text()
    ]
    assert written == (existing[:1] or ["packaged"])


def test_hooks_that_were_doubled_on_windows_become_one(cli, home):
    (file := home / ".cursor" / "hooks.json").parent.mkdir()
    hook = {"command": "& 'C:/Python/Scripts/backstory.EXE' 'hook' 'stop'"}
    file.write_text(json.dumps({"version": 1, "hooks": {"stop": [hook, hook]}}))
    cli("install", "cursor", "--no-ingest")
    assert len(json.loads(file.read_text())["hooks"]["stop"]) == 1
