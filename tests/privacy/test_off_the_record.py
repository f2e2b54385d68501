import json

import pytest
from support.journals import add, exported, fill
from support.old_files import sql
from support.projects import clone, git, make_repository
from support.running import call, mcp_client
from support.transcripts import Claude, Codex

from backstory import BackstoryError, Journal
from backstory.text.off_the_record import asks_off_the_record
from backstory.text.private import without_private

SPAN = "<private>quokka</private>"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a <private>x</private> b <PRIVATE >y\r\nz</Private> c", "a  b  c"),
        ("a <private>x <private>y</private> z</private> b", "a  b"),
        ("a <private>never closed", "a "),
        ("the end of a span</private> b", " b"),
        ("a `<private>`x`</private>` b", "a `` b"),
        ("Use the `<private>` tag, and List<PrivateKey>.", None),
        ("key<private>x</private> b", "key b"),
        ("a <Private>x</Private> b <Private> y", "a  b "),
        ("a <private>x key<private>y</private> z</private> b", "a  b"),
        ("a <private>x PKey<Private> y</private> b", "a  b"),
        ("PKey<Private> a <private>x</private> b", "PKey<Private> a  b"),
        ("```\nKEY=<private>x</private>\n```\nb", "```\nKEY=\n```\nb"),
        ("Hold a PKey<Private> or a unique_ptr<Private> d_ptr, and parse::<Private>()", None),
        ("Vec<PRIVATE> and QScopedPointer <Private>; both", None),
        ("Logs:\r\n```\r\nuser <private> left\r\n```\r\nWhy?", None),
        ("~~~jsx\n<Private><Home /></Private>\n~~~\nThe guard.", None),
        ("```xml\n  </private>\n</a>", None),
        ('Wrap it in a <private> tag. It prints "<private>" or <private>, then stops.', None),
        ("End it with the </private> tag.", None),
    ],
)
def test_a_private_span_goes_to_its_true_end(text, kept):
    assert without_private(text) == (text if kept is None else kept)


@pytest.mark.parametrize("redact", [True, False])
def test_no_write_stores_a_private_span(path, tmp_path, on_disk, redact):
    text, long = f"Kept {SPAN}", "<private>" + "quokka line\n" * 9000 + "</private>"
    shop = make_repository(tmp_path / "shop")
    (shop / "README.md").write_text(
        "# Shop\n\nKept.\n<private>\n# quokka\n\nquokka\n\n# B\n\nquokka\n</private>\n"
    )
    git(shop, "add", "-A")
    git(shop, "commit", "-m", text)
    (tmp_path / "note.md").write_text(
        f"# A\n\nKept {long}".replace("quokka line\n", "\n# quokka\n")
    )
    talk = Claude(folder=shop).user(SPAN).user(f"{text} {long}").assistant(text)
    talk.tool("Bash", {"command": f"echo {SPAN}"}, f"Kept {long} too")
    with Journal(path, folder=shop, redact=redact) as journal:
        reply = journal.add(text, title=text, tags=[text], metadata={text: [text]})
        assert reply["privateSpans"]
        journal.update(first := reply["entry"]["id"], content=f"Changed {SPAN}")
        journal.link(first, add(journal, "Another."), description=text)
        journal.attach(first, "a.txt", data=text.encode("utf-16"))
        fill(journal, [{"id": text, "content": text}])
        replies = [
            journal.ingest_transcripts(talk.save(tmp_path / "talk.jsonl"), wait=False),
            journal.ingest_git(wait=False),
            journal.ingest_docs(wait=False),
            journal.import_path(tmp_path / "note.md", wait=False),
        ]
        assert [(one["success"], one["created"]) for one in replies] == [
            (True, count) for count in (3, 2, 1, 1)
        ]
        with pytest.raises(BackstoryError, match="all of the content is marked"):
            journal.add(SPAN)
    assert b"kept" in on_disk()
    assert b"quokka" not in on_disk().replace(b"\0", b"")


