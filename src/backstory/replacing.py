"""Replacing a file atomically, even while another program is reading it."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)


def once_closed(change: Callable[[], object]) -> None:
    """Windows will not replace or delete a file that is open, as in a virus scanner, so retry."""
    for pause in _PAUSES if os.name == "nt" else ():
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """An empty file to fill, readable by its owner only. It becomes `target` unless this fails."""
    descriptor, name = tempfile.mkstemp(".partial", ".backstory-", target.parent)
    os.close(descriptor)
    partial = Path(name)
    try:
        yield partial
        once_closed(lambda: partial.replace(target))
    finally:
        partial.unlink(missing_ok=True)
