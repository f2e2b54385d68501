"""Turns that the person took back are kept and marked, whenever the journal first saw them."""

import json
import os
import sqlite3
from contextlib import closing

import pytest
from support import other_transcripts as others
from support.transcripts import Claude, Codex, Gemini, uuid_of, write

from backstory.agents.transcripts import reading
from backstory.model import Filter

TAKEN_BACK = ["Use floats", "Floats it is."]


class Chained(Claude):
    """Each record names the one before it, or `tip` after a rewind."""

    tip = None

    def add(self, kind, **fields):
        super().add(kind, **{"parentUuid": self.tip} | fields)
        self.tip = self.records[-1]["uuid"]
        return self


class Qwen(Chained):
    def user(self, text):
        return self.add("user", message={"role": "user", "parts": [{"text": text}]})

    def assistant(self, text):
        return self.add("assistant", message={"role": "model", "parts": [{"text": text}]})


def stored(journal):
    return journal._context.personal.store.entries.after(0, Filter(), 1000)


def withdrawn_after(journal, path):
    assert journal.ingest_transcripts(path, wait=False)["success"]
    return [entry.content for entry in stored(journal) if entry.metadata.get("withdrawn")]


def asked_twice(talk):
    return talk.user("Store money").assistant("How?").user(TAKEN_BACK[0]).assistant(TAKEN_BACK[1])


def by_parent(talk):
    talk.tip = talk.records[-3]["uuid"]


def by_leaf(talk):
    by_parent(talk)
    talk.records.append({"type": "last-prompt", "leafUuid": talk.tip, "rewound": True})


def by_qwen(talk):
    by_parent(talk)
    talk.add("system", subtype="rewind", systemPayload={"truncatedCount": 2})


