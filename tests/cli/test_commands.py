import json
import pkgutil
import re
from importlib import import_module

import click
import pytest
from support.running import run_cli, run_process

import backstory.cli


def test_an_entry_goes_through_its_whole_life(cli):
    assert (
        cli("add", "Chose", "Redis.", "--type", "project_decision", "-t", "a,b").stdout
        == "Added #1.\n"
    )
    cli("add", "-", stdin="\ufeffLine one\r\nline two\r\n")
    assert cli("show", 2, "--json").reply["entry"]["content"] == "Line one\nline two"
    assert "#2 references #1" in cli("link", 2, 1).stdout
    assert "Dropped Redis." in cli("edit", 1, "Dropped Redis.", "--tags", "c").stdout
    assert cli("tags", "--json").reply["tags"] == [{"name": "c", "count": 1}]
    assert "**Redis**" in cli("search", "redis").stdout
    assert "Chose Redis." in cli("history", 1).stdout
    cli("delete", 1)
    assert "#1" not in cli("recent").stdout
    cli("undelete", 1)
    assert "#2 references #1" in cli("show", 1).stdout


def test_json_is_the_tools_reply_and_options_go_anywhere(path, sqlite_journal):
    sqlite_journal.add("Build with --no-cache once.", timestamp="2025-01-01")
    expected = sqlite_journal.search("--no-cache", mode="fts")
    before = run_cli("--json", "--db", path, "search", "--mode", "fts", "--", "--no-cache")
    after = run_cli("search", "--db", path, "--json", "--mode=FTS", "--", "--no-cache")
    assert before.reply == after.reply == expected
    assert expected["count"] == 1


@pytest.mark.parametrize(
    ("arguments", "status", "named"),
    [
        (["search", "nothing_here"], 0, "No entry"),
        (["show", "7"], 1, "Entry 7 not found"),
        (["add", ""], 1, "content is empty"),
        (["add", "x", "--type", "diary"], 1, "bug_fix"),
        (["search", "x", "--start-date", "2026-13-45"], 1, "start_date"),
        (["search", "x", "--mode", "psychic"], 2, "hybrid"),
        (["show", "seven"], 2, "integer"),
        (["serach"], 2, "No such command"),
    ],
)
def test_exit_status_and_message(cli, arguments, status, named):
    result = cli(*arguments)
    assert result.exit_code == status
    assert named in result.stderr


def test_a_failure_is_json_too(cli):
    result = cli("show", 7, "--json")
    assert (result.exit_code, result.reply["code"]) == (1, "RESOURCE_NOT_FOUND")


def test_a_conflict_names_the_flags_that_resolve_it(cli):
    cli("add", "We deploy on Tuesdays.", "--type", "pattern")
    result = cli("add", "We deploy on Tuesdays!", "--type", "pattern")
    assert result.exit_code == 1
    assert "--supersedes 1" in result.stderr


def test_escape_sequences_in_entries_never_reach_the_terminal(cli):
    hostile = "red \x1b]0;title\x07\x1b[2J \x9b31m \u202e"
    cli("add", hostile, "--tag", hostile, "--author", hostile)
    for arguments in (
        ["show", 1],
        ["recent"],
        ["search", "red"],
        ["tags"],
        ["history", 1],
        ["show", 1, "--json"],
    ):
        output = cli(*arguments).stdout
        assert "red" in output
        assert not set(output) & set("\x1b\x07\x9b\u202e"), arguments


def test_an_attachment_is_saved_without_overwriting(cli, tmp_path):
    cli("add", "A picture.")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\0")
    cli("attach", 1, tmp_path / "a.png")
    assert cli("attachment", 1, "a.png", "-o", tmp_path / "b.png").exit_code == 0
    assert (tmp_path / "b.png").read_bytes() == b"\x89PNG\0"
    assert cli("attachment", 1, "a.png", "-o", tmp_path / "b.png").exit_code != 0


def test_the_default_journal_is_in_the_data_folder_and_output_is_utf8(home, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    run_process("add", "-", stdin="Café 队列", check=True)
    assert "Café 队列" in run_process("recent").stdout
    assert len(list(home.rglob("journal.db"))) == 1
    assert json.loads(run_process("recent", "--json").stdout)["count"] == 1


def test_help_groups_every_command_by_job_with_the_everyday_ones_first(cli):
    _, _, *sections = cli("--help").stdout.split("\n\n")
    listed = {part.partition(":")[0]: re.findall(r"^  (\S+)  +\S", part, re.M) for part in sections}
    del listed["Options"]
    assert next(iter(listed)) == "Everyday"
    assert {"search", "add", "why"} <= set(listed["Everyday"])
    assert max(map(len, listed.values())) <= 12

    modules = pkgutil.iter_modules(backstory.cli.__path__, "backstory.cli.")
    members = [one for module in modules for one in vars(import_module(module.name)).values()]
    commands = {one for one in members if isinstance(one, click.Command)}
    nested = {sub for one in commands for sub in getattr(one, "commands", {}).values()}
    names = [name for section in listed.values() for name in section]
    assert sorted(names) == sorted(one.name for one in commands - nested)
    assert [name for name in names if cli(name, "--help").exit_code] == []
