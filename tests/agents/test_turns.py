"""Who said what, and in which thread: plans, subagents, and the text that programs add."""

import json

import pytest
from support.transcripts import Claude, Codex, Gemini, Ingested, read

ESSAY = "\n".join(f"Step {number} is needed for a reason of its own." for number in range(100))
LAUNCHED = "Async agent launched successfully.\nagentId: a1 (internal ID - do not mention to user.)"
NOTIFICATION = (
    "<task-notification>\n<task-id>a1</task-id>\n<status>completed</status>\n"
    f"<result>{ESSAY}</result>\n</task-notification>\nFull transcript available at: /tmp/a1.output"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop" / "chats" / "session-1.jsonl"


def turns(ingested):
    return [(d.role, d.metadata.get("turn"), d.content) for d in ingested.drafts.values()]


@pytest.mark.parametrize(
    ("given", "output"),
    [
        ({"plan": ESSAY}, "User has approved your plan. You can now start coding."),
        ({}, f"User has approved your plan.\n\n## Approved Plan:\n{ESSAY}"),
        ({"plan": "A draft"}, f"Approved.\n\n## Approved Plan (edited by user):\n{ESSAY}"),
    ],
    ids=["given", "from its file", "edited"],
)
def test_an_approved_plan_is_whole_prose(given, output, path):
    ingested = read(Claude().tool("ExitPlanMode", given, output).save(path))
    assert turns(ingested) == [("assistant", "plan", ESSAY)]
    assert [draft.content_type for draft in ingested.drafts.values()] == ["message"]


def test_a_rejected_plan_is_neither_prose_nor_a_failed_command(path):
    talk = (
        Claude().call("a", "ExitPlanMode", {"plan": ESSAY}).call("b", "Bash", {"command": "rm a"})
    )
    for call_id in "ab":
        talk.result(call_id, "The user doesn't want to proceed with this tool use.", is_error=True)
    drafts = read(talk.save(path)).drafts.values()
    assert [(d.role, d.metadata) for d in drafts] == [("tool", {"agent": "claude-code"})] * 2


def test_a_plan_carried_into_a_new_session_is_no_prompt(path):
    after = "If you need specific details from before exiting plan mode, read it at: /a.jsonl"
    talk = Claude().user(f"Implement the following plan:\n\n{ESSAY}\n\n\n{after}")
    assert turns(read(talk.save(path))) == [("assistant", "plan", ESSAY)]


def delegating(way):
    talk, task = Claude().user("Audit it"), {"prompt": "Look at rounding"}
    if way == "in the background":
        return talk.tool("Agent", task, LAUNCHED).user(NOTIFICATION)
    return talk.tool("Task", task, f"{ESSAY}\nagentId: a1 (for resuming)\n<usage>ms: 1</usage>")


each_way = pytest.mark.parametrize("way", ["waiting", "in the background"])


@each_way
def test_a_report_is_taken_from_the_parent_if_the_subagent_left_no_file(way, path):
    ingested = read(delegating(way).save(path))
    spoken = [turn for turn in turns(ingested) if turn[0] != "tool"]
    assert spoken == [("user", None, "Audit it"), ("assistant", "report", ESSAY)]
    assert not any("agentId" in text for text in ingested.texts)


@each_way
def test_a_subagent_has_its_own_thread_and_reports_once(way, path):
    delegating(way).save(path)
    helper = Claude("helper").user("Look at rounding").assistant("Looking.")
    helper.tool("Bash", {"command": "ls"}, "a.py").assistant(ESSAY)
    whole = [record | {"sessionId": "session-1", "agentId": "a1"} for record in helper.records]
    ingested = Ingested()
    for count in range(1, len(whole) + 1):
        helper.records = whole[:count]
        helper.save(path.with_suffix("") / "subagents" / "agent-a1.jsonl")
        ingested.read(path)
    own = [draft for draft in ingested.drafts.values() if draft.thread == "session-1/a1"]
    assert [draft.metadata.get("turn") for draft in own] == [None, None, None, "report"]
    assert {draft.metadata["parent_thread"] for draft in own} == {"session-1"}
    assert ingested.texts.count(ESSAY) == 1


def test_a_codex_subagent_has_only_its_own_turns(path):
    parent = Codex().user("Audit it").assistant("Delegating.")
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "session-1"}}}
    helper = Codex("helper", source=source, subagent_history_start_ordinal=len(parent.records) + 1)
    helper.records += parent.records
    helper.assistant("Half to even.")
    helper.records = [record | {"ordinal": at} for at, record in enumerate(helper.records)]
    [draft] = read(helper.save(path)).drafts.values()
    assert (draft.thread, draft.content) == ("helper", "Half to even.")
    assert draft.metadata == {"agent": "codex", "parent_thread": "session-1", "turn": "report"}


def test_a_gemini_subagent_has_a_task_and_a_report(path):
    helper = Gemini("helper").user("<loaded_context>\nBe brief\n</loaded_context>\nAudit it")
    helper.records[0]["kind"] = "subagent"
    helper.tool("complete_task", {"result": {"response": ESSAY}}, "Output submitted.")
    helper.records[-1]["toolCalls"][0]["status"] = "success"
    ingested = read(helper.save(path.with_suffix("") / "helper.jsonl"))
    assert turns(ingested) == [("user", None, "Audit it"), ("assistant", "report", ESSAY)]
    assert {draft.metadata["parent_thread"] for draft in ingested.drafts.values()} == {"session-1"}


