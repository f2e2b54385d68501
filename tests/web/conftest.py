"""The page, reached in this process over HTTP or from a real browser."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from support.pages import client_of, serving
from support.requirements import unavailable


@pytest.fixture
def web(journal):
    return client_of(journal)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as one,
    ):
        yield one


@pytest.fixture
def open_page(browser):
    """Serves a journal, and opens its timeline.

    A script error, a policy violation or an outside request fails the test.
    """
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def opened(journal):
        server = stack.enter_context(serving(journal))
        origin = server.url.partition("/?")[0]
        context = stack.enter_context(browser.new_context())
        context.route(lambda url: not url.startswith(f"{origin}/"), refuse)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.goto(server.url)
        page.base = page.url.removesuffix("/")
        return page

    # Only a failure waits this long, and a busy machine must not cause one.
    expect.set_options(timeout=30_000)
    with ExitStack() as stack:
        yield opened
    assert not faults


@pytest.fixture
def page(journal, open_page):
    return open_page(journal)
