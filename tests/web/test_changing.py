import re

import pytest
from support.journals import add, texts
from support.pages import Page, follow, notice, press

from backstory import Journal

FACT = "We chose PostgreSQL for the ledger because it has transactions."
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
BLANK = {"title": "", "entry_type": "personal_reflection", "tags": "", "files": "", "project": ""}


def entry(journal, entry_id=1):
    return journal.get(entry_id)["entry"]


def test_a_new_note_is_stored_with_plain_line_ends_and_can_be_undone(web, journal):
    form = BLANK | {"content": "One\r\ntwo", "tags": 'a, "b, c",', "files": "x.py\r\n\r\ny.py"}
    saved = web.post("/new", data=form)
    stored = entry(journal)
    assert (stored["content"], stored["tags"]) == ("One\ntwo", ["a", "b, c"])
    assert stored["files"] == ["x.py", "y.py"]
    press(web, saved, "Undo")
    assert journal.recent()["count"] == 0


@pytest.mark.parametrize("content", ["   ", "é" * 200_000], ids=["blank", "long"])
def test_a_refused_note_comes_back_as_typed(web, content):
    response = web.post("/new", data=BLANK | {"content": content, "title": "Kept"})
    assert response.status_code == 400
    assert Page(response).all("textarea")[0]["text"] == f"\n{content}"
    assert 'value="Kept"' in response.text


def test_a_redaction_is_reported(web):
    saved = web.post("/new", data=BLANK | {"content": f"Use {TOKEN}"})
    assert "redacted" in notice(saved)
    assert TOKEN not in saved.text


def test_keeping_both_sides_of_a_conflict_is_not_asked_again(web, journal):
    add(journal, FACT, entry_type="project_decision")
    form = BLANK | {"content": FACT, "entry_type": "project_decision"}
    assert web.post("/new", data=form).status_code == 409
    web.post("/new", data=form | {"beside": 1})
    assert journal.recent()["count"] == 2
    assert not Page(web.get("/review")).all(".pair")


def test_an_edit_of_a_deleted_entry_is_not_lost(web, journal):
    journal.delete(add(journal, "Old"))
    response = web.post("/entries/1/edit", data=BLANK | {"content": "New", "version": 1})
    assert Page(response).all("textarea")[0]["text"] == "\nNew"
    assert "Save as a new note" in response.text


@pytest.mark.parametrize("button", ["Delete", "Remove the tag a", "Go back to this: version 1"])
def test_a_click_on_an_outdated_page_changes_nothing(web, journal, button):
    journal.update(add(journal, "First", tags=["a"]), content="Second")
    page = web.get("/entries/1")
    journal.update(1, content="An agent's")
    assert "nothing was done" in notice(press(web, page, button))
    assert entry(journal)["version"] == 3


def test_undo_does_not_take_back_an_agents_later_edit(web, journal):
    add(journal, "First")
    tagged = press(web, web.get("/entries/1"), "Add the tag", add="a")
    journal.update(1, content="An agent's")
    press(web, tagged, "Undo")
    assert entry(journal)["content"] == "An agent's"


@pytest.mark.parametrize(
    ("button", "typed"),
    [
        ("Add the tag", {"add": "b, c"}),
        ("Remove the tag a", {}),
        ("Add to the collection", {"name": "New"}),
        ("Take out of Old", {}),
        ("Link", {"other": "#2 Other", "kind": "caused"}),
        ("Remove the link with #2", {}),
        ("Supersede", {"other": "2"}),
        ("Go back to this: version 1", {}),
        ("Delete", {}),
    ],
)
def test_each_change_can_be_undone(web, journal, button, typed):
    def state():
        listed = [(e["content"], e["tags"]) for e in journal.recent()["entries"]]
        links = [
            (one["relationshipType"], one["description"]) for one in journal.get(2)["relationships"]
        ]
        return listed, links, journal.collections()

    journal.update(add(journal, "First", tags=["a"]), content="Second")
    journal.link(add(journal, "Other"), 1, description="See")
    journal.collect("Old", [1])
    before = state()
    changed = press(web, web.get("/entries/1"), button, **typed)
    assert state() != before
    press(web, changed, "Undo")
    assert state() == before


