"""What some ways to cut the cost of embedding would save, on the texts of embedded journals."""

import argparse
import os
import random
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from backstory import Journal
from backstory.model import Filter
from backstory.store.vectors import NARRATION_BYTES, REPORT_BYTES
from backstory.text.passages import passage_spans

SAMPLE = 400
BATCH = 16


def batched(embedder, passages: list[list[int]], size: int) -> tuple[float, np.ndarray]:
    """The seconds to read passages that are sorted by length, and their mean vectors."""
    opening, closing, means = embedder._opening, embedder._closing, []
    started = time.perf_counter()
    for start in range(0, len(passages), size):
        some = [[opening, *one, closing] for one in passages[start : start + size]]
        ids = np.array([one + [0] * (len(some[-1]) - len(one)) for one in some], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}
        tokens = embedder._session.run(None, inputs)[0]
        means += [row[: len(one)].mean(axis=0) for row, one in zip(tokens, some, strict=True)]
    return time.perf_counter() - started, means / np.linalg.norm(means, axis=1, keepdims=True)


def measure(journal: Journal) -> None:
    embedded_store = journal._context.personal
    embedder = embedded_store.space().embedder
    entries = embedded_store.store.entries.newest(Filter(without_tool_output=True), 20_000)
    texts = [entry.text[start:end] for entry in entries for start, end in passage_spans(entry.text)]
    sample = random.Random(0).sample(texts, SAMPLE)
    passages = sorted((embedder.tokenize(one)[: embedder.record.window] for one in sample), key=len)
    runs = [(batched(embedder, passages, 1), batched(embedder, passages, BATCH)) for _ in range(2)]
    alone, together = (min(times, key=lambda run: run[0]) for times in zip(*runs, strict=True))
    least = (alone[1] * together[1]).sum(axis=1).min()
    print(f"  batches of {BATCH}: {1 - together[0] / alone[0]:.0%} saved, least cosine {least:.3f}")

    # A pass costs about as much as this many more tokens.
    def cost(some) -> int:
        return sum(len(embedder.tokenize(text)) + 8 for text in some)

    whole = [entry.text for entry in entries]
    short = (e.text for e in entries if e.role == "assistant" and len(e.text) < NARRATION_BYTES)
    print(f"  repeated entries: {1 - cost(set(whole)) / cost(whole):.0%} of the work")
    print(f"  repeated passages: {1 - cost(set(texts)) / cost(texts):.0%}")
    print(f"  narration: {cost(short) / cost(whole):.0%}")
    print(f"  long reports: {cost(t for t in whole if len(t) > REPORT_BYTES) / cost(whole):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("journals", type=Path, nargs="+", help="embedded with the English model")
    for path in parser.parse_args().journals:
        print(path.name)
        with Journal(path, folder=path.parent, read_only=True) as journal:
            measure(journal)


if __name__ == "__main__":
    main()
