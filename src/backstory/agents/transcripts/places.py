"""Where a conversation took place: its project, and what its paths are relative to."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

# The transcript may come from another system than the one reading it.
_ABSOLUTE = re.compile(r"/|~/|[A-Za-z]:/")


class Place(NamedTuple):
    project: str | None = None
    # The top of the checkout, spelled as the conversation spells it.
    root: str = ""
    is_excluded: bool = False


Locate = Callable[[str], Place]
"""Given the working folder that a transcript names, which may be empty or long gone."""


def recorded_path(path: str, folder: str, root: str) -> str:
    """Relative to the root if it is inside it, with forward slashes."""
    path, folder, root = (text.replace("\\", "/") for text in (path, folder, root))
    full = posixpath.normpath(path if _ABSOLUTE.match(path) else posixpath.join(folder, path))
    return full.removeprefix(root.rstrip("/") + "/") if root else full
