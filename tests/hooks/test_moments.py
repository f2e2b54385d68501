"""What is said at a start, a failed command and a touched file, and what a session remembers."""

import json
import threading

import pytest
from support.checkouts import Checkout
from support.journals import add, fill
from support.running import mcp_client
from support.serving import http_server
from support.transcripts import Claude, write

from backstory import Journal
from backstory.hook_files import hooks_folder
from backstory.hooks import command
from backstory.hooks.recall import Recall
from backstory.hooks.served import ServedHooks

DECISION = "Store all money as integer cents, because floats lose pennies in refunds"
BUG = "Payment webhooks are processed twice because the provider retries after five seconds"
QUESTION = "Why are the payment webhooks processed twice?"
BIND = "OSError: [Errno 98] error while attempting to bind on address ('127.0.0.1', {}): address already in use"  # noqa: E501


def decide(journal, text, **fields):
    return add(journal, text, **{"entry_type": "project_decision", "on_conflict": "keep"} | fields)


@pytest.fixture
def fail(hook):
    def run(error, command="make serve", **details):
        call = {"tool_name": "Bash", "tool_input": {"command": command}}
        return hook("PostToolUseFailure", **call, error=f"Exit code 1\n{error}", **details)

    return run


@pytest.fixture
def touch(hook, shop):
    def run(name, **details):
        call = {"tool_name": "Read", "tool_input": {"file_path": str(shop.root / name)}}
        return hook("PostToolUse", **call, **details)

    return run


@pytest.fixture
def read(notes, tmp_path):
    def run(talk):
        notes.ingest_transcripts(talk.save(tmp_path / f"{talk.session}.jsonl"))

    return run


def test_the_brief_is_given_once_and_again_after_compaction(notes, hook):
    decide(notes, DECISION)
    sources = ["startup", "resume", "resume", "compact", "resume"]
    given = [DECISION in hook("SessionStart", source=source) for source in sources]
    assert given == [True, False, False, True, False]


def test_a_memory_is_given_again_after_compaction(notes, hook, ask, tmp_path):
    add(notes, BUG)
    fill(notes, [{"content": f"Chore {n}", "timestamp": "2099-01-01"} for n in range(4)])
    talk = Claude("now")
    transcript = {"transcript_path": str(talk.save(tmp_path / "now.jsonl"))}
    context = ask(QUESTION, **transcript)
    assert BUG in context
    talk.user(context).save(tmp_path / "now.jsonl")
    assert ask(QUESTION, **transcript) == ""
    assert hook("PreCompact", **transcript) == ""
    # No start follows in some agents, so the brief comes with the prompt.
    context = ask(QUESTION, **transcript)
    assert ("Chore" in context, f"> {BUG}" in context) == (True, True)
    assert ask(QUESTION, **transcript) == ""


def test_geminis_compaction_is_read_from_its_transcript(notes, hook, tmp_path):
    decide(notes, DECISION)
    transcript = write(tmp_path / "chat.jsonl", [{"type": "user", "content": "Hello"}])

    def fire(event, **details):
        place = {"transcript_path": str(transcript), "agent": "gemini"}
        return hook(event, hook_event_name=event, **place, **details)

    assert DECISION in fire("SessionStart", source="startup")
    fire("PreCompress", trigger="auto")
    assert fire("BeforeAgent", prompt="go on") == "{}\n"
    write(transcript, [{"type": "user", "content": "<state_snapshot>a</state_snapshot>"}], "a")
    assert DECISION in fire("BeforeAgent", prompt="go on")
    assert fire("BeforeAgent", prompt="go on") == "{}\n"


def test_a_subagent_gets_a_shorter_brief_and_a_context_of_its_own(notes, hook, touch):
    fill(notes, [{"content": f"{n}: {DECISION}", "entry_type": "pattern"} for n in range(40)])
    add(notes, "Finished the refund form")
    parent, child = hook("SessionStart"), hook("SubagentStart", agent_id="a1")
    assert DECISION in child
    assert len(child) < len(parent) / 2
    assert ("refund form" in parent, "refund form" in child) == (True, False)
    assert hook("SubagentStart", agent_id="a2") == child
    decide(notes, "Never raise the size in src/pool.py")
    assert touch("src/pool.py", agent_id="a1") == touch("src/pool.py") != ""


