"""How fast a corpus is imported, and how much faster all cores embed than a one-thread loop."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from backstory import Journal
from backstory.sources.json_files import read_jsonl

_EMBEDDED = 2_000


def import_rate(corpus: Path, scratch: Path) -> float:
    command = [sys.executable, "-m", "backstory", "--db", str(scratch / "all.db"), "--json"]
    started = time.perf_counter()
    finished = subprocess.run([*command, "import", "--no-wait", str(corpus)], capture_output=True)
    return json.loads(finished.stdout)["created"] / (time.perf_counter() - started)


def embedding_rates(corpus: Path, scratch: Path) -> tuple[float, float]:
    texts = [draft.content for draft in islice(read_jsonl(corpus), 0, _EMBEDDED * 20, 20)]
    sample = scratch / "sample.jsonl"
    sample.write_text("".join(f"{json.dumps({'content': text})}\n" for text in texts))
    with Journal(scratch / "sample.db", folder=scratch) as journal:
        journal.import_path(sample, wait=False)
        embedder = journal._context.personal.space().embedder
        started = time.perf_counter()
        for text in texts:
            embedder.read(text)
        looped = time.perf_counter()
        journal.reindex()
        return len(texts) / (looped - started), len(texts) / (time.perf_counter() - looped)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a JSON Lines file")
    corpus = parser.parse_args().corpus.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        print(f"import --no-wait: {import_rate(corpus, Path(scratch)):,.0f} entries a second")
        loop, stored = embedding_rates(corpus, Path(scratch))
    print(f"one-thread loop, storing nothing: {loop:.0f} entries a second")
    print(f"embedded and stored on all cores: {stored:.0f} entries a second, {stored / loop:.2f}x")


if __name__ == "__main__":
    main()
