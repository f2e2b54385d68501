"""Following lines back to the commits that wrote them and changed their meaning."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import (
    LOG,
    PATCH,
    Hunk,
    ask_git,
    parse_patches,
    read_commits,
    read_git,
    revert_in,
    unquoted,
)
from backstory.checkout.lineage import LineMatcher, OldLine
from backstory.checkout.symbols import is_code

UNCOMMITTED = "uncommitted"
# A file may have had thousands of commits. Those that account for the most lines are looked into.
_COMMITS_EXAMINED = 60
_MOST_RANGES = 200
_LARGEST_PATCH = 4 * limits.MB
# The oldest commit with this share of the lines is the one that began them.
_SHARE_TO_INTRODUCE = 0.2
_PREFIXES = ("--src-prefix=a/", "--dst-prefix=b/", "--root")
_GROUP = re.compile(r"([0-9a-f]{40,64}) (\d+) (\d+) (\d+)")
_BRINGS_BACK = re.compile("revert|reapply|restore|reland", re.IGNORECASE)
_HASH = re.compile(r"^\s*([0-9a-f]{40,64})\b", re.MULTILINE | re.IGNORECASE)

Lines = dict[int, list[int]]
"""Line numbers at some commit, each with the lines asked about that descend from it."""


class Step(NamedTuple):
    """A commit's part in one line."""

    commit: str
    path: str
    # The line as the commit left it, if that was looked up.
    text: str = ""
    # Set where it does not follow from the order of the steps.
    relation: str | None = None


@dataclass
class _Suspect:
    commit: str
    path: str
    parent: str | None = None
    old_path: str | None = None
    subject: str = ""
    lines: Lines = field(default_factory=dict)


