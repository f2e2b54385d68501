"""What redaction misses, what it changes in ordinary text, and what it costs.

python benchmarks/redaction.py [--show] [--cost] [CORPUS.jsonl.gz | FOLDER_OF_TRANSCRIPTS]...
"""

import argparse
import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

from backstory import Journal
from backstory.text.secrets import find_secrets, redact

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.secret_forms import FOLDER, filled, forms, leaks

VALUES = 100
AROUND = 50
RUNS = 3


def missed(name: str) -> str:
    cases = [filled(form, seed) for form in forms(name) for seed in range(VALUES)]
    share = sum(leaks(redact(text)[0], secrets) for text, secrets in cases) / len(cases)
    return f"{name}: {len(forms(name))} forms, {share:.1%} of values leave eight characters"


def texts_of(path: Path) -> list[str]:
    if path.is_file():
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            return [json.loads(line)["content"] for line in lines]
    rows: list[str] = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Journal(Path(folder, "j"), redact=False) as journal,
    ):
        journal.ingest_transcripts(path, wait=False)
        journal.export(rows.append)
    return [json.loads(line).get("content", "") for line in "".join(rows).split("\n") if line]


def changed(path: Path, show: bool) -> str:
    texts = texts_of(path)
    started = time.process_time()
    found = [(text, secrets) for text in texts if (secrets := find_secrets(text))]
    each = (time.process_time() - started) / max(1, len(texts)) * 1e6
    for text, secrets in found if show else ():
        for start, end, kind, _ in secrets:
            shown = (
                f"{text[max(0, start - AROUND) : start]}«{text[start:end][:80]}»{text[end:][:20]}"
            )
            print(f"  {kind}: {shown!r}")
    return f"{path}: {len(found):,} of {len(texts):,} entries changed, {each:.0f} µs of CPU each"


def ingest_seconds(path: Path, *, redact: bool) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        Journal(Path(folder, "j"), redact=redact) as journal,
    ):
        started = time.process_time()
        (journal.import_path if path.is_file() else journal.ingest_transcripts)(path, wait=False)
        return time.process_time() - started


def cost(path: Path) -> str:
    """Embedding is left out, since it would hide any difference."""
    runs = [[ingest_seconds(path, redact=one) for one in (False, True)] for _ in range(RUNS)]
    without, redacting = map(min, zip(*runs, strict=True))
    return f"  CPU: {redacting:.2f} s, and {without:.2f} s without: {redacting / without - 1:+.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true", help="print each redaction")
    parser.add_argument("--cost", action="store_true", help="time ingest with and without it")
    arguments = parser.parse_args()
    for file in [] if arguments.paths else sorted(FOLDER.glob("*.txt")):
        print(missed(file.stem))
    for path in arguments.paths:
        print(changed(path, arguments.show))
        if arguments.cost:
            print(cost(path))


if __name__ == "__main__":
    main()
