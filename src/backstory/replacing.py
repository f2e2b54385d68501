"""Replacing a file atomically."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """An empty file to fill, readable by its owner only. It becomes `target` unless this fails."""
    descriptor, name = tempfile.mkstemp(".partial", ".backstory-", target.parent)
    os.close(descriptor)
    partial = Path(name)
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
