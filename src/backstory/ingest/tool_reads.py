"""Finding the turns of a conversation that hold an excluded file's text."""

# ruff: noqa: PTH111, PTH117, PTH118, PTH207 (plain strings are many times faster than pathlib)

import glob
import os
import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from operator import attrgetter
from pathlib import Path

from backstory.checkout.paths import is_absolute, local_path
from backstory.entries import records
from backstory.entries.exclusions import Exclusions
from backstory.model import Checkpoint, Draft, Filter, origin_of
from backstory.sources.cutting import is_shortened
from backstory.store import Store
from backstory.text.times import now

# The origin of the checkpoints that say which subagents have read an excluded file.
_DELEGATED = "delegated reads"
_ARGUMENT = re.compile(r"""(?:\\ |[^\s"'`;|&<>()=,])+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'|^\w+: (.+)""", re.MULTILINE)
_NEW_FOLDER = re.compile(r"""\b(?:cd|pushd|workdir:|cwd:|directory:) +["']?([^\s"';&|]+)""")
# How grep, a diff and head say whose text follows.
_HEADING = re.compile(r"\n(?:diff --git a/|\+\+\+ b/|==> )?([^\s:/]*/[^\s:]+)(?=[:\n]| b/| <==)")
_WILD_FOLDER = re.compile(r"[^*?]*[*?][^/]*/[^*?]*(?:[*?][^/]*)?\Z")
_MOST_MATCHES = 200
_HOME = re.compile(r"\A\$\{?HOME\}?")
_WORD = re.compile(r"\w[\w-]*")
# A reply quotes a text if they share this many words in a row, or one word that is like a code.
_QUOTE_WORDS = 4
_CODE = re.compile(r"(?=.*\d).{5,}|(?=.*[-_]).{12,}")


class ToolReads:
    def __init__(self, store: Store, exclusions: Exclusions) -> None:
        self._store, self._exclusions = store, exclusions
        # By conversation and subagent: an excluded path, its time, and the last turn's.
        noted = store.sources.checkpoints(_DELEGATED).values()
        self._delegated: dict[str, dict[str, list[str]]] = {
            one["thread"]: one["reads"] for one in noted
        }
        # The conversations whose subagents read something excluded in this pass.
        self.parents: set[str] = set()
        self._has_rules = not exclusions.is_empty
        self._names_in = cache(_names_in)
        self._matching = cache(lambda pattern: [*islice(glob.iglob(pattern), _MOST_MATCHES)])
        self._path_of = cache(self._find_path)

    def trace(self, turns: list[Draft]) -> None:
        """Add to the `paths` of one thread's turns what they read, so that the gate can judge it.

        A turn that follows an excluded read gets its path too, if it may be repeating the text.
        """
        excluded = [read for exchange in exchanges(turns) for read in self._trace(exchange)]
        thread, parent = turns[0].thread or "", turns[0].conversation
        if parent and parent != thread and (excluded or thread in self._delegated.get(parent, ())):
            reads = self._delegated.setdefault(parent, {})
            path, since, _ = reads.get(thread) or (excluded[0][0], excluded[0][1].timestamp, "")
            reads[thread] = [path, since, turns[-1].timestamp]
            self.parents.add(parent)
            with self._store.writing():
                state = {"thread": parent, "reads": reads}
                self._store.sources.save_checkpoint(
                    _DELEGATED, Checkpoint(origin_of("thread", parent), state)
                )

    def trace_reports(self, turns: list[Draft]) -> None:
        """The same for what a thread's subagents read, whose reports it may be repeating.

        That text is not at hand, so all counts that ends between the read and the next prompt.
        """
        for path, since, until in self._delegated.get(turns[0].thread or "", {}).values():
            for exchange in (one for one in exchanges(turns) if _may_hold_report(one, until)):
                # A call bears the time at which it began.
                for turn, following in zip(exchange, [*exchange[1:], exchange[-1]], strict=True):
                    is_own_read = turn.role == "tool" and turn.files
                    is_later = following.timestamp >= since or (
                        turn is turns[-1] and turn.role == "tool"
                    )
                    if is_later and turn.role != "user" and not is_own_read:
                        turn.paths += (path,)

    def hide_stored(self, thread: str, *, own_reads: bool) -> int:
        """Hide a thread's turns that were stored before their source was known to be excluded."""
        store, exclusions = self._store, self._exclusions
        stored = store.entries.get_many([*store.projects.in_threads([thread])]).values()
        entries = sorted((one for one in stored if one.is_turn), key=attrgetter("timestamp", "id"))
        turns = [Draft(**records.fields_of(entry)) for entry in entries]
        if not turns:
            return 0
        for turn in turns if own_reads else ():
            name = turn.project or ""
            turn.root = next(iter(exclusions.clones_of(name, turn.checkout)), name)
            turn.paths = (turn.root,)
        if own_reads:
            self.trace(turns)
        self.trace_reports(turns)
        # An exclusion of a whole project leaves its stored history alone.
        ids = [
            entry.id
            for entry, turn in zip(entries, turns, strict=True)
            if not entry.deleted_at and any(map(exclusions.of_path, turn.paths))
            if not (turn.root and exclusions.of_folder(Path(turn.root)))
        ]
        if not ids:
            return 0
        with store.writing():
            # What a person has brought back stays.
            kept = {
                n
                for n, olds in store.versions.of(ids).items()
                if any(old.change == "undelete" for old in olds)
            }
            for entry in store.entries.get_many([*{*ids} - kept]).values():
                records.revise(store, entry, {"deleted_at": now()}, "delete")
        return len(ids) - len(kept)

    def _trace(self, exchange: list[Draft]) -> list[tuple[str, Draft]]:
        """Returns the excluded reads."""
        excluded: list[tuple[str, Draft]] = []
        seen: set[str] = set()
        for turn in exchange:
            quoted = [path for path, read in excluded if _may_quote(turn, read)]
            if turn.role == "tool":
                paths = self._read_by(turn)
                if path := next(filter(self._exclusions.of_path, paths), None):
                    excluded.append((path, turn))
                quoted += paths
                seen |= paths
            elif turn.files:
                # A reply lists its exchange's files. Those read in an earlier pass may be quoted.
                quoted += self._read_by(turn) - seen
            turn.paths += tuple(quoted)
        return excluded

    def _read_by(self, turn: Draft) -> set[str]:
        if turn.files:
            return {self._path_of(turn.root, name) for name in turn.files} - {""}
        call, _, output = turn.content.partition("\n\n")
        words = {*_ARGUMENT.findall(call), *map("".join, _QUOTED.findall(call))}
        words.update(_HEADING.findall(f"\n{output}\n"))
        # Its own folder and, if that is gone, the same one in a checkout that is still there.
        folders = {*turn.paths} or {""}
        folders |= {self._path_of(one, to) for one in folders for to in _NEW_FOLDER.findall(call)}
        paths = [word for word in words if "/" in word or os.sep in word]
        found = set()
        for folder in folders:
            names = self._names_in(folder)
            # A marker can only be where something exists. A rule may cover what is gone.
            likely = (one for one in paths if self._has_rules or _may_exist(one, names))
            found |= {self._path_of(folder, word) for word in (*likely, *words & names)}
            # The shell fills in a wildcard, which may stand for an excluded folder.
            for word in filter(_WILD_FOLDER.match, paths):
                found.update(self._matching(self._path_of(folder, word)))
        return found - {""}

    def _find_path(self, folder: str, word: str) -> str:
        """Empty if it cannot be told where that is."""
        word = os.path.expanduser(_HOME.sub("~", word.replace("\\ ", " ").replace("\0", "")))
        path = os.path.normpath(os.path.join(folder, local_path(word)))
        return path if os.path.isabs(path) else ""


