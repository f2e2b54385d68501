"""Each state of an entry against each feature that shows or passes on entries.

For a new row, add a function to `STATES` and a line to `TABLE`. For a new column, add a function
to `FEATURES` and a word to each line.
"""

import json
import re
from functools import cache
from typing import NamedTuple

import pytest
from support.checkouts import Checkout
from support.journals import add
from support.pages import Page, client_of
from support.running import run_cli
from support.transcripts import Claude

from backstory import Journal

# A cell is "-" if the feature leaves the entry out, "yes" if it gives it unmarked, or the mark.
TABLE = """
state       search   recent   brief subagent start prompt   failure  file     why      stale    review list     page     sync
current     yes      yes      yes   yes      yes   yes      yes      yes      yes      -        -      yes      yes      yes
superseded  replaced -        -     -        -     -        -        -        -        -        -      -        replaced -
stale       stale    stale    stale stale    stale stale    stale    stale    stale    stale    stale  stale    stale    yes
renamed     stale    stale    stale stale    stale stale    stale    stale    stale    stale    stale  stale    stale    yes
unmerged    unmerged unmerged -     -        -     unmerged unmerged unmerged unmerged unmerged -      unmerged unmerged -
abandoned   abandon  abandon  -     -        -     abandon  abandon  abandon  abandon  abandon  -      abandon  abandon  -
reverted    reverted reverted -     -        -     reverted reverted reverted reverted -        -      reverted reverted -
private     yes      yes      yes   yes      yes   yes      yes      yes      yes      -        -      yes      yes      -
talk        yes      -        yes   -        yes   yes      yes      -        -        -        -      yes      yes      -
lost_talk   abandon  -        abandon -      abandon abandon abandon -        -        -        -      abandon  abandon  -
withdrawn   taken    -        -     -        -     -        -        -        -        -        -      taken    taken    -
excluded    -        -        -     -        -     -        -        -        -        -        -      -        -        -
old_commit  gone     -        -     -        -     gone     -        -        yes      -        -      yes      gone     -
"""  # noqa: E501

# How each mark reads in a reply, a hook's text or a page.
MARKS = {
    "replaced": 'superseded on|"replaced"',
    "taken": "withdrawn",
    "unmerged": "unmerged",
    "abandon": "abandoned",
    "reverted": "reverted",
    "stale": "stale",
    "gone": r'"gone"|renamed to|now src/',
}


class Subject(NamedTuple):
    """What one row is about. No other row shares its words."""

    word: str
    # What was decided. The claim and the question both hold it.
    choice: str
    reason: str

    @property
    def claim(self):
        return f"We {self.choice} because {self.reason}."

    @property
    def question(self):
        return f"Why do we {self.choice}?"

    @property
    def file(self):
        return f"src/{self.word}.py"

    @property
    def error(self):
        return f"{self.word.title()}Error: the {self.word} handler refused its {self.word} settings"

    @property
    def text(self):
        return f"{self.claim} Otherwise it prints:\n{self.error}"


class World:
    """One checkout and its journal, with an entry in every state."""

    def __init__(self, folder):
        files = {subject.file: _code(subject.word) for _, subject in STATES.values()}
        self.folder, self.db = folder, folder / "journal.db"
        self.shop = Checkout(folder / "shop", files, date="2025-01-10T12:00:00Z")
        self.journal = Journal(self.db, folder=self.shop.root)
        # Many features give the same answer for every row.
        self.run = cache(self._run)
        for make, subject in STATES.values():
            make(self, subject)
        self.journal.ingest_git()
        self.web = client_of(self.journal)

    def decide(self, subject, *files, more="", **fields):
        fields |= {"entry_type": "project_decision", "on_conflict": "keep"}
        return add(self.journal, subject.text + more, files=[*files] or [subject.file], **fields)

    def branch_off(self, subject):
        """Returns the file that only the branch has."""
        self.shop.git("switch", "-qc", f"try-{subject.word[:3]}")
        self.shop.write({f"new/{subject.word[:3]}.py": _code(subject.word[::-1])}).commit(
            f"Try {subject.word[:3]}"
        )
        return f"new/{subject.word[:3]}.py"

    def talk(self, subject, folder, **fields):
        talk = Claude(subject.word, folder).user(subject.question, **fields)
        talk.assistant(subject.text, **fields)
        self.journal.ingest_transcripts(talk.save(self.folder / f"{subject.word}.jsonl"))

    def _run(self, *arguments, **options):
        result = run_cli("--db", self.db, *arguments, **options)
        assert result.exit_code == 0, result.stderr
        return result

    def listed(self, *arguments):
        return [*map(json.dumps, self.run(*arguments, "--json").reply["entries"])]

    def hook(self, event, **details):
        """The memories that a new session is given."""
        payload = {"session_id": f"{event} {details}", "cwd": str(self.shop.root), **details}
        return re.split(
            r"\n(?=(?:- )?#)", self.run("hook", event, stdin=json.dumps(payload)).stdout
        )

    def hits(self, subject):
        found = self.journal.search(subject.word, mode="fts", include_superseded=True, full=True)
        return [hit for hit in found["entries"] if subject.claim in hit["content"]]


