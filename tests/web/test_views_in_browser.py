"""Each view on both databases, and the page beside a team's journal on PostgreSQL."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.checkouts import Checkout
from support.documents import record
from support.journals import add, contents_of, fill, texts
from support.pages import button
from support.proxy import Proxy
from support.running import run_cli
from support.transcripts import Claude, write

from backstory import Journal

TRACEBACK = """Traceback (most recent call last):
  File "cart/__init__.py", line 7, in total
    return price(*args, **kwargs)
           ^^^^^^^^^^^^^^^^^^^^^^
Then I ran rm build/*.o dist/*.whl"""
ERROR = "OSError: [Errno 98] cannot bind to ('127.0.0.1', {}): address already in use"
FIX = "An old server held the port. " + "It is stopped before the tests now. " * 30 + "The end."


@pytest.fixture(params=["sqlite", "team"])
def journals(request, path):
    """The journal to fill, and the one to serve: the same, or an empty one with it as its team."""
    if request.param == "sqlite":
        yield (request.getfixturevalue("sqlite_journal"),) * 2
        return
    url = request.getfixturevalue("postgres_location")
    with Journal(url) as team, Journal(path, team_db=url) as own:
        yield team, own


@pytest.fixture
def shop(home):
    return Checkout(home / "shop", {"pay.py": "TRIES = 1\n"}, "2026-03-01T09:00:00Z")


@pytest.fixture
def in_shop(location, shop):
    with Journal(location, folder=shop.root) as opened:
        yield opened


def test_an_error_leads_to_its_conversation_from_the_question_to_the_fix(
    journals, open_page, tmp_path
):
    talk = Claude()
    for n in range(8):
        talk.user(f"Rename helper {n}").assistant(f"Renamed helper {n}.")
    talk.user(TRACEBACK).assistant("Let me look.").tool("Read", {"file_path": "a.py"}, "x = 1")
    talk.user("Find the port", isSidechain=True).assistant("It is in a.py.", isSidechain=True)
    talk.tool("Bash", {"command": "make serve"}, ERROR.format(8000)).assistant(FIX)
    talk.user("Now tidy up").tool("Bash", {"command": "make tidy"}, "tidied").assistant("Done.")
    journals[0].ingest_transcripts(talk.save(tmp_path / "talk.jsonl"))
    page = open_page(journals[1])
    expect(page.locator(".heading")).to_have_text(["Rename helper 0"])
    page.get_by_label("Search the journal").fill(ERROR.format(8001))
    page.get_by_role("link", name="Bash: make serve").click()
    hit = page.locator("[aria-current=true]")
    expect(hit.get_by_text(ERROR.format(8000))).to_be_in_viewport()
    assert page.evaluate("scrollY") > 0
    assert page.locator(".prompt .prose", has_text="Traceback").inner_text() == TRACEBACK
    expect(page.get_by_text(FIX)).to_be_visible()
    expect(page.get_by_text("claude --resume session-1")).to_be_visible()
    for fold, text in ((".subagent", "It is in a.py."), (".steps >> nth=-1", "Bash: make tidy")):
        expect(page.get_by_text(text, exact=True)).to_be_hidden()
        page.locator(fold).locator("summary").first.click()
        expect(page.get_by_text(text, exact=True)).to_be_visible()
    page.get_by_role("link", name="Plain text").click()
    expect(page.locator(".prompt pre", has_text="Traceback")).to_be_visible()


def test_a_sure_hit_stands_apart_from_guesses_and_no_answer_is_said_plainly(journals, open_page):
    subjects = [f"Add support for {name}" for name in ("HTTP/3", "proxies", "cookies", "zstd")]
    rows = [*subjects, "Retry uploads with jitter, since the proxy drops bursts"]
    fill(journals[0], [{"content": row, "content_type": "commit"} for row in rows])
    page = open_page(journals[1])
    page.get_by_label("Search the journal").fill("why did we add Kafka support?")
    expect(page.locator("#results h2")).to_have_text("Nothing is known about this")
    expect(page.locator(".unknown")).to_contain_text("“Kafka” occurs nowhere")
    expect(page.locator(".heading").first).to_be_hidden()
    page.locator(".guesses summary").click()
    expect(page.locator(".guesses .badge", has_text="% likely").first).to_be_visible()
    page.get_by_label("Search the journal").fill("why do uploads retry with jitter?")
    expect(page.locator("#results > .hits .row")).to_have_text(re.compile(r"Retry.*% sure", re.S))


def test_a_line_leads_to_its_commit_and_conversation_and_back(in_shop, shop, open_page, tmp_path):
    commit = shop.write({"pay.py": "TRIES = 3\n"}).commit("Try thrice", "2026-03-02T09:00:04Z")
    talk = Claude(folder=shop.root).user("Charges fail during a deploy")
    talk.tool("Edit", {"file_path": str(shop.root / "pay.py"), "new_string": "TRIES = 3"}, "ok")
    talk.tool("Bash", {"command": "git commit -a"}, f"[main {commit[:7]}] Try thrice")
    in_shop.ingest_git()
    in_shop.ingest_transcripts(talk.assistant("It tries again.").save(tmp_path / "talk.jsonl"))
    page = open_page(in_shop)
    page.get_by_role("link", name="Why", exact=True).click()
    for target, answer in (("gone.py", "gone.py"), ("pay.py:1", "Try thrice")):
        page.get_by_label("File, line or symbol").fill(target)
        button(page, "Explain").click()
        expect(page.locator(".danger, .rows").first).to_contain_text(answer)
    expect(page.get_by_role("link", name="Try thrice")).to_be_visible()
    page.get_by_role("link", name="It tries again.").click()
    page.locator("#commits").get_by_role("link", name="Try thrice").click()
    page.get_by_role("link", name="pay.py").click()
    expect(page.get_by_label("File, line or symbol")).to_have_value("pay.py")


def test_a_change_is_checked_against_history_from_the_keyboard(in_shop, shop, open_page):
    shop.write({"pay.py": "TRIES = 9\n"}).commit("Try often")
    shop.write({"pay.py": "TRIES = 1\n"}).commit("Fix lockouts\n\nThe bank allows <b>one</b>.")
    in_shop.ingest_git(wait=False)
    shop.write({"pay.py": "TRIES = 9\n"})
    page = open_page(in_shop)
    page.get_by_role("link", name="Why", exact=True).click()
    box = page.get_by_label("Or check a change against history")
    for given, answer in (("nope", "no commit"), ("HEAD^!", "holds nothing"), ("", "Undoes a fix")):
        box.fill(given)
        box.press("Enter")
        expect(page.locator("main")).to_contain_text(answer)
    expect(page.locator(".rows")).to_contain_text("pay.py:1")
    page.get_by_role("link", name="The bank allows <b>one</b>.").press("Enter")
    expect(page.locator("h1")).to_have_text("Fix lockouts")


def test_documents_and_work_that_did_not_land_say_so(in_shop, shop, open_page):
    shop.write({"docs/adr/0001-queue.md": record(1, "Queue in Redis", "Rejected")}).commit()
    reverted = shop.write({"pay.py": "TRIES = 9\n"}).commit("Hammer the gateway")
    shop.write({"pay.py": "TRIES = 1\n"}).commit(f"Calm down\n\nThis reverts commit {reverted}.")
    in_shop.ingest_git()
    in_shop.ingest_docs()
    page = open_page(in_shop)
    expect(page.locator(".row", has_text="Hammer")).to_contain_text("Reverted")
    page.get_by_label("Search the journal").fill("hammer the gateway")
    page.locator(".hits .row", has_text="Reverted").get_by_role("link").click()
    page.locator(".callout", has_text="Reverted by").get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("Calm down")
    page.goto(f"{page.base}/?source=doc")
    row = page.locator(".row", has_text="Queue in Redis").first
    expect(row).to_contain_text(re.compile(r"docs/adr/0001-queue\.md:1\s*Rejected"))
    row.get_by_role("link").click()
    expect(page.locator(".callout")).to_contain_text("read from docs/adr/0001-queue.md")
    expect(page.locator(".prose p").first).to_have_css("white-space", "normal")


def test_a_project_is_moved_or_forgotten_only_as_previewed(journal, page):
    fill(journal, [{"content": f"Of {name}", "project": name} for name in ("ebb", "tide")])
    page.get_by_role("link", name="Projects").click()
    page.get_by_role("link", name="Rename or merge ebb").click()
    page.wait_for_url(re.compile("from=ebb"))
    page.get_by_placeholder("A new name").fill("tide")
    button(page, "Preview the move").click()
    expect(page.locator(".preview")).to_contain_text("1 from ebb to tide")
    assert journal.get(1)["entry"]["project"] == "ebb"
    button(page, "Move them").click()
    expect(page.locator(".heading")).to_have_text(["tide"])
    button(page, "Undo").click()
    button(page, "Move them back").click()
    button(page, "Forget ebb").click()
    expect(page.locator(".preview")).to_contain_text(re.compile("1 entry would.*Of ebb", re.S))
    add(journal, "Unseen", project="ebb")
    button(page, "Erase for good").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was erased")
    button(page, "Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("Erased 2 entries")
    assert texts(journal.recent()) == ["Of tide"]


def test_erasing_follows_the_form_warns_as_the_command_does_and_cleans_backups_later(
    journals, open_page
):
    filled, served = journals
    fill(filled, [{"content": word, "project": "ebb"} for word in ("quokka", "wombat")])
    backup, page = filled.backup()["path"], open_page(served)
    source = {"source": "team"} if filled is not served else {}

    def preview():
        if source:
            page.get_by_label("Journal").select_option("team")
        button(page, "Preview").click()

    page.goto(f"{page.base}/forget?project=ebb")
    preview()
    page.get_by_label("Containing").fill("quokka")
    button(page, "Erase for good").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was erased")
    warnings = served.forget(containing="quokka", dry_run=True, **source)["warning"]
    for warning in warnings.split("\n"):
        expect(page.locator(".preview")).to_contain_text(warning)
    button(page, "Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("Backups of yours that hold this: 1")
    assert texts(filled.recent()) == ["wombat"]
    button(page, "Clean backups of what is erased…").click()
    preview()
    expect(page.locator(".preview")).to_contain_text(backup)
    button(page, "Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("Cleaned 1 backup")
    assert filled.restore(Path(backup), confirm=True, include_erased=True)["newEntryCount"] == 1


def test_a_move_is_undone_after_leaving_the_page_and_after_another_move(journal, page):
    fill(journal, [{"content": name, "project": name} for name in ("ebb", "tide", "reef")])
    journal.move_project("ebb", "tide")
    journal.move_project("reef", "shoal")
    page.get_by_role("link", name="Projects").click()
    button(page, "Undo the move of ebb, tide").click()
    button(page, "Move them back").click()
    expect(page.get_by_role("status")).to_contain_text("Moved 1 entry")
    assert sorted(page.locator(".heading").all_inner_texts()) == ["ebb", "shoal", "tide"]


def test_a_clash_is_settled_in_the_review(journal, in_shop, open_page, tmp_path):
    def sync(*journals):
        for one in journals:
            one.sync(tmp_path / "folder", everything=True, confirm=True, wait=False)

    with Journal(tmp_path / "laptop.db") as laptop:
        add(journal, "The limit is ten", project="tide")
        sync(journal, laptop)
        laptop.update(1, content="The limit is eleven")
        journal.update(1, content="The limit is twelve")
        sync(laptop, journal)
    page = open_page(in_shop)
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#clashes-elsewhere")).to_contain_text("1 note in other projects")
    page.get_by_role("link", name="Show them too").click()
    expect(page.locator("#clashes mark")).to_have_count(2)
    shown, other = page.locator("#clashes .compared").all_text_contents()
    assert texts(journal.recent()) == [shown]
    for choice, kept in (("Keep this", shown), ("Use this instead", other)):
        button(page, choice).click()
        expect(page.get_by_role("status")).to_contain_text("Settled")
        assert (texts(journal.recent()), journal.clashes()["count"]) == ([kept], 0)
        button(page, "Undo").click()
        expect(page.locator("#clashes .compared")).to_have_text([shown, other])
    page.get_by_role("link", name="Edit to combine them").click()
    expect(page.locator(".other-edit .compared")).to_have_text(other)
    page.locator("#content").fill("The limit is eleven, or twelve on Fridays")
    button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    assert journal.clashes()["count"] == 0


@pytest.mark.parametrize("journals", ["team"], indirect=True)
def test_a_note_tagged_private_on_the_page_leaves_the_team_journal(journals, open_page):
    team, own = journals
    add(own, "The client is Zanzibar", share_with_team=True)
    page = open_page(own)
    page.goto(f"{page.base}/team/1/edit")
    page.get_by_label("Tags").fill("private")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("whole team can read")
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{page.base}/entries/1/edit")
    page.get_by_label("Tags").fill("private")
    button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("taken out of the team journal")
    assert texts(team.recent()) == []


@pytest.mark.parametrize("journals", ["team"], indirect=True)
def test_what_the_page_erases_from_the_team_leaves_its_automatic_backups_and_stays_out(
    journals, open_page
):
    team, own = journals
    rows = [{"id": "a", "content": "The client is Zanzibar"}]
    team.import_path(file := write(Path.home() / "rows.jsonl", rows), wait=False)
    team.restore(team.backup("mine")["filename"], confirm=True)
    page = open_page(own)
    page.goto(f"{page.base}/forget")
    page.get_by_label("Containing").fill("zanzibar")
    page.get_by_label("Journal").select_option("team")
    button(page, "Preview").click()
    button(page, "Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("Erased 1 entry")
    held = {one["automatic"]: contents_of(one["path"]) for one in team.backups()["backups"]}
    assert (b"Zanzibar" in held[True], b"Zanzibar" in held[False]) == (False, True)
    assert team.import_path(file, wait=False)["created"] == 0


def test_status_shows_what_a_hook_told_an_agent(in_shop, location, shop, open_page):
    add(in_shop, "Store money as integer cents", entry_type="project_decision")
    payload = json.dumps({"session_id": "now", "cwd": str(shop.root), "source": "startup"})
    assert "cents" in run_cli("--db", location, "hook", "SessionStart", stdin=payload).stdout
    page = open_page(in_shop)
    page.get_by_role("link", name="Status").click()
    expect(
        page.locator("#hooks tr", has_text="A session starts").locator("td >> nth=1")
    ).to_have_text("1")
    page.locator("#hooks").get_by_role("link", name="#1").click()
    expect(page.locator("article")).to_contain_text("integer cents")


@pytest.mark.parametrize("journals", ["team"], indirect=True)
def test_the_teams_entries_are_filtered_edited_and_erased(journals, open_page):
    team, own = journals
    add(team, "Deploys freeze on Fridays", entry_type="pattern", project="tide")
    add(team, "The client is Zanzibar")
    page = open_page(own)
    page.get_by_label("Type").select_option("pattern")
    page.get_by_label("Project").select_option("tide")
    expect(page).to_have_url(re.compile("project=tide"))
    add(own, "Mine, of Zanzibar too")
    page.get_by_role("link", name="Deploys freeze").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Text").fill("Deploys freeze on Thursdays")
    button(page, "Save").click()
    expect(page.locator("ins")).to_have_text("Thursdays")
    button(page, "Delete").click()
    page.on("dialog", lambda dialog: dialog.accept())
    button(page, "Erase for good").click()
    expect(page.get_by_role("status").last).to_contain_text("Erased #1")
    page.goto(f"{page.base}/forget")
    page.get_by_label("Containing").fill("zanzibar")
    page.get_by_label("Journal").select_option("team")
    button(page, "Preview").click()
    button(page, "Erase for good").click()
    expect(page.get_by_role("status")).to_contain_text("Erased 1 entry")
    assert (texts(team.recent()), texts(own.recent())) == ([], ["Mine, of Zanzibar too"])


def test_a_hanging_team_database_holds_up_no_page_and_loses_no_text(
    path, postgres_location, open_page, monkeypatch
):
    with (
        Journal(postgres_location) as team,
        closing(Proxy(postgres_location)) as proxy,
        Journal(path, team_db=proxy.url) as own,
    ):
        add(team, "Deploys freeze on Fridays")
        add(own, "My deploys need coffee")
        page = open_page(own)
        page.goto(f"{page.base}/team/1/edit")
        page.get_by_label("Text").fill("Typed with care")
        proxy.stall()
        deadlines = ("web.app.READ", "web.app.WRITE", "team.READ")
        for name in deadlines:
            monkeypatch.setattr(f"backstory.{name}_SECONDS", 0.2)
        button(page, "Save").click()
        expect(page.get_by_role("alert")).to_contain_text("did not answer in time")
        expect(page.get_by_label("Text")).to_have_value("Typed with care")
        other = page.context.new_page()
        for view in ("team/1", "team/1/conversation", "?source=team", "?q=deploys"):
            other.goto(f"{page.base}/{view}")
            expect(other.locator("main")).to_contain_text("did not answer in time")
        expect(other.locator(".heading")).to_have_text(["My deploys need coffee"])
        proxy.mend()
        for name in deadlines:
            monkeypatch.setattr(f"backstory.{name}_SECONDS", 60)
        button(page, "Save").click()
        expect(page.get_by_role("status")).to_contain_text("Saved")
        assert texts(team.recent()) == ["Typed with care"]
