"""A busy server lets writes through first."""

import threading

import anyio
import pytest

from backstory.mcp.server import _Scheduler
from backstory.mcp.service import Caller, Service
from backstory.mcp.tools import TOOLS

pytestmark = pytest.mark.anyio


async def test_searches_take_turns_only_while_a_write_is_under_way(sqlite_journal):
    may_end = {"create_entry": threading.Event(), "search_entries": threading.Event()}
    service, replies = Service(sqlite_journal, TOOLS), []
    service.call = lambda name, *_: may_end[name].wait(60)
    scheduler = _Scheduler(service)

    async def call(name):
        replies.append(await scheduler.call(name, {}, Caller()))

    async with anyio.create_task_group() as calls:
        for name in ("create_entry", *["search_entries"] * 3):
            calls.start_soon(call, name)
        await anyio.wait_all_tasks_blocked()
        during = scheduler._searches.borrowed_tokens
        may_end["create_entry"].set()
        while not replies:
            await anyio.sleep(0.01)
        await anyio.wait_all_tasks_blocked()
        after = scheduler._searches.borrowed_tokens
        may_end["search_entries"].set()
    assert (during, after, replies) == (1, 3, [True] * 4)
