"""Input at a limit is taken, and input past it is refused without being held in memory."""

import gzip
import json
import sys
from pathlib import Path

import pytest
from support.children import restricted
from support.journals import add

from backstory import Journal, limits
from backstory.agents.transcripts.records import RECORD_BYTES
from backstory.errors import InvalidInput
from backstory.limits import MB
from backstory.web.guard import LARGEST_BODY


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def numbered(count):
    return [f"n{number}" for number in range(count)]


FIELDS = [
    ("content", limits.CONTENT_CHARACTERS, lambda size: "x" * size),
    ("title", limits.NAME_CHARACTERS, lambda size: "x" * size),
    ("tags", limits.TAGS, numbered),
    ("tags", limits.TAG_CHARACTERS, lambda size: ["x" * size]),
    ("files", limits.FILES, numbered),
    ("files", limits.PATH_CHARACTERS, lambda size: ["x" * size]),
    ("metadata", limits.METADATA_CHARACTERS, lambda size: {"a": "x" * (size - len('{"a": ""}'))}),
    ("metadata", limits.NESTING, nested),
]


def test_fields_are_taken_up_to_their_limits_and_survive_an_export(sqlite_journal, tmp_path):
    for name, most, build in FIELDS:
        plain = {"content": "text", "content_type": "tool"}
        with pytest.raises(InvalidInput, match=f"{name} .* {most:,} "):
            sqlite_journal.add(**plain | {name: build(most + 1)})
        # An edit puts the values in the history, which is nested deeper in an export.
        sqlite_journal.update(add(sqlite_journal, **plain | {name: build(most)}), author="other")
    sqlite_journal.export(tmp_path / "all.jsonl")
    with Journal(tmp_path / "copy.db") as copy:
        reply = copy.import_path(tmp_path / "all.jsonl")
    assert (reply["created"], reply["errors"]) == (len(FIELDS), [])


def test_a_query_is_taken_up_to_its_limit(sqlite_journal):
    assert sqlite_journal.search("x" * limits.QUERY_CHARACTERS)["success"]
    with pytest.raises(InvalidInput, match="2,000 characters"):
        sqlite_journal.search("x" * (limits.QUERY_CHARACTERS + 1))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_files_are_refused_under_a_memory_cap(path, tmp_path):
    def sparse(name, opening):
        """Takes no disk, and twice the memory that the child may add."""
        with (tmp_path / name).open("wb") as file:
            file.write(opening + b"x" * 100_000)
            file.truncate(160 * MB)
        return tmp_path / name

    def written(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    aliases = "".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9}]\n" for n in range(1, 12))
    bomb = gzip.compress(b'{"content": "a"}\n' * 60_000) * 2_000
    causes = {
        sparse("line.jsonl", b'{"content": "'): "longer than",
        sparse("array.json", b'[{"content": "'): "characters",
        sparse("note.md", b"# Title\n"): "characters",
        written("deep.jsonl", b'{"content": "a", "metadata": ' + b"[" * 100_000): "nested",
        written("bomb.jsonl.gz", bomb): "expands",
        written("aliases.md", f"---\nk0: &k0 [a]\n{aliases}---\ntext".encode()): "front matter",
    }
    cap = """used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 80 * 2**20,) * 2)"""
    commands = [("import", file, "--no-wait") for file in causes]
    commands += [("attach", 1, sparse("large.bin", b"")), ("recent", "--content-type", "all")]
    *refusals, recent = restricted(
        cap,
        [("--db", path, *command) for command in commands],
        rehearsal=[("--db", path, "add", "text", "--content-type", "tool")],
    )
    for reply, cause in zip(refusals, [*causes.values(), "over 10 MB"], strict=True):
        assert (reply["status"], cause in json.dumps(reply)) == (1, True), json.dumps(reply)
    assert recent["count"] == 1


def test_the_manual_gives_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
    stated = vars(limits) | {"B_BYTES": LARGEST_BODY}
    for name, value in (stated | {"RECORD_BYTES": RECORD_BYTES}).items():
        if name.isupper() and name != "MB":
            assert (f"{value // MB:,} MB" if "_BYTES" in name else f" {value:,}") in manual, name
