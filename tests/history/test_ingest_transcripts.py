import json
import subprocess
from pathlib import Path

import pytest
from support.journals import texts
from support.transcripts import AGENTS, Claude, Codex, Gemini

from backstory.agents.transcripts import reading
from backstory.errors import InvalidInput, NotFound

each_agent = pytest.mark.parametrize("agent", AGENTS)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "project" / "chats" / "talk.jsonl"


def ingest(journal, path=None, **options):
    return journal.ingest_transcripts(path, wait=False, **options)


def stored(journal, **filters):
    kinds = ("message", "tool")
    found = (journal.search(content_type=kind, limit=500, full=True, **filters) for kind in kinds)
    return sorted(text for reply in found for text in texts(reply))


def test_the_usual_folders_are_read_by_default(cli, sqlite_journal, home, monkeypatch):
    assert "No transcripts" in cli("ingest", "transcripts").stderr
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    Claude().user("to Claude").save(home / ".claude/projects/-code-shop/a.jsonl")
    Codex().user("to Codex").save(home / "elsewhere/sessions/2026/03/02/rollout-a.jsonl")
    Codex("old").user("archived").save(home / "elsewhere/archived_sessions/rollout-b.jsonl")
    Gemini().user("to Gemini").add("hologram", "").save(home / ".gemini/tmp/shop/chats/a.jsonl")
    result = cli("ingest", "transcripts", "--no-wait")
    assert result.stdout.splitlines() == [
        "Transcripts read: 1 claude-code, 2 codex, 1 gemini.",
        "4 added.",
        "Records of unknown kinds, skipped: 1 hologram.",
    ]
    assert stored(sqlite_journal) == ["archived", "to Claude", "to Codex", "to Gemini"]


@each_agent
def test_our_own_calls_results_and_context_never_come_back(agent, journal, file):
    query = "why does the ledger drift"
    talk = (
        agent()
        .user("Find the rounding bug")
        .tool("mcp__notes__search_entries", {"query": query}, f"No entries for {query}")
        .tool("Bash", {"command": f"cd shop && uvx backstory search '{query}' | head"}, query)
        .tool("Bash", {"command": "./recall.sh"}, json.dumps(journal.search(query) | {"q": query}))
        .user(f"<backstory-memory>\n#4 {query}\n</backstory-memory>\nCarry on")
        .user(f"Go ahead\n<backstory-memory>\n#4 {query}, cut sh")
        .tool("Bash", {"command": "pytest"}, "1 passed")
    )
    assert journal.ingest_transcripts(talk.save(file))["ownCalls"] == 3
    kept = ["Bash: pytest\n\n1 passed", "Carry on", "Find the rounding bug", "Go ahead"]
    assert stored(journal) == kept
    assert not any("ledger" in text for text in texts(journal.search(query)))


@pytest.mark.parametrize("agent", [Claude, Codex])
def test_a_result_of_ours_is_left_out_however_late_it_comes(agent, journal, file):
    talk = agent().call("late", "mcp__backstory__get_entry_by_id", {"entry_id": 4}).user("Hurry")
    ingest(journal, talk.save(file))
    ingest(journal, talk.result("late", "The ledger drifts").save(file))
    assert stored(journal) == ["Hurry"]


def test_a_result_that_comes_in_a_later_pass_joins_its_call(journal, file):
    talk = Claude().call("slow", "Bash", {"command": "make"})
    ingest(journal, talk.save(file))
    ingest(journal, talk.result("slow", "Error 2").save(file))
    assert stored(journal) == ["Bash: make\n\nError 2"]


def test_a_fork_changes_nothing_that_is_stored(journal, file):
    talk = Claude().user("Fix the cart").assistant("Fixed.")
    ingest(journal, talk.save(file))
    talk.records = [record | {"sessionId": "fork"} for record in talk.records]
    reply = ingest(journal, talk.save(file.with_name("fork.jsonl")))
    assert (reply["created"], reply["updated"], reply["skipped"]) == (0, 0, 2)
    assert stored(journal, thread="session-1") == ["Fix the cart", "Fixed."]


@each_agent
@pytest.mark.parametrize("permanent", [False, True])
def test_entries_outlive_the_file_and_a_deleted_one_never_returns(agent, permanent, journal, file):
    ingest(journal, agent().user("Something private").assistant("Noted.").save(file))
    journal.delete(journal.search("private", mode="fts")["entries"][0]["id"], permanent=permanent)
    file.rename(file.with_name("moved.jsonl"))
    assert ingest(journal, file.parent)["created"] == 0
    file.with_name("moved.jsonl").unlink()
    ingest(journal, file.parent)
    assert stored(journal) == ["Noted."]


def test_no_secret_reaches_the_disk(sqlite_journal, path, file):
    noise = "q7Zr2Lm9Xw4Tb8Kc1Vn6Hd3Jf5Gs0PyAe2Ui"
    token = "gh" + "p_" + noise
    talk = Claude().user(f"Use {token}").call("open", "Bash", {"command": f"login {token}"})
    talk.tool("Bash", {"command": "env"}, "," * 985 + f"\x1b[1m{token}" + "," * 9000)
    talk.tool("Bash", {"command": "env"}, f"DB_PASSWORD={noise}")
    assert ingest(sqlite_journal, talk.save(file))["redacted"] == ["github_token", "password"]
    for written in path.parent.glob("journal.db*"):
        assert noise[:8].lower().encode() not in written.read_bytes().lower()


