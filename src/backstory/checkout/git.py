"""Running git, which is only ever asked about local state."""

import os
import subprocess
from pathlib import Path

# A git hook exports these, and they would point every command at the hook's repository.
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def git_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _REDIRECTING_VARIABLES}
    return kept | {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_TERMINAL_PROMPT": "0"}


def ask_git(folder: Path, *arguments: str, timeout: float = 10.0) -> str | None:
    """What git prints, or None if it fails, takes too long or is not installed."""
    try:
        finished = subprocess.run(
            ["git", "-C", str(folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=git_environment(),
            timeout=timeout,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return finished.stdout.rstrip("\n")
