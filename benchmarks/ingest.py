"""Speed and memory of `backstory ingest transcripts --no-wait` on generated transcripts.

The transcripts have the shape of real ones: a few prompts, short replies, and many tool calls
whose outputs run from a line to tens of kilobytes, in the three agents' own envelopes.
"""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

MB = 1_000_000
TARGET_SPEED = 10
TARGET_MEMORY = 300
TARGET_IDLE_SECONDS = 0.5
USAGE = {
    "input_tokens": 4,
    "cache_creation_input_tokens": 1532,
    "cache_read_input_tokens": 48211,
    "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 1532},
    "output_tokens": 212,
    "service_tier": "standard",
}


class Writer:
    """Invents text from words of Zipf-distributed frequency, as in real prose and code."""

    def __init__(self, seed: int) -> None:
        self.chance = chance = random.Random(seed)
        syllables = [first + second for first in "bcdfghklmnprstvw" for second in "aeiou"]
        words = ["".join(chance.choices(syllables, k=chance.randint(1, 4))) for _ in range(30_000)]
        weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

        def some(count: int) -> list[str]:
            return chance.choices(words, cum_weights=weights, k=count)

        shapes = (
            "    {}_{} = self.{}({}, {})",
            "def {}_{}({}, {}: {}) -> None:",
            "src/{}/{}.py:41: {} {} {}",
            "tests/test_{}.py::test_{}_{}_{}_{} PASSED",
            "        if {}.{} is not {}['{}']:  # {}",
        )
        self._code = [chance.choice(shapes).format(*some(5)) for _ in range(60_000)]
        self._sentences = [" ".join(some(chance.randint(6, 20))) + "." for _ in range(60_000)]
        self.paths = ["src/{}/{}.py".format(*some(2)) for _ in range(500)]
        self._moment = datetime(2026, 1, 1, tzinfo=UTC)

    def id(self) -> str:
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))

    def now(self) -> str:
        self._moment += timedelta(seconds=self.chance.uniform(1, 20))
        return self._moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def prose(self, median_sentences: float) -> str:
        return " ".join(self.chance.choices(self._sentences, k=self._count(median_sentences, 0.8)))

    def code(self, median_lines: float) -> str:
        return "\n".join(
            self.chance.choices(self._code, k=min(self._count(median_lines, 1.3), 900))
        )

    def _count(self, median: float, spread: float) -> int:
        return max(1, round(median * self.chance.lognormvariate(0, spread)))

    def steps(self, folder: str) -> Iterator[tuple[str, object, str]]:
        """A role or a tool's name, the text or the arguments, and the tool's output."""
        for _ in range(self._count(8, 0.9)):
            yield "user", self.prose(2), ""
            for _ in range(self._count(5, 0.8)):
                if self.chance.random() < 0.4:
                    yield "assistant", self.prose(1), ""
                yield self._tool(f"{folder}/{self.chance.choice(self.paths)}")
            yield "assistant", self.prose(6), ""

    def _tool(self, path: str) -> tuple[str, object, str]:
        kind = self.chance.choice(("Read", "Bash", "Bash", "Edit"))
        if kind == "Read":
            return kind, {"file_path": path}, self.code(100)
        if kind == "Bash":
            return kind, {"command": f"pytest -q {path}"}, self.code(15)
        edit = {"file_path": path, "old_string": self.code(5), "new_string": self.code(8)}
        return kind, edit, self.code(12)


def claude(writer: Writer, folder: str) -> Iterator[dict]:
    envelope = {"isSidechain": False, "userType": "external", "cwd": folder}
    envelope |= {"sessionId": writer.id(), "version": "2.1.0", "gitBranch": "main"}

    def record(role: str, content: object, **more: object) -> dict:
        message = {"role": role, "content": content}
        if role == "assistant":
            message |= {"id": writer.id(), "model": "model", "type": "message", "usage": USAGE}
        ids = {"parentUuid": writer.id(), "uuid": writer.id(), "timestamp": writer.now()}
        return {**envelope, "type": role, "message": message, **ids, **more}

    for kind, given, output in writer.steps(folder):
        if kind in ("user", "assistant"):
            yield record(kind, [{"type": "text", "text": given}])
            continue
        call = writer.id()
        yield record("assistant", [{"type": "tool_use", "id": call, "name": kind, "input": given}])
        result = {"type": "tool_result", "tool_use_id": call, "content": output}
        yield record("user", [result], toolUseResult={"stdout": output, "stderr": ""})


