"""Builds a large journal like one in real use: twenty projects of conversations, docs and commits.

The first two projects are the labelled sets `chat-entire` and `chat-evaluator` as they are. Each of
the others is one of those in a dialect of its own, where half of the subject words are swapped for
other words. So projects share their narration and tools' output, but not most of what they discuss.
"""

import argparse
import gzip
import json
import os
import random
import re
import subprocess
import uuid
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from backstory import Journal
from backstory.text.words import STOP_WORDS

SETS = ("chat-entire", "chat-evaluator")
PROJECTS = 20
# Of a set's sessions, in a dialect. This brings the conversations to about 100,000 entries.
SHARE_OF_SESSIONS = 0.82
COMMITS = 150
DOCUMENTS = 10
# The commonest words are the language of any project.
COMMON_WORDS = 150
_WORD = re.compile(r"([a-z]{5,})")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_STRUCTURE = {"type", "id", "name", "tool_use_id"}


def rows_of(path: Path) -> list[dict]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


@cache
def sessions_of(data: Path, name: str) -> dict[str, list[dict]]:
    folder = data / "real" / name / "transcripts"
    return {path.name.partition(".")[0]: rows_of(path) for path in sorted(folder.glob("*.gz"))}


@cache
def commits_of(data: Path) -> list[str]:
    return [row["content"] for row in rows_of(data / "scale" / "corpus.jsonl.gz")]


@cache
def subject_words(data: Path, name: str | None) -> list[str]:
    """Those of a set's replies, or with no name those of the commits, commonest first."""
    if name:
        records = (record for session in sessions_of(data, name).values() for record in session)
        texts = [json.dumps(one["message"]) for one in records if one["type"] == "assistant"]
    else:
        texts = commits_of(data)
    counts = Counter(_WORD.findall(" ".join(texts)))
    return [word for word, _ in counts.most_common()[COMMON_WORDS:] if word not in STOP_WORDS]


class Dialect:
    def __init__(self, data: Path, name: str, seed: int | None) -> None:
        """With no seed, nothing is changed."""
        self.seed = seed
        self._swaps: dict[str, str] = {}
        if seed is not None:
            chance, others = random.Random(seed), subject_words(data, None)
            for rank, word in enumerate(subject_words(data, name)):
                if chance.random() < 0.5:
                    self._swaps[word] = others[chance.randrange(2 * rank + 500) % len(others)]

    def of(self, value):
        if isinstance(value, str):
            pieces = _WORD.split(value)
            return "".join(map(self._swaps.get, pieces, pieces))
        if isinstance(value, dict):
            return {key: one if key in _STRUCTURE else self.of(one) for key, one in value.items()}
        return [*map(self.of, value)] if isinstance(value, list) else value

    def with_own_ids(self, text: str) -> str:
        if self.seed is None:
            return text
        text = text.replace('"toolu_', f'"toolu_{self.seed}').replace('"msg_', f'"msg_{self.seed}')
        return _UUID.sub(lambda old: str(uuid.uuid5(uuid.UUID(old[0]), str(self.seed))), text)


def write_sessions(
    data: Path, home: Path, project: int, seed: int | None, end: datetime, share: float = 1.0
) -> int:
    """Puts a set's sessions where Claude Code keeps them, the last at `end`. Returns the bytes."""
    name, root = SETS[project % len(SETS)], checkout_of(home, project)
    sessions, dialect = sessions_of(data, name), Dialect(data, name, seed)
    times = (one["timestamp"] for rows in sessions.values() for one in rows if "timestamp" in one)
    shift = end - datetime.fromisoformat(max(times))
    folder = home / ".claude" / "projects" / re.sub(r"\W", "-", str(root))
    folder.mkdir(parents=True, exist_ok=True)
    written = 0
    for session in random.Random(seed).sample(list(sessions), round(share * len(sessions))):
        lines, moment = [], end
        for record in map(dict, sessions[session]):
            if "timestamp" in record:
                moment = datetime.fromisoformat(record["timestamp"]) + shift
                record["timestamp"] = moment.isoformat(timespec="milliseconds")
            if message := record.get("message"):
                record["message"] = message | {"content": dialect.of(message["content"])}
            line = json.dumps(record)
            lines.append(line.replace(record["cwd"], str(root)) if "cwd" in record else line)
        path = folder / dialect.with_own_ids(f"{session}.jsonl")
        written += path.write_text(dialect.with_own_ids("\n".join(lines) + "\n"), "utf-8")
        os.utime(path, (moment.timestamp(),) * 2)
    return written


def checkout_of(home: Path, project: int) -> Path:
    return home / "code" / f"project-{project}"


def make_checkout(data: Path, home: Path, project: int, end: datetime) -> Path:
    root = checkout_of(home, project)
    root.mkdir(parents=True)
    stream = "".join(_history(data, project, end)).encode()
    for arguments, given in (
        (["init", "--initial-branch=main"], None),
        (["remote", "add", "origin", f"https://example.com/team/{root.name}.git"], None),
        (["fast-import"], stream),
        (["reset", "--hard"], None),
    ):
        subprocess.run(["git", *arguments], cwd=root, input=given, check=True, capture_output=True)
    # This dates the clone. Older transcripts of files that it never held would be left unplaced.
    os.utime(root / ".git" / "description", (0, 0))
    return root


def _history(data: Path, project: int, end: datetime) -> Iterator[str]:
    """A stream for `git fast-import`: consecutive real messages, and some decision records."""
    chance = random.Random(project)
    records = chance.sample(rows_of(data / "real" / "notes-adr" / "corpus.jsonl.gz"), DOCUMENTS)
    first = chance.randrange(len(commits_of(data)) - COMMITS)
    for number, message in enumerate(commits_of(data)[first : first + COMMITS]):
        path, text = f"src/part{number % 20}.txt", f"{number}\n"
        if number < DOCUMENTS:
            path, text = f"docs/adr/{number:04}-decision.md", records[number]["content"]
        moment = round((end - timedelta(hours=COMMITS - number)).timestamp())
        yield "commit refs/heads/main\n"
        yield f"committer Developer <developer@example.com> {moment} +0000\n{data_block(message)}"
        yield f"M 644 inline {path}\n{data_block(text)}"


def data_block(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds real/ and scale/")
    parser.add_argument("work", type=Path, help="a new folder, for journal.db and the checkouts")
    options = parser.parse_args()
    home, today = options.work.absolute(), datetime.now(UTC)
    for project in range(PROJECTS):
        is_original = project < len(SETS)
        end = today - timedelta(days=3 * project)
        make_checkout(options.data, home, project, end)
        seed, share = (None, 1.0) if is_original else (project, SHARE_OF_SESSIONS)
        write_sessions(options.data, home, project, seed, end, share)
    with Journal(home / "journal.db", folder=home) as journal:
        for project in range(PROJECTS):
            journal.ingest_git(checkout_of(home, project), wait=False)
            journal.ingest_docs(checkout_of(home, project), wait=False)
        turns = journal.ingest_transcripts(home / ".claude")["created"]
        print(f"{turns:,} turns and outputs, {journal.index_stats()['itemCount']:,} embedded")


if __name__ == "__main__":
    main()
