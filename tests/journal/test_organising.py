import base64

import pytest
from support.journals import add, ids

from backstory import BackstoryError, limits


def test_linking_twice_keeps_one_link(journal):
    fix, bug = add(journal, "Fix."), add(journal, "Bug.")
    made = journal.link(fix, bug, "resolved", description="at last")["relationship"]
    assert journal.link(fix, bug, "resolved")["duplicate"]
    assert journal.get(bug)["relationships"] == [made]
    journal.unlink(fix, bug)
    assert journal.get(bug)["relationships"] == []


@pytest.mark.parametrize("arguments", [(1, 1), (1, 9), (1, 2, "likes")])
def test_a_link_needs_two_real_entries_and_a_known_type(sqlite_journal, arguments):
    add(sqlite_journal, "One."), add(sqlite_journal, "Two.")
    with pytest.raises(BackstoryError):
        sqlite_journal.link(*arguments)
    assert sqlite_journal.get(1)["relationships"] == []


def test_tag_counts_follow_edits(journal):
    first = add(journal, "One.", tags=["a", "b"])
    add(journal, "Two.", tags=["b", " b "])
    journal.update(first, tags=["b", "c"])
    assert journal.tags()["tags"] == [{"name": "b", "count": 2}, {"name": "c", "count": 1}]


def test_a_collection_filters_searches_as_it_changes(journal):
    first, second = add(journal, "Deploy on Monday."), add(journal, "Deploy on Friday.")
    journal.collect("runbook", [first])
    assert ids(journal.search("deploy", collection="runbook")) == [first]
    journal.collect("runbook", [second])
    journal.collect("runbook", [first], remove=True)
    assert ids(journal.search("deploy", collection="runbook")) == [second]
    assert journal.collections()["collections"] == [{"name": "runbook", "count": 1}]
    assert journal.get(second)["collections"] == ["runbook"]


def test_a_text_attachment_is_searchable_until_detached(journal, tmp_path):
    entry_id = add(journal, "The crash report.")
    log = tmp_path / "crash.log"
    log.write_text("boot ok\nsegfault in frame_decode at lib/frame.c\n")
    journal.attach(entry_id, log)
    for query in ("segfault", "frame_decode", '"segfault in frame_decode"', "lib/frame.c"):
        assert ids(journal.search(query)) == [entry_id], query
        assert journal.search(query)["entries"][0]["match"] == "strict"
    assert journal.search('"frame_decode in segfault"')["count"] == 0
    journal.detach(entry_id, "crash.log")
    assert journal.search("segfault", mode="fts")["count"] == 0


def test_a_binary_attachment_comes_back_whole_under_a_safe_name(journal):
    entry_id, data = add(journal, "A picture."), bytes(range(256))
    journal.attach(entry_id, "x", name="../../up\\shot.png", data=data)
    found = journal.attachment(entry_id, "shot.png")
    assert (base64.b64decode(found["base64"]), found["mediaType"]) == (data, "image/png")
    with pytest.raises(BackstoryError, match="already has"):
        journal.attach(entry_id, "shot.png", data=b"other")


def test_an_attachment_over_the_limit_is_refused(sqlite_journal, tmp_path):
    entry_id, file = add(sqlite_journal, "Big."), tmp_path / "big.bin"
    with file.open("wb") as sparse:
        sparse.truncate(limits.ATTACHMENT_BYTES + 1)
    with pytest.raises(BackstoryError, match="10 MB"):
        sqlite_journal.attach(entry_id, file)
    assert "attachments" not in sqlite_journal.get(entry_id)
