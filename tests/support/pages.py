"""Serving the web page, and using it with or without a browser."""

import threading
from contextlib import contextmanager
from html.parser import HTMLParser

from starlette.testclient import TestClient

from backstory.web.app import PageServer, create_app
from backstory.web.guard import Keys

ORIGIN = "http://127.0.0.1:7410"


@contextmanager
def serving(journal, port=0):
    with PageServer(journal, port) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def client_of(journal):
    """Let in by the token, and with paths relative to the page's own."""
    keys = Keys()
    client = TestClient(create_app(journal, keys), ORIGIN + keys.base, headers={"Origin": ORIGIN})
    client.keys = keys
    client.get(f"{ORIGIN}/?token={keys.token}")
    return client


class Page(HTMLParser):
    """A reply's elements, each with its `tag`, attributes, `text` and enclosing `form`."""

    def __init__(self, response):
        super().__init__()
        self.elements, self._open = [], []
        self.feed(str(getattr(response, "text", response)))

    def handle_starttag(self, tag, attributes):
        form = next((one for one in self._open if one["tag"] == "form"), None)
        self.elements.append({"form": form, **dict(attributes), "tag": tag, "text": ""})
        if tag not in ("input", "meta", "link", "img", "br"):
            self._open.append(self.elements[-1])

    def handle_endtag(self, tag):
        while any(one["tag"] == tag for one in self._open) and self._open.pop()["tag"] != tag:
            pass

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data

    def all(self, name):
        """By tag, or by class if the name starts with a dot."""
        return [
            one
            for one in self.elements
            if one["tag"] == name or name in (f".{c}" for c in one.get("class", "").split())
        ]

    def texts(self, name):
        return [" ".join(one["text"].split()) for one in self.all(name)]


def press(client, response, name, /, **typed):
    """Submit the form of the first button with this text or label, and its hidden fields."""
    page = Page(response)
    pressed = next(b for b in page.all("button") if name in (b["text"], b.get("aria-label")))
    form = pressed["form"]
    if isinstance(form, str):
        form = next(one for one in page.all("form") if one.get("id") == form)
    inputs = [one for one in page.all("input") if one["form"] is form]
    fields = {one["name"]: one["value"] for one in (*inputs, pressed) if "value" in one}
    return client.post(ORIGIN + form["action"], data=fields | typed)


def follow(client, response, text):
    link = next(a for a in Page(response).all("a") if text in (a["text"], a.get("aria-label")))
    return client.get(ORIGIN + link["href"])


def headings(response):
    return Page(response).texts(".heading")


def notice(response):
    return Page(response).texts(".notice")[0]
