"""Carry the English model's cosine thresholds over to the multilingual one.

Both embed the same English texts. A threshold's counterpart is the cosine that the same share of
pairs reach: entries with their nearest other entry, and queries with every entry.

    python benchmarks/model_thresholds.py SET_DIR...
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np

from backstory.embedding.embedder import load_embedder
from backstory.embedding.model_files import find_model
from backstory.embedding.models import ENGLISH, MULTILINGUAL
from backstory.search.outcome import DEFAULT_SIMILARITY

# Each with the place of its kind of pair in what `cosines` returns.
THRESHOLDS = (
    ("conflict", ENGLISH.conflict_cosine, 0),
    ("similar", ENGLISH.similar_cosine, 0),
    ("semantic", DEFAULT_SIMILARITY, 1),
)


def cosines(record, entries, queries):
    embedder = load_embedder(find_model(record.name, timeout=3600))
    vectors = np.array([embedder.read(text)[0].vector for text in entries])
    among = vectors @ vectors.T
    np.fill_diagonal(among, -1)
    return among.max(axis=1), np.array([embedder.vector_of(text) for text in queries]) @ vectors.T


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--entries", type=int, default=500, help="of each set")
    arguments = parser.parse_args()
    for folder in arguments.sets:
        with gzip.open(folder / "corpus.jsonl.gz") as corpus:
            entries = [json.loads(row)["content"] for row in corpus][: arguments.entries]
        rows = (folder / "queries.jsonl").read_bytes().splitlines()
        queries = [json.loads(row)["query"] for row in rows][:100]
        known, new = (cosines(record, entries, queries) for record in (ENGLISH, MULTILINGUAL))
        for name, threshold, kind in THRESHOLDS:
            share = (known[kind] >= threshold).mean()
            counterpart = np.quantile(new[kind], 1 - share)
            print(f"{folder.name} {name} {threshold}: {share:.1%} of pairs reach {counterpart:.2f}")


if __name__ == "__main__":
    main()
