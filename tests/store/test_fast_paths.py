"""The scans that cut corners, checked against slow and obvious ones."""

import math
import random

import numpy as np
import pytest
from support.journals import fill

from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION
from backstory.store.sqlite.vector_table import VectorTable


def clustered_vectors(count, generator):
    centres = generator.standard_normal((50, 384))
    vectors = centres[generator.integers(50, size=count)] + generator.standard_normal((count, 384))
    return np.rint(vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True)).astype(np.int8)


def slow_nearest(vectors, owners, allowed, query, limit):
    cosines = vectors @ query / np.linalg.norm(vectors.astype(float), axis=1)
    ranked = (owners[row] for row in np.argsort(-cosines) if allowed[owners[row]])
    return list(dict.fromkeys(ranked))[:limit]


@pytest.mark.parametrize("share_allowed", [1.0, 0.3, 0.001])
def test_the_sign_bit_scan_finds_the_true_nearest(share_allowed):
    generator = np.random.default_rng(7)
    vectors = clustered_vectors(12_000, generator)
    owners = np.arange(len(vectors)) // 2
    table = VectorTable(384)
    for start in range(0, len(vectors), 2_000):
        rows = slice(start, start + 2_000)
        table.add(owners[rows][::2], np.full(1_000, 2 * 384), vectors[rows].tobytes())
    allowed = generator.random(6_000) < share_allowed
    dropped = generator.choice(6_000, 500)
    table.drop(dropped)
    live = allowed & ~np.isin(np.arange(6_000), dropped)
    for row in generator.integers(len(vectors), size=10):
        query = (vectors[row] + 30 * generator.standard_normal(384)).astype(np.float32)
        expected = slow_nearest(vectors, owners, live, query, 10)
        assert table.nearest(query, allowed, 10).tolist() == expected


def test_one_long_entry_cannot_fill_the_shortlist():
    vectors = clustered_vectors(2_000, np.random.default_rng(7))
    table = VectorTable(384)
    sizes = np.array([1_500, *[1] * 2_000]) * 384
    table.add(np.arange(2_001), sizes, vectors[0].tobytes() * 1_500 + vectors.tobytes())
    assert len(table.nearest(vectors[0].astype(np.float32), np.ones(2_001, bool), 10)) == 10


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