def test_resuming_brings_this_branchs_last_conversation(shop, read, hook, ask, notes):
    add(notes, "Add 100-continue test")
    on_main = {"gitBranch": "main"}
    talk = Claude("a", shop.root).user("Speed up checkout", **on_main)
    read(talk.assistant("Cached the tax table.\n\nNext steps:\n- Index the orders", **on_main))
    talk = Claude("b", shop.root).user("Draw a logo", gitBranch="logo")
    read(talk.user("In red", gitBranch="logo").assistant("It is red.", gitBranch="logo"))
    context = ask("continue where we left off yesterday")
    assert all(text in context for text in ("Cached the tax", "Left to do: Index the orders"))
    assert not any(text in context for text in ("red.", "100-continue"))
    assert "Left to do: Index the orders" in hook("SessionStart", "next")
    assert ask("where were we?", session="next") == ask("where were we?") == ""


def test_a_new_branch_is_told_of_the_newest_conversation_that_a_person_had(shop, read, notes):
    read(Claude("old", shop.root).user("Bisect the leak", gitBranch="HEAD"))
    talk = Claude("new", shop.root).assistant("Hello", gitBranch="feat")
    read(talk.user("Draw a logo", gitBranch="feat"))
    script = {"thread": "job", "role": "user", "content_type": "message", "timestamp": "2099-01-01"}
    fill(notes, [script | {"content": "Grade this", "metadata": {"scripted": True}}])
    shop.git("checkout", "-q", "-b", "fresh")
    brief = notes.brief()
    assert [turn["content"] for turn in brief["lastConversation"]["turns"]] == ["Draw a logo"]
    assert "## Last conversation on feat" in brief["text"]


def test_a_known_error_comes_with_its_date_and_fix_once(shop, read, fail):
    talk = Claude("a", shop.root).user("Start the server")
    talk.tool("Bash", {"command": "make serve"}, BIND.format(8000))
    read(talk.assistant("An old worker holds the port.").assistant("Stopped the old worker."))
    context = fail(f"Traceback (most recent call last):\n{BIND.format(8001)}")
    assert all(text in context for text in ("2026-03-02", "Errno 98", "Stopped the old worker."))
    assert fail(BIND.format(8002)) == ""
    assert fail(BIND.format(8000), session="a") == ""
    assert fail("KeyError: 'currency'", session="b") == fail("", session="b") == ""


def test_source_code_that_holds_a_message_is_no_sighting(shop, read, fail):
    message = "error: the refund exceeds the original charge"
    talk = Claude("a", shop.root).user("Explain refunds")
    talk.tool("Read", {"file_path": str(shop.root / "refund.py")}, f'fail("{message}")')
    read(talk.assistant("Refunds go through the ledger."))
    talk = Claude("b", shop.root).user("Where is it raised?")
    talk.tool("Grep", {"pattern": "exceeds"}, f'refund.py:3: fail("{message}")')
    talk.tool(
        "Bash", {"command": "cd api && grep -rn exceeds ."}, f'refund.py:3: fail("{message}")'
    )
    read(talk.assistant("In the ledger."))
    assert fail(message) == ""


def test_a_merge_conflict_is_no_known_error(shop, read, fail):
    conflict = "CONFLICT (content): Merge conflict in {}\nAutomatic merge failed; fix conflicts"
    talk = (
        Claude("a", shop.root).user("Merge main").call("1", "Bash", {"command": "git merge main"})
    )
    read(talk.result("1", conflict.format("a/b.py"), is_error=True).assistant("Kept both sides."))
    assert fail(conflict.format("src/pool.py")) == ""


