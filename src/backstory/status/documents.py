"""Whether this checkout's copy of a document says what the journal has of it."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from backstory import limits
from backstory.context import Context
from backstory.model import Entry

_BREAK = re.compile(r"\n|\[REDACTED[^]]*\]")


def missing_here(context: Context, entries: Iterable[Entry]) -> dict[int, str]:
    """The reason, by id, for each section that is another branch's or has since been edited."""
    here, repository = context.projects.current, context.projects.repository
    if not here or not repository:
        return {}
    text_of = cache(lambda path: _text_of(repository.root, path))
    reasons = {}
    for entry in entries:
        if entry.content_type == "doc" and entry.files and entry.project in here.names:
            path, text = entry.files[0], text_of(entry.files[0])
            if text is None:
                reasons[entry.id] = f"{path} is not in this checkout."
            elif not all(line.strip() in text for line in _BREAK.split(entry.content)):
                reasons[entry.id] = f"{path} reads otherwise in this checkout."
    return reasons


def _text_of(root: Path, path: str) -> str | None:
    try:
        file = (root / path).resolve()
        if not file.is_relative_to(root) or not file.is_file():
            return None
        with file.open(encoding="utf-8", errors="replace") as opened:
            return opened.read(limits.DOCUMENT_BYTES)
    except (OSError, ValueError, RuntimeError):
        return None
