"""Work that is too large for one call, shared between processes, or cut short."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.journals import fill, texts

from backstory import Journal
from backstory.embedding.backfill import SMALL_BACKLOG
from backstory.embedding.space import VectorSpace
from backstory.journal.host import Host

ROWS = [f"row {n}" for n in range(SMALL_BACKLOG)] + ["walrus"]


def test_past_a_small_backlog_search_says_so_until_a_server_catches_up(sqlite_journal):
    fill(sqlite_journal, ROWS, wait=False)
    found = sqlite_journal.search("the walrus")
    assert (texts(found)[0], found["degraded"]) == ("walrus", True)
    assert sqlite_journal.index_stats()["pending"] == len(ROWS)
    Host(sqlite_journal).housekeeping.embed_in_background()
    deadline = time.monotonic() + 60
    while "waiting" in str(sqlite_journal.doctor()):  # which, unlike a search, embeds nothing
        assert time.monotonic() < deadline
        time.sleep(0.3)
    assert not sqlite_journal.search("the walrus").get("degraded")


def test_a_search_embeds_only_the_newest_of_many_long_notes_and_says_so(sqlite_journal):
    notes = [f"Note {n}. " + "The walrus importer dropped some rows. " * 205 for n in range(150)]
    fill(sqlite_journal, notes, wait=False)
    found = sqlite_journal.search("why were rows dropped?")
    assert (found["count"] > 0, found["degraded"]) == (True, True)
    vectors = sqlite_journal._context.personal.store.vectors
    assert sorted(vectors.of(list(range(1, 151)))) == [149, 150]


def test_a_note_too_long_for_one_search_is_still_embedded_by_it(sqlite_journal):
    fill(sqlite_journal, ["The walrus importer dropped some rows. " * 700], wait=False)
    assert not sqlite_journal.search("why were rows dropped?").get("degraded")


def test_two_journals_on_one_store_share_a_backlog_without_repeating_it(location, monkeypatch):
    read, encode, both_at_work = [], VectorSpace.encode, threading.Barrier(2, timeout=60)
    first_texts, one_reading = {}, None

    def counted(space, text):
        read.append(text)
        if first_texts.setdefault(id(space), text) is text:
            both_at_work.wait()
        return one_reading

    with Journal(location) as one, Journal(location) as other, ThreadPoolExecutor() as pool:
        fill(one, ROWS, wait=False)
        one_reading = encode(one._context.personal.space(), "any text")
        monkeypatch.setattr(VectorSpace, "encode", counted)
        shares = [reply["embedded"] for reply in pool.map(Journal.reindex, (one, other))]
    assert sorted(read) == sorted(ROWS)
    assert min(shares) > 0


def test_an_interrupted_import_resumes_and_doubles_nothing(journal, tmp_path):
    rows = [{"content": f"{n} {'x' * 30_000}", "content_type": "tool"} for n in range(120)]
    file = tmp_path / "rows.jsonl"
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))

    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        journal.import_path(file, progress=interrupt)
    resumed = journal.import_path(file)
    assert min(resumed["created"], resumed["skipped"]) > 0
    stored = texts(journal.recent(500, content_type="tool"))
    assert sorted(stored) == sorted(row["content"] for row in rows)