def _code(word):
    return "".join(f"def {word}_step{n}(value):\n    return value + {n}\n" for n in range(4))


def current(world, subject):
    world.decide(subject)


def superseded(world, subject):
    add(world.journal, "That was dropped.", supersedes=world.decide(subject))


def stale(world, subject):
    world.decide(subject, more=f"\nSee {subject.word}_step3().")
    world.shop.write({subject.file: _code(subject.word).replace("step3", "last")}).commit()


def renamed(world, subject):
    world.shop.git("mv", subject.file, "src/first.py")
    world.shop.commit()
    world.decide(subject, "src/first.py")
    world.shop.git("mv", "src/first.py", subject.file)
    world.shop.commit()


def unmerged(world, subject):
    world.decide(subject, subject.file, world.branch_off(subject))
    world.shop.git("switch", "-q", "main")


def abandoned(world, subject):
    unmerged(world, subject)
    world.shop.git("branch", "-qD", "@{-1}")


def reverted(world, subject):
    world.branch_off(subject)
    world.decide(subject)
    world.shop.git("switch", "-q", "main")
    world.shop.git("merge", "-q", "--ff-only", "@{-1}")
    world.shop.git("revert", "--no-edit", "HEAD")


def private(world, subject):
    world.decide(subject, tags=["private"], share_with_team=True)


def talk(world, subject):
    world.talk(subject, world.shop.root, gitBranch="main")


def lost_talk(world, subject):
    world.branch_off(subject)
    world.talk(subject, world.shop.root, gitBranch=world.shop.git("branch", "--show-current"))
    world.shop.git("switch", "-q", "main")
    world.shop.git("branch", "-qD", "@{-1}")


def withdrawn(world, subject):
    """The turns were stored, and then the person went back to before them."""
    talk = Claude(subject.word, world.shop.root).user(subject.question, parentUuid=None)
    talk.assistant(subject.text, parentUuid=talk.records[0]["uuid"])
    world.journal.ingest_transcripts(file := talk.save(world.folder / f"{subject.word}.jsonl"))
    world.journal.ingest_transcripts(talk.user("Never mind", parentUuid=None).save(file))


def excluded(world, subject):
    (folder := world.shop.root / "clients").mkdir()
    world.run("ingest", "exclude", folder)
    world.talk(subject, folder, gitBranch="main")


def old_commit(world, subject):
    """A commit whose file has been renamed since."""
    world.shop.write({subject.file: None}).commit()
    world.shop.write({"src/second.py": _code(subject.word)}).commit(subject.claim)
    world.shop.git("mv", "src/second.py", subject.file)
    world.shop.commit()
    for _ in range(4):
        world.shop.git("commit", "-q", "--allow-empty", "-m", "Later")


