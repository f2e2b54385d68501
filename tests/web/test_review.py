import pytest
from support.checkouts import Checkout
from support.journals import add, fill
from support.pages import Page, client_of, follow, headings, notice, press

from backstory import Journal
from backstory.journal.host import Host
from backstory.notes import duplicates
from backstory.notes.organising import keep_both

ONE = "The cache is cleared on every deploy."
TWIN = "The cache gets cleared on each deploy."
OTHERS = ["Invoices are sent monthly", "The parser is recursive", "Logs rotate", "Fonts are local"]


def pairs(journal, **options):
    found = Host(journal).overview.duplicates(10, **options)["pairs"]
    return [(pair["older"]["id"], pair["newer"]["id"]) for pair in found]


@pytest.mark.parametrize(
    ("button", "standing"),
    [("Keep the older", {ONE}), ("Keep the newer", {TWIN}), ("Keep both", {ONE, TWIN})],
)
def test_a_duplicate_is_settled_in_one_click_which_can_be_undone(web, journal, button, standing):
    fill(journal, [ONE, TWIN, *OTHERS])
    settled = press(web, web.get("/review"), button)
    assert settled.url.path.endswith("/review")
    assert not Page(settled).all(".pair")
    assert set(headings(web.get("/"))) == {*standing, *OTHERS}
    assert len(Page(press(web, settled, "Undo")).all(".pair")) == 1


def test_keep_both_is_remembered_by_the_journal(journal, location):
    fill(journal, [ONE, TWIN])
    keep_both(Host(journal).store, 2, 1)
    with Journal(location) as again:
        assert pairs(again) == []
        add(again, ONE)
        assert pairs(again) == [(1, 3)]


def test_commits_and_notes_of_different_projects_are_not_duplicates(journal):
    rows = [{"project": "a"}, {"project": "b"}, {"content_type": "commit"}]
    fill(journal, [{"content": ONE, "id": str(n), **row} for n, row in enumerate(rows)])
    assert journal.recent(content_type="all")["count"] == 3
    assert pairs(journal) == []


def test_texts_that_the_model_cannot_read_are_not_all_alike(journal):
    fill(journal, ["ระบบ แคช ถูกล้าง ทุกครั้ง", "ใบแจ้งหนี้ ส่ง ทุก เดือน"])
    assert pairs(journal) == []


def test_long_notes_are_compared_too(journal):
    fill(journal, [" ".join(OTHERS * 60), f"{ONE} " * 150, " ".join(OTHERS * 61)])
    assert pairs(journal) == [(1, 3)]


def test_a_new_note_is_compared_beyond_its_batch_and_older_batches_can_be_reached(
    web, journal, monkeypatch
):
    monkeypatch.setattr(duplicates, "BATCH", 4)
    monkeypatch.setattr(duplicates, "COMPARED_WITH_ALL", 1)
    monkeypatch.setattr(duplicates, "_NEAREST", 2)
    fill(journal, [ONE, "Tabs are banned here.", "Tabs are banned here!", *OTHERS, TWIN])
    assert pairs(journal) == [(1, 8)]
    assert "Tabs are banned" in follow(web, web.get("/review"), "Check older notes").text


def test_a_stale_note_is_listed_until_it_is_confirmed(path, home):
    checkout = Checkout(home / "shop", {"cache.py": "SIZE = 1\n"})
    with Journal(path, folder=checkout.root) as journal:
        add(journal, "The size is set in cache.py", files=["cache.py"])
    checkout.write({"cache.py": None})
    with Journal(path, folder=checkout.root) as journal:
        web = client_of(journal)
        review = web.get("/review?wait=1")
        assert Page(review).texts(".reason") == ["cache.py no longer exists."]
        assert "May be stale" in web.get("/entries/1").text
        confirmed = press(web, review, "Still true")
        assert "No note names a file" in web.get("/review?wait=1").text
        press(web, confirmed, "Undo")
        assert Page(web.get("/review?wait=1")).all(".reason")


@pytest.mark.parametrize("button", ["Keep the older", "Keep the newer", "Keep both"])
@pytest.mark.parametrize("is_edited", [True, False], ids=["edited", "superseded"])
def test_a_pair_that_changed_meanwhile_is_not_settled(sqlite_journal, button, is_edited):
    journal, web = sqlite_journal, client_of(sqlite_journal)
    fill(journal, [ONE, TWIN, OTHERS[0]])
    review = web.get("/review")
    journal.update(1, content="An agent's") if is_edited else journal.supersede(1, 3)
    before = headings(web.get("/"))
    assert "changed after this page was loaded" in notice(press(web, review, button))
    assert headings(web.get("/")) == before
