"""Programs that some tests need, and that a contributor may not have."""

import os
from collections import Counter

import pytest


def unavailable(reason):
    """Skip the test, or fail it on a machine that is meant to have everything."""
    if os.environ.get("BACKSTORY_TEST_REQUIRE_ALL") == "1":
        pytest.fail(f"BACKSTORY_TEST_REQUIRE_ALL forbids skipping: {reason}", pytrace=False)
    pytest.skip(reason)


def pytest_terminal_summary(terminalreporter):
    """One line a reason: a line for each of hundreds of skipped tests would bury the result."""
    reports = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[-1].removeprefix("Skipped: ") for report in reports)
    for reason, tests in reasons.most_common():
        terminalreporter.write_line(f"{tests} skipped: {reason}", yellow=True)
