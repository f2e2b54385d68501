"""Checks that hostile text costs the secret patterns and the transcript readers only linear time.

Each input is one fragment repeated. It is timed at two sizes, and the run fails if the time per
character grows by more than a factor of three.
"""

import argparse
import itertools
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from backstory.agents.transcripts.formats import find_transcripts
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.agents.transcripts.turns import Place
from backstory.text.secrets import redact

FRAGMENTS = (
    *("eyJ", "a" * 10, "sk-", "SG.", "ya29.", "://", "password", "_pwd", "token", "api_key"),
    *("bearer", "curl -u ", "mysql ", "-----BEGIN PRIVATE" + " KEY-----", "A1" * 10),
    *("backstory", "uvx ", "sh -c ", "$(", "cmd:", "tools.", "bin/", "memory", "\x1b["),
    *("<backstory-memory>", "</a_b>", "<a_b>", "<system-reminder>", "*** Begin Patch"),
    *"=:@\"' \n._-\\/<",
)
GROWTH = 8
ALLOWED = 3
# Anything quicker is noise.
NOTICEABLE_SECONDS = 0.02


def records_holding(text: str) -> dict[str, list[object]]:
    """The text in every place of every format where a reader looks into it."""
    call = {"type": "tool_use", "id": "1", "name": text, "input": {"command": text, "path": text}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": text}
    return {
        "claude": [
            {"type": "user", "sessionId": "s", "message": {"content": content}}
            for content in (text, [call], [result])
        ],
        "codex": [
            {"type": "response_item", "payload": payload}
            for payload in (
                {"type": "message", "role": "user", "content": text},
                {"type": "custom_tool_call", "name": "exec", "input": text},
            )
        ],
        "gemini": [{"sessionId": "s", "projectHash": "p"}, {"type": "user", "content": text}],
    }


def read(text: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, records in records_holding(text).items():
            lines = "".join(json.dumps(record) + "\n" for record in records)
            Path(folder, f"{name}.jsonl").write_text(lines, "utf-8")
        reading = TranscriptPass({}, lambda _: Place())
        for file in find_transcripts(Path(folder)):
            list(reading.read(file))


def seconds(work: Callable[[str], object], unit: str, length: int) -> float:
    text = unit * (length // len(unit))
    started = time.process_time()
    work(text)
    return time.process_time() - started


def units(seed: int) -> Iterator[str]:
    yield from FRAGMENTS
    chance = random.Random(seed)
    while True:
        yield "".join(chance.choices(FRAGMENTS, k=chance.randint(2, 4)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=300)
    # Long enough that a message is split at both sizes.
    parser.add_argument("--characters", type=int, default=60_000, help="the smaller size")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    failures = 0
    for work in (redact, read):
        slowest = (0.0, "")
        for unit in itertools.islice(units(options.seed), options.inputs):
            large = seconds(work, unit, options.characters * GROWTH)
            slowest = max(slowest, (large, unit))
            if large < NOTICEABLE_SECONDS:
                continue
            small = seconds(work, unit, options.characters)
            if large > ALLOWED * GROWTH * small:
                failures += 1
                print(f"{work.__name__}: {unit!r} took {small:.3f} s, then {large:.3f} s")
        each = slowest[0] / (options.characters * GROWTH) * 1e6
        print(f"{work.__name__}: slowest on {slowest[1]!r}, {each:.1f} µs a character")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
