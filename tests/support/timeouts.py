"""A busy machine must not decide what a test sees.

Backstory gives up on some work after a moment, and answers without it. In this process it does not,
unless a test shortens the wait again.
"""

import pytest

_WAITS = (
    "checkout.git._QUICK_SECONDS",
    "cli.agents._SECONDS_FOR_HISTORY",
    "briefing.briefer._MARKING_SECONDS",
    "hooks.command.SECONDS",
    "context.MARKING_SECONDS",
    "team.READ_SECONDS",
    "team.WRITE_SECONDS",
    "notes.sharing.WRITE_SECONDS",
    "status.drift._SNAPSHOT_SECONDS",
    "web.app.READ_SECONDS",
    "web.app.WRITE_SECONDS",
    "web.views.review._BACKGROUND_SECONDS",
    "web.views.review._FIRST_LOAD_SECONDS",
)


@pytest.fixture(scope="session", autouse=True)
def _unhurried():
    with pytest.MonkeyPatch.context() as patch:
        for name in _WAITS:
            patch.setattr(f"backstory.{name}", 60)
        yield