class Trace:
    """`git blame` names the last commit to touch a line. This goes on from there."""

    def __init__(self, root: Path, deadline: Deadline) -> None:
        self._root = root
        self._deadline = deadline
        # For each line asked about: the oldest step found so far, and later ones, newest first.
        self.origins: dict[int, Step] = {}
        self.changes: dict[int, list[Step]] = {}
        # Of commits made within one second, the one that is met first is the newer.
        self._times: dict[str, tuple[int, int]] = {}
        self._whole: dict[str, list[Hunk]] = {}
        self._ignored: set[str] = set()

    def follow(self, path: str, numbers: Iterable[int], revision: str | None) -> None:
        """From the working file if there is no `revision`. `Overdue` leaves what was found."""
        self._ignored = self._ignored_commits()
        waiting = self._blame(revision, path, {number: [number] for number in numbers})
        for _ in range(_COMMITS_EXAMINED):
            if not waiting:
                break
            waiting.sort(key=lambda one: (one.commit in self._ignored, len(one.lines)))
            suspect = waiting.pop()
            earlier = self._examine(suspect)
            waiting += self._before_revert(suspect, earlier)
            for old_path, lines in earlier.items():
                parent = "HEAD" if suspect.commit == UNCOMMITTED else suspect.parent
                waiting += self._blame(parent or f"{suspect.commit}^", old_path, lines)

    def steps(self, key_line: int | None = None) -> list[Step]:
        """The commit that began the lines, or `key_line`, and then the others, by lines changed."""
        began = Counter(step.commit for step in self.origins.values())
        began.pop(UNCOMMITTED, None)
        # The first line's version of a commit stands for it.
        every = [
            step
            for number in sorted(self.origins, key=lambda number: (number != key_line, number))
            for step in (*self.changes.get(number, ()), self.origins[number])
        ]
        weights = Counter(step.commit for step in every)
        steps = {step.commit: step for step in reversed(every)}
        least = min(_SHARE_TO_INTRODUCE * began.total(), max(began.values(), default=0))
        founders = [commit for commit, count in began.most_common() if count >= least]
        first = min(founders, key=self._times.__getitem__, default=None)
        if key_line in self.origins and self.origins[key_line].commit in began:
            first = self.origins[key_line].commit
        order = sorted(
            weights, key=lambda c: (c == first, weights[c], self._times[c]), reverse=True
        )
        return [steps[commit] for commit in order if commit == first or commit not in self._ignored]

    def _examine(self, suspect: _Suspect) -> dict[str, Lines]:
        """The lines of the parent that a commit's lines came from, by file."""
        path, is_cosmetic = suspect.path, suspect.commit in self._ignored
        hunks = self._hunks(suspect, {path, suspect.old_path or path})
        matcher = LineMatcher(hunks)
        sources = dict(self._sources(matcher, suspect, suspect.lines, is_cosmetic))
        # Most reformatting is settled within the file, which spares reading a sweeping commit.
        if rest := [number for number, found in sources.items() if not (found and found.is_same)]:
            if suspect.commit not in self._whole:
                self._whole[suspect.commit] = self._hunks(suspect, ())
            others = [h for h in self._whole[suspect.commit] if path != h.new_path]
            renamed = [h for h in self._whole[suspect.commit] if path == h.new_path]
            if others or renamed != hunks:
                wider = LineMatcher([*(renamed or hunks), *others])
                found = self._sources(wider, suspect, rest, is_cosmetic)
                sources |= {number: source for number, source in found if source}
        earlier: dict[str, Lines] = {}
        for number, source in sources.items():
            step = Step(suspect.commit, path, matcher.text_of(path, number))
            for asked in suspect.lines[number]:
                self.origins[asked] = step
                if source and not source.is_same:
                    self.changes.setdefault(asked, []).append(step)
                if source:
                    earlier.setdefault(source.path, {}).setdefault(source.number, []).append(asked)
        return earlier

    def _before_revert(self, suspect: _Suspect, settled: dict[str, Lines]) -> list[_Suspect]:
        """A line that a revert brings back was written before the commit that it reverts."""
        if not _BRINGS_BACK.search(suspect.subject):
            return []
        (commit,) = read_commits(self._root, [suspect.commit], "-1", deadline=self._deadline)
        known = {asked for lines in settled.values() for one in lines.values() for asked in one}
        for named, _ in revert_in(commit.message).commits[:1]:
            blob = ("cat-file", "blob", f"{named}^:{suspect.path}")
            old = (ask_git(self._root, *blob, deadline=self._deadline) or "").split("\n")
            places: dict[str, list[int]] = {}
            for number, text in enumerate(old, 1):
                places.setdefault(text, []).append(number)
            lines: Lines = {}
            for number, every in suspect.lines.items():
                for asked in set(every) - known:
                    step = self.origins[asked]
                    if step.text and (same := places.get(step.text)):
                        lines.setdefault(min(same, key=lambda n: abs(n - number)), []).append(asked)
                        self.changes.setdefault(asked, []).append(step)
            return self._blame(f"{named}^", suspect.path, lines) if lines else []
        return []

    def _sources(
        self, matcher: LineMatcher, suspect: _Suspect, numbers: Iterable[int], is_cosmetic: bool
    ) -> Iterator[tuple[int, OldLine | None]]:
        for number in numbers:
            self._deadline.left()
            yield number, matcher.source_of(suspect.path, number, is_cosmetic=is_cosmetic)

    def _hunks(self, suspect: _Suspect, paths: Iterable[str]) -> list[Hunk]:
        """With no paths, of every file that had lines to lose."""
        listed = list(paths)
        options = (*PATCH, "-w", *(() if listed else ("--diff-filter=MDR",)))
        if suspect.commit == UNCOMMITTED:
            command = ("diff-index", *options, "HEAD")
        else:
            sides = (suspect.parent, suspect.commit) if suspect.parent else (suspect.commit,)
            command = ("diff-tree", "-r", "--root", "--no-commit-id", *options, *sides)
        # A partial clone may lack the files, and then this is as far as a line can be followed.
        text = ask_git(self._root, *command, "--", *listed, deadline=self._deadline) or ""
        return parse_patches(text).get("", []) if len(text) <= _LARGEST_PATCH else []

    def _blame(self, revision: str | None, path: str, lines: Lines) -> list[_Suspect]:
        # Commits to ignore are dealt with here, where a missing or faulty list is no failure.
        options = ("--incremental", "-w", "--no-textconv", "--no-ignore-revs-file", *_ranges(lines))
        command = ("blame", *options, *filter(None, [revision]), "--", path)
        run = ask_git if self.origins else read_git
        suspects: dict[tuple[str, str], _Suspect] = {}
        subjects: dict[str, str] = {}
        commit, old, new, count, parent, old_path = "", 0, 0, 0, None, None
        for record in (run(self._root, *command, deadline=self._deadline) or "").split("\n"):
            name, _, value = record.partition(" ")
            if group := _GROUP.fullmatch(record):
                commit = group[1] if group[1].strip("0") else UNCOMMITTED
                (old, new, count), parent, old_path = map(int, group.groups()[1:]), None, None
            elif name == "author-time":
                self._times.setdefault(commit, (int(value), -len(self._times)))
            elif name == "summary":
                subjects[commit] = value
            elif name == "previous":
                parent, old_path = value.partition(" ")[0], unquoted(value.partition(" ")[2])
            elif name == "filename":
                found = _Suspect(
                    commit, unquoted(value), parent, old_path, subjects.get(commit, "")
                )
                for offset in (offset for offset in range(count) if new + offset in lines):
                    suspect = suspects.setdefault((commit, found.path), found)
                    suspect.lines[old + offset] = lines[new + offset]
                    self.origins |= dict.fromkeys(lines[new + offset], Step(commit, found.path))
        return list(suspects.values())

    def _ignored_commits(self) -> set[str]:
        setting = ("config", "--type=path", "--get-all", "blame.ignoreRevsFile")
        named = ask_git(self._root, *setting, deadline=self._deadline) or ""
        files = (self._root / name for name in (".git-blame-ignore-revs", *named.splitlines()))
        texts = (file.read_text("utf-8-sig", "replace") for file in files if file.is_file())
        return {commit.lower() for text in texts for commit in _HASH.findall(text)}


