import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from support.journals import add, fill, texts
from support.pages import button, serving

HOSTILE = (
    "\"'></textarea></title></option><script>window.ran=1</script><img src=x onerror=window.ran=1>"
)


@pytest.fixture
def journal(sqlite_journal):
    return sqlite_journal


def test_search_as_you_type_works_from_the_keyboard_and_is_kept_in_the_address(journal, page):
    fill(journal, ["Retry uploads with jitter", "Invoices are sent monthly"])
    assert "token" not in page.url
    page.keyboard.type("jiter")
    expect(page.locator("mark")).to_have_text("jitter")
    expect(page).to_have_url(f"{page.base}/?q=jiter")
    page.get_by_label("Explain ranking").press("Space")
    expect(page.locator(".why").first).to_contain_text("Score")
    page.get_by_label("Search the journal").press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_contain_text("Retry uploads with jitter")
    page.go_back()
    expect(page.get_by_label("Search the journal")).to_have_value("jiter")
    expect(page.locator(".why").first).to_be_visible()


def test_a_pasted_traceback_keeps_its_lines_and_its_end_however_long_it_is(journal, page):
    error = "KeyError: 'shipping_zone' is missing from the cart"
    fill(journal, [{"content": f"Bash: make test\n\n{error}", "content_type": "tool"}])
    frames = [f'  File "lib/step_{n}.py", line {n}, in call\n    return inner()' for n in range(99)]
    pasted = "\n".join(["Traceback (most recent call last):", *frames, error])
    page.context.grant_permissions(["clipboard-write", "clipboard-read"])
    page.evaluate("text => navigator.clipboard.writeText(text)", pasted)
    box = page.get_by_label("Search the journal")
    box.press("ControlOrMeta+v")
    expect(page.locator("#results > .hits .heading")).to_have_text("Bash: make test")
    box.press("Enter")
    page.reload()
    start, end = box.input_value().split("\n…\n")
    assert pasted.startswith(f"{start}\n")
    assert pasted.endswith(f"\n{end}")


def test_a_click_on_the_chart_narrows_the_dates(journal, page):
    fill(journal, [{"content": f"In {y}", "timestamp": f"{y}-03-04"} for y in (2023, 2026)])
    page.reload()
    page.get_by_role("link", name="Mar 2023: 1 entry").click()
    expect(page.get_by_label("From")).to_have_value("2023-03-01")
    expect(page.locator(".heading")).to_have_text(["In 2023"])


def test_an_edit_is_previewed_saved_and_undone(journal, page):
    add(journal, "The limit is ten")
    page.goto(f"{page.base}/entries/1")
    page.keyboard.press("e")
    page.get_by_label("Text").fill("The limit is **twelve**\nat most")
    button(page, "Preview").click()
    expect(page.locator("#preview strong")).to_have_text("twelve")
    page.keyboard.press("Control+Enter")
    expect(page.locator("del")).to_have_text("ten")
    assert journal.get(1)["entry"]["content"] == "The limit is **twelve**\nat most"
    button(page, "Undo").click()
    expect(page.get_by_role("status")).to_contain_text("Undone")
    button(page, "Delete").click()
    expect(page.get_by_text("#1 was deleted")).to_be_visible()
    button(page, "Undo").click()
    expect(page.locator("article .prose")).to_have_text("The limit is ten")


def test_saving_an_untouched_form_makes_no_version(journal, page):
    fields = {"title": " Two\nlines ", "tags": ["a, b", 'c"'], "files": ["x.py", "y.py"]}
    add(journal, "\n  Windows\r\nUnix\nold Mac\r\ttab \n", project="tide", **fields)
    page.goto(f"{page.base}/entries/1/edit")
    button(page, "Save").click()
    expect(page.get_by_role("status")).to_contain_text("Nothing was changed")
    assert journal.history(1)["count"] == 1


def test_an_edit_never_silently_overwrites_an_agents(journal, page):
    add(journal, "The limit is ten")
    page.goto(f"{page.base}/entries/1/edit")
    page.get_by_label("Text").fill("The limit is twelve")
    journal.update(1, content="The limit is eleven", tags=["limits"])
    button(page, "Save").click()
    expect(page.locator(".compared mark")).to_have_text(["eleven", "twelve"])
    page.get_by_label("Title").press("Enter")
    assert journal.get(1)["entry"]["content"] == "The limit is eleven"
    button(page, "Save mine over it").click()
    expect(page.get_by_role("status")).to_contain_text("Saved")
    entry = journal.get(1)["entry"]
    assert (entry["content"], entry["tags"]) == ("The limit is twelve", ["limits"])


def test_a_repeated_fact_is_shown_beside_the_first_and_can_supersede_it(journal, page):
    add(journal, "The cache is cleared on every deploy.", entry_type="code_fact")
    page.get_by_role("link", name="New note").click()
    page.get_by_label("Text").fill("The cache is cleared on each deploy.")
    page.get_by_label("Type").select_option("code_fact")
    button(page, "Save").click()
    expect(page.locator(".compared mark")).to_have_text(["every", "each"])
    left, right = (side.bounding_box() for side in page.locator(".pair section").all())
    assert left["y"] == right["y"]
    button(page, "Supersede #1 with mine").click()
    page.locator(".picture a").click()
    expect(page.locator(".callout")).to_contain_text(re.compile("Superseded .* by #2"))


