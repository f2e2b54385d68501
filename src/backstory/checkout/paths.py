"""Comparing paths as the file system does, and finding folders whose names an agent mangled."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize


def path_inside(path: str, folder: str) -> str | None:
    """The path from the folder, with forward slashes. Empty for the folder, and None outside it.

    Both are absolute and normalised. Letter case counts only where the file system tells it apart.
    """
    parts, top = path.split(os.sep), folder.rstrip(os.sep).split(os.sep)  # noqa: PTH206
    start = parts[: len(top)]
    if len(start) < len(top):
        return None
    if start == top or (_folded(start) == _folded(top) and ignores_case(Path(folder))):
        return "/".join(parts[len(top) :])
    return None


def _folded(parts: list[str]) -> str:
    # File systems that ignore case mostly ignore how an accent is encoded too.
    return normalize("NFC", "/".join(parts).casefold())


def ignores_case(path: Path) -> bool:
    """Tried on the nearest folder that exists and has letters in its name."""
    for one in (path, *path.parents):
        if one.name != one.name.swapcase() and os.path.lexists(one):
            with suppress(OSError):
                return one.samefile(one.with_name(one.name.swapcase()))
            return False
    return sys.platform in ("darwin", "win32")


def slug_of(path: str) -> str:
    """A path as agents put it in a folder's name, with dashes for all but letters and digits."""
    return re.sub(r"[^A-Za-z0-9]+", "-", path).strip("-")


def folders_along(slug: str) -> Iterator[tuple[str, bool]]:
    """The existing folders that a slug may mean or lie under, and whether it may mean each."""
    drive = Path(f"{slug[:1]}:/")
    return _along(slug[2:], drive) if drive.is_absolute() else _along(slug, Path("/"))


def _along(slug: str, above: Path) -> Iterator[tuple[str, bool]]:
    with suppress(OSError):
        for folder in sorted(above.iterdir()):
            name = slug_of(folder.name)
            if name and f"{slug}-".startswith(f"{name}-") and os.path.isdir(folder):  # noqa: PTH112
                yield str(folder), name == slug
                if name != slug:
                    yield from _along(slug[len(name) + 1 :], folder)