@pytest.mark.parametrize(
    "talk",
    [
        Claude().user(
            "<task-notification>\n</task-notification>\nFull transcript available at: /a"
        ),
        Claude().user("Stop hook feedback:\nRun the tests"),
        Claude().user('<teammate-message teammate_id="a">Done</teammate-message>'),
        Claude().user("Time to check the build", promptSource="system"),
        Codex(source={"subagent": {"other": "guardian"}}).user("Judge this").assistant("Allow"),
        Gemini().user("<loaded_context>Be brief</loaded_context>").user("System: Please continue."),
    ],
    ids=range(6),
)
def test_what_a_program_says_is_no_prompt(talk, path):
    assert read(talk.save(path)).texts == []


def test_an_editors_context_is_not_part_of_a_codex_prompt(path):
    prompt = (
        "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nWhy?"
    )
    assert read(Codex().user(prompt).save(path)).texts == ["Why?"]


def test_turns_that_gemini_keeps_when_it_compacts_are_stored_once(path):
    talk, ingested = Gemini().user("Shipping?").assistant("Flat rate."), Ingested()
    old = [record["id"] for record in talk.records[1:]]
    talk.user("<state_snapshot>Shipping</state_snapshot>")
    talk.assistant("Got it. Thanks for the additional context!").user("Shipping?")
    ingested.read(talk.save(path))
    talk.assistant("Flat rate.").records.append({"$patch": {"removeIds": old}})
    ingested.read(talk.user("Shipping?").save(path))
    assert ingested.texts == ["Shipping?", "Flat rate.", "Shipping?"]


def test_what_a_codex_script_does_is_read_step_by_step(path):
    error = 'Traceback\nKeyError: "currency"'
    run = {"type": "CommandExecution", "command": ["/bin/bash", "-lc", "make"], "exit_code": 2}
    edit = {"type": "FileChange", "changes": {"/code/shop/src/tax.py": {"content": "RATE = 2"}}}
    search = {"type": "McpToolCall", "server": "backstory", "tool": "search_entries"}
    talk = Codex().script(
        "...", {"output": error}, search, run | {"aggregated_output": error}, edit
    )
    failed, patch = read(talk.save(path)).drafts.values()
    assert (failed.content, failed.metadata["failed"]) == (f"exec_command: make\n\n{error}", True)
    assert (patch.files, "failed" in patch.metadata) == (("src/tax.py",), False)


@pytest.mark.parametrize("status", [0, 3])
def test_a_command_is_marked_failed_where_the_transcript_says_so(status, path):
    make = {"command": "make"}
    talks = [
        Claude().call("a", "Bash", make).result("a", "No rule", is_error=bool(status)),
        Codex().tool("shell", make, json.dumps({"output": "", "metadata": {"exit_code": status}})),
        Codex().tool(
            "exec_command", {"cmd": "make"}, f"Process exited with code {status}\nOutput:"
        ),
        Gemini().tool("run_shell_command", make, f"Output: No rule\nExit Code: {status}"),
    ]
    for talk in talks:
        [draft] = read(talk.save(path)).drafts.values()
        assert draft.metadata.get("failed", False) is bool(status)


def test_a_turn_has_the_branch_of_its_time(path):
    talk = (
        Claude().user("a", gitBranch="main").user("b", gitBranch="tax").user("c", gitBranch="HEAD")
    )
    branches = [draft.metadata.get("branch") for draft in read(talk.save(path)).drafts.values()]
    assert branches == ["main", "tax", None]
    [draft] = read(Codex(git={"branch": "tax"}).user("a").save(path)).drafts.values()
    assert draft.metadata["branch"] == "tax"


def test_another_servers_create_entry_is_history_and_ours_is_not(path, sqlite_journal):
    note = {"content": "Buy milk"}
    talk = Claude().tool("mcp__diary__create_entry", note, '{"success": true, "id": 7}')
    talk.tool("mcp__notes__create_entry", note, json.dumps(sqlite_journal.add("Buy milk")))
    [text] = read(talk.save(path)).texts
    assert text.startswith("mcp__diary__create_entry")


def test_a_transcript_with_no_header_has_the_same_keys_under_any_name(path):
    codex, gemini = Codex().user("Fix the cart"), Gemini()
    del codex.records[0]
    gemini.records = [{"history": [{"role": "user", "parts": [{"text": "Fix the cart"}]}]}]
    for talk in (codex, gemini):
        keys = list(read(talk.save(path)).drafts)
        assert list(read(talk.save(path.with_name("moved.jsonl"))).drafts) == keys != []


def test_what_a_hook_adds_to_geminis_tool_output_is_left_out(path):
    output = "No rule\n\n<hook_context>&lt;backstory-memory&gt;Seen before</hook_context>"
    talk = Gemini().tool("run_shell_command", {"command": "make"}, output)
    assert read(talk.save(path)).texts == ["run_shell_command: make\n\nNo rule"]
