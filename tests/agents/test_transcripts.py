import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.transcripts import AGENTS, JSON, Claude, Codex, Gemini, Ingested, damaged, read, write

from backstory import limits
from backstory.agents.transcripts import reading, records
from backstory.agents.transcripts.turns import recorded_path
from backstory.model import Draft

each_agent = pytest.mark.parametrize("agent", AGENTS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop" / "chats" / "talk.jsonl"


def debugging(agent):
    return (
        agent.user("Why is the total wrong in the café?")
        .tool("read", {"file_path": "/code/shop/src/cart.py"}, "total = round(price)")
        .assistant("It rounds too early.")
        .user("Thanks")
        .assistant("Any time.")
    )


@each_agent
def test_turns_keep_their_thread_role_time_project_and_files(agent, path):
    drafts = list(read(debugging(agent()).save(path)).drafts.values())
    assert [(d.role, d.content_type, d.content, d.files) for d in drafts] == [
        ("user", "message", "Why is the total wrong in the café?", ()),
        ("tool", "tool", "read: /code/shop/src/cart.py\n\ntotal = round(price)", ("src/cart.py",)),
        ("assistant", "message", "It rounds too early.", ("src/cart.py",)),
        ("user", "message", "Thanks", ()),
        ("assistant", "message", "Any time.", ()),
    ]
    assert {(d.thread, d.project) for d in drafts} == {("session-1", "/code/shop")}
    times = [draft.timestamp for draft in drafts]
    assert times == sorted(set(times))
    assert times[0].startswith("2026-03-02T09:00:0")


@each_agent
def test_a_file_read_as_it_grows_gives_what_one_reading_gives(agent, path, monkeypatch):
    whole = read(debugging(agent()).save(path))
    data, growing = path.read_bytes(), Ingested()
    monkeypatch.setattr(reading, "_STRETCH_BYTES", 1)
    for end in [*range(0, len(data), 37), len(data)]:
        path.write_bytes(data[:end])
        growing.read(path)
    assert growing.drafts == whole.drafts
    assert growing.problems == []


@each_agent
def test_only_what_was_appended_is_read_again(agent, path):
    talk = debugging(agent())
    ingested = read(talk.save(path))
    assert ingested.read(path).news == []
    news = ingested.read(talk.user("One more thing").save(path)).news
    assert [item.content for item in news if isinstance(item, Draft)] == ["One more thing"]


def test_a_file_replaced_by_another_is_read_from_its_start(path):
    ingested = read(Claude().user("short").save(path))
    ingested.read(debugging(Claude("session-2")).save(path))
    assert len(ingested.drafts) == 6
    assert ingested.problems == []


@each_agent
@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\\u00e9", "é".encode()),
        lambda data: data.replace(b"T09:", b" 10:").replace(b".000Z", b"+01:00"),
    ],
    ids=["bom", "crlf", "blank lines", "no last newline", "raw utf-8", "offset"],
)
def test_a_resaved_file_reads_like_the_clean_one(agent, resave, path):
    def summary(ingested):
        return [(key, d.content, d.timestamp) for key, d in ingested.drafts.items()]

    clean = summary(read(debugging(agent()).save(path)))
    path.write_bytes(resave(path.read_bytes()))
    assert summary(read(path)) == clean


@pytest.mark.parametrize(
    ("encoding", "newline", "cause"), [("utf-16", "\n", "UTF-16"), ("utf-8", "\r", "CR alone")]
)
def test_a_file_saved_unreadably_names_the_cause(encoding, newline, cause, path):
    path.write_text(debugging(Claude()).save(path).read_text(), encoding, newline=newline)
    [problem] = read(path).problems
    assert cause in problem


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_a_rollout_compressed_later_adds_nothing(suffix, path):
    codec = gzip if suffix == ".gz" else pytest.importorskip(records._ZSTD_MODULE)
    plain = read(debugging(Codex()).save(path))
    packed = path.with_name(path.name + suffix)
    packed.write_bytes(codec.compress(path.read_bytes()))
    assert list(read(packed).drafts) == list(plain.drafts)
    packed.write_bytes(packed.read_bytes()[:-20])
    assert "damaged or cut short" in read(packed).problems[-1]


