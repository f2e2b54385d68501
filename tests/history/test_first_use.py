"""With much history to read, this project's last month comes first and the rest follows."""

import os
import sys
import threading
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from support.checkouts import Checkout
from support.journals import fill, texts
from support.transcripts import AGENTS, Claude

from backstory import Journal
from backstory.agents.transcripts.formats import find_transcripts
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.background import ProgressReporter
from backstory.embedding import backfill
from backstory.embedding.space import VectorSpace
from backstory.ingest import source, transcripts
from backstory.journal.host import Host
from backstory.store import metadata

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="Linux's priorities")


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def say(home, folder, text, days):
    moment = days_ago(days)
    talk = Claude(text, folder).user(text, timestamp=moment.isoformat())
    path = talk.save(home / ".claude" / "projects" / "any" / f"{text}.jsonl")
    os.utime(path, (moment.timestamp(),) * 2)


@pytest.fixture
def shop(home, tmp_path, monkeypatch):
    """The working folder. Its history counts as much."""
    root = Checkout(tmp_path / "shop", {"cart.py": "1"}, date="2020-01-01T00:00:00Z").root
    say(home, root, "ours last year", 365)
    say(home, root, "ours last week", 7)
    say(home, tmp_path / "other", "theirs last year", 300)
    say(home, tmp_path / "other", "theirs today", 0)
    monkeypatch.chdir(root)
    monkeypatch.setattr(transcripts, "_READ_IN_A_MOMENT", 0)
    monkeypatch.setattr(source, "_EMBEDDED_IN_A_MOMENT", 0)
    return root


@pytest.fixture
def embedded(monkeypatch):
    """The texts that the model reads, one at a time."""
    read, encode = [], VectorSpace.encode
    monkeypatch.setattr(VectorSpace, "encode", lambda s, text: read.append(text) or encode(s, text))
    monkeypatch.setattr(backfill, "_BATCH", 1)
    return read


def said(journal):
    return sorted(texts(journal.recent(9, content_type="message", project="all")))


def test_the_last_month_is_embedded_before_the_rest_is_read(shop, location, embedded):
    stored_by_then = []
    with Journal(location) as journal:

        def note(step, done, total):
            if step == "Embedding" and done == total:
                stored_by_then.append(said(journal))

        reply = journal.ingest_transcripts(progress=note)
    assert (reply["created"], reply["vectorsIndexed"], reply["more"]) == (4, 4, False)
    assert stored_by_then[0] == ["ours last week"]
    assert embedded == ["ours last week", "ours last year", "theirs today", "theirs last year"]


def test_a_later_pass_finishes_the_last_month_before_it_reads_on(shop, path, home):
    stored_by_then = []
    with Journal(path) as journal:
        journal.ingest_transcripts(next(home.rglob("ours last week.jsonl")), wait=False)
        journal.ingest_transcripts(
            progress=lambda step, *_: step == "Embedding" and stored_by_then.append(said(journal))
        )
    assert stored_by_then[0] == ["ours last week"]


def test_a_hooks_short_pass_reads_this_project_first(shop, path):
    with Journal(path) as journal:
        assert journal.ingest_transcripts(wait=False, time_limit=0)["more"]
        assert said(journal) == ["ours last week"]


def test_narration_and_long_reports_are_the_last_of_the_last_month(journal, embedded):
    rows = [
        {"content": "an answer " * 30, "role": "assistant", "timestamp": days_ago(9).isoformat()},
        {"content": "Now the tests:", "role": "assistant", "timestamp": days_ago(1).isoformat()},
        {"content": "an old note", "timestamp": days_ago(90).isoformat()},
        {"content": "why?", "role": "user", "timestamp": days_ago(10).isoformat()},
        {"content": "a report " * 700, "role": "assistant", "timestamp": days_ago(2).isoformat()},
    ]
    fill(journal, [row | {"thread": "talk"} for row in rows])
    assert [text[:9] for text in embedded] == [
        "an answer",
        "why?",
        "Now the t",
        "a report ",
        "an old no",
    ]


@on_linux
def test_install_leaves_the_rest_to_a_process_of_low_priority(shop, cli, path):
    before = set(psutil.Process().children())
    reply = cli("install", "claude-code", "--yes", "--json").reply
    (child,) = set(psutil.Process().children()) - before
    assert (child.nice(), str(path) in child.cmdline()) == (min(19, os.nice(0) + 10), False)
    read = reply["ingested"]["transcripts"]
    assert (read["created"], read["vectorsIndexed"], read["more"]) == (1, 1, True)
    assert "background" in reply["hint"]
    child.wait(120)
    with Journal(path, read_only=True) as journal:
        assert (len(said(journal)), journal.index_stats()["pending"]) == (4, 0)


