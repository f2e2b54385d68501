"""Finding the turns of a conversation that hold an excluded file's text."""

# ruff: noqa: PTH111, PTH117, PTH118 (plain strings are many times faster than pathlib)

import os
import re
from collections.abc import Iterator
from functools import cache

from backstory.entries.exclusions import Exclusions
from backstory.model import Draft
from backstory.sources.cutting import is_shortened

_ARGUMENT = re.compile(r"""(?:\\ |[^\s"'`;|&<>()=,])+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'|^\w+: (.+)""", re.MULTILINE)
_NEW_FOLDER = re.compile(r"""\b(?:cd|pushd|workdir:|cwd:|directory:) +["']?([^\s"';&|]+)""")
# How grep, a diff and head say whose text follows.
_HEADING = re.compile(r"\n(?:diff --git a/|\+\+\+ b/|==> )?([^\s:/]*/[^\s:]+)(?=[:\n]| b/| <==)")
_HOME = re.compile(r"\A\$\{?HOME\}?")
_WORD = re.compile(r"\w[\w-]*")
# A reply quotes a text if they share this many words in a row, or one word that is like a code.
_QUOTE_WORDS = 4
_CODE = re.compile(r"(?=.*\d).{5,}|(?=.*[-_]).{12,}")


class ToolReads:
    def __init__(self, exclusions: Exclusions) -> None:
        self._exclusions = exclusions
        self._has_rules = not exclusions.is_empty
        self._names_in = cache(_names_in)
        self._path_of = cache(self._find_path)

    def trace(self, exchange: list[Draft]) -> None:
        """Add to each turn's `paths` what it read, so that the gate can judge it.

        A turn that follows an excluded read gets its path too, if it may be repeating the text.
        """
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
        return found - {""}

    def _find_path(self, folder: str, word: str) -> str:
        """Empty if it cannot be told where that is."""
        word = os.path.expanduser(_HOME.sub("~", word.replace("\\ ", " ").replace("\0", "")))
        path = os.path.normpath(os.path.join(folder, word))
        return path if os.path.isabs(path) else ""


def _may_exist(path: str, names: set[str]) -> bool:
    """`names` are those in the folder that a relative path starts from."""
    return path[0] in "/.~$" or os.sep != "/" or "\\" in path or path.partition("/")[0] in names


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
