"""Each agent's payloads, as it sends them, and the answers that it can take."""

import json
from pathlib import Path

import pytest

from backstory.agents.catalogue import hook_input, hook_reply, is_heard
from backstory.agents.hook_events import Moment
from backstory.errors import InvalidInput

COMMON = {"session_id": "s", "cwd": "/shop", "tool_input": {"command": "make"}}
DATED = COMMON | {"timestamp": "2026-03-02T09:00:00Z"}
ERROR = "No rule to make target"
FAILURES = {
    "claude-code": COMMON | {"hook_event_name": "PostToolUseFailure", "error": ERROR},
    "gemini": DATED
    | {
        "hook_event_name": "AfterTool",
        "tool_response": {"llmContent": f"<untrusted_context>\nOutput: {ERROR}\nExit Code: 2\n"},
    },
    "copilot": DATED
    | {
        "hook_event_name": "PostToolUse",
        "tool_result": {"text_result_for_llm": f"{ERROR}\n<shellId: 0 completed with exit code 2>"},
    },
    "cursor": {
        "hook_event_name": "postToolUse",
        "conversation_id": "s",
        "workspace_roots": ["/shop"],
        "tool_input": {"command": "make"},
        "tool_output": json.dumps({"exitCode": 2, "stderr": ERROR}),
    },
}


@pytest.mark.parametrize("agent", FAILURES)
def test_a_failed_command_is_the_same_in_every_dialect(agent):
    given = hook_input("", FAILURES[agent])
    assert (given.agent, given.moment, given.session) == (agent, Moment.TOOL_FAILED, "s")
    assert (given.folder, given.command) == (Path("/shop"), "make")
    assert ERROR in given.output
    assert "untrusted" not in given.output
    reply = json.loads(hook_reply(given, "Seen before"))
    name = {"cursor": "additional_context", "copilot": "additionalContext"}.get(agent)
    assert (
        reply[name] if name else reply["hookSpecificOutput"]["additionalContext"]
    ) == "Seen before"
    assert hook_reply(given, "") == "{}"


def test_codex_does_not_say_whether_a_command_failed_and_names_files_in_a_patch():
    payload = COMMON | {"hook_event_name": "PostToolUse", "turn_id": "1", "tool_response": ERROR}
    assert hook_input("", payload).may_have_failed
    patch = {"command": "*** Begin Patch\n*** Update File: a.py\n*** End Patch"}
    given = hook_input("", payload | {"tool_input": patch})
    assert (given.files, given.command, given.may_have_failed) == (("a.py",), "", False)


def test_objects_may_come_as_text_and_missing_fields_as_empty_text():
    payload = {"hook_event_name": "PostToolUse", "tool_input": '{"file_path": "a.py"}'}
    given = hook_input("", payload | {"agent_id": "", "transcript_path": ""})
    assert (given.files, given.subagent, given.transcript) == (("a.py",), None, None)


def test_nothing_is_said_where_the_model_would_not_hear_it():
    given = hook_input("", {"hook_event_name": "Stop"})
    assert (is_heard(given), hook_reply(given, "A memory")) == (False, "{}")


@pytest.mark.parametrize(
    ("payload", "field"),
    [
        ({"hook_event_name": "beforeSubmitPrompt", "cursor_version": "3"}, "additional_context"),
        (
            DATED
            | {"hook_event_name": "UserPromptSubmit", "transcript_path": "/GitHub.copilot-chat/a"},
            "additionalContext",
        ),
    ],
)
def test_a_prompt_is_answered_in_cursor_and_vs_code(payload, field):
    given = hook_input("", payload)
    assert is_heard(given)
    assert json.loads(hook_reply(given, "A memory"))[field] == "A memory"


def test_a_payload_that_names_no_event_is_answered_in_plain_text():
    assert (
        hook_reply(hook_input("user-prompt-submit", {"prompt": "Why?"}), "A memory") == "A memory"
    )
    with pytest.raises(InvalidInput, match="nothing to do"):
        hook_input("Teatime", {})


def test_a_codex_subagent_is_known_by_its_rollout():
    parent, own = (f"01a2b19b-e774-75e1-b49f-0d39f8316e4{last}" for last in "12")
    for thread, subagent in ((parent, None), (own, own)):
        path = f"/a/rollout-2026-03-02T09-00-00-{thread}.jsonl"
        payload = {"hook_event_name": "PostToolUse", "session_id": parent, "transcript_path": path}
        assert hook_input("", payload).subagent == subagent