def test_an_entry_is_linked_by_searching_for_the_other_and_takes_a_file(journal, page):
    fill(journal, ["Uploads time out", "Retry with jitter"])
    page.goto(f"{page.base}/entries/1")
    page.get_by_text("Link to another entry").click()
    page.get_by_label("Other entry").fill("jitter")
    button(page, "#2 Retry with jitter").click()
    page.keyboard.press("Enter")
    expect(page.locator(".picture a")).to_contain_text("Retry with jitter")
    page.wait_for_load_state()
    file = {"name": "trace.txt", "mimeType": "text/plain", "buffer": b"timed out"}
    page.get_by_label("Attach a file").set_input_files(file)
    expect(page.get_by_role("link", name="trace.txt")).to_be_visible()


def test_markup_stays_text_in_every_view_and_every_view_fits_a_phone(journal, page):
    content = f"{HOSTILE}\n\n[a](javascript:window.ran=1) ![b](/b.png) walrus {'long' * 60}"
    names = dict.fromkeys(("title", "author", "thread", "project"), HOSTILE)
    for _ in range(3):
        add(journal, content, tags=[HOSTILE], files=[HOSTILE], metadata={HOSTILE: 1}, **names)
    journal.update(1, content=content + HOSTILE)
    journal.link(1, 2, description=HOSTILE)
    journal.collect(HOSTILE, [1])
    journal.attach(1, "<img src=x onerror=window.ran=1>", data=b"x")
    journal.delete(3)
    page.set_viewport_size({"width": 360, "height": 700})
    views = ("", "?q=script+walrus&why=1", "entries/1", "entries/1/edit", "entries/3", "review")
    views += ("entries/1?plain=1", "entries/1/conversation", "projects", "forget")
    for view in (*views, "status"):
        page.goto(f"{page.base}/{view}")
        assert view == "status" or "<script>window.ran=1</script>" in page.content().replace(
            "&lt;", "<"
        ).replace("&gt;", ">")
        assert page.locator("main :is(script, img, [onerror], [href^=javascript])").count() == 0
        assert page.evaluate("window.ran") is None
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
        unlabelled = page.locator("input:not([type=hidden]), select, textarea").evaluate_all(
            "all => all.filter(one => !one.labels.length && !one.ariaLabel).map(one => one.name)"
        )
        assert unlabelled == []


def test_the_cookie_is_not_offered_outside_the_secret_path_yet_old_bookmarks_work(journal, page):
    origin = page.base.rpartition("/")[0]
    assert page.context.cookies(page.url)
    assert not page.context.cookies(f"{origin}/")
    page.goto(f"{origin}/0123456789ab/status", wait_until="commit")
    expect(page).to_have_url(f"{page.base}/status")


def test_a_double_click_saves_once(journal, page):
    fact = "The cache is cleared on every deploy."
    for text, last in ((fact, "Save"), (fact.replace("every", "each"), "Supersede #1 with mine")):
        page.goto(f"{page.base}/new")
        page.get_by_label("Text").fill(text)
        page.get_by_label("Type").select_option("code_fact")
        if last != "Save":
            button(page, "Save").click()
        button(page, last).dblclick()
        expect(page.get_by_role("status")).to_contain_text("Saved")
    assert journal.recent(include_superseded=True)["count"] == 2


def test_a_note_outlives_a_restart(journal, browser):
    with browser.new_context() as context:
        page = context.new_page()
        with serving(journal) as first:
            page.goto(first.url)
            page.get_by_role("link", name="New note").click()
            page.get_by_label("Text").fill("Typed with care")
        with serving(journal, urlsplit(first.url).port) as second:
            button(page, "Save").click()
            expect(page.get_by_role("alert")).to_contain_text("not saved yet")
            expect(page.get_by_label("Text")).to_have_value("Typed with care")
            context.new_page().goto(second.url)
            button(page, "Save").click()
            expect(page.get_by_role("status")).to_contain_text("Saved")
    assert texts(journal.recent()) == ["Typed with care"]


@pytest.mark.parametrize("query", ["", "cache"])
def test_back_returns_to_the_same_row_and_more_rows_keep_the_order(journal, page, query):
    fill(journal, [f"Cache {'warm-up ' * (n % 7)}note {n}" for n in range(45)])
    page.goto(f"{page.base}/?q={query}")
    rows = page.locator(".heading")
    if query:
        read = rows.all_text_contents()
        page.get_by_text("Show more").click()
        expect(rows.nth(32)).to_be_attached()
        assert rows.all_text_contents()[: len(read)] == read
    rows.nth(32).scroll_into_view_if_needed()
    order, place = rows.all_text_contents(), rows.nth(32).bounding_box()
    rows.nth(32).click()
    expect(page.locator("article")).to_be_visible()
    page.go_back()
    expect(rows.nth(32)).to_be_focused()
    assert (rows.all_text_contents(), rows.nth(32).bounding_box()) == (order, place)


def test_every_filter_is_on_a_narrow_screen(journal, page):
    journal.collect("Flaky", [add(journal, "First")])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{page.base}/?to=2099-01-01")
    for control in page.locator(".filters :is(input, select), .top a").all():
        expect(control).to_be_in_viewport(ratio=1)
