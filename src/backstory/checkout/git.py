"""Running git, which is only ever asked about local state."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from backstory.checkout.deadline import Deadline, Overdue
from backstory.errors import InvalidInput

# A git hook exports these, and they would point every command at the hook's repository.
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
# These would turn a path into a pattern.
_PATTERN_VARIABLES = ("GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS")
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_LITERAL_PATHSPECS": "1",
}
# Reading the index would start git's file watcher, which stays running.
_NO_DAEMON = ("-c", "core.fsmonitor=")
_QUICK_SECONDS = 10.0


def read_git(
    folder: Path,
    *arguments: str,
    given: Iterable[str] = (),
    deadline: Deadline | None = None,
    errors: str = "replace",
) -> str:
    """All that git prints when `given` these lines. A path among the arguments is no pattern.

    Raises `InvalidInput` if git fails or is not installed, and `Overdue` at the deadline.
    """
    dropped = (*_REDIRECTING_VARIABLES, *_PATTERN_VARIABLES)
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    try:
        finished = subprocess.run(
            ["git", "-C", str(folder), *_NO_DAEMON, *arguments],
            input="".join(f"{line}\n" for line in given).encode(errors="surrogateescape"),
            capture_output=True,
            env=kept | _VARIABLES,
            timeout=deadline.left() if deadline else None,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise Overdue from None
    except (OSError, ValueError) as error:
        raise InvalidInput(f"git cannot be run: {error}", "Check that git is installed.") from None
    if finished.returncode:
        reason = finished.stderr.decode(errors="replace").strip()
        raise InvalidInput(f"git cannot read {folder}: {reason}", "Check it with `git fsck`.")
    return finished.stdout.decode(errors=errors)


def ask_git(
    folder: Path,
    *arguments: str,
    given: Iterable[str] = (),
    deadline: Deadline | None = None,
    errors: str = "replace",
) -> str | None:
    """As `read_git`, without the last line end, and None if git refuses.

    With no deadline the question must be a quick one, and taking long counts as refusing.
    """
    limit = deadline or Deadline(_QUICK_SECONDS)
    try:
        return read_git(folder, *arguments, given=given, deadline=limit, errors=errors).rstrip("\n")
    except InvalidInput:
        return None
    except Overdue:
        if deadline:
            raise
        return None
