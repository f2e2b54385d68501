"""Two agents may sync one journal at once. Here one cuts in before each step of the other."""

from itertools import count
from pathlib import Path

import pytest
from support.journals import add, texts

from backstory import Journal
from backstory.model import JournalRecord
from backstory.sources import own_export
from backstory.sync import segments
from backstory.sync.everything import JournalSync


def sync(journal, folder):
    reply = journal.sync(folder / "synced", everything=True, confirm=True, wait=False)
    assert reply["success"], reply
    return sorted(texts(journal.search(content_type="tool")))


def each_moment(tmp_path, monkeypatch, rival):
    """Yields a folder and two journals, once a rival has cut in on a sync of the first."""
    step = JournalSync._step
    for moment in count():
        folder, steps = tmp_path / str(moment), count()
        with Journal(folder / "one.db") as one, Journal(folder / "two.db") as two:
            for text in ("erased there", "erased here", "kept"):
                add(one, text, content_type="tool")
            sync(one, folder), sync(two, folder)
            one.delete(2, permanent=True)

            def cut_in(self, here=(folder, one, two), steps=steps, moment=moment):
                if next(steps) == moment:
                    monkeypatch.setattr(JournalSync, "_step", step)
                    rival(*here)
                return step(self)

            monkeypatch.setattr(JournalSync, "_step", cut_in)
            sync(one, folder)
            if JournalSync._step is cut_in:
                assert moment > 3
                return
            yield folder, one, two


def test_the_folder_stays_readable(tmp_path, monkeypatch):
    for folder, *journals in each_moment(tmp_path, monkeypatch, lambda at, one, _: sync(one, at)):
        assert [sync(journal, folder) for journal in journals] == [["erased there", "kept"]] * 2
        assert all('"items": []' not in file.read_text() for file in folder.glob("synced/j*"))


def test_an_erasure_is_not_lost_when_the_rival_dies_after_reading_it(tmp_path, monkeypatch):
    def erase_there_and_die_here(folder, one, two):
        two.forget(containing="erased there", confirm=True)
        sync(two, folder)
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
            patch.setattr(JournalSync, "_erase", lambda _: 1 / 0)
            sync(one, folder)

    for folder, one, _ in each_moment(tmp_path, monkeypatch, erase_there_and_die_here):
        assert sync(one, folder) == ["kept"]


def test_a_line_of_no_tombstones_is_no_fault(sqlite_journal, tmp_path):
    add(sqlite_journal, "kept", content_type="tool")
    sync(sqlite_journal, tmp_path)
    row = own_export.record_row(JournalRecord(own_export.TOMBSTONES, {"items": []}))
    segments.Segments(tmp_path / "synced").start([segments.line_of(row, {})])
    assert sync(sqlite_journal, tmp_path) == ["kept"]


def test_a_file_that_another_journal_clears_away_unfinished_is_written_again(
    sqlite_journal, tmp_path, monkeypatch
):
    replace, tries = Path.replace, count()

    def cleared_every_other_time(partial, target):
        if next(tries) % 2 == 0:
            segments.Segments(tmp_path / "synced").remove_leftovers()
        return replace(partial, target)

    monkeypatch.setattr(Path, "replace", cleared_every_other_time)
    for text in ("erased", "kept"):
        add(sqlite_journal, text, content_type="tool")
        sync(sqlite_journal, tmp_path)
    sqlite_journal.delete(1, permanent=True)
    sync(sqlite_journal, tmp_path)
    with Journal(tmp_path / "other.db") as other:
        assert sync(other, tmp_path) == ["kept"]