def hide_excluded_reads(store: Store) -> None:
    """Mend what release 0.2 stored, which went by a conversation's project alone."""
    reads = ToolReads(store, Exclusions(store))
    where = Filter(content_types=("tool",))
    pages = store.entries.pages(where) if records.began_before_0_3(store) else ()
    threads = {one.thread for page in pages for one in page if one.is_turn and one.thread}
    count = sum(reads.hide_stored(thread, own_reads=True) for thread in sorted(threads))
    count += sum(reads.hide_stored(parent, own_reads=False) for parent in reads.parents)
    with store.writing():
        records.count_mended(store, "excluded reads", count)


def exchanges(turns: list[Draft]) -> list[list[Draft]]:
    """Each prompt with the turns that follow it."""
    found: list[list[Draft]] = []
    for turn in turns:
        if turn.role == "user" or not found:
            found.append([])
        found[-1].append(turn)
    return found


def _may_hold_report(exchange: list[Draft], subagents_end: str) -> bool:
    """One with no prompt goes on from an earlier pass, as when a subagent reports back late."""
    return exchange[0].role != "user" or exchange[0].timestamp <= subagents_end


def _may_exist(path: str, names: set[str]) -> bool:
    """`names` are those in the folder that a relative path starts from."""
    is_foreign = "\\" in path or (":" in path and is_absolute(path))
    return path[0] in "/.~$" or os.sep != "/" or is_foreign or path.partition("/")[0] in names


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder)) if os.path.isabs(folder) else set()  # noqa: PTH208
    except (OSError, ValueError):
        return set()


def _may_quote(turn: Draft, read: Draft) -> bool:
    """Of output that was cut short, nothing shows that a reply leaves the rest alone."""
    call, _, output = read.content.partition("\n\n")
    if turn.role == "assistant" and is_shortened(output):
        return True
    return not {*_phrases(output)}.difference(_phrases(call)).isdisjoint(_phrases(turn.content))


def _phrases(text: str) -> Iterator[str]:
    words = _WORD.findall(text.lower())
    yield from filter(_CODE.fullmatch, words)
    yield from (
        " ".join(words[at : at + _QUOTE_WORDS]) for at in range(len(words) - _QUOTE_WORDS + 1)
    )
