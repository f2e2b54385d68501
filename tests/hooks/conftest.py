import json

import pytest
from support.checkouts import Checkout

from backstory import Journal


@pytest.fixture
def shop(tmp_path):
    return Checkout(tmp_path / "shop", {"src/pool.py": "size = 1\n"})


@pytest.fixture
def notes(path, shop):
    with Journal(path, folder=shop.root) as opened:
        yield opened


@pytest.fixture
def hook(cli, shop):
    def run(event, session="now", **details):
        sent = json.dumps({"session_id": session, "cwd": str(shop.root), **details})
        result = cli("hook", event, stdin=sent)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    return run


@pytest.fixture
def ask(hook):
    return lambda prompt, **details: hook("UserPromptSubmit", prompt=prompt, **details)