def test_a_note_that_quotes_part_of_an_error_is_found(notes, fail):
    note = 'Uploads failed with "checksum differs from the manifest". Compare them in lower case.'
    fill(notes, [note, "We deploy with `release manager` on Fridays."])
    wrapping = "ReleaseManager: [3/7] error:"
    assert note in fail(f"{wrapping} checksum differs from the manifest")
    assert fail(f"{wrapping} manifest is locked", session="b") == ""


def test_without_an_exit_status_only_a_known_failure_counts(shop, read, hook):
    talk = Claude("a", shop.root).user("Start it").call("1", "Bash", {"command": "make serve"})
    read(talk.result("1", BIND.format(1), is_error=True).assistant("Stopped the old worker."))

    def run(output):
        call = {"tool_name": "Bash", "tool_input": {"command": "x"}, "tool_response": output}
        return hook("PostToolUse", hook_event_name="PostToolUse", agent="codex", **call)

    assert run(BIND.format(2) + "\nok" * 20) == "{}\n"
    assert "Stopped" in json.loads(run(BIND.format(2)))["hookSpecificOutput"]["additionalContext"]


def test_a_file_brings_what_stands_about_it_once(location, shop, tmp_path):
    shop.write({"src/pool.py": "size = 90\n"}).commit("Raise the pool to 90")
    shop.git("revert", "--no-edit", "HEAD")
    shop.write({"web/util.py": "", "src/util.py": ""}).commit("Add helpers")
    with Journal(location, folder=shop.root) as journal:
        journal.ingest_git()
        old = decide(journal, "Use threads in src/pool.py")
        decide(journal, "Use processes in pool.py", supersedes=old)
        add(journal, "Never share a socket", entry_type="mistake", files=["src"])
        add(journal, "Tidied src/pool.py today")
        decide(journal, "Keep util.py small")
        decide(journal, "Rewrite src/pool.py", project="example.com/acme/blog")
        hooks = ServedHooks(location, lambda _: journal)

        def touch(file, session="now"):
            call = {"tool_input": {"file_path": str(file)}, "cwd": str(shop.root)}
            return hooks.answer({"hook_event_name": "PostToolUse", "session_id": session, **call})

        context = touch(shop.root / "src/pool.py")
        assert all(text in context for text in ("processes", "socket", "Revert", "pool to 90"))
        assert not any(text in context for text in ("threads", "Tidied", "Rewrite"))
        for file in ("src/pool.py", "web/util.py", tmp_path / "src/pool.py"):
            assert touch(file) == "{}"
        assert "processes" in touch("src/pool.py", "another")


def test_work_that_has_not_landed_says_so(notes, shop, touch):
    shop.git("checkout", "-q", "-b", "bigger")
    shop.write({"src/pool.py": "size = 9\n"}).commit()
    decide(notes, "The size in src/pool.py is nine")
    shop.git("checkout", "-q", "main")
    notes.ingest_git()
    assert "Not in this checkout: unmerged, on the branch bigger." in touch("src/pool.py")


def test_rejected_records_and_files_that_the_agent_loads_are_left_out(notes, shop, ask, hook):
    rejected = "# Use MongoDB for the ledger\n\n## Status\n\nRejected\n\n## Decision\n\n"
    rejected += "We will keep the ledger in MongoDB.\n"
    shop.write({"docs/adr/0001-mongo.md": rejected, "GEMINI.md": f"# Webhooks\n\n{BUG}.\n"})
    shop.commit("Write things down")
    fill(notes, [{"content": "We keep the ledger in MongoDB", "metadata": {"status": "proposed"}}])
    assert "MongoDB" not in hook("SessionStart", "first")
    assert notes.search("will we keep the ledger in MongoDB?")["entries"][0]["confidence"] > 0.75
    assert ask("will we keep the ledger in MongoDB?") == ""
    notes.reindex()
    assert BUG not in ask(QUESTION, agent="gemini")
    assert "GEMINI.md:1" in ask(QUESTION, agent="codex")


def test_a_folder_in_no_repository_is_not_told_of_other_projects(notes, hook, home, tmp_path):
    decide(notes, DECISION)
    (tmp_path / "plain").mkdir()
    for folder in (str(home), str(tmp_path / "plain")):
        assert hook("SessionStart", cwd=folder) == ""
        assert hook("UserPromptSubmit", cwd=folder, prompt=DECISION) == ""


