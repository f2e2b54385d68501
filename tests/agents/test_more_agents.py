"""Pi, Droid, Cline and VS Code's chat: whose words are whose, and what was taken back."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checkouts import Checkout
from support.more_transcripts import Chat, Cline, ClineTask, Droid, Pi, save_json
from support.transcripts import JSON, VSCode, damaged, read

from backstory.errors import InvalidInput
from backstory.model import Filter

ASKED, ANSWER, ERROR = "Why is the café's total wrong?", "It rounds early.", 'KeyError: "currency"'
MEMORY = "<backstory-memory>\nA memory\n</backstory-memory>"
TAKEN_BACK = ["Use floats", "Floats it is."]
KINDS = (Pi, Droid, Cline, ClineTask, Chat)
SHOP = "example.com/acme/shop"


@pytest.fixture
def shop(tmp_path):
    return Checkout(tmp_path.resolve() / "shop", {"cart.py": ""}).root


def conversation(kind, folder):
    talk = kind("s1", folder).user(ASKED).fail("make", f"{ERROR}\n{MEMORY}").assistant(ANSWER)
    return talk.notice("A shell has finished")


def asked_twice(kind, folder, session="s1"):
    talk = kind(session, folder).user("Store money").assistant("How?")
    return talk.user(TAKEN_BACK[0]).assistant(TAKEN_BACK[1])


def stored(journal):
    return journal._context.personal.store.entries.after(0, Filter(), 1000)


def withdrawn_after(journal, *paths):
    for path in paths:
        assert journal.ingest_transcripts(path, wait=False)["success"]
    return [entry.content for entry in stored(journal) if entry.metadata.get("withdrawn")]


def spoken(file):
    drafts = read(file).drafts.values()
    return [(one.role, one.content) for one in drafts if one.role != "tool"]


@pytest.mark.parametrize("kind", KINDS)
def test_each_is_found_and_read_once_into_its_project(kind, journal, shop, home):
    conversation(kind, shop).keep(home)
    reply = journal.ingest_transcripts(wait=False)
    assert (reply["transcripts"], reply["unknownRecords"]) == ({kind.name: 1}, {})
    asked, call, answer = turns = stored(journal)
    assert [turn.role for turn in turns] == ["user", "tool", "assistant"]
    assert (asked.content, answer.content) == (ASKED, ANSWER)
    assert f": make\n\n{ERROR}" in call.content
    assert "memory" not in call.content
    assert call.metadata.get("failed", False) is (kind is not ClineTask)
    assert {(one.project, one.thread, one.timestamp[:13]) for one in turns} == {
        (SHOP, "s1", "2026-03-02T09")
    }
    conversation(kind, shop).user("Thanks").keep(home)
    again = journal.ingest_transcripts(wait=False)
    assert (again["created"], again["updated"], withdrawn_after(journal)) == (1, 0, [])


@pytest.mark.parametrize("kind", KINDS)
def test_a_resaved_file_reads_the_same_and_is_no_file_of_entries(kind, sqlite_journal, home):
    file = conversation(kind, home).keep(home)
    clean = {key: draft.content for key, draft in read(file).drafts.items()}
    with pytest.raises(InvalidInput, match="transcript"):
        sqlite_journal.import_path(file)
    file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert {key: draft.content for key, draft in read(file).drafts.items()} == clean


@pytest.mark.parametrize("kind", KINDS)
@given(changes=st.lists(st.tuples(st.integers(0, 999), JSON), min_size=1, max_size=4))
def test_a_damaged_record_never_crashes_a_reader(kind, home, changes):
    talk = conversation(kind, home)
    talk.records = damaged(talk.records, changes)
    drafts = read(talk.keep(home)).drafts.values()
    assert all(isinstance(draft.content, str) and draft.content for draft in drafts)


def test_a_branch_that_pi_left_is_withdrawn_until_it_is_taken_up_again(journal, shop, home):
    talk = asked_twice(Pi, shop)
    assert withdrawn_after(journal, talk.keep(home)) == []
    left, talk.tip = talk.tip, talk.records[2]["id"]
    talk.add("branch_summary", fromId=left, summary="Floats were tried").user("Use cents")
    assert withdrawn_after(journal, talk.keep(home)) == TAKEN_BACK
    talk.tip = left
    assert withdrawn_after(journal, talk.user("Go on").keep(home)) == ["Use cents"]
    talk.records[0] |= {"id": "fork", "parentSession": "s1.jsonl"}
    talk.session = "fork"
    assert journal.ingest_transcripts(talk.keep(home), wait=False)["created"] == 0


def droid_restart(first, home, title=TAKEN_BACK[0], **header):
    link = {"parent": first.session, "forkedAtMessageId": first.records[2]["id"]}
    second = Droid("s2", first.folder, title=title, **link, **header)
    second.records += [*first.records[1:3], *[{"type": "todo_state"}] * 9]
    return second.user("Use cents").keep(home)


def cline_restart(first, home, **metadata):
    second = Cline("1772442009000_b", first.folder)
    second.records = [*first.records[:2]] + [first.records[1]] * 9
    return second.user("Use cents").keep(home, metadata=metadata)


FIRST = "1772442000000_a"
CHECKPOINTS = {"checkpoint": {"history": [{"ref": "abc", "createdAt": 1772442000100}]}}


@pytest.mark.parametrize("is_newest_first", [False, True])
@pytest.mark.parametrize(
    ("kind", "fields", "expected"),
    [
        (Droid, {}, TAKEN_BACK),
        (Droid, {"title": "Cents", "sessionTitleAutoStage": "first_file_edit"}, TAKEN_BACK),
        (Droid, {"title": "Totals"}, []),
        (Cline, CHECKPOINTS, TAKEN_BACK),
        (Cline, {"restoredFromSessionId": FIRST}, TAKEN_BACK),
        (Cline, {"fork": {"forkedFromSessionId": FIRST, "beforeRunCount": 2}}, TAKEN_BACK),
        (Cline, {"fork": {"forkedFromSessionId": FIRST}} | CHECKPOINTS, []),
        (Cline, {"restoredFromSessionId": "deleted"}, []),
    ],
)
def test_a_rewind_into_a_new_session_withdraws_and_a_fork_does_not(
    kind, fields, expected, is_newest_first, sqlite_journal, home
):
    first = asked_twice(kind, home, FIRST)
    manifest = {"metadata": CHECKPOINTS} if kind is Cline else {}
    files = [first.keep(home, **manifest)]
    files.append((droid_restart if kind is Droid else cline_restart)(first, home, **fields))
    assert withdrawn_after(sqlite_journal, *files[:: -1 if is_newest_first else 1]) == expected
    assert len(stored(sqlite_journal)) == 5
    # What is said on going back to the first session stands.
    first.records += [first.records[-1]] * 30
    file = first.user("Back here").keep(home, **manifest)
    assert withdrawn_after(sqlite_journal, file) == expected


def test_a_checkpoint_restored_in_clines_extension_withdraws(journal, shop, home):
    talk = asked_twice(ClineTask, shop)
    assert withdrawn_after(journal, talk.keep(home)) == []
    del talk.records[4:]
    assert withdrawn_after(journal, talk.keep(home)) == TAKEN_BACK


@pytest.mark.parametrize("way", ["undo", "edit", "rewritten log"])
def test_a_request_undone_in_vscode_is_withdrawn(way, journal, shop, home):
    talk = asked_twice(Chat, shop)
    assert withdrawn_after(journal, talk.keep(home)) == []
    if way == "undo":
        talk.change(1, "shouldBeRemovedOnSend", value={"requestId": "any"})
    elif way == "edit":
        talk.user("Use cents", in_place_of=1)
    else:
        talk.user("Use cents")
        del talk.records[4:-1]
    assert withdrawn_after(journal, talk.keep(home)) == TAKEN_BACK
    if way == "undo":
        talk.records.append({"kind": 3, "k": ["requests", 1, "shouldBeRemovedOnSend"]})
        assert withdrawn_after(journal, talk.keep(home)) == []


@pytest.mark.parametrize("is_chat_first", [False, True])
@pytest.mark.parametrize("header", [{"vscodeVersion": "1.120.0"}, {}])
def test_a_chat_and_its_hooks_transcript_are_stored_once(
    header, is_chat_first, journal, shop, home
):
    chat = Chat("s1", shop).user(ASKED).tool("read_file", {"filePath": "cart.py"}, "total = 1")
    hooks = VSCode("s1").user(ASKED).call("call_2_0", "read_file", {"filePath": "cart.py"})
    hooks.result("call_2_0", "").assistant(ANSWER).user("Thanks").records[0]["data"].update(header)
    saves = [lambda: hooks.save_in_storage(shop), lambda: chat.assistant(ANSWER).keep(home)]
    for save in saves[:: -1 if is_chat_first else 1]:
        assert withdrawn_after(journal, save()) == []
    chat.user("Thanks").keep(home)
    assert withdrawn_after(journal, None) == []
    turns = stored(journal)
    said = [one.content.partition("\n")[0] for one in turns]
    assert said == [ASKED, "read_file: cart.py", ANSWER, "Thanks"]
    assert {one.project for one in turns} == {SHOP}
    assert ("total = 1" in turns[1].content) is bool(header)


def test_a_chat_saved_whole_is_read_from_what_was_shown(sqlite_journal, home):
    terminal = {"commandLine": {"original": "make"}, "terminalCommandState": {"exitCode": 2}}
    question = {"id": "q", "title": "Store", "message": "Which store?"}
    parts = [
        {"kind": "thinking", "value": "Hmm"},
        {"value": "Look at "},
        {"kind": "inlineReference", "inlineReference": {"path": "/shop/cart.py"}},
        {"kind": "toolInvocationSerialized", "toolId": "run", "toolSpecificData": terminal},
        {"kind": "questionCarousel", "questions": [question], "data": {"q": "Redis"}},
    ]
    requests = [{"requestId": "r", "message": {"text": ASKED}, "response": parts}]
    chat = {"sessionId": "s1", "responderUsername": "GitHub Copilot", "requests": requests}
    sqlite_journal.ingest_transcripts(save_json(home / "chat.json", chat), wait=False)
    turns = stored(sqlite_journal)
    said = [ASKED, "Look at `cart.py`", "run: make", "> Which store?\n\nRedis"]
    assert [one.content for one in turns] == said
    assert {one.project for one in turns} == {"s1 (unplaced)"}


def test_an_answer_to_a_question_is_the_persons(home):
    asked, words = "Which store?", "Redis, since we run it"
    chosen = json.dumps({"answers": {"Store": {"selected": [], "freeText": words}}})
    questions = {"questions": [{"header": "Store", "question": asked}]}
    listed = {"questions": [{"label": "Store", "prompt": asked}]}
    talks = [
        Pi().tool("question", {"question": asked}, f"User wrote: {words}"),
        Pi().tool("questionnaire", listed, f"Store: user selected: 2. {words}"),
        Droid().tool("AskUser", {"questionnaire": "…"}, f"1. [question] {asked}\n[answer] {words}"),
        Cline().tool("ask_question", {"question": asked}, words),
        ClineTask().user("Hi").add("ask", "followup", {"question": asked}).user(words),
        Chat().user("Hi").tool("vscode_askQuestions", questions, chosen).assistant(""),
    ]
    for talk in talks:
        assert spoken(talk.keep(home))[-1] == ("user", f"> {asked}\n\n{words}")
    # With nobody there, Cline picks an option itself.
    assert spoken(talks[3].keep(home, interactive=False)) == []


def test_a_plan_approved_in_droid_is_prose_and_a_comment_on_it_is_the_persons(home):
    verdict = json.dumps({"approved": True, "userComment": "Keep the API"})
    carried = (
        "Implement the following plan:\n\nUser note: Keep the API\n\nRound last.\n\n"
        "If you need specific details from the planning session, read the full spec at: a.md"
    )
    expected = [("assistant", "Round last."), ("user", "> Approved the plan\n\nKeep the API")]
    for talk in (
        Droid().tool("ExitSpecMode", {"plan": "Round last."}, verdict),
        Droid().user(carried),
    ):
        assert spoken(talk.keep(home)) == expected


@pytest.mark.parametrize(
    ("kind", "sent", "typed"),
    [
        (Pi, '<skill name="tax" location="/a">\nRules\n</skill>\n\nFix it', "/skill:tax Fix it"),
        (Pi, '<file name="/a.py">\nx = 1\n</file>\n<file name="/b.png"></file>\nFix it', "Fix it"),
        (Droid, "<system-notification>Done</system-notification>Fix it", "Fix it"),
        (Droid, "Request interrupted by user", None),
        (Cline, "<mode_notice>The user switched.</mode_notice>\nFix it", "Fix it"),
        (Cline, "[TASK RESUMPTION] Go on.", None),
    ],
)
def test_a_programs_words_are_not_the_persons(kind, sent, typed, home):
    assert spoken(kind().user(sent).keep(home)) == ([("user", typed)] if typed else [])


def test_pi_keeps_the_persons_commands_unless_they_were_hidden_from_the_model(home):
    talk = Pi().message("bashExecution", command="make", output=ERROR, exitCode=2)
    talk.message("bashExecution", command="cat .env", output="A=1", excludeFromContext=True)
    assert read(talk.keep(home)).texts == [f"bash: make\n\n{ERROR}"]


def test_scripted_sessions_and_subagents_are_marked(home):
    def about(file):
        [draft] = read(file).drafts.values()
        return draft.metadata

    by_exec = Droid("exec").user("Hi").keep(home)
    save_json(by_exec.with_suffix(".settings.json"), {"tags": [{"name": "exec"}]})
    scripted = [
        Pi().add("custom", customType="backstory", data={"scripted": True}).user("Hi").keep(home),
        by_exec,
        Droid().user("Hi", userMessageSource="sdk").keep(home),
        Cline().user("Hi").keep(home, interactive=False),
    ]
    assert all(about(file)["scripted"] for file in scripted)
    assert not any("scripted" in about(kind("own").user("Hi").keep(home)) for kind in KINDS)
    report = about(Droid("helper", callingSessionId="s1").assistant("Done").keep(home))
    assert (report["parent_thread"], report["turn"]) == ("s1", "report")


def test_what_cline_imported_from_another_agent_is_left_to_that_agent(home):
    imported = {"importedFrom": {"tool": "claude-code", "importedAt": "2026-03-02T09:00:00.500Z"}}
    file = Cline().user("Copied").user("New").keep(home, metadata=imported)
    assert read(file).texts == ["New"]


@pytest.mark.parametrize(
    ("name", "kind", "folder"),
    [("Roo Code", ClineTask, "rooveterinaryinc.roo-cline"), ("Oh My Pi", Pi, ".omp")],
)
def test_a_forks_file_is_refused_by_name(name, kind, folder, sqlite_journal, home):
    file = conversation(kind, home).keep(home)
    os.renames(file, moved := home / folder / file.name)
    with pytest.raises(InvalidInput, match=name):
        sqlite_journal.ingest_transcripts(moved)