def test_a_link_to_nothing_is_explained(web, journal):
    add(journal, "First")
    page = web.get("/entries/1")
    assert "not found" in notice(press(web, page, "Link", other="9", kind="caused"))
    assert "number" in notice(press(web, page, "Link", other="2 retries", kind="caused"))


def test_a_deleted_entry_can_be_restored_from_the_review_or_erased(web, journal):
    journal.delete(add(journal, "First"))
    press(web, web.get("/review"), "Restore #1")
    press(web, press(web, web.get("/entries/1"), "Delete"), "Erase for good")
    assert web.get("/entries/1").status_code == 404


def test_a_replacement_starts_from_the_old_note_and_supersedes_it(web, journal):
    add(journal, FACT, entry_type="project_decision")
    form = follow(web, web.get("/entries/1"), "Write a replacement")
    assert FACT in form.text
    press(web, form, "Save", content=FACT.replace("Postgre", "My"), entry_type="project_decision")
    assert entry(journal)["supersededBy"] == 2
    reinstated = press(web, web.get("/entries/1"), "Reinstate")
    assert "supersededBy" not in entry(journal)
    press(web, reinstated, "Undo")
    assert entry(journal)["supersededBy"] == 2


@pytest.mark.parametrize("data", [b"<script>alert(1)</script>", b"\0\xff"])
def test_an_attachment_is_only_ever_a_download(web, journal, data):
    add(journal, "First")
    page = web.post("/entries/1/attach", files={"file": ("é #1&?.html", data, "text/html")})
    download = follow(web, page, "é #1&?.html")
    assert download.content == data
    assert download.headers["content-type"] == "application/octet-stream"
    assert download.headers["content-disposition"].startswith("attachment;")
    press(web, page, "Remove é #1&?.html")
    assert "attachments" not in journal.get(1)


def test_an_entry_shows_its_conversation_versions_and_live_relationships(web, journal):
    for text in ("Why so slow?", "The index is missing", "Add it", "Gone"):
        add(journal, text, thread="t", content_type="message")
    journal.update(2, content="The index is stale")
    journal.link(2, 3, "caused")
    journal.link(2, 4)
    journal.link(3, 1)
    journal.delete(4)
    page = Page(web.get("/entries/2"))
    assert [turn.split()[-1] for turn in page.texts(".turn")] == ["slow?", "stale", "it"]
    assert (page.texts("del"), page.texts("ins")) == (["missing"], ["stale"])
    assert page.texts("title")[1:] == ["Add it", "References: #1 Why so slow?"]


def test_a_form_sent_twice_is_applied_once(web, journal):
    form = web.get("/new")
    twice = [press(web, form, "Save", content="One", entry_type="other") for _ in range(2)]
    assert journal.recent()["count"] == 1
    page = web.get("/entries/1")
    twice += [press(web, page, "Delete") for _ in range(2)]
    assert [notice(one).split()[0] for one in twice] == ["Saved.", "Saved.", "Deleted", "Deleted"]


def test_an_edit_that_is_already_there_is_no_conflict_with_itself(web, journal):
    add(journal, "Before", entry_type="other")
    form = web.get("/entries/1/edit")
    journal.update(1, content="One\nTwo")
    again = press(web, form, "Save", content="One\r\nTwo", entry_type="other")
    assert notice(again).startswith("Saved.")
    assert journal.get(1)["entry"]["version"] == 2


@pytest.mark.parametrize(
    ("meanwhile", "theirs"),
    [
        (lambda journal: journal.update(1, content="An agent's"), "An agent's"),
        (lambda journal: add(journal, "An agent's", supersedes=1), "An agent's"),
        (lambda journal: journal.delete(1), "deleted meanwhile"),
    ],
    ids=["edited", "superseded", "deleted"],
)
def test_a_note_never_supersedes_text_that_its_writer_has_not_seen(web, journal, meanwhile, theirs):
    add(journal, FACT, entry_type="project_decision")
    mine = {"content": f"{FACT} Still.", "entry_type": "project_decision"}
    screens = [web.post("/new", data=BLANK | mine), web.get("/new?supersedes=1")]
    meanwhile(journal)
    for screen in screens:
        answer = press(web, screen, "Save", **mine, supersedes=1)
        assert answer.status_code == 409
        assert all(text in Page(answer).texts("main")[0] for text in (theirs, mine["content"]))
    assert mine["content"] not in texts(journal.recent())


