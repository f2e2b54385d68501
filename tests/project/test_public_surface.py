"""Names, arguments and flags may be added, but never removed or made required."""

import pytest
from support.project import script

surface = script("surface")


def test_all_that_was_released_is_still_there():
    released = surface.recorded()
    assert "query" in released["tool search_entries"]
    assert surface.breaks(released, surface.current()) == []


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
