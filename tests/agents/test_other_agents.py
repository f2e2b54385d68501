"""The transcripts of Copilot CLI, Qwen Code, Cursor, OpenCode, Aider and SpecStory."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.other_transcripts import (
    ANSWER,
    ASKED,
    ERROR,
    SESSION,
    TIME,
    WRITERS,
    aider,
    copilot,
    cursor,
    opencode,
    opencode_export,
    opencode_messages,
    qwen,
    saved,
    specstory,
)
from support.transcripts import JSON, Claude, Ingested, damaged, read, write

from backstory.agents.catalogue import resume_command
from backstory.errors import InvalidInput


@pytest.fixture
def shop(tmp_path):
    folder = (tmp_path / "my.shop").resolve()
    folder.mkdir()
    return folder


@pytest.mark.parametrize("writer", [*WRITERS, opencode_export])
def test_each_format_is_read_as_what_it_is(writer, shop, home):
    name = writer.__name__.partition("_")[0]
    ingested = read(writer(shop, home))
    asked, call, answer = drafts = ingested.drafts.values()
    assert (ingested.last.files, ingested.last.unknown, ingested.problems) == ({name: 1}, {}, [])
    assert [draft.role for draft in drafts] == ["user", "tool", "assistant"]
    assert (asked.content, answer.content) == (ASKED, ANSWER)
    assert ": make" in call.content
    assert "memory" not in call.content
    assert (ERROR in call.content) is (name != "cursor")
    assert call.metadata.get("failed", False) is (name in ("copilot", "qwen", "opencode"))
    assert {(d.project, d.metadata["agent"]) for d in drafts} == {(str(shop), name)}
    assert name == "aider" or (asked.thread, asked.timestamp) == (SESSION, TIME)


def test_all_are_found_in_their_usual_places_and_read_once(cli, shop, home, monkeypatch):
    subprocess.run(["git", "init"], cwd=shop, check=True, capture_output=True)
    (shop / "src").mkdir()
    monkeypatch.chdir(shop / "src")
    for writer in WRITERS:
        writer(shop, home)
    reply = cli("ingest", "transcripts", "--no-wait", "--json").reply
    assert reply["transcripts"] == {writer.__name__: 1 for writer in WRITERS}
    assert cli("ingest", "transcripts", "--no-wait", "--json").reply["transcripts"] == {}


@pytest.mark.parametrize("writer", [copilot, qwen, cursor, aider, specstory])
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n\n" + data.rstrip(),
        lambda data: data.replace(b"  \n", b"\n"),
    ],
    ids=["bom", "crlf", "blank lines", "trimmed"],
)
def test_a_resaved_file_adds_and_changes_nothing(writer, resave, shop, home):
    file = writer(shop, home)
    clean = {key: draft.content for key, draft in read(file).drafts.items()}
    file.write_bytes(resave(file.read_bytes()))
    assert {key: draft.content for key, draft in read(file).drafts.items()} == clean


@pytest.mark.parametrize("writer", [copilot, qwen, cursor, aider])
def test_a_file_read_as_it_grows_gives_what_one_reading_gives(writer, shop, home):
    file, growing = writer(shop, home), Ingested()
    data = file.read_bytes()
    if writer is aider:
        data += data.replace(b"09:00:00", b"10:00:00")
    for count in range(data.count(b"\n") + 1):
        file.write_bytes(b"".join(data.splitlines(keepends=True)[:count]))
        growing.read(file)
    assert (list(growing.drafts), growing.texts) == (list(read(file).drafts), read(file).texts)


def test_opencode_is_read_from_where_it_was_left_and_a_fork_adds_nothing(shop, home):
    *before, last = opencode_messages()
    streaming = {"type": "text", "text": "It rou", "time": {"start": 1}}
    unfinished = {"info": {"role": "assistant", "time": {}}, "parts": [streaming]}
    ingested = read(opencode(shop, home, [*before, unfinished]))
    assert len(ingested.drafts) == 2
    news = ingested.read(opencode(shop, home)).news
    assert [item.content for item in news if hasattr(item, "content")] == [ANSWER]
    assert len(ingested.read(opencode(shop, home, session="fork")).drafts) == 3
    last["info"]["time"]["created"] += 1
    ingested.read(opencode(shop, home, [last], session="helper", parent=SESSION))
    about = [*ingested.drafts.values()][-1].metadata
    assert about == {"agent": "opencode", "parent_thread": SESSION, "turn": "report"}


def test_a_copilot_subagent_does_not_interrupt_its_parents_call(shop, home):
    task = ("user.message", {"content": "Audit it", "source": "agent-1", "by": "a1"})
    report = ("assistant.message", {"content": "Half to even.", "by": "a1"})
    _, call, task, report, _ = read(copilot(shop, home, task, report)).drafts.values()
    assert ERROR in call.content
    assert (task.thread, report.metadata["turn"]) == (f"{SESSION}/a1", "report")


def test_a_plan_approved_in_qwen_is_prose(shop, home):
    file = qwen(shop, home, "exit_plan_mode", {"plan": "Round last."}, {"output": "User approved."})
    _, plan, _ = read(file).drafts.values()
    assert (plan.content, plan.metadata["turn"]) == ("Round last.", "plan")


def test_an_aider_reply_may_have_headings_and_quotes(shop, home):
    answer = "It rounds.\n\n#### Why\n\n> Floats lose pennies"
    file = aider(shop, home, f"{answer}\n\n> Applied edit to src/cart.py  ")
    *_, reply, edit = read(file).drafts.values()
    assert (reply.content, edit.files) == (answer, ("src/cart.py",))


@pytest.mark.parametrize(
    ("call", "files"),
    [
        ("Tool use: **Read** `./src/cart.py`\n\nResult:\n```\ntotal\n```", ("src/cart.py",)),
        ("<details>\n<summary>Listed the folder</summary>\n</details>", ()),
    ],
)
def test_earlier_specstory_calls_are_not_taken_for_prose(call, files, shop, home):
    _, tool, answer = read(specstory(shop, home, call)).drafts.values()
    assert (tool.role, tool.files, answer.content) == ("tool", files, ANSWER)


@pytest.mark.parametrize("copy_first", [False, True])
def test_specstorys_copy_gives_way_to_the_agents_own_transcript(copy_first, sqlite_journal, shop):
    copy = specstory(shop, None)
    if copy_first:
        assert sqlite_journal.ingest_transcripts(copy, wait=False)["created"] == 3
    Claude(SESSION, shop).user(ASKED).assistant(ANSWER).save(shop / "own.jsonl")
    for _ in range(2):
        sqlite_journal.ingest_transcripts(shop, wait=False)
    found = sqlite_journal.search(content_type="message", project="all")["entries"]
    assert sorted(entry["content"] for entry in found) == [ANSWER, ASKED]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"sessionId": "a", "startTime": TIME, "chatMessages": [{}]})),
        ("a.jsonl", json.dumps({"type": "message", "sessionId": "a", "text": "Hello"})),
        ("a.md", "# Notes\n\n#### Why?\n"),
        ("a.db", "no database"),
    ],
)
def test_no_other_file_passes_for_a_transcript(name, text, sqlite_journal, home):
    with pytest.raises(InvalidInput, match="not a transcript"):
        sqlite_journal.ingest_transcripts(saved(home / name, text))


def test_a_conversation_is_resumed_in_its_own_agent():
    assert resume_command("a-1", {"agent": "codex"}) == "codex resume a-1"
    subagent = {"agent": "claude-code", "parent_thread": "a-1"}
    assert resume_command("a-1/b", subagent) == "claude --resume a-1"
    assert resume_command("a-1", {"agent": "specstory"}) is None
    for thread in ("a; rm -r .", "--yolo", "$(a)", ""):
        assert resume_command(thread, {"agent": "gemini"}) is None


@pytest.mark.parametrize("writer", [copilot, qwen, cursor, opencode_export])
def test_any_value_in_any_place_gives_storable_drafts(writer, shop, home):
    file = writer(shop, home)
    texts = [file.read_text()] if writer is opencode_export else file.read_text().splitlines()
    original = [*map(json.loads, texts)]

    @settings(max_examples=100)
    @given(st.lists(st.tuples(st.integers(0, 500), JSON), min_size=1, max_size=4))
    def check(changes):
        for draft in read(write(file, damaged(original, changes))).drafts.values():
            assert b"\0" not in f"{draft.content}{draft.thread}{draft.metadata}".encode()

    check()