@pytest.mark.parametrize(
    "prompt",
    [
        "Off the record: what does Dana earn?",
        "off the record",
        "OK. This conversation is off the record.",
        "let's go off the record for a bit",
        "Fix the invoice\r\n\r\n(off-the-record)",
        "keep this off the record please",
        "check the figures #off-the-record",
        "Dana earns 90k, but keep that off the record.",
        "Can we go off the record?",
        "I’d like this chat to be off the record",
        "Don't store this and keep this off the record",
        "If you don't mind, let's keep this conversation off the record.",
        "Just so you know, this is strictly off the record.",
        "**Off the record** - we may be bought",
        "What does Dana earn, off the record?",
        "It's off the record, ok?",
        "THIS IS OFF THE RECORD",
        "Check the figures #off-the-record before Friday",
        "What I just said is off the record.",
    ],
)
def test_the_phrase_is_heard(prompt):
    assert asks_off_the_record(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        'Add a banner that says "this is off the record".',
        "Implement off the record messaging",
        "Off-the-record mode should hide the history",
        "This is not off the record.",
        "Take the lock off the record first",
        "Review this:\n```\nOff the record: x\n```",
        "> Off the record, he said",
        "Add a badge to quotes that are off the record.",
        "I don't want this off the record.",
        "Don't keep this off the record.",
        "No need to go off the record.",
        "Is this off the record?",
        "What happens when we go off the record?",
        "If a source asks, keep it off the record.",
        "The source said, this is off the record.",
        "Hide the quote. It is off the record.",
        "Users can go off the record.",
        "Show a lock when the session is off the record.",
        "Statuses:\n- public\n- off the record",
        "Use this label:\nOff the record",
        "The levels are public, off the record, and background.",
        "Make the toast say 'This is off the record.'",
        "Why does this fail?\n    // this is off the record\n",
        "Post the summary to #off-the-record",
        "Rename the flag --off-the-record.",
    ],
)
def test_talk_of_the_phrase_erases_nothing(prompt):
    assert not asks_off_the_record(prompt)


def test_the_phrase_takes_out_earlier_turns_later_ones_and_subagents(journal, tmp_path):
    folder = tmp_path / "talks"
    Claude("other").user("An ordinary question").save(folder / "other.jsonl")
    talk = Claude("secret").user("About the quokka deal").assistant("The quokka is cheap.")
    helper = Claude("secret").user("Price the quokka", agentId="a1", isSidechain=True)
    helper.records[0]["uuid"] = helper.next_id().replace("-5", "-4")

    def read():
        talk.save(folder / "secret.jsonl")
        helper.save(folder / "secret" / "subagents" / "agent-a1.jsonl")
        reply = journal.ingest_transcripts(folder, wait=False)
        return reply, exported(journal).count("quokka")

    assert read()[1] == 3
    backup = journal.backup()["filename"]
    talk.user("This is off the record.").assistant("Noted, on the quokka.")
    reply, found = read()
    assert (reply["offTheRecordTurns"], found) == (2, 0)
    talk.user("More on the quokka")
    helper.assistant("The quokka is dear.", agentId="a1", isSidechain=True)
    assert read()[1] == 0
    journal.restore(backup, confirm=True)
    assert read()[1] == 0
    assert "An ordinary question" in exported(journal)


