"""A plugin that runs the tests as a user with unusual git settings: `make test-git`."""

import subprocess
from pathlib import Path

import pytest

SETTINGS = Path(__file__).with_name("hostile.gitconfig")


@pytest.fixture(scope="session", autouse=True)
def hostile_git(scratch_environment, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # As `git -c` passes it on, since every test has a home folder of its own.
        patch.setenv("GIT_CONFIG_PARAMETERS", f"'include.path={SETTINGS}'")
        patch.setenv("GIT_DIFF_OPTS", "--unified=7")
        patch.setenv("GIT_TEMPLATE_DIR", str(tmp_path_factory.mktemp("empty-template")))
        assert subprocess.check_output(["git", "config", "log.date"]).strip() == b"relative"
        yield
