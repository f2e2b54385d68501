"""A second profile of an agent is found from a shell that does not name it."""

import shutil

import pytest
from support.running import run_cli
from support.transcripts import Claude, Codex

from backstory.install.wiring import describe_wiring, launcher


def install_in(folder, variable, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(variable, str(folder))
        assert run_cli("install", *arguments, "--no-ingest").exit_code == 0


def read_by(*options):
    return run_cli(*options, "ingest", "transcripts", "--no-wait", "--json").reply["transcripts"]


@pytest.mark.parametrize(
    ("agent", "variable", "talk", "place"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", Claude, "projects/shop"),
        ("codex", "CODEX_HOME", Codex, "sessions"),
    ],
)
def test_ingest_doctor_and_uninstall_see_every_profile(agent, variable, talk, place, home):
    run_cli("install", agent, "--no-ingest")
    for name in ("work", "own", "work"):
        install_in(home / name, variable, agent)
        talk(name).user(f"Hello from {name}").save(home / name / place / "a.jsonl")
    assert read_by() == {agent: 2}
    rows = describe_wiring()
    assert [row["state"] for row in rows] == ["installed"] * 6
    assert len({row["path"] for row in rows}) == 6
    shutil.rmtree(home / "own")
    assert run_cli("uninstall").exit_code == 0
    assert not [file for file in (home / "work").glob("*") if file.suffix in (".json", ".toml")]
    assert not (home / "own").exists()
    assert {row["state"] for row in describe_wiring()} == {"not installed"}


def test_a_profile_with_a_journal_of_its_own_is_kept_apart(home, monkeypatch):
    own = ("--db", str(home / "work.db"))
    run_cli("install", "claude-code", "--no-ingest")
    install_in(home / "work", "CLAUDE_CONFIG_DIR", "claude-code", *own)
    Claude("work").user("Hello").save(home / "work/projects/shop/a.jsonl")
    assert read_by() == {}
    Claude("home").user("Hello").save(home / ".claude/projects/shop/a.jsonl")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "work"))
    assert read_by(*own) == {"claude-code": 1}


def test_doctor_says_which_profile_to_install_again(home):
    install_in(home / "work", "CODEX_HOME", "codex")
    config = home / "work/config.toml"
    config.write_text(config.read_text().replace(launcher()[0], "/gone/backstory"))
    assert describe_wiring()[0]["error"].endswith(f"with CODEX_HOME={home / 'work'}")


def test_a_dry_run_remembers_nothing(home):
    install_in(home / "work", "CODEX_HOME", "codex", "--dry-run")
    Codex().user("Hello").save(home / "work/sessions/a.jsonl")
    assert read_by() == {}
