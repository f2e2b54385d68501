"""Programs that some tests need, and that a contributor may not have."""

import os

import pytest


def unavailable(reason):
    """Skip the test, or fail it on a machine that is meant to have everything."""
    if os.environ.get("BACKSTORY_TEST_REQUIRE_ALL") == "1":
        pytest.fail(f"BACKSTORY_TEST_REQUIRE_ALL forbids skipping: {reason}", pytrace=False)
    pytest.skip(reason)
