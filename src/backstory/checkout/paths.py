"""The identity of a path: which spellings name one file, and the one that is stored.

`local_path` rewrites another program's spelling, `real_path` also asks the disk, and `path_inside`
compares. A Windows path is understood on every system, since transcripts and journals travel.
"""

import ntpath
import os
import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from backstory import limits

_URL = re.compile(r"(?:file|vscode-remote):(?://([^/]*))?(/.*)", re.IGNORECASE | re.DOTALL)
# Editors put a slash before the drive, and Windows puts `\\?\` before a long path.
_DRIVE = re.compile(r"(?:/|//[?.]/)?([a-z]):(?=/)(.*)|/([a-z]):()", re.IGNORECASE | re.DOTALL)
_SHARE = re.compile(r"//(?:[?.]/UNC/)?([^/]+)/([^/]+)(.*)", re.IGNORECASE | re.DOTALL)
# How WSL, Cygwin and Git Bash name a drive.
_MOUNTED_DRIVE = re.compile(r"(?:/mnt|/cygdrive)?/([a-z])(/.*|)", re.DOTALL)
_WSL = "wsl.localhost"
_WSL_DRIVES = "/mnt"
# macOS reaches these folders by two names.
_MAC_PREFIX = re.compile(r"^(?:/System/Volumes/Data(?=/)|/private(?=/(?:tmp|var|etc)(?:/|$)))")


def local_path(given: str) -> str:
    """A path or `file:` URL as this system spells it. Any other text is returned as it is.

    A Windows path that cannot be reached from here gets Windows' usual spelling.
    """
    path = _from_url(given)
    slashed = path.replace("\\", "/")
    if drive := _DRIVE.fullmatch(slashed):
        return _on_drive(drive[1] or drive[3], drive[2] or "")
    if share := _SHARE.fullmatch(slashed):
        host, name, rest = share[1].lower().replace("wsl$", _WSL), share[2], share[3]
        if host == _WSL and (inside := _in_wsl(name, rest or "/")):
            return inside
        # Outside Windows, two slashes are a careless way to write one.
        if os.name == "nt" or host == _WSL or path != given or path.startswith("\\"):
            return ntpath.normpath(f"//{host}/{name}{rest}")
        return f"/{path.lstrip('/')}"
    if os.name == "nt" and (drive := _MOUNTED_DRIVE.fullmatch(slashed)):
        return _on_drive(drive[1], drive[2])
    return path


def _from_url(text: str) -> str:
    if not (url := _URL.fullmatch(text)):
        return text
    from urllib.parse import unquote

    host, path = (unquote(part or "", errors="surrogateescape") for part in url.groups())
    if host.lower().startswith("wsl+"):
        return f"//{_WSL}/{host[4:]}{path}"
    if text[0] in "vV":
        # The folder is on another machine.
        return text
    if host.lower() in ("", "localhost"):
        return path
    return host + path if host.endswith(":") else f"//{host}{path}"


def _on_drive(letter: str, rest: str) -> str:
    mount = f"{_WSL_DRIVES}/{letter.lower()}"
    if os.name != "nt" and os.path.isdir(mount):  # noqa: PTH112 (never raises)
        return posixpath.normpath(mount + rest)
    return ntpath.normpath(f"{letter.upper()}:/{rest}")


def _in_wsl(distribution: str, path: str) -> str | None:
    if os.name == "nt":
        drive = _MOUNTED_DRIVE.fullmatch(path) if path.startswith(f"{_WSL_DRIVES}/") else None
        return _on_drive(drive[1], drive[2]) if drive else None
    # Agents hide the variable from their servers. Then a folder that is here is taken to be meant.
    own = os.environ.get("WSL_DISTRO_NAME")
    top = "/".join(path.split("/")[:3])
    is_here = own.lower() == distribution.lower() if own else os.path.lexists(top)
    return posixpath.normpath(path) if is_here else None


