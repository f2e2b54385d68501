"""Fixtures for every test: a scratch home, real journals, the command line and an MCP client."""

import os
from pathlib import Path

# As the command does, and before numpy loads: its threads only slow small matrices down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings
from support.running import run_cli

from backstory import Journal
from backstory.embedding.model_files import find_model
from backstory.settings import DEFAULT_MODEL

pytest_plugins = ["support.timeouts", "support.requirements", "support.stores"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Fixed before any test moves the home folder, so that the model is downloaded only once.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))

_HOME_VARIABLES = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA")
_INHERITED_PREFIXES = (
    "BACKSTORY_",
    "CLAUDE_",
    "CLINE_",
    "CODEX_",
    "FACTORY_",
    "PI_",
    "GEMINI_",
    "XDG_",
    "GIT_",
    "MCP_",
    "TEAM_",
)
_SHARED = Path(os.environ.get("BACKSTORY_TEST_SHARED") or Path(__file__).parents[2] / "shared")


@pytest.fixture(scope="session", autouse=True)
def scratch_environment(tmp_path_factory):
    """Covers fixtures of wider scope than a test, which are set up before `home`."""
    find_model(DEFAULT_MODEL, timeout=600)
    with pytest.MonkeyPatch.context() as patch:
        for name in [*os.environ]:
            inherited = name.startswith(_INHERITED_PREFIXES) or name == "DB_PATH"
            if inherited and not name.startswith("BACKSTORY_TEST_"):
                patch.delenv(name)
        _move_home(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """A new home folder, which is also the working folder and is in no repository."""
    # A hook that was served in this process must not name the session for later tests.
    monkeypatch.setattr("backstory.settings._hook_session", [])
    return _move_home(monkeypatch, tmp_path_factory.mktemp("home"))


def _move_home(patch, folder):
    for name in _HOME_VARIABLES:
        patch.setenv(name, str(folder))
    patch.chdir(folder)
    return folder


@pytest.fixture
def journal(location):
    """An empty journal, once on each kind of store."""
    with Journal(location) as opened:
        yield opened


@pytest.fixture
def path(tmp_path):
    """Where a SQLite journal may go."""
    return tmp_path / "journal.db"


@pytest.fixture
def sqlite_journal(path):
    with Journal(path) as opened:
        yield opened


@pytest.fixture
def cli(path):
    """Runs a command, in this process, on the SQLite journal at `path`."""
    return lambda *arguments, **options: run_cli("--db", path, *arguments, **options)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is not part of the project."""
    if not _SHARED.is_dir():
        pytest.skip("no reference data: set BACKSTORY_TEST_SHARED to its folder")
    return _SHARED.resolve()


@pytest.fixture
def anyio_backend():
    return "asyncio"
