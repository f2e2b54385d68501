"""People with clones of one repository, each with a journal."""

import copy
from contextlib import ExitStack

import pytest
from support.checkouts import Checkout
from support.journals import texts

from backstory import Journal
from backstory.journal.host import Host


class Member(Checkout):
    def __init__(self, name, origin, root, db):
        self.root = root
        origin.git("clone", "-q", str(origin.root), str(root))
        self.folder = root / ".backstory"
        self.journal = Journal(db, folder=root, author=name)

    def worktree(self, *arguments):
        """The same person and journal, in a new worktree."""
        other = copy.copy(self)
        other.root = self.root.with_name(f"{self.root.name}-{arguments[-1].strip('-')}")
        self.git("worktree", "add", "-q", str(other.root), *arguments)
        other.folder = other.root / ".backstory"
        other.journal = Host(self.journal).working_in(other.root)
        return other

    def decide(self, content, **fields):
        fields = {"entry_type": "project_decision", "on_conflict": "keep"} | fields
        return self.journal.add(content, **fields)["entry"]["id"]

    def sync(self):
        return self.journal.sync(confirm=True, wait=False)

    def read(self):
        """As a hook does."""
        return self.journal.ingest_git(wait=False).get("sharedNotes")

    def push(self):
        self.sync()
        self.commit()
        self.git("push", "-q", "origin", "HEAD")

    def pull(self):
        self.git("pull", "-q", "--no-rebase", "--no-edit", "origin", "main")
        return self.read()

    def switch(self, *arguments):
        self.git("checkout", "-q", *arguments)
        self.read()

    def standing(self):
        return sorted(texts(self.journal.recent(50)))

    def id_of(self, content):
        entries = self.journal.recent(50, include_superseded=True)["entries"]
        return next(entry["id"] for entry in entries if entry["content"] == content)

    def file_of(self, content):
        return next(path for path in self.folder.glob("*.md") if content in path.read_text("utf-8"))

    def edit_file(self, old, new):
        file = self.file_of(old)
        file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")

    def files(self):
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def join(tmp_path):
    """Gives a new member of the team."""
    origin = Checkout(tmp_path / "shop")
    origin.git("config", "receive.denyCurrentBranch", "ignore")
    with ExitStack() as stack:

        def member(name, db=None):
            one = Member(name, origin, tmp_path / name, db or tmp_path / f"{name}.db")
            stack.callback(one.journal.close)
            return one

        yield member


@pytest.fixture
def one(join):
    return join("one")


@pytest.fixture
def two(join):
    return join("two")