STATES = {
    make.__name__: (make, Subject(*words))
    for make, *words in [
        (old_commit, "thumbnail", "crop each thumbnail square", "grids misalign"),
        (current, "invoice", "keep invoice totals in cents", "floats lose pennies"),
        (superseded, "webhook", "sign each webhook with HMAC", "senders can be forged"),
        (stale, "password", "hash each password with argon", "bcrypt truncates"),
        (renamed, "calendar", "store calendar times in UTC", "clocks change in spring"),
        (unmerged, "basket", "cache the basket in Redis", "checkout was slow"),
        (abandoned, "newsletter", "send the newsletter at night", "mail servers throttle"),
        (reverted, "upload", "split each upload into chunks", "proxies time out"),
        (private, "salary", "encrypt the salary column", "auditors asked"),
        (talk, "font", "serve each font ourselves", "visitors were tracked"),
        (lost_talk, "sitemap", "rebuild the sitemap hourly", "crawlers missed products"),
        (withdrawn, "coupon", "expire each coupon after a week", "resellers hoard them"),
        (excluded, "contract", "archive each contract for ten years", "lawyers insist"),
    ]
}


def _stale(world, subject):
    reply = world.run("stale", "--json").reply
    ids = [hit["id"] for hit in world.hits(subject)]
    unlanded = [one for one in reply.get("notLanded", ()) if one["id"] in ids]
    return [*map(json.dumps, reply["entries"]), *(f"{subject.choice} {one}" for one in unlanded)]


def _failure(world, subject):
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}}
    return world.hook("PostToolUseFailure", **call, error=f"Exit code 1\n{subject.error}")


def _file(world, subject):
    path = str(world.shop.root / subject.file)
    return world.hook("PostToolUse", tool_name="Read", tool_input={"file_path": path})


def _review(world, _):
    sections = Page(world.web.get("/review?wait=1")).all("section")
    listed = next(one["text"] for one in sections if one.get("id") == "stale")
    return [f"stale {listed}"]


def _page(world, subject):
    for hit in world.hits(subject):
        page = Page(world.web.get(f"/entries/{hit['id']}" + "/conversation" * ("thread" in hit)))
        yield " ".join(
            [
                *page.texts(".prose"),
                *page.texts("h1"),
                *page.texts(".warning"),
                *page.texts(".callout"),
            ]
        )


def _sync(world, _):
    if not (folder := world.shop.root / ".backstory").exists():
        world.run("sync", "--yes")
    return [file.read_text("utf-8").rpartition("---")[2] for file in folder.rglob("*.md")]


# Each gives the pieces of text that a person or an agent gets, one for each entry.
FEATURES = {
    "search": lambda world, subject: world.listed("search", subject.question),
    "recent": lambda world, _: world.listed("recent", "--limit", 50),
    "brief": lambda world, _: world.run("brief").stdout.partition("\n## ")[2].splitlines(),
    "subagent": lambda world, _: world.hook("SubagentStart", agent_id="a"),
    "start": lambda world, _: world.hook("SessionStart"),
    "prompt": lambda world, subject: world.hook("UserPromptSubmit", prompt=subject.question),
    "failure": _failure,
    "file": _file,
    "why": lambda world, subject: world.listed("why", subject.file),
    "stale": _stale,
    "review": _review,
    "list": lambda world, _: Page(world.web.get("/")).texts("li"),
    "page": _page,
    "sync": _sync,
}


@pytest.fixture(scope="module")
def shared_world(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("states"))
    with world.journal:
        yield world


def _cell(pieces, subject):
    """Pieces that disagree give all their marks, so that no cell of the table fits."""
    marks = {
        next((mark for mark, words in MARKS.items() if re.search(words, piece, re.I)), "yes")
        for piece in pieces
        if subject.choice in piece
    }
    return "+".join(sorted(marks)) or "-"


HEADER, *ROWS = (line.split() for line in TABLE.strip().splitlines())


def test_the_table_is_whole():
    assert ({row[0] for row in ROWS}, HEADER[1:]) == (set(STATES), list(FEATURES))
    assert {len(row) for row in ROWS} == {len(HEADER)}


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_agrees_on_each_state(shared_world, feature, tmp_path, monkeypatch):
    # Only sync writes, so it alone needs a world of its own.
    world = World(tmp_path) if feature == "sync" else shared_world
    monkeypatch.chdir(world.shop.root)
    got = {
        state: _cell(FEATURES[feature](world, subject), subject)
        for state, (_, subject) in STATES.items()
    }
    if world is not shared_world:
        world.journal.close()
    assert got == {row[0]: row[HEADER.index(feature)] for row in ROWS}
