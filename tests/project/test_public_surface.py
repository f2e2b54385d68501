"""Names, arguments and flags may be added, but never removed or made required."""

import re

import pytest
from support.project import ROOT, script

surface = script("surface")


def test_all_that_was_released_is_still_there():
    released = surface.recorded()
    assert "query" in released["tool search_entries"]
    assert surface.breaks(released, surface.current()) == []


def test_only_what_the_user_docs_show_is_promised():
    pages = (page for page in ROOT.glob("docs/*.md") if page.name != "architecture.md")
    manual = " ".join(page.read_text("utf-8") for page in pages)
    names = (line.split()[-1].removesuffix(".__init__") for line in surface.recorded())
    shown = set(re.findall(r"[\w./{}-]*[\w}]", manual.replace("memory://", "")))
    assert {name.removeprefix("Journal.") for name in names} - shown == set()


@pytest.mark.parametrize(
    ("now", "breaks"),
    [
        ({"add": {"text", "!text", "tags", "title"}, "show": {"!id"}}, []),
        ({"add": {"text", "tags"}}, []),
        ({}, ["add is gone"]),
        ({"add": {"text", "!text"}}, ["add lost tags"]),
        ({"add": {"text", "!text", "tags", "!tags"}}, ["add now requires tags"]),
    ],
)
def test_only_a_change_that_stops_an_old_caller_is_a_break(now, breaks):
    assert surface.breaks({"add": {"text", "!text", "tags"}}, now) == breaks