def test_tool_output_is_found_by_its_words_but_not_embedded(journal, file):
    talk = Claude().user("The build is broken").tool("Bash", {"command": "make"}, "E_LINK_42 here")
    assert journal.ingest_transcripts(talk.save(file))["vectorsIndexed"] == 1
    assert texts(journal.search("E_LINK_42")) == ["Bash: make\n\nE_LINK_42 here"]


@pytest.fixture
def shop(tmp_path):
    folder = tmp_path / "code" / "shop"
    (folder / "src").mkdir(parents=True)
    for command in ("init", "remote add origin git@example.com:acme/shop.git"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@each_agent
@pytest.mark.parametrize(
    ("where", "named"), [("src", "cart.py"), (".claude/worktrees/gone", "src/cart.py")]
)
def test_a_conversation_belongs_to_its_repository(agent, where, named, journal, shop, file):
    talk = agent(folder=shop / where).tool("edit", {"file_path": named}, "ok").assistant("Edited.")
    ingest(journal, talk.save(file))
    ingest(journal, Claude("other", shop.parent).user("Elsewhere").save(file.with_name("b.jsonl")))
    expected = ["Edited.", f"edit: {named}\n\nok"]
    assert stored(journal, project="example.com/acme/shop") == expected
    assert stored(journal, file="src/cart.py") == expected


@pytest.mark.parametrize(
    "name", ["shop", "acme/shop", "https://example.com/acme/shop.git", "{}/.."]
)
def test_an_exclusion_is_remembered_listed_and_lifted(name, cli, sqlite_journal, shop, file):
    name = name.format(shop)
    Claude("a", shop / "src").user("Confidential").save(file)
    Claude("b", "/code/workshop").user("Ordinary").save(file.with_name("b.jsonl"))
    result = cli("ingest", "transcripts", file.parent, "--exclude", name, "--no-wait")
    assert "excluded projects, skipped: 1" in result.stdout
    Claude("c", shop).user("Confidential too").save(file.with_name("c.jsonl"))
    ingest(sqlite_journal, file.parent)
    assert stored(sqlite_journal) == ["Ordinary"]
    assert len(cli("ingest", "exclude", "--json").reply["excluded"]) == 1
    assert cli("ingest", "exclude", "--remove", name).stdout == "No project is excluded.\n"
    assert cli("ingest", "exclude", "--remove", name).exit_code == 1
    assert ingest(sqlite_journal, file.parent)["created"] == 2


def test_passes_with_no_time_to_spare_still_read_everything(journal, file, monkeypatch):
    monkeypatch.setattr(reading, "_STRETCH_BYTES", 1)
    Claude("a").user("one").user("two").user("three").save(file)
    Claude("b").user("four").save(file.with_name("b.jsonl"))
    replies = [ingest(journal, file.parent, time_limit=0) for _ in range(8)]
    assert [reply["more"] for reply in replies] == [True] * 5 + [False] * 3
    assert sum(reply["created"] for reply in replies) == 4
    assert sum(reply["skipped"] for reply in replies) == 0


def test_a_damaged_line_is_reported_once_and_is_no_failure(cli, file):
    Claude().user("kept").save(file)
    file.write_text('{"type": "us\n' + file.read_text())
    result = cli("ingest", "transcripts", file, "--no-wait")
    assert (result.exit_code, "line 1: Not valid JSON" in result.stderr) == (0, True)
    assert cli("ingest", "transcripts", file, "--no-wait").stderr == ""


def test_a_file_that_is_no_transcript_is_refused_by_name_and_passed_over_in_a_folder(journal):
    rows = Path("rows.jsonl")
    rows.write_text('{"content": "a note"}\n')
    reply = ingest(journal, ".")
    assert (reply["success"], reply["otherFiles"]) == (True, 1)
    with pytest.raises(InvalidInput, match="not a transcript"):
        ingest(journal, rows)
    with pytest.raises(NotFound):
        ingest(journal, "missing.jsonl")
    rows.write_text("")
    assert "No transcripts" in ingest(journal, rows)["hint"]


@pytest.mark.parametrize("folder", ["/a\0b", "/" + "x" * 900, "C:\\code\\shop", "/\ud800", "\n"])
def test_any_working_folder_will_do(folder, journal, file):
    assert ingest(journal, Claude(folder=folder).user("hello").save(file))["created"] == 1


def test_every_sample_transcript_is_read(sqlite_journal, shared):
    folder = shared / "data" / "transcripts"
    samples = [path for path in folder.rglob("*.json*") if ".meta" not in path.name]
    reply = ingest(sqlite_journal, folder)
    assert (sum(reply["transcripts"].values()), reply["errors"]) == (len(samples), [])
    threads = sqlite_journal.search(content_type="message", limit=500)["entries"]
    assert len({entry["thread"] for entry in threads}) == len(samples)


def test_the_recall_set_finds_the_original_turn_and_not_its_echo(sqlite_journal):
    recall_set = Path(__file__).parents[1] / "recall_set"
    sqlite_journal.ingest_transcripts(recall_set / "transcripts")
    for line in (recall_set / "queries-echo.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        found = sqlite_journal.search(case["query"], full=True)
        assert found["entries"][0]["sourceId"] in case["relevant"]
        assert not any(case["query"] in text for text in texts(found))