def test_each_moment_can_be_turned_off(notes, cli, hook, ask, fail, touch, monkeypatch):
    decide(notes, f"{BUG}, see src/pool.py. It prints {BIND.format(1)}")
    moments = {
        "start": lambda session: hook("SessionStart", session),
        "prompt": lambda session: ask(QUESTION, session=session),
        "failure": lambda session: fail(BIND.format(2), session=session),
        "file": lambda session: touch("src/pool.py", session=session),
    }
    for off in moments:
        assert cli("hooks", "--on", "all", "--off", off).exit_code == 0
        assert [name for name, fire in moments.items() if not fire(off + name)] == [off]
    monkeypatch.setenv("BACKSTORY_HOOKS_OFF", "Start, prompt")
    assert [name for name, fire in moments.items() if fire(name)] == ["failure"]
    assert "BACKSTORY_HOOKS_OFF" in cli("hooks", "--on", "start").stderr


def test_doctor_counts_hooks_and_forget_leaves_no_trace(notes, cli, ask, monkeypatch, shop):
    entry = add(notes, BUG)
    assert (ask("yes"), ask("Suggest a recipe for lentil soup")) == ("", "")
    release = threading.Event()
    with monkeypatch.context() as stuck:
        stuck.setattr(command, "SECONDS", 0.05)
        stuck.setattr(Recall, "answer", lambda *_: release.wait())
        sent = json.dumps({"session_id": "now", "cwd": str(shop.root), "prompt": QUESTION})
        late = cli("hook", "UserPromptSubmit", stdin=sent)
    release.set()
    assert (late.stdout, "out of time" in late.stderr) == ("", True)
    assert BUG in ask(QUESTION)
    counts = cli("doctor", "--json").reply["hooks"]
    assert (counts["spoke"], counts["silent"], counts["timedOut"]) == (1, 2, 1)
    assert all(text in cli("doctor").stdout for text in (BUG, "confidence", "ran out of time"))

    def kept():
        return "".join(file.read_text() for file in hooks_folder().glob("*/*"))

    assert f"personal:{entry}" in kept()
    assert not any(word in kept() for word in ("webhooks", "lentil", "shop"))
    assert cli("forget", "--containing", "webhooks", "--yes").exit_code == 0
    assert f"personal:{entry}" not in kept()


@pytest.mark.anyio
async def test_the_running_server_answers_through_an_unlisted_tool(notes, path, shop, tmp_path):
    add(notes, BUG)
    elsewhere = Checkout(tmp_path / "farm").root
    options = ("--db", path, "--profile", "agent")
    async with mcp_client(*options, BACKSTORY_HOOK_SECONDS="60") as client:

        async def fire(event, folder=shop.root, **details):
            payload = {"hook_event_name": event, "session_id": "now", "cwd": str(folder)}
            result = await client.call_tool("hook", payload | {"agent_id": ""} | details)
            assert not result.is_error
            return json.loads(result.content[0].text).get("hookSpecificOutput", {})

        assert "hook" not in {tool.name for tool in (await client.list_tools()).tools}
        assert await fire("UserPromptSubmit", elsewhere, prompt=QUESTION) == {}
        assert BUG in (await fire("UserPromptSubmit", prompt=QUESTION))["additionalContext"]
        assert await fire("UserPromptSubmit", prompt=QUESTION) == {}
        assert await fire("Nonsense") == await fire("PostToolUse", tool_input="[") == {}
        transcript = Claude("now", shop.root).user("Paint it green").save(tmp_path / "now.jsonl")
        assert await fire("Stop", transcript_path=str(transcript)) == {}
    assert notes.search("green", mode="fts")["count"] == 1


def test_the_tool_is_not_offered_over_http(path):
    with http_server(path, "--profile", "agent") as server:
        reply = server.call(None, "hook", hook_event_name="SessionStart")
    assert reply["code"] == "RESOURCE_NOT_FOUND"
