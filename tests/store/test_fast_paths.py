"""The scans that cut corners, checked against slow and obvious ones."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.journals import fill

from backstory.model import Filter
from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION
from backstory.store.vectors import Encoded
from backstory.text import excerpts
from backstory.text.excerpts import find_marks
from backstory.text.words import words_of


def clustered_vectors(count, generator):
    centres = generator.standard_normal((50, 384))
    vectors = centres[generator.integers(50, size=count)] + generator.standard_normal((count, 384))
    return np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True)).astype(np.int8)


def slow_nearest(vectors, owners, allowed, query, limit):
    cosines = vectors @ query / np.linalg.norm(vectors.astype(float), axis=1)
    ranked = (owners[row] for row in np.argsort(-cosines) if allowed[owners[row]])
    return list(dict.fromkeys(ranked))[:limit]


def stored(journal, passages):
    """A store whose entry n + 1 has the vectors `passages[n]`."""
    fill(
        journal,
        [{"content": f"row {n}", "thread": str(n % 7)} for n in range(len(passages))],
        wait=False,
    )
    store = journal._context.personal.store
    encoded = {n + 1: Encoded(own.tobytes(), b"", b"") for n, own in enumerate(passages)}
    with store.writing():
        store.vectors.save("model", encoded, list(encoded))
    return store


def test_the_sign_bit_scan_finds_the_true_nearest_whatever_was_loaded_before(sqlite_journal):
    generator = np.random.default_rng(7)
    vectors = clustered_vectors(12_000, generator)
    ids = np.arange(len(vectors)) // 2 + 1
    store, live = stored(sqlite_journal, vectors.reshape(-1, 2, 384)), np.ones(6_001, bool)
    for thread in ("3", None, "4", None):
        allowed = live & ((np.arange(6_001) - 1) % 7 == int(thread)) if thread else live
        for row in generator.integers(len(vectors), size=5):
            query = (vectors[row] + 30 * generator.standard_normal(384)).astype(np.float32)
            found = store.finder.by_vector(query, Filter(thread=thread), 10)
            assert found == slow_nearest(vectors, ids, allowed, query, 10)
        dropped = [*found[:3], *generator.integers(1, 6_001, 300).tolist()]
        store.db.run("DELETE FROM embeddings WHERE entry_id IN ?", (dropped,))
        live[dropped] = False


def test_one_long_entry_cannot_fill_the_shortlist(sqlite_journal):
    vectors = clustered_vectors(2_000, np.random.default_rng(7))
    store = stored(sqlite_journal, [np.tile(vectors[0], 1_500), *vectors])
    assert len(store.finder.by_vector(vectors[0].astype(np.float32), Filter(), 10)) == 10


@given(st.text("ab_C1 .é—→✅\ufe0f²", max_size=30))
def test_marks_are_found_alike_with_and_without_the_shortcut(text):
    words = dict.fromkeys(words_of(text), 1.0)
    marks = {(mark.start, mark.end, mark.term) for mark in find_marks(text, words, ())}
    assert marks == set(excerpts._spans(text, words.keys()))


def test_no_symbol_that_the_shortcut_skips_is_part_of_a_word():
    symbols = "".join(excerpts._SYMBOL.findall("".join(map(chr, range(0xFFFF)))))
    assert (len(symbols) > 1_000, words_of(symbols)) == (True, [])


def test_keyword_order_is_textbook_bm25(sqlite_journal):
    generator = random.Random(3)
    words = ["alpha", "bravo", "delta", "echo", "golf", "hotel"]
    entries = [
        generator.choices(words, weights=range(1, 7), k=generator.randint(2, 30))
        for _ in range(400)
    ]
    fill(sqlite_journal, map(" ".join, entries), wait=False)
    mean_length = sum(map(len, entries)) / len(entries)
    query = ["alpha", "hotel"]
    rarity = {w: math.log(420 / (sum(w in entry for entry in entries) + 0.5)) for w in query}

    def bm25(entry):
        stretch = 1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * len(entry) / mean_length
        parts = (
            rarity[w] * entry.count(w) / (entry.count(w) + BM25_SATURATION * stretch) for w in query
        )
        return sum(parts) / sum(rarity.values())

    expected = sorted((bm25(entry) for entry in entries if set(query) <= set(entry)), reverse=True)
    hits = sqlite_journal.search(" ".join(query), mode="fts")["entries"]
    assert [hit["score"] for hit in hits] == pytest.approx(expected[:10], abs=1e-3)