@pytest.mark.parametrize("agent", [Claude, Codex])
def test_the_variable_keeps_a_session_from_every_other_sessions_hooks(
    cli, tmp_path, on_disk, monkeypatch, agent
):
    talk = agent("secret", tmp_path).user("About the quokka deal")
    transcript = talk.save(tmp_path / "talks" / "secret.jsonl")
    cli("ingest", "transcripts", transcript.parent, "--no-wait")
    assert b"quokka" in on_disk()
    event = {"session_id": "secret", "cwd": str(tmp_path), "transcript_path": str(transcript)}
    with monkeypatch.context() as patch:
        patch.setenv("BACKSTORY_OFF_THE_RECORD", "1")
        cli("hook", "SessionStart", stdin=json.dumps(event))
        prompt = {"prompt": "What does the quokka deal cost us each year?"}
        cli("hook", "UserPromptSubmit", stdin=json.dumps(event | prompt))
        refused = cli("add", "The quokka deal is on.")
    assert (refused.exit_code, "BACKSTORY_OFF_THE_RECORD" in refused.output) == (1, True)
    talk.assistant("The quokka is cheap.").save(transcript)
    assert cli("ingest", "transcripts", transcript.parent, "--json").reply["offTheRecordTurns"]
    assert b"quokka" not in on_disk()


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini", "copilot", "cursor", None])
@pytest.mark.parametrize("event", ["UserPromptSubmit", "Stop"])
def test_the_person_is_told_and_the_command_that_is_named_undoes_it(cli, path, home, agent, event):
    talk, request = Claude("secret", home).user("About the quokka"), "This is off the record."
    file = talk.save(home / ".claude" / "projects" / "home" / "secret.jsonl")
    cli("ingest", "transcripts", "--no-wait")
    if event == "Stop":
        talk.user(request).save(file)
    payload = {"session_id": "secret", "transcript_path": str(file), "prompt": request}
    payload |= {"cwd": str(home), "agent": agent}
    said = cli("hook", event, stdin=json.dumps(payload)).stdout
    if agent:
        # Context given at a stop would make the agent go on.
        assert event != "Stop" or "ontext" not in said
        said = json.loads(said)["user_message" if agent == "cursor" else "systemMessage"]
    assert b"quokka" not in path.read_bytes()
    if event != "Stop":
        talk.user(request).save(file)
    assert cli(*said.split("`")[1].split()[1:], "--no-wait").exit_code == 0
    talk.user("A later wombat").save(file)
    cli("ingest", "transcripts", "--no-wait")
    assert (b"quokka" in path.read_bytes(), b"wombat" in path.read_bytes()) == (True, True)


def test_lifting_brings_back_no_forgotten_turn_and_can_be_asked_again(journal, tmp_path):
    talk, file = Claude("secret").user("The quokka").user("The wombat"), tmp_path / "talk.jsonl"

    def read():
        journal.ingest_transcripts(talk.save(file), wait=False)
        return [word for word in ("quokka", "wombat", "numbat") if word in exported(journal)]

    read()
    journal.forget(containing="wombat", confirm=True)
    with pytest.raises(BackstoryError, match="not off the record"):
        journal.put_on_the_record("secret", file)
    for left in (["quokka", "numbat"], ["numbat"]):
        talk.user("Off the record: the numbat")
        assert read() == []
        with pytest.raises(BackstoryError, match="No transcript"):
            journal.put_on_the_record("secret")
        journal.put_on_the_record("secret", file)
        assert read() == left
        journal.forget(containing="quokka", confirm=True)


def test_another_machine_follows_a_conversation_off_the_record_and_back(journal, tmp_path):
    talk, file = Claude("secret"), tmp_path / "talk.jsonl"
    talk.tool("Bash", {"command": "log show"}, "user <private> fed the quokka")

    def held_after_sync():
        journal.ingest_transcripts(talk.save(file), wait=False)
        for one in (journal, other) * 2:
            one.sync(tmp_path / "folder", everything=True, confirm=True, wait=False)
        return {"quokka" in exported(one) for one in (journal, other)}

    with Journal(tmp_path / "other.db") as other:
        assert held_after_sync() == {True}
        talk.user("This is off the record.")
        assert held_after_sync() == {False}
        journal.put_on_the_record("secret", file)
        assert held_after_sync() == {True}


def test_a_restored_conversation_stays_without_what_was_said_off_the_record(journal, tmp_path):
    talk, file = Claude("secret").user("The quokka"), tmp_path / "talk.jsonl"
    journal.ingest_transcripts(talk.save(file), wait=False)
    journal.backup("mine")
    journal.ingest_transcripts(talk.user("Off the record: the numbat").save(file), wait=False)
    journal.restore("mine", confirm=True, include_erased=True)
    journal.ingest_transcripts(file, wait=False)
    assert ("quokka" in exported(journal), "numbat" in exported(journal)) == (True, False)


def test_a_fork_that_goes_off_the_record_takes_nothing_from_its_parent(journal, tmp_path):
    parent, fork = Claude("parent").user("The quokka"), Claude("fork")
    journal.ingest_transcripts(parent.save(tmp_path / "parent.jsonl"), wait=False)
    journal.backup("mine")
    fork.records = [record | {"sessionId": "fork"} for record in parent.records]
    journal.ingest_transcripts(fork.user("Off the record").save(tmp_path / "f.jsonl"), wait=False)
    assert journal.restore("mine", confirm=True)["newEntryCount"] == 1


