"""Erasing text from the raw copy of a damaged journal, which cannot be opened as a database.

The bytes are overwritten in place, so that a recovery tool can still get everything else.
"""

import glob
import json
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from backstory.model import Entry, Version
from backstory.store import Store
from backstory.store.backups import DAMAGED
from backstory.text.words import stem, words_of

# A long text is split between pages, so it is looked for in pieces that overlap.
_PIECE, _STEP = 24, 8
# Anything shorter is found by chance.
_SHORTEST = 4
_BLOCK = 1 << 22
_HASH_BITS, _HASH_FACTOR = 24, 0x9E3779B97F4A7C15

_log = logging.getLogger(__name__)


def blank_entries(store: Store, entries: Sequence[Entry]) -> None:
    """With their versions and attachments. Call it before they are deleted."""

    def texts() -> Iterator[str]:
        ids = [entry.id for entry in entries]
        for entry in entries:
            yield from (entry.content, entry.title or "")
            yield json.dumps(entry.metadata, ensure_ascii=False) if entry.metadata else ""
        for history in store.versions.of(ids).values():
            yield from (text for old in history for text in texts_of(old))
        yield from store.attachments.texts(ids).values()

    blank_texts(store, texts())


def texts_of(version: Version) -> list[str]:
    return [version.fields.get(name) or "" for name in ("content", "title")]


def blank_texts(store: Store, texts: Iterable[str]) -> None:
    """In any letter case, and each word of them where an index holds it."""
    if not store.maintenance.file:
        return
    pattern = f"{glob.escape(store.backups.label)}-before-restore-*{DAMAGED}*"
    if not (files := [*store.backups.folder.glob(pattern)]):
        return
    pieces: set[bytes] = set()
    words: set[bytes] = set()
    for text in texts:
        words.update(form.encode() for word in words_of(text) for form in (word, stem(word)))
        # A version is stored as JSON.
        for form in {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}:
            data = form.encode().lower()
            last = max(len(data) - _PIECE, 0)
            pieces.update(data[at : at + _PIECE] for at in (*range(0, last, _STEP), last))
    for file in files:
        try:
            _blank(file, pieces, words - pieces)
        except OSError as error:
            _log.warning("%s may still hold erased text: %s.", file, error.strerror)


def _blank(file: Path, pieces: set[bytes], words: set[bytes]) -> None:
    with file.open("r+b") as stream:
        data = stream.read().lower()
        found = [*_occurrences(data, pieces)]
        # In an index a word lies beside a number. In another entry's sentence it does not.
        found += (
            (start, end)
            for start, end in _occurrences(data, words)
            if any(byte < ord(" ") for byte in (data[start - 1 : start] + data[end : end + 1]))
            if b" " not in data[start - 1 : start] + data[end : end + 1]
        )
        for start, end in found:
            stream.seek(start)
            stream.write(b"_" * (end - start))
        stream.flush()
        os.fsync(stream.fileno())


def _occurrences(data: bytes, wanted: set[bytes]) -> Iterator[tuple[int, int]]:
    """One pass for any number of strings: a table of their first bytes says where to compare."""
    import numpy as np

    def hashed(buffer: bytes, width: int, step: int) -> "np.ndarray":
        count = max((len(buffer) - width) // step + 1, 0)
        starts = np.ndarray((count,), f"<u{width}", buffer, 0, (step,)).astype(np.uint64)
        return (starts * np.uint64(_HASH_FACTOR)) >> np.uint64(64 - _HASH_BITS)

    for width, longest in ((_SHORTEST, 7), (8, len(data))):
        lengths: dict[bytes, set[int]] = {}
        for one in (one for one in wanted if width <= len(one) <= longest):
            lengths.setdefault(one[:width], set()).add(len(one))
        table = np.zeros(1 << _HASH_BITS, bool)
        table[hashed(b"".join(lengths), width, width)] = True
        for offset in range(0, len(data), _BLOCK):
            hits = table[hashed(data[offset : offset + _BLOCK + width - 1], width, 1)]
            for at in (np.flatnonzero(hits) + offset).tolist():
                ends = (at + length for length in lengths.get(data[at : at + width], ()))
                yield from ((at, end) for end in ends if data[at:end] in wanted)