def is_absolute(path: str) -> bool:
    """On any system."""
    return (path := local_path(path)).startswith("/") or _is_windows(path)


def _is_windows(local: str) -> bool:
    return local.startswith("\\\\") or local[1:3] == ":\\"


def real_path(path: Path | str, start: Path | str = "") -> Path:
    """With links followed, and each name as it is on disk. The path need not exist."""
    local = local_path(os.fspath(path))
    if os.name != "nt" and _is_windows(local):
        return Path(local)
    real = Path(os.path.realpath(Path(start, local)))
    # Windows has looked the names up. macOS, and a drive under WSL, leave them as typed.
    return real if os.name == "nt" else as_on_disk(real)


def as_on_disk(path: Path) -> Path:
    """An absolute path, with the letter case and accents that its names have on disk."""
    if sys.platform != "darwin" and not ignores_case(path):
        return path
    found = Path(path.anchor)
    for name in path.parts[1:]:
        found /= _name_on_disk(found, name)
    return found


def _name_on_disk(folder: Path, name: str) -> str:
    with suppress(OSError, ValueError):
        if name not in (names := os.listdir(folder)) and os.path.lexists(folder / name):  # noqa: PTH208
            return next((one for one in names if _folded(one) == _folded(name)), name)
    return name


def path_name(path: Path) -> str:
    """A path as a database can hold it. Bytes that are not UTF-8 are spelled out."""
    return os.fsencode(path).decode(errors="backslashreplace")[-limits.NAME_CHARACTERS :]


def path_inside(path: str, folder: str) -> str | None:
    """The path from the folder, with forward slashes. Empty for the folder, and None outside it.

    Links are not followed. Letter case counts only where the file system tells it apart.
    """
    path, folder = local_path(path), local_path(folder)
    parts, top = _parts(path), _parts(folder)
    start, wanted = "/".join(parts[: len(top)]), "/".join(top)
    if len(parts) < len(top) or (start != wanted and not _is_alias(start, wanted, folder)):
        return None
    inside = "/".join(parts[len(top) :])
    # Finder decomposes accents, and git on macOS composes them.
    if (composed := normalize("NFC", inside)) != inside and not _differ(path, folder, composed):
        return composed
    return inside


def same_path(one: str, other: str) -> bool:
    return path_inside(one, other) == ""


def _parts(local: str) -> list[str]:
    if os.name == "nt" or _is_windows(local):
        local = local.replace("\\", "/")
    return _MAC_PREFIX.sub("", posixpath.normpath(local)).rstrip("/").split("/")


def _is_alias(start: str, wanted: str, folder: str) -> bool:
    if _folded(start) != _folded(wanted):
        return False
    if folder.startswith(f"\\\\{_WSL}\\"):
        # Past the distribution's name, the files are Linux's.
        return start.split("/")[4:] == wanted.split("/")[4:]
    if _is_windows(folder):
        return True
    if normalize("NFC", start) == normalize("NFC", wanted):
        return not _differ(start, wanted)
    return ignores_case(Path(folder))


def _differ(path: str, *other: str) -> bool:
    """Whether the first is a file of its own, which the other spelling does not reach."""
    with suppress(OSError, ValueError):
        return not Path(path).samefile(Path(*other))
    return os.path.lexists(path)


def _folded(text: str) -> str:
    return normalize("NFC", text.casefold())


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
    drive = Path(local_path(f"{slug[:1]}:/"))
    is_drive = slug[1:2] == "-" and drive.is_absolute()
    return _along(slug[2:], drive) if is_drive else _along(slug, Path("/"))


def _along(slug: str, above: Path) -> Iterator[tuple[str, bool]]:
    with suppress(OSError):
        for folder in sorted(above.iterdir()):
            name = slug_of(folder.name)
            if name and f"{slug}-".startswith(f"{name}-") and os.path.isdir(folder):  # noqa: PTH112
                yield str(folder), name == slug
                if name != slug:
                    yield from _along(slug[len(name) + 1 :], folder)
