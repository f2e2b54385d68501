"""The list of conversations, the box to try a task, and finding one's place in a conversation."""

from playwright.sync_api import expect
from support.checkouts import Checkout
from support.journals import add
from support.transcripts import Claude

from backstory import Journal

RULE = "Never retry a card payment without an idempotency key: charge_card billed people twice."


def test_a_conversation_is_found_opened_and_read_on_by_keyboard(journal, open_page, tmp_path):
    talk = Claude("pool").user("Why do we run out of connections?").assistant("The pool leaked.")
    for n in range(20):
        talk.user(f"Rename helper_{n} please").assistant(f"Renamed it, as step {n}.")
    talk.save(tmp_path / "talks" / "pool.jsonl")
    other = Claude("cents").user("Round the invoices to cents").assistant("They round half even.")
    other.save(tmp_path / "talks" / "cents.jsonl")
    journal.ingest_transcripts(tmp_path / "talks")
    page = open_page(journal)
    page.get_by_role("link", name="Conversations", exact=True).press("Enter")
    expect(page.locator(".day h3")).to_have_text(["2 Mar 2026"])
    expect(page.locator(".outcome").last).to_have_text("They round half even.")
    expect(page.locator("#query")).to_be_focused()
    page.keyboard.type("helper_12")
    expect(page.locator(".heading")).to_have_text(["Why do we run out of connections?"])
    expect(page.locator(".beside")).to_contain_text(["helper_12"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".current")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".current a")).to_be_focused()
    expect(page.get_by_text("Run this in /code/shop, where it began.")).to_be_visible()
    page.get_by_role("link", name="Start", exact=True).press("Enter")
    expect(page.locator(".turn").first).to_be_in_viewport()


def test_a_task_shows_what_an_agent_would_be_told_and_why(location, home, open_page):
    shop = Checkout(home / "shop", {"pay.py": "def charge_card(): ...\n"})
    with Journal(location, folder=shop.root) as journal:
        number = add(journal, RULE, entry_type="project_decision", files=["pay.py"])
        page = open_page(journal)
        page.get_by_role("link", name="Try a task").press("Enter")
        expect(page.get_by_role("textbox", name="Task", exact=True)).to_be_focused()
        page.keyboard.type(task := "Retry failed card payments in charge_card")
        page.keyboard.press("Tab")
        page.keyboard.type("pay.py")
        page.keyboard.press("Control+Enter")
        told = journal.brief(task=task, files=["pay.py"])["text"]
        assert RULE in told
        expect(page.locator(".verbatim")).to_have_text(told)
        expect(page.locator(".row")).to_contain_text("charge_card")
        page.wait_for_load_state()
        page.keyboard.press("j")
        page.keyboard.press("Enter")
        expect(page).to_have_url(f"{page.base}/entries/{number}")
        page.goto(f"{page.base}/task?task=Translate+the+<b>menu</b>+into+Welsh")
        expect(page.get_by_role("status")).to_contain_text("Nothing.")
        expect(page.get_by_role("textbox", name="Task", exact=True)).to_have_value(
            "Translate the <b>menu</b> into Welsh"
        )
        page.close()