def test_half_a_pair_of_tags_in_a_programs_output_cuts_nothing(sqlite_journal, tmp_path):
    talk = Claude().tool("Bash", {"command": "log show"}, "user <private> signed in twice")
    sqlite_journal.ingest_transcripts(talk.save(tmp_path / "talk.jsonl"), wait=False)
    assert sqlite_journal.doctor(redact=True)["redactedEntries"] == []
    assert "signed in twice" in exported(sqlite_journal)


def test_a_reply_that_repeats_a_span_does_not_store_it(sqlite_journal, tmp_path):
    talk = Claude().user(f"Look up {SPAN}").tool("Bash", {"command": "grep quokka"}, "quokka: 3")
    talk.assistant("The quokka is there thrice.")
    sqlite_journal.ingest_transcripts(talk.save(tmp_path / "talk.jsonl"), wait=False)
    held = exported(sqlite_journal)
    assert ("quokka" in held, "there thrice" in held) == (False, True)


def test_a_stored_span_is_not_called_a_secret(cli, path):
    cli("add", "A note")
    sql(path, "UPDATE memory_journal SET content = ?", (f"Kept {SPAN}",))
    said = cli("doctor").output + cli("doctor", "--redact").output
    assert ("<private> is stored in entries 1" in said, "evoke" in said) == (True, False)
    assert "<private>" not in cli("doctor").output


def test_a_file_keeps_a_repository_out_in_every_clone_and_worktree(location, tmp_path):
    shop = make_repository(tmp_path / "shop")
    git(shop, "worktree", "add", tmp_path / "older")
    (shop / ".nobackstory").write_text("")
    (shop / "README.md").write_text("# Shop\n\nA quokka.\n")
    git(shop, "add", "-A")
    git(shop, "commit", "-m", "Keep the quokka out")
    above = Claude("above", tmp_path).user("Fix the quokka")
    above.tool("Edit", {"file_path": str(shop / "README.md")}, "quokka").assistant("A quokka.")
    above.save(tmp_path / "talks" / "above.jsonl")
    for folder in (shop, clone(shop, "elsewhere"), tmp_path / "older"):
        Claude(folder.name, folder).user("A quokka").save(
            tmp_path / "talks" / f"{folder.name}.jsonl"
        )
        with Journal(location, folder=folder) as journal:
            journal.ingest_git(wait=False)
            journal.ingest_docs(wait=False)
            assert journal.ingest_transcripts(tmp_path / "talks", wait=False)["excludedTurns"]
            with pytest.raises(BackstoryError, match=r"\.nobackstory"):
                journal.add("A quokka.")
            assert journal.projects()["projects"][0]["entries"] == 0
            assert "quokka" not in exported(journal)


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"])
def test_an_agents_shell_stores_no_note_off_the_record(cli, tmp_path, monkeypatch, variable):
    cli("add", "Earlier")
    talk = Claude("secret").user("This is off the record.").save(tmp_path / "talk.jsonl")
    cli("ingest", "transcripts", talk, "--no-wait")
    monkeypatch.setenv(variable, "secret")
    for command in (("add", "A quokka"), ("edit", 1, "A quokka")):
        assert "--on-the-record secret" in cli(*command).stderr
    assert "quokka" not in cli("export").stdout
    monkeypatch.setenv(variable, "another")
    assert cli("add", "A quokka").exit_code == 0


@pytest.mark.anyio
async def test_a_server_stores_no_note_until_its_hooks_name_another_conversation(path):
    async with mcp_client("--db", path, "--profile", "agent") as client:
        for session, prompt in (("secret", "This is off the record."), ("next", "Hello")):
            event = {"hook_event_name": "UserPromptSubmit", "session_id": session}
            await client.call_tool("hook", event | {"prompt": prompt})
            reply = await call(client, "create_entry", content=f"A note of {session}")
            assert reply["success"] == (session == "next")