def _ranges(lines: Lines) -> list[str]:
    numbers = sorted(lines)
    firsts = [number for number in numbers if number - 1 not in lines]
    lasts = [number for number in numbers if number + 1 not in lines]
    if len(firsts) > _MOST_RANGES:
        firsts, lasts = numbers[:1], numbers[-1:]
    return [f"-L{first},{last}" for first, last in zip(firsts, lasts, strict=True)]


def commits_of_file(
    root: Path, path: str, deadline: Deadline, *, follow: bool = True
) -> list[Step]:
    """Where lines cannot be followed: the commit that added a file, then those that altered it."""
    options = ("--follow", "--diff-filter=AMCT") if follow else ("--no-follow",)
    found = read_commits(root, ["HEAD"], *options, paths=[path], deadline=deadline)
    return [Step(commit.hash, path) for commit in (*found[-1:], *found[:-1])]


def commits_of_word(root: Path, word: str, deadline: Deadline) -> list[Step]:
    """By pickaxe: the commit that put a word into the code, then others that added or took it."""
    command = (*LOG, *PATCH, *_PREFIXES, "--format=%H", f"-S{word}", "HEAD", "--")
    text = read_git(root, *command, deadline=deadline).replace("\0", "\n")
    whole = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
    steps: list[Step] = []
    held = 0
    for commit, hunks in reversed(parse_patches(text).items()):
        code = [hunk for hunk in hunks if is_code(hunk.new_path or hunk.old_path)]
        added = [(h.new_path, line) for h in code for line in h.added if whole.search(line)]
        removed = [(h.old_path, line) for h in code for line in h.removed if whole.search(line)]
        # As many lines gained as lost is a move.
        if len(added) != len(removed):
            held += len(added) - len(removed)
            steps.append(
                Step(commit, *(added or removed)[0], relation=None if held > 0 else "removed")
            )
    return [*steps[:1], *steps[:0:-1]]


def commits_naming(root: Path, names: Iterable[str], deadline: Deadline) -> list[Step]:
    """By their messages, which even a partial clone has."""
    wanted = [f"--grep={name}" for name in names]
    found = read_commits(root, ["HEAD"], "--fixed-strings", *wanted, deadline=deadline)
    return [Step(commit.hash, "", relation="mentioned") for commit in found]
