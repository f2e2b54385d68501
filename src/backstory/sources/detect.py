"""Choose the reader for a file by what it holds."""

from collections.abc import Iterator
from pathlib import Path

from backstory.model import SourceItem
from backstory.sources.files import not_utf8, open_text
from backstory.sources.jsonl import read_jsonl

_HEAD_CHARACTERS = 4096


def read_path(path: Path) -> Iterator[SourceItem]:
    """Raises at once if the path cannot be read at all; lesser faults come as problems."""
    with open_text(path) as text:
        head = text.read(_HEAD_CHARACTERS)
    if "\0" in head[:8]:
        raise not_utf8()
    return read_jsonl(path)
