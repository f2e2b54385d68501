"""Telling from the times of its files whether a clone has changed, moved or been replaced."""

import os
import struct
import sys
from pathlib import Path

# From statx(2): the current folder, the flag that asks for a file's creation, and the reply's
# fields up to that time, of which the first says whether it is known.
_AT_FDCWD, _STATX_BTIME, _STATX_BYTES = -100, 0x800, 256
_STATX = struct.Struct("=I76xqI")


def settings_stamp(git_folder: Path | str) -> str:
    # Not with pathlib, which would take most of the time of a look at twenty checkouts.
    return _stamp(f"{git_folder}{os.sep}config", follow_links=True)


def birth_of(git_folder: Path | str) -> str:
    """Tells a clone from a copy, and from a later one in the same place. Empty if nothing does.

    It begins with a time in nanoseconds, and a colon. Git writes `description` once, but only if
    the user's template has one, and it may be a link that all their clones share.
    """
    written = _stamp(f"{git_folder}{os.sep}description", follow_links=False)
    return written or _creation(f"{git_folder}{os.sep}objects")


def _stamp(path: str, *, follow_links: bool) -> str:
    """Changes when the file is written or copied, but not when its folder moves. Empty if none."""
    try:
        status = os.stat(path, follow_symlinks=follow_links)  # noqa: PTH116
    except (OSError, ValueError):
        return ""
    return f"{status.st_mtime_ns}:{status.st_ctime_ns}"


def _creation(path: str) -> str:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ""
    if sys.platform == "linux":
        made = _creation_on_linux(path)
    elif sys.platform == "win32":
        made = getattr(status, "st_birthtime_ns", status.st_ctime_ns)
    else:
        made = int(getattr(status, "st_birthtime", 0) * 1e9)
    return f"{made}:{status.st_ino}" if made else ""


def _creation_on_linux(path: str) -> int:
    """`os.stat` leaves it out. Zero if the file system or the C library does too."""
    import ctypes

    reply = ctypes.create_string_buffer(_STATX_BYTES)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, reply):
        return 0
    known, seconds, nanoseconds = _STATX.unpack_from(reply.raw)
    return int(seconds * 10**9 + nanoseconds) if known & _STATX_BTIME else 0
