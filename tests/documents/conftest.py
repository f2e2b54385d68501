import pytest
from support.checkouts import Checkout

from backstory import Journal

README = """# Shop

[![CI](https://example.com/ci.svg)](https://example.com/ci)

Shop sells spare parts for bicycles to workshops.

## Install

Run make install as an ordinary user.
"""
CACHE = """# Cache

Pages are cached in memory.

## Expiry

A page expires after ninety seconds, because prices change about that often.

## Warming

The nightly job warms the busiest hundred pages before the workshops open.
"""


@pytest.fixture
def shop(tmp_path):
    files = {"README.md": README, "docs/cache.md": CACHE}
    return Checkout(tmp_path / "shop", files, "2024-05-06T07:08:09Z")


@pytest.fixture
def journal(location, shop):
    with Journal(location, folder=shop.root) as opened:
        yield opened


@pytest.fixture
def sqlite_journal(path, shop):
    with Journal(path, folder=shop.root) as opened:
        yield opened
