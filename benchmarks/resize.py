"""Make a smaller or larger journal out of an embedded one, reusing its vectors.

A smaller one holds the newest entries. A larger one repeats them all, so its vocabulary stays
that of the original. The repeats' vectors get noise, since an index may keep equal ones as one.
"""

import argparse
from dataclasses import replace
from itertools import count
from pathlib import Path
from uuid import uuid4

import numpy as np

from backstory.model import Filter
from backstory.opening import open_store
from backstory.store.vectors import Encoded

_PAGE = 5_000


def with_noise(stored: bytes, chance: np.random.Generator) -> bytes:
    """At a cosine of about 0.9 to what it was."""
    vectors = np.frombuffer(stored, np.int8)
    return (
        (0.9 * vectors + chance.normal(0, 18, len(vectors))).clip(-127, 127).astype("i1").tobytes()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path, help="a new file")
    parser.add_argument("entries", type=int)
    arguments = parser.parse_args()
    source, target = (
        open_store(str(arguments.source), read_only=True),
        open_store(str(arguments.target)),
    )
    space, ids = source.vectors.space(), count(1)
    with target.writing():
        target.vectors.start_space(space, source.vectors.rotation())
    left, is_repeat, chance = arguments.entries, False, np.random.default_rng(0)
    after = max(0, source.db.last_entry_id() - left)
    while left:
        page = source.entries.after(after, Filter(), min(left, _PAGE))
        originals = {next(ids): entry for entry in page}
        wanted = [entry.id for entry in page]
        vectors, tokens = source.vectors.of(wanted), source.vectors.tokens(wanted)
        if is_repeat:
            vectors = {entry_id: with_noise(own, chance) for entry_id, own in vectors.items()}
        encoded = {new: Encoded(vectors[e.id], *tokens[e.id]) for new, e in originals.items()}
        copies = [
            replace(entry, id=new, uuid=str(uuid4()), origin=None)
            for new, entry in originals.items()
        ]
        with target.writing():
            target.entries.insert(copies)
        with target.writing():
            target.vectors.save(space.model, encoded, done=list(encoded))
        after, left = page[-1].id if page else 0, left - len(page)
        is_repeat |= not page
    target.db.tune()
    target.close()


if __name__ == "__main__":
    main()