def test_install_reads_a_small_history_whole(home, cli):
    say(home, home, "last year", 365)
    reply = cli("install", "claude-code", "--yes", "--json").reply
    assert (reply["ingested"]["transcripts"]["vectorsIndexed"], "hint" in reply) == (1, False)


def test_when_time_is_up_even_a_small_backlog_is_left(home, sqlite_journal):
    say(home, home, "today", 0)
    steps = set()
    journal = Host(sqlite_journal).recent_history_only(0)
    reply = journal.ingest_transcripts(progress=lambda step, *_: steps.add(step))
    assert (reply["created"], reply["vectorsIndexed"], steps) == (1, 0, {"Reading MB"})


def test_a_project_excluded_during_a_pass_is_not_read_on(shop, sqlite_journal, tmp_path):
    def exclude(step, done, total):
        sqlite_journal.exclude_project(str(tmp_path / "other"))

    sqlite_journal.ingest_transcripts(progress=exclude)
    assert said(sqlite_journal) == ["ours last week", "ours last year"]
    sqlite_journal.include_project(str(tmp_path / "other"))
    assert sqlite_journal.ingest_transcripts()["created"] == 2


@pytest.mark.parametrize("agent", AGENTS)
def test_a_transcripts_folder_is_known_from_its_first_lines(agent, tmp_path):
    (tmp_path / ".project_root").write_text("/code/shop")
    (file,) = find_transcripts(agent().user("hello").save(tmp_path / "chats" / "talk.jsonl"))
    assert TranscriptPass({}, lambda _: None).folder_of(file) == "/code/shop"


def test_other_processes_see_a_long_jobs_progress(sqlite_journal, cli, monkeypatch):
    monkeypatch.setattr(metadata, "_PUBLISH_EVERY", 0)
    monkeypatch.setattr(metadata, "_STOPPED_AFTER", 600)
    fill(sqlite_journal, [f"row {n}" for n in range(3 * backfill.SMALL_BACKLOG)], wait=False)
    shown = []

    def look(step, done, total):
        if done and not shown:
            shown.extend(cli(*command).output for command in (["stats"], ["search", "a row"]))
            shown.append(cli("doctor").output)

    sqlite_journal.reindex(progress=look)
    assert ["Embedding: 128 of 600, about " in output for output in shown] == [True] * 3
    assert "Embedding" not in cli("stats").output


def test_the_progress_of_a_job_that_died_is_not_shown_for_long(sqlite_journal, monkeypatch):
    monkeypatch.setattr(metadata, "_PUBLISH_EVERY", 0)
    with sqlite_journal._context.personal.store.metadata.publishing_progress(
        lambda *_: None
    ) as progress:
        progress("Embedding", 1, 9)
        monkeypatch.setattr(metadata, "_STOPPED_AFTER", 0)
        assert Host(sqlite_journal).store.metadata.published_progress() is None


def test_the_time_left_follows_the_pace_of_this_step(monkeypatch):
    clock, lines = iter((0, 0, 1, 10, 500, 510)), []
    monkeypatch.setattr(
        "backstory.background.time", type("Clock", (), {"monotonic": clock.__next__})
    )
    pace = ProgressReporter(lines.append, 5)
    for done in (0, 10, 100):
        pace("Reading", done, 400)
    for done in (1_000, 2_000):
        pace("Embedding", done, 62_000)
    assert lines == [
        "Reading: 100 of 400, about 30 s left",
        "Embedding: 1,000 of 62,000",
        "Embedding: 2,000 of 62,000, about 10 min left",
    ]


@on_linux
def test_a_server_reads_a_large_backlog_at_low_priority(sqlite_journal, monkeypatch):
    priorities, encode, is_at_work = set(), VectorSpace.encode, threading.Event()

    def noting(space, text):
        priorities.add(os.nice(0))
        is_at_work.set()
        return encode(space, text)

    fill(sqlite_journal, [f"row {n}" for n in range(backfill.SMALL_BACKLOG + 1)], wait=False)
    monkeypatch.setattr(VectorSpace, "encode", noting)
    usual = os.nice(0)
    Host(sqlite_journal).housekeeping.embed_in_background()
    assert is_at_work.wait(60)
    assert (priorities, os.nice(0)) == ({min(19, usual + 10)}, usual)
