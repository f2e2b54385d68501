"""Whose words are whose: answers in tool results, notices in prompts, reasoning and scripts."""

import json

import pytest
from support import other_transcripts as others
from support.transcripts import Claude, Codex, Gemini, read

from backstory.errors import InvalidInput

QUESTION = 'Which store for "carts"?'
SAID = (
    'Neither, "really". ' + "Keep them in a cookie, since they are small.\n" * 80 + "That is all."
)
OPTIONS = [{"label": "Redis", "description": "One more server"}, {"label": "SQL"}]
ASKING = {"questions": [{"id": "q", "header": "Store", "question": QUESTION, "options": OPTIONS}]}
CLAUDE_REFUSAL = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected. "
    "To tell you how to proceed, the user said:\n{}\n\n"
    "Note: The user's next message may contain a correction or preference."
)


def by(agent, **fields):
    def save(folder, tool, arguments, output):
        talk = agent().user("Store carts")
        if fields:
            talk.call("a", tool, arguments).result("a", output, **fields)
        else:
            talk.tool(tool, arguments, output)
        return talk.save(folder / "talk.jsonl")

    return save


def by_copilot(folder, tool, arguments, output):
    call = {"toolCallId": "b", "toolName": tool, "arguments": arguments}
    result = {"toolCallId": "b", "result": {"content": output}}
    steps = ("tool.execution_start", call), ("tool.execution_complete", result)
    return others.copilot(folder, folder, *steps)


def by_qwen(folder, tool, arguments, output):
    return others.qwen(folder, folder, tool, arguments, {"output": output})


def by_opencode(folder, tool, arguments, output):
    messages = others.opencode_messages()
    state = {"input": arguments, "output" if tool == "question" else "error": output}
    messages[1]["parts"][1] |= {"tool": tool, "state": state}
    return others.opencode(folder, folder, messages)


def by_specstory(folder, tool, arguments, output):
    call = f'<tool-use data-tool-name="{tool}">\n{output}\n</tool-use>'
    return others.specstory(folder, folder, call)


def answers_in(file):
    drafts = read(file).drafts.values()
    found = [draft for draft in drafts if draft.metadata.get("turn") == "answer"]
    assert all((one.role, one.content_type) == ("user", "message") for one in found)
    assert not [one for one in drafts if "cookie" in one.content and one not in found]
    return [draft.content for draft in found]


QUOTED = f'"{QUESTION}"="{SAID}"'
ANSWERED = [
    (
        by(Claude),
        "AskUserQuestion",
        f"User has answered your questions: {QUOTED}. You can now continue with it.",
    ),
    (
        by(Claude),
        "AskUserQuestion",
        f"The user answered: {QUOTED}. Read the answers carefully now.",
    ),
    (by(Claude), "AskUserQuestion", f"The user responded: {SAID}"),
    (
        by(Codex),
        "request_user_input",
        json.dumps({"answers": {"q": {"answers": [f"user_note: {SAID}"]}}}),
    ),
    (by(Gemini), "ask_user", json.dumps({"answers": {"0": SAID}})),
    (
        by_qwen,
        "ask_user_question",
        f"User has provided the following answers:\n\n**Store**: {SAID}",
    ),
    (by_copilot, "ask_user", f"User responded: {SAID}"),
    (
        by_opencode,
        "question",
        f"User has answered your questions: {QUOTED}. You can now continue with it.",
    ),
    (by_specstory, "AskUserQuestion", f"{QUESTION}\n\n**Answer:** {SAID}"),
]


@pytest.mark.parametrize(("save", "tool", "output"), ANSWERED, ids=range(len(ANSWERED)))
def test_an_answer_is_the_persons_whole_words_under_the_question(save, tool, output, tmp_path):
    file = save(tmp_path, tool, ASKING | {"question": QUESTION}, output)
    assert answers_in(file) == [f"> {QUESTION}\n\n{SAID}"]


def test_a_choice_has_its_description_and_notes(tmp_path):
    asking = {"questions": [*ASKING["questions"], {"question": "When?"}, {"question": "Who?"}]}
    output = (
        f'Your questions have been answered: "{QUESTION}"="Redis" selected preview:\nx notes: For '
        'now, "When?"="Today", "Who?"="Unanswered". You can now continue with these answers.'
    )
    assert answers_in(by(Claude)(tmp_path, "AskUserQuestion", asking, output)) == [
        f"> {QUESTION}\n> Redis: One more server\n\nRedis\nFor now\n\n> When?\n\nToday"
    ]


