"""The words that have left a checkout's files, so that git need not be asked about any other.

Most names in an entry were never in the code, or are still as they were. Without this, each
commit that a hit dates from costs up to three git commands to tell so.
"""

import re
import time
from contextlib import suppress

from backstory.background import in_background, lower_thread_priority
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import read_git
from backstory.checkout.symbols import WORD
from backstory.checkout.worktree import Worktree
from backstory.errors import InvalidInput

# A command that looks at a few commits and exits would gain nothing from reading history.
_ROUNDS_BEFORE_READING = 3
_SECONDS_BETWEEN_READINGS = 600
_PAGES = (8, 16, 32, 64, 128, *[256] * 10)
_PAGE_SECONDS, _ALL_SECONDS = 1.0, 5.0
# Words are told apart only by their hashes. Two that share a slot cost a needless question.
_SLOTS = 1 << 20
_NEVER = 255
_DIFF = ("-r", "-p", "-U0", "--no-renames", "--no-textconv", "--no-ext-diff")
_REMOVED = re.compile(r"\n-(.*)")
_PATHS = re.compile(r"^diff --git (.*)", re.MULTILINE)
_PART_OF_PATH = re.compile(r'[^/ "]+')
_PLAIN_NAME = re.compile(r"[\w.+@-]+", re.ASCII)


class _Index:
    """History is read in pages, the newest first. Page 0 is what is not committed."""

    def __init__(self, head: str) -> None:
        self.head = head
        # For a commit, the page that holds the first change after it.
        self.pages = {head: 0}
        # For a word, the newest page on which it was removed, or named a file that changed.
        self.newest = bytearray([_NEVER]) * _SLOTS
        # The worktree's generations for which reading page 0 was last tried, and last worked.
        self.tried_for = self.read_for = -1

    def add(self, page: int, patch: str) -> None:
        words = {*WORD.findall(" ".join(_REMOVED.findall(patch)))}
        words.update(_PART_OF_PATH.findall(" ".join(_PATHS.findall(patch))))
        for slot in (hash(word) % _SLOTS for word in words):
            self.newest[slot] = min(self.newest[slot], page)


class Removals:
    """For one thread at a time. It reads history on another, once it has been missed often."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._index: _Index | None = None
        # The index, if it is up to date for this round of questions.
        self._current: _Index | None = None
        self._was_missed, self._rounds_missed = False, 0
        self._next_reading = 0.0

    def refresh(self, deadline: Deadline) -> None:
        """Starts a round of questions. It runs git only if a file has changed."""
        self._rounds_missed += self._was_missed
        self._current, self._was_missed = None, False
        if self._rounds_missed >= _ROUNDS_BEFORE_READING and time.monotonic() > self._next_reading:
            self._rounds_missed = 0
            self._next_reading = time.monotonic() + _SECONDS_BETWEEN_READINGS
            in_background(self._read_history, "removals", daemon=True)
        if not (index := self._index):
            return
        worktree = self._worktree
        with suppress(Overdue, InvalidInput):
            worktree.survey(deadline)
            if index.tried_for != worktree.generation:
                index.tried_for = worktree.generation
                asked = ("diff-index", *_DIFF, index.head, "--")
                index.add(0, read_git(worktree.root, *asked, deadline=deadline))
                index.read_for = index.tried_for
            self._current = index if index.read_for == worktree.generation else None

    def covers(self, commit: str) -> bool:
        return self._current is not None and commit in self._current.pages

    def rules_out(self, commit: str, name: str) -> bool:
        """Whether it is certain that this symbol has not been lost since, or this file changed."""
        if not (index := self._current) or commit not in index.pages:
            self._was_missed = True
            return False
        word = name.rpartition("/")[2]
        is_plain = bool(_PLAIN_NAME.fullmatch(word))
        return is_plain and index.newest[hash(word) % _SLOTS] > index.pages[commit]

    def _read_history(self) -> None:
        """As far back as there is time for."""
        lower_thread_priority()
        repository, deadline = self._worktree.repository, Deadline(_ALL_SECONDS)
        if not (head := repository.head()) or (self._index and self._index.head == head):
            return
        index, start = _Index(head), 0
        with suppress(Overdue, InvalidInput):
            walk = ("--first-parent", f"--max-count={sum(_PAGES) + 1}")
            chain = repository.between([head], [], *walk, deadline=deadline)
            for page, size in enumerate(_PAGES, 1):
                if not (parents := chain[start + 1 : start + 1 + size]):
                    break
                pairs = map(" ".join, zip(chain[start:], parents, strict=False))
                limit = Deadline(min(_PAGE_SECONDS, deadline.left()))
                asked = ("diff-tree", *_DIFF, "--stdin")
                index.add(page, read_git(repository.root, *asked, given=pairs, deadline=limit))
                index.pages |= dict.fromkeys(parents, page)
                start += size
        self._index = index