def test_a_decompression_bomb_is_refused(path, monkeypatch):
    monkeypatch.setattr(records, "RECORD_BYTES", 10_000)
    bomb = write(path, []).with_suffix(".jsonl.gz")
    bomb.write_bytes(gzip.compress(b"a" * 5_000_000))
    [problem] = read(bomb).problems
    assert "expands" in problem


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{broken", "Not valid JSON"),
        ("[1]", "Not a JSON object"),
        ('{"a":' + "9" * 5000 + "}", "Not valid JSON"),
        ('{"a":' + "[" * 70 + "]" * 70 + "}", "nested"),
        ('{"a":' + "[" * 100_000, "nested"),
        ('{"a":[' + "1," * 1_000_000 + "1]}", "values"),
        ('{"a":"' + "x" * 4 * limits.MB + '"}', "over 3 MB"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named_and_the_rest_is_kept(line, cause, path, monkeypatch):
    monkeypatch.setattr(records, "RECORD_BYTES", 3 * limits.MB)
    first, last = Claude().user("before").user("after").save(path).read_text().splitlines()
    path.write_text(f"{first}\n{line}\n{last}\n")
    ingested = read(path)
    assert ingested.texts == ["before", "after"]
    [problem] = ingested.problems
    assert "line 2" in problem
    assert cause in problem


@each_agent
def test_records_with_no_line_end_between_them_are_all_read(agent, path):
    expected = read(debugging(agent()).save(path)).texts
    path.write_text(path.read_text().replace("}\n", "}", 3))
    assert (read(path).texts, read(path).problems) == (expected, [])


def test_unknown_records_are_counted_and_skipped(path):
    ingested = read(Claude().add("hologram").user("hello").add("hologram").add("system").save(path))
    assert (ingested.texts, ingested.last.unknown) == (["hello"], {"hologram": 2})


def test_long_output_is_capped_and_a_long_message_is_split(path):
    essay = " ".join(f"word{number}" for number in range(20_000))
    talk = Claude().tool("Bash", {"command": "make"}, f"start {essay} Error 2").user(essay)
    tool, *parts = read(talk.save(path)).texts
    assert len(tool) < 2_100
    assert tool.startswith("Bash: make\n\nstart")
    assert tool.endswith("Error 2")
    assert "".join(parts) == essay
    assert max(map(len, parts)) <= limits.CONTENT_CHARACTERS


def test_text_that_no_database_could_hold_is_cleaned(path):
    talk = Claude().tool("Bash", {"command": "make"}, "\x1b[31mfailed\x1b[0m\0 \ud83d")
    assert read(talk.save(path)).texts == ["Bash: make\n\nfailed ?"]


@pytest.mark.parametrize(
    ("given", "folder", "root", "recorded"),
    [
        ("cart.py", "/shop/src", "/shop", "src/cart.py"),
        ("../README.md", "/shop/src", "/shop", "README.md"),
        ("/shopping/list.md", "/shop", "/shop", "/shopping/list.md"),
        ("C:\\shop\\src\\cart.py", "C:\\shop", "C:\\shop", "src/cart.py"),
        ("src/cart.py", "", "", "src/cart.py"),
    ],
)
def test_paths_are_recorded_relative_to_the_checkout(given, folder, root, recorded):
    assert recorded_path(given, folder, root) == recorded


def test_claude_results_find_their_calls_in_any_order(path):
    talk = Claude().call("a", "Bash", {"command": "one"}).call("b", "Bash", {"command": "two"})
    talk.result("b", "2").result("a", "1").call("c", "Bash", {"command": "never answered"})
    texts = read(talk.save(path)).texts
    assert texts == ["Bash: one\n\n1", "Bash: two\n\n2", "Bash: never answered"]


def test_claude_forks_and_compactions_add_no_copies(path):
    talk = debugging(Claude())
    original = read(talk.save(path))
    fork = Claude("session-2")
    fork.records = [record | {"sessionId": "session-2"} for record in talk.records * 2]
    fork.user("Summary: the total was wrong.", isCompactSummary=True).user("Now the tax")
    assert read(fork.save(path.with_name("fork.jsonl")).parent).texts == [
        *original.texts,
        "Now the tax",
    ]


def test_claude_sessions_that_reuse_short_ids_stay_apart(path):
    for name in ("one", "two"):
        Claude(name).user(f"prompt {name}", uuid="u1").save(path.with_name(f"{name}.jsonl"))
    assert sorted(read(path.parent).texts) == ["prompt one", "prompt two"]


def test_claude_keeps_only_the_users_own_words(path):
    talk = (
        Claude()
        .user("Caveat: generated", isMeta=True)
        .user("<system-reminder>Be brief</system-reminder>Fix the cart")
        .user("<command-name>/clear</command-name><command-args></command-args>")
        .user("<command-name>/review</command-name><command-args>the cart</command-args>")
        .user("[Request interrupted by user]")
        .add("attachment", attachment={"type": "queued_command", "prompt": "and the tax"})
        .user("<bash-input>ls</bash-input>")
        .user("<bash-stdout>cart.py</bash-stdout><bash-stderr></bash-stderr>")
        .assistant([{"type": "thinking", "thinking": "Hmm"}])
        .assistant("Summary so far", agentId="acompact-1")
    )
    texts = read(talk.save(path)).texts
    assert texts == ["Fix the cart", "/review the cart", "and the tax", "Bash: ls\n\ncart.py"]


def fork_of(parent, session, keep=lambda record: True):
    fork = Codex(session, forked_from_id=parent.session)
    replayed = filter(keep, parent.records)
    fork.records += [record | {"timestamp": "2026-04-01T00:00:00Z"} for record in replayed]
    return fork


def test_codex_forks_replay_their_ancestors_without_adding_copies(path):
    parent = debugging(Codex())
    child = fork_of(parent, "child").user("Thanks").assistant("Any time.")
    without_calls = fork_of(child, "grandchild", lambda record: "call_id" not in record["payload"])
    ingested = read(parent.save(path))
    ingested.read(child.save(path.with_name("child.jsonl")))
    ingested.read(without_calls.user("And the tax?").save(path.with_name("grandchild.jsonl")))
    assert ingested.texts[5:] == ["Thanks", "Any time.", "And the tax?"]
    assert list(ingested.drafts.values())[-1].thread == "grandchild"


def test_codex_sessions_with_the_same_words_stay_apart(path):
    for name in ("one", "two"):
        debugging(Codex(name)).save(path.with_name(f"{name}.jsonl"))
    assert len(read(path.parent).drafts) == 10


def test_codex_context_and_compaction_are_left_out(path):
    prompt = {"type": "UserMessage", "content": [{"type": "text", "text": "Fix the cart"}]}
    history = [{"type": "message", "role": "user", "content": "Fix the cart again"}]
    talk = (
        Codex()
        .message("developer", "Sandbox rules")
        .message("user", "# AGENTS.md instructions for /code/shop\nBe brief")
        .message("user", "<environment_context>\n<cwd>/code/shop</cwd>\n</environment_context>")
        .add("event_msg", type="item_completed", item=prompt)
        .message("user", "Fix the cart")
        .assistant("Fixed.")
        .message("assistant", "So far: the cart.")
        .add("compacted", message="Summary:\nSo far: the cart.", replacement_history=history)
    )
    assert read(talk.save(path)).texts == ["Fix the cart", "Fixed."]


def test_codex_patches_name_their_files(path):
    patch = "*** Begin Patch\n*** Update File: src/a.py\n*** Move to: src/b.py\n*** End Patch"
    output = json.dumps({"output": "Success", "metadata": {"exit_code": 0}})
    [draft] = read(Codex().tool("apply_patch", patch, output).save(path)).drafts.values()
    assert draft.files == ("src/a.py", "src/b.py")
    assert draft.content.endswith("\n\nSuccess")


def test_gemini_repeats_and_summaries_are_replayed(path):
    talk = Gemini().user("Fix the cart").assistant("Look")
    talk.records.append(talk.records[-1] | {"content": "Looking at it."})
    summary = Gemini("other").user("<state_snapshot>cart</state_snapshot>").assistant("Got it.")
    talk.records.append({"$set": {"messages": summary.records[1:]}})
    talk.user("See @a.py\n--- Content from referenced files ---\nimport os")
    assert read(talk.save(path)).texts == ["Fix the cart", "Looking at it.", "See @a.py"]


@pytest.mark.parametrize("indent", [None, 2])
def test_an_old_gemini_document_and_its_twin_are_one_conversation(indent, path):
    talk = debugging(Gemini())
    header, *messages = talk.records
    old = write(path.with_suffix(".json"), [])
    old.write_text(json.dumps(header | {"messages": messages}, indent=indent))
    ingested = read(path.parent)
    assert len(ingested.drafts) == 5
    assert len(ingested.read(talk.user("Resumed").save(path).parent).drafts) == 6


def test_gemini_projects_are_found_in_its_list(tmp_path):
    path = write(tmp_path / "tmp/shop/chats/a.jsonl", Gemini().user("hello").records)
    (tmp_path / "projects.json").write_text(json.dumps({"projects": {"/code/shop": "shop"}}))
    assert [draft.project for draft in read(path).drafts.values()] == ["/code/shop"]


@each_agent
def test_any_value_in_any_place_gives_storable_drafts(agent, path):
    original = debugging(agent()).records

    @settings(derandomize=True, max_examples=200, deadline=None, database=None)
    @given(st.lists(st.tuples(st.integers(0, 500), JSON), min_size=1, max_size=4))
    def check(changes):
        for draft in read(write(path, damaged(original, changes))).drafts.values():
            stored = "".join([draft.content, draft.thread, draft.source_id, *draft.files])
            assert b"\0" not in stored.encode()
            assert 0 < len(draft.content.strip()) <= limits.CONTENT_CHARACTERS
            assert 0 < len(draft.thread) <= limits.NAME_CHARACTERS
            assert draft.timestamp.endswith("Z")

    check()
