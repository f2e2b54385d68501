import pytest
from support.checkouts import Checkout

from backstory import Journal

POOL = "".join(f"def borrow_{n}(pool):\n    return pool.take({n})\n" for n in range(12))
FILES = {
    "src/db/pool.py": POOL,
    "src/billing.py": "def round_half_even(amount):\n    ...\n\nclass InvoiceBuilder: ...\n",
    "src/retry.js": "function backoff(n) { return n }\n// as PostgreSQL does\n",
    "Makefile": "all:\n",
    "CHANGELOG.md": "Added round_half_even.\n",
}


@pytest.fixture
def shop(tmp_path):
    return Checkout(tmp_path / "shop", FILES, date="2025-01-10T12:00:00Z")


@pytest.fixture
def journal(location, shop):
    with Journal(location, folder=shop.root) as opened:
        yield opened


@pytest.fixture
def notes(path, shop):
    """For what does not depend on the kind of store."""
    with Journal(path, folder=shop.root) as opened:
        yield opened
