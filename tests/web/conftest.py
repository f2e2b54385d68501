"""The page, reached in this process over HTTP or from a real browser."""

import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright
from support.pages import client_of
from support.requirements import unavailable

from backstory.web.server import PageServer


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
def server(sqlite_journal):
    with PageServer(sqlite_journal, 0) as listening:
        thread = threading.Thread(target=listening.run)
        thread.start()
        yield listening
        listening.stop()
        thread.join()


@pytest.fixture
def page(browser, server):
    """On the timeline. A script error, a policy violation or an outside request fails the test."""
    faults = []
    origin = server.url.partition("/?")[0]

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with browser.new_context() as context:
        context.route(lambda url: not url.startswith(f"{origin}/"), refuse)
        opened = context.new_page()
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        opened.goto(server.url)
        opened.base = opened.url.removesuffix("/")
        yield opened
    assert not faults