REWINDS = {
    "claude": (Chained, by_parent),
    "claude marker": (Chained, by_leaf),
    "qwen": (Qwen, by_qwen),
    "codex": (Codex, lambda talk: talk.add("event_msg", type="thread_rolled_back", num_turns=1)),
    "gemini": (Gemini, lambda talk: talk.records.append({"$rewindTo": talk.records[-2]["id"]})),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chats" / "talk.jsonl"


@pytest.mark.parametrize("when", ["at once", "in stretches", "after a hook"])
@pytest.mark.parametrize("name", REWINDS)
def test_a_rewind_withdraws_what_it_passes(name, when, sqlite_journal, path, monkeypatch):
    agent, rewind = REWINDS[name]
    talk = asked_twice(agent())
    if when == "in stretches":
        monkeypatch.setattr(reading, "_STRETCH_BYTES", 1)
    if when == "after a hook":
        assert withdrawn_after(sqlite_journal, talk.save(path)) == []
    rewind(talk)
    if name != "claude":
        assert withdrawn_after(sqlite_journal, talk.save(path)) == TAKEN_BACK
    talk.user("Use cents").assistant("Cents it is.")
    assert withdrawn_after(sqlite_journal, talk.save(path)) == TAKEN_BACK
    assert len(stored(sqlite_journal)) == 6


def test_returning_to_a_branch_lifts_its_marks(journal, path):
    talk = asked_twice(Chained())
    first = talk.tip
    by_parent(talk)
    withdrawn_after(journal, talk.user("Use cents").save(path))
    ids = [entry.id for entry in stored(journal)]
    talk.tip = first
    assert withdrawn_after(journal, talk.user("Round them").save(path)) == ["Use cents"]
    assert [entry.id for entry in stored(journal)][:-1] == ids


def test_the_first_prompt_can_be_taken_back(sqlite_journal, path):
    talk = Chained().user(TAKEN_BACK[0]).assistant(TAKEN_BACK[1])
    withdrawn_after(sqlite_journal, talk.save(path))
    talk.tip = None
    assert withdrawn_after(sqlite_journal, talk.user("Use cents").save(path)) == TAKEN_BACK


def test_branches_that_the_program_makes_withdraw_nothing(sqlite_journal, path):
    talk = Chained().user("Look at both").call("a", "Read", {})
    first = talk.tip
    talk.call("b", "Read", {}).result("b", "two")
    talk.tip = first
    reply = talk.result("a", "one").assistant("Both read.").tip
    talk.add("system", subtype="stop_hook_summary").tip = reply
    talk.user("Go on").assistant("Done.")
    talk.add("system", subtype="compact_boundary", parentUuid=None)
    talk.user("So far", isCompactSummary=True).records.append(talk.records[0])
    talk.user("And then?").assistant("Nothing.").tip = "a record that was never written"
    assert withdrawn_after(sqlite_journal, talk.user("Thanks").save(path)) == []


@pytest.mark.parametrize("helper_first", [False, True])
def test_a_subagent_is_withdrawn_with_the_turn_that_started_it(helper_first, journal, path):
    talk, helper = asked_twice(Chained()), Claude("helper").assistant("Floats are fine.")
    helper.records[0] |= {"sessionId": talk.session, "agentId": "a1", "timestamp": talk.now()}
    talk.add("system").add("system")
    talk.tip = talk.records[1]["uuid"]
    files = [talk.user("Use cents").save(path), helper.save(path.with_name("agent-a1.jsonl"))]
    for order, file in enumerate(files[::-1] if helper_first else files):
        os.utime(file, (order, order))
    assert sorted(withdrawn_after(journal, path.parent)) == sorted(
        [*TAKEN_BACK, "Floats are fine."]
    )


def test_a_codex_prompt_that_is_sent_again_stands(sqlite_journal, path):
    talk = Codex().user("Use cents").add("event_msg", type="thread_rolled_back", num_turns=1)
    assert withdrawn_after(sqlite_journal, talk.save(path)) == ["Use cents"]
    assert withdrawn_after(sqlite_journal, talk.user("Use cents").save(path)) == []


def test_a_codex_undo_that_starts_a_new_file_withdraws_from_the_old(sqlite_journal, tmp_path):
    thread, base = uuid_of("thread"), {"thread_id": uuid_of("thread"), "end_ordinal_exclusive": 5}
    again = [Codex(thread, history_base=base).user(text) for text in ("Use strings", "Use cents")]
    for day, talk in enumerate([asked_twice(Codex(thread)), *again], 1):
        name = f"rollout-2026-03-0{day}T09-00-00-{thread}" + f"_{uuid_of(day)}" * (day > 1)
        records = [one | {"ordinal": at} for at, one in enumerate(talk.records, 5 * (day > 1))]
        found = withdrawn_after(
            sqlite_journal, write(tmp_path / f"sessions/{day}/{name}.jsonl", records)
        )
    assert found == [*TAKEN_BACK, "Use strings"]


@pytest.mark.parametrize("writer", [others.copilot, others.cursor, others.specstory])
def test_a_turn_that_an_undo_deleted_is_withdrawn(writer, sqlite_journal, tmp_path, home):
    file = writer(tmp_path, home)
    whole = file.read_text("utf-8")
    withdrawn_after(sqlite_journal, file)
    file.write_text(whole[: whole.rindex("\n", 0, whole.index(others.ANSWER)) + 1], "utf-8")
    assert withdrawn_after(sqlite_journal, file) == [others.ANSWER]
    file.write_text(whole, "utf-8")
    assert withdrawn_after(sqlite_journal, file) == []


def test_opencodes_undo_and_redo(sqlite_journal, tmp_path, home):
    file = others.opencode(tmp_path, home, revert=None)
    last = f"{others.SESSION}3"

    def after(sql, *values):
        with closing(sqlite3.connect(file)) as database, database:
            database.execute(sql, values)
            database.execute("UPDATE session SET time_updated = time_updated + 10000")
        return withdrawn_after(sqlite_journal, file)

    assert withdrawn_after(sqlite_journal, file) == []
    undo = json.dumps({"messageID": last})
    assert after("UPDATE session SET revert = ?", undo) == [others.ANSWER]
    assert after("UPDATE session SET revert = NULL") == []
    assert after("DELETE FROM message WHERE id = ?", last) == [others.ANSWER]


def test_aiders_undo_withdraws_the_exchange_that_made_the_commit(sqlite_journal, tmp_path):
    blocks = [
        "# aider chat started at 2026-03-02 09:00:00",
        "#### Use floats  \n\nFloats it is.\n\n> Commit 0a1b2c3 Use floats  ",
        "#### /ask Is that exact?  \n\nNo.",
        "#### /undo  \n> Removed: 0a1b2c3 Use floats  \n> Now at:  9f8e7d6 Start  \n",
    ]
    file = others.saved(tmp_path / ".aider.chat.history.md", "\n\n".join(blocks))
    assert withdrawn_after(sqlite_journal, file) == TAKEN_BACK


def test_a_withdrawn_turn_is_marked_wherever_it_is_shown(cli, tmp_path):
    talk = asked_twice(Chained())
    by_leaf(talk)
    said = cli("ingest", "transcripts", str(talk.save(tmp_path / "a.jsonl")), "--no-wait").stdout
    assert "marked as withdrawn: 2" in said
    assert cli("show", "4", "--json").reply["entry"]["withdrawn"] is True
    for command in (
        ["show", "4"],
        ["search", "floats", "--mode", "fts"],
        ["show", "1", "--conversation"],
    ):
        assert "withdrawn" in cli(*command).stdout
