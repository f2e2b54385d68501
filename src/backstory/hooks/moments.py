"""The moments at which a hook may speak, and which of them the user has turned off."""

import os
from collections.abc import Collection

from backstory.hook_files import hooks_folder, read_lines, write_lines

START, PROMPT, FAILURE, FILE = MOMENTS = ("start", "prompt", "failure", "file")
OFF_VARIABLE = "BACKSTORY_HOOKS_OFF"
_OFF_FILE = "off"


def turned_off() -> set[str]:
    named = os.environ.get(OFF_VARIABLE, "").lower().replace(",", " ").split()
    named += read_lines(hooks_folder() / _OFF_FILE)
    return set(MOMENTS) if "all" in named else set(named) & set(MOMENTS)


def turn(*, on: Collection[str], off: Collection[str]) -> None:
    """For every agent and journal, from the next event on."""
    file = hooks_folder() / _OFF_FILE
    write_lines(file, sorted(set(read_lines(file)) - set(on) | set(off)), "w")
