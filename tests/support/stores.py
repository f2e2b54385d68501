"""Where the behavioural tests keep their journals."""

import pytest


@pytest.fixture(params=["sqlite"])
def location(request, tmp_path):
    """The path or URL of an empty journal, once for each kind of store."""
    return str(tmp_path / "journal.db")