REFUSED = [
    (by(Claude, is_error=True), "ExitPlanMode", CLAUDE_REFUSAL),
    (by(Gemini), "exit_plan_mode", "Plan rejected. User feedback: {}\n\nThe plan is stored at: a"),
    (by_copilot, "bash", "The user rejected this tool call. User feedback: {}"),
    (
        by_copilot,
        "exit_plan_mode",
        "Plan not approved. User feedback:\n\n{}\n\n"
        "Please update the plan based on this feedback and try again.",
    ),
    (
        by_opencode,
        "bash",
        "The user rejected permission to use this specific tool call "
        "with the following feedback: {}",
    ),
    (by_specstory, "Edit", f"```text\n{CLAUDE_REFUSAL}\n```"),
]


@pytest.mark.parametrize(("save", "tool", "output"), REFUSED, ids=range(len(REFUSED)))
def test_a_reason_for_refusing_is_the_persons_whole_words(save, tool, output, tmp_path):
    [answer] = answers_in(save(tmp_path, tool, {}, output.format(SAID)))
    assert answer.startswith(f"> Refused: {tool}")
    assert answer.endswith(f"\n\n{SAID}")


@pytest.mark.parametrize(
    ("save", "tool", "output"),
    [
        (by(Claude), "Bash", CLAUDE_REFUSAL.format("A file that was printed")),
        (by(Claude), "Bash", 'User has answered your questions: "A"="B".'),
        (by(Claude), "AskUserQuestion", "The user did not answer the questions."),
        (
            by(Claude, is_error=True),
            "Bash",
            CLAUDE_REFUSAL.format("The user wants to clarify these questions."),
        ),
        (by(Gemini), "ask_user", "User dismissed ask_user dialog without answering."),
    ],
)
def test_other_output_is_not_the_persons(save, tool, output, tmp_path):
    assert answers_in(save(tmp_path, tool, ASKING, output)) == []


def test_calls_refused_together_give_one_reason_and_keep_their_results(tmp_path):
    talk = Claude().call("a", "Edit", {}).call("b", "Edit", {}).call("c", "Bash", {"command": "ls"})
    for call in "ab":
        talk.result(call, CLAUDE_REFUSAL.format("Use a cookie"), is_error=True)
    file = talk.result("c", "cart.py").save(tmp_path / "talk.jsonl")
    assert answers_in(file) == ["> Refused: Edit\n\nUse a cookie"]
    assert "Bash: ls\n\ncart.py" in read(file).texts


def test_answers_that_come_as_prompts(tmp_path):
    tag, reply = "send_user_message_question_reply", json.dumps([{"question": "Q?", "answer": "A"}])
    late = Codex().user(f"<{tag}>\n{reply}\n</{tag}>")
    assert answers_in(late.save(tmp_path / "a.jsonl")) == ["> Q?\n\nA"]
    plan = Claude().user("Implement the following plan:\nRound.\n\nUser feedback on this plan: Up")
    assert read(plan.save(tmp_path / "b.jsonl")).texts == ["Round.", "> Approved the plan\n\nUp"]


FILES = "# Files mentioned by the user:\n\n## codex-clipboard-1.png: /tmp/a.png\n\n"
OWN_HEADING = "## Background\nIt is slow.\n\n## My request:\nFix it"


@pytest.mark.parametrize(
    ("talk", "kept"),
    [
        (Codex().user(f"{FILES}## My request:\nFix it"), ["Fix it"]),
        (Codex().user(f"{FILES}## My request:\n"), []),
        (
            Codex().user(f"{FILES}# Diff comments:\nToo long\n## My request:\nFix it"),
            ["# Diff comments:\nToo long\n\nFix it"],
        ),
        (Codex().user(OWN_HEADING), [OWN_HEADING]),
        (Codex().user("<heartbeat>Check the build</heartbeat>"), []),
        (
            Claude().user(
                "<system_instruction>\nYou are in an app.\n</system_instruction>\nFix it"
            ),
            ["Fix it"],
        ),
        (Claude().user("Fix it\n[Image: source: /tmp/a.png]"), ["Fix it"]),
        (Claude().user("Go on", origin={"kind": "auto-continuation"}), []),
        (
            Gemini().user("User steering update:\n<user_input>\nFix it\n</user_input>\nPlan anew."),
            ["Fix it"],
        ),
        (Gemini().user("This is the Gemini CLI. We are setting up the context for our chat."), []),
        (Claude().assistant("<think>Hmm</think>\nDone."), ["Done."]),
        (Codex().assistant("<thinking>Hmm"), []),
        (
            Gemini().assistant("Strip <think>this</think> first."),
            ["Strip <think>this</think> first."],
        ),
    ],
)
def test_a_programs_words_and_a_models_reasoning_are_left_out(talk, kept, tmp_path):
    assert read(talk.save(tmp_path / "talk.jsonl")).texts == kept