def test_an_edit_of_a_note_that_was_superseded_meanwhile_says_so_first(web, journal):
    add(journal, "Old")
    form = web.get("/entries/1/edit")
    add(journal, "An agent's", supersedes=1)
    warned = press(web, form, "Save", content="Mine", entry_type="other")
    assert "#2 has superseded this entry" in Page(warned).texts("main")[0]
    assert entry(journal)["content"] == "Old"
    press(web, warned, "Save", content="Mine", entry_type="other")
    assert entry(journal)["content"] == "Mine"


@pytest.mark.parametrize("project", [None, "other"])
def test_taking_a_decision_away_from_other_projects_is_asked_first(web, journal, project):
    add(journal, FACT, project=project)
    add(journal, "Use MySQL here", project="tide")
    asked = press(web, web.get("/entries/1"), "Supersede", other="2")
    assert "left with neither" in notice(asked)
    assert "supersededBy" not in entry(journal)
    press(web, press(web, asked, "Do it anyway"), "Undo")
    mine = {"content": "Use SQLite", "entry_type": "other", "project": "tide"}
    asked = press(web, web.get("/new?supersedes=1"), "Save", **mine)
    assert ("left with neither" in asked.text, journal.recent()["count"]) == (True, 2)
    press(web, asked, "Supersede it anyway", **mine)
    assert entry(journal)["supersededBy"] == 3


def test_adding_to_a_collection_that_holds_it_offers_no_undo(web, journal):
    journal.collect("Old", [add(journal, "First")])
    again = press(web, web.get("/entries/1"), "Add to the collection", name=" Old ")
    assert notice(again) == "It was already in “Old”. ×"


@pytest.mark.parametrize(
    ("button", "typed"),
    [
        ("Link", {"other": "1", "kind": "caused"}),
        ("Link", {"other": "0", "kind": "caused"}),
        ("Link", {"other": "9", "kind": "caused"}),
        ("Link", {"other": "9", "kind": "likes"}),
        ("Supersede", {"other": "1"}),
        ("Supersede", {"other": "9"}),
    ],
)
def test_a_refusal_names_no_argument(web, journal, button, typed):
    add(journal, "First")
    refused = press(web, web.get("/entries/1"), button, **typed)
    assert Page(refused).all(".failed")
    assert not re.search(r"_(id|type)\b", notice(refused))


def test_a_replacement_keeps_what_the_form_has_no_field_for(web, journal):
    journal.collect("Ledger", [add(journal, FACT, issue_number=7, significance_type="decision")])
    press(web, web.get("/new?supersedes=1"), "Save", content="MySQL", entry_type="other")
    new = journal.get(2)
    assert (new["entry"]["issueNumber"], new["entry"]["significanceType"]) == (7, "decision")
    assert new["collections"] == ["Ledger"]


def test_a_redacted_attachment_stays_marked(web, journal):
    journal.attach(add(journal, "First"), "a.env", data=f"GITHUB={TOKEN}".encode())
    journal.attach(1, "b.txt", data=b"Nothing to hide")
    listed = Page(web.get("/entries/1")).texts("li")
    assert [row.split()[0] for row in listed if "Redacted" in row] == ["a.env"]


def test_a_secret_that_was_edited_out_is_erased_with_its_version(web, journal, location):
    with Journal(location, redact=False) as careless:
        add(careless, f"Use {TOKEN}")
    saved = press(web, web.get("/entries/1/edit"), "Save", content="Ask", entry_type="other")
    assert "erased under Versions" in notice(saved)
    press(web, press(web, saved, "Erase version 1"), "Erase for good")
    assert [version["content"] for version in journal.history(1)["versions"]] == ["Ask"]