def codex(writer: Writer, folder: str) -> Iterator[dict]:
    def record(kind: str, **payload: object) -> dict:
        return {"timestamp": writer.now(), "type": kind, "payload": payload}

    yield record("session_meta", id=writer.id(), cwd=folder, instructions=writer.prose(100))
    for kind, given, output in writer.steps(folder):
        if kind in ("user", "assistant"):
            parts = [{"type": "input_text", "text": given}]
            yield record("response_item", type="message", role=kind, content=parts)
            event = "user_message" if kind == "user" else "agent_message"
            yield record("event_msg", type=event, message=given)
            continue
        call = {"call_id": writer.id()}
        thought = writer.chance.randbytes(600).hex()
        yield record("response_item", type="reasoning", encrypted_content=thought)
        arguments = json.dumps(given)
        yield record("response_item", type="function_call", name=kind, arguments=arguments, **call)
        yield record("response_item", type="function_call_output", output=output, **call)
        yield record("event_msg", type="token_count", info={"total": USAGE, "last": USAGE})


def gemini(writer: Writer, folder: str) -> Iterator[dict]:
    yield {"sessionId": writer.id(), "projectHash": "0" * 64, "startTime": writer.now()}
    for kind, given, output in writer.steps(folder):
        message = {"id": writer.id(), "timestamp": writer.now()}
        if kind in ("user", "assistant"):
            yield message | {"type": "user" if kind == "user" else "gemini", "content": given}
        else:
            result = [{"functionResponse": {"name": kind, "response": {"output": output}}}]
            call = {"name": kind, "args": given, "result": result, "resultDisplay": output}
            yield message | {"type": "gemini", "content": "", "toolCalls": [call]}
        yield {"$set": {"lastUpdated": message["timestamp"]}}


def generate(folder: Path, size: int, seed: int) -> tuple[int, int]:
    """The bytes and files written."""
    writer, written = Writer(seed), 0
    for number, agent in enumerate(itertools.cycle((claude, claude, claude, codex, gemini))):
        if written >= size:
            return written, number
        project = f"project-{number % 12}"
        path = folder / agent.__name__ / project / f"{writer.id()}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = (json.dumps(r, separators=(",", ":")) for r in agent(writer, f"/code/{project}"))
        written += path.write_text("\n".join(lines) + "\n", "utf-8")
    raise AssertionError


def ingest(scratch: Path) -> tuple[dict, float, float]:
    """The command's reply, its seconds from start to exit, and its peak memory in MB."""
    command = [sys.executable, "-m", "backstory", "--db", str(scratch / "journal.db"), "ingest"]
    command += ["transcripts", str(scratch / "transcripts"), "--no-wait", "--json"]
    # An installed package is compiled once, not at every start.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE, cwd=scratch, env=environment) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        reply = json.load(process.stdout)
    if not reply["success"]:
        raise SystemExit(reply)
    return reply, seconds, peak / MB


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        size, files = generate(scratch / "transcripts", options.megabytes * MB, options.seed)
        first, seconds, peak = ingest(scratch)
        again, idle, _ = min((ingest(scratch) for _ in range(3)), key=lambda run: run[1])
        stored = sum(path.stat().st_size for path in scratch.glob("journal.db*"))
    speed = size / MB / seconds
    print(f"{size / MB:,.0f} MB in {files:,} files: {first['created']:,} entries")
    print(f"journal: {stored / MB:,.0f} MB")
    results = {
        f"ingest: {speed:.1f} MB/s (target {TARGET_SPEED})": speed >= TARGET_SPEED,
        f"peak memory: {peak:.0f} MB (target {TARGET_MEMORY})": peak < TARGET_MEMORY,
        f"nothing new: {idle:.2f} s (target {TARGET_IDLE_SECONDS})": idle < TARGET_IDLE_SECONDS,
        f"entries added by a later pass: {again['created']}": again["created"] == 0,
    }
    for line, is_met in results.items():
        print(line if is_met else f"{line}  MISSED")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