@pytest.mark.parametrize("is_opened", [True, False])
def test_aiders_reasoning_is_left_out(is_opened, tmp_path):
    tag = "thinking-content-7bbeb8e1441453ad999a0bbba8a46d4b"
    reply = f"<{tag}>\n\n" * is_opened + f"Hmm\n\n</{tag}>\n\nDone."
    assert read(others.aider(tmp_path, None, reply)).texts[-1] == "Done."


@pytest.mark.parametrize(
    "header", ["<!-- Generated by SpecStory -->\n\n# Tax", "## SpecStory\n\n## Tax"]
)
@pytest.mark.parametrize("speaker", ["", "_****_\n\n", "_**Assistant**_\n\n"])
def test_early_specstory_calls_are_tool_entries(header, speaker, tmp_path):
    example = "```bash\nmake\n```\n\nThat builds it."
    parts = [
        "Read file: src/tax.py",
        "```bash\nmake\n```\n\n```\nError 2\n```",
        "```diff\n- a\n```",
    ]
    reply = f"\n\n---\n\n{speaker}".join(["Let me look.", *parts, example])
    text = (
        f"{header}\n\n_**User**_\n\n```diff\n- b\n```\n\n---\n\n_**Assistant**_\n\n{reply}\n\n---\n"
    )
    drafts = read(others.saved(tmp_path / "tax.md", text)).drafts.values()
    assert [(draft.role, draft.content) for draft in drafts] == [
        ("user", "```diff\n- b\n```"),
        ("assistant", "Let me look."),
        ("tool", "read: src/tax.py\n\nRead file: src/tax.py"),
        ("tool", "shell: make\n\nError 2"),
        ("tool", "edit\n\n- a"),
        ("assistant", example),
    ]


def scripted(file):
    return [draft.metadata.get("scripted", False) for draft in read(file).drafts.values()]


def test_turns_are_scripted_while_a_program_gives_the_prompts(tmp_path):
    talk = Claude().user("Review", entrypoint="sdk-ts").assistant("Fine.", entrypoint="sdk-ts")
    talk.user("Really?", entrypoint="cli")
    assert scripted(talk.save(tmp_path / "a.jsonl")) == [True, True, False]
    for source in ("exec", "cli", "vscode"):
        file = Codex(source=source).user("Review").save(tmp_path / "b.jsonl")
        assert scripted(file) == [source == "exec"]
    rules = [{"permission": name, "action": "deny"} for name in ("question", "plan_enter")]
    assert scripted(others.opencode(tmp_path, tmp_path, permission=json.dumps(rules))) == [True] * 3
    file = others.aider(tmp_path, None)
    assert scripted(file) == [False] * 3
    file.write_bytes(file.read_bytes().replace(b"> Aider", b"> /bin/aider --message hi  \n> Aider"))
    assert scripted(file) == [True] * 3


@pytest.mark.parametrize(
    ("name", "place", "talk"),
    [
        ("Qoder", ".qoder/projects/shop/a.jsonl", Claude().user("Hello")),
        ("Qoder", "a.jsonl", Claude().user("Hello").add("active-leaf")),
        ("Tabnine", ".tabnine/agent/tmp/shop/chats/a.jsonl", Gemini().user("Hello")),
        ("Tabnine", "a.jsonl", Gemini().user("Hello").add("tabnine", "Hi")),
    ],
)
def test_a_forks_file_is_not_read_as_its_originals(name, place, talk, sqlite_journal, tmp_path):
    file = talk.save(tmp_path / "found" / place)
    reply = sqlite_journal.ingest_transcripts(tmp_path / "found")
    assert (reply["success"], reply["created"], reply["otherFiles"]) == (True, 0, 1)
    with pytest.raises(InvalidInput, match=name):
        sqlite_journal.ingest_transcripts(file)
