"""Whether what someone wrote speaks of a change to code, or forbids it. It knows English only."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, takewhile
from typing import NamedTuple

from backstory.checkout.edits import FileChange, code_tokens
from backstory.checkout.symbols import definition_in, names_around, paths_named, symbols_named
from backstory.text.literals import looks_literal
from backstory.text.words import STOP_WORDS, fold, runs_in, stem, words_of

_BAN = re.compile(
    r"""\b(?:(?P<firm>never|(?<!\bi\ )(?:do\ not|don['’]?t)|(?:must|should)(?:\ not|n['’]t)|avoid
                    |stop|(?:decided|chose)\ (?:against|not)|rejected)
            |no|not|instead\ of|rather\ than|without)\ +
        (?P<clause>(?:(?!\b(?:because|since|so|but|unless|until|instead|as|when|if)\b)
                      (?:[^,;:.!?\n—]|\.(?=\w)))+)""",
    re.IGNORECASE | re.VERBOSE,
)
# "Don't forget X" asks for X.
_NO_BAN = frozenset(map(stem, ("forget", "only", "sure", "know", "think", "worry", "need")))
_USING = frozenset(
    map(stem, ("use", "add", "call", "import", "introduce", "want", "depend", "put", "ever"))
)
_ALTERING = frozenset(
    map(stem, ("remove", "delete", "drop", "change", "touch", "rename", "raise", "lower", "edit"))
)
# Words of programming languages, which any change may hold.
_SYNTAX = frozenset(
    map(
        stem,
        """return import def class function func fn const let var self else elif true false none
        null nil new int str string void static public private end pass type value name get set
        err error file code test data""".split(),  # noqa: SIM905
    )
)
_READ_CHARACTERS = 6_000


def _stems(words: Iterable[str]) -> set[str]:
    return {stem(word) for word in words if len(word) > 1 and word not in STOP_WORDS}


def _is_name(token: str) -> bool:
    return token.isidentifier() and looks_literal(token)


class ChangedLine(NamedTuple):
    number: int
    text: str
    is_added: bool


def changed_lines(change: FileChange, hunk: int) -> list[ChangedLine]:
    """The added ones first. A removed line has the number of the place where it was."""
    one = change.hunks[hunk]
    lines = []
    for side, other, is_added in ((one.added, one.removed, True), (one.removed, one.added, False)):
        kept, number = Counter("".join(text.split()) for text in other), max(one.new_start, 1)
        for text in side:
            kept[bare := "".join(text.split())] -= 1
            if bare and kept[bare] < 0:
                lines.append(ChangedLine(number, text, is_added))
            number += is_added or kept[bare] >= 0
    return lines


class Mention(NamedTuple):
    line: ChangedLine
    # The stems by which the text was matched.
    stems: set[str]
    is_ban: bool


class Statement:
    """What someone wrote, read once for all the files of a diff."""

    def __init__(self, text: str, files: Iterable[str]) -> None:
        self.text, self._files = text[:_READ_CHARACTERS], files

    @cached_property
    def bans(self) -> "list[_Ban]":
        return list(_bans(self.text))

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        return symbols_named(self.text, self._paths)

    @cached_property
    def _paths(self) -> tuple[str, ...]:
        return paths_named(self.text, self._files, "")

    def names(self, path: str) -> bool:
        return any(f"/{path}".endswith(f"/{one}") for one in self._paths)


class ChangeWords:
    """The words of the code that a change to one file writes and takes away."""

    def __init__(self, change: FileChange, read_file: Callable[[], list[str]]) -> None:
        self.change, self._read_file = change, read_file
        before, after = (Counter(chain(*(sides[n] for sides in change.tokens))) for n in (0, 1))
        self._gained, self._lost = after - before, before - after
        self._lines = {
            line: tokens
            for hunk, (old, new) in enumerate(change.tokens)
            if old != new
            for line in changed_lines(change, hunk)
            if (tokens := set(code_tokens(change.path, [line.text])) & {*old, *new})
        }

    @cached_property
    def words(self) -> set[str]:
        """As the journal indexes them."""
        tokens = {*chain(*self._lines.values())}
        return {*words_of(" ".join(tokens)), *map(fold, self._owners)} - STOP_WORDS

    @cached_property
    def _file(self) -> list[str]:
        return self._read_file()

    @cached_property
    def _in_file(self) -> Counter[str]:
        return Counter(code_tokens(self.change.path, self._file))

    @cached_property
    def _owners(self) -> dict[str, ChangedLine]:
        """The functions, types and constants that were there, and whose own lines change."""
        owners: dict[str, ChangedLine] = {}
        last = -1
        for line in self._lines if self.change.old_path else ():
            defined = definition_in(line.text)
            if defined and not line.is_added and (defined.is_block or line.text[0].strip()):
                owners.setdefault(defined.name, line)
            elif abs(line.number - last) > 1:
                above = [*self._file[: line.number - 1], line.text]
                for name in names_around(above, len(above)):
                    owners.setdefault(name, line)
                    break
            last = line.number
        return owners

    @cached_property
    def _line_stems(self) -> dict[ChangedLine, set[str]]:
        return {line: _stems(words_of(" ".join(tokens))) for line, tokens in self._lines.items()}

    @cached_property
    def _changed_stems(self) -> dict[bool, set[str]]:
        """Those that it gains, under True, and those that it loses."""
        gained, lost = (_stems(words_of(" ".join(side))) for side in (self._gained, self._lost))
        return {True: gained - lost - _SYNTAX, False: lost - gained - _SYNTAX}

    @cached_property
    def _new_stems(self) -> set[str]:
        """Of whole tokens that the file did not have."""
        new = (token for token, count in self._gained.items() if self._in_file[token] <= count)
        return _stems(map(fold, new)) - _SYNTAX

    def banned_by(self, statement: Statement, *, is_of_file: bool) -> Mention | None:
        """If the text is not known to be about this file, one line must have all that it bans."""
        for ban in statement.bans:
            is_added = not ban.keeps
            wanted = ban.stems & self._changed_stems[is_added]
            if ban.keeps:
                for name, line in self._owners.items():
                    if (found := _stems([fold(name)]) & ban.head) and (
                        is_of_file or _is_name(name)
                    ):
                        return Mention(line, found, is_ban=True)
            if not wanted:
                continue
            is_plain = is_added and ban.is_firm and (len(ban.head) > 1 or ban.has_verb)
            for line, stems in self._line_stems.items():
                if line.is_added != is_added or wanted.isdisjoint(stems):
                    continue
                is_whole = is_plain and ban.head <= stems and not ban.head.isdisjoint(wanted)
                if is_of_file or (is_whole and (ban.has_name or ban.head & self._new_stems)):
                    return Mention(line, wanted, is_ban=True)
        return None

    def named_by(self, statement: Statement, *, is_of_file: bool) -> Mention | None:
        """It names what the change alters, or is about the file and has the change's words."""
        for name in statement.symbols:
            if not (is_of_file or _is_name(name)):
                continue
            line = self._owners.get(name)
            # A name without an underscore may be a product's, which any text can hold.
            is_gone = "_" in name and name in self._lost and not self._in_file[name]
            if not line and (is_gone or (is_of_file and name in self._lost)):
                line = next((one for one, its in self._lines.items() if name in its), None)
            if line:
                return Mention(line, _stems([fold(name)]), is_ban=False)
        if not is_of_file:
            return None
        said = _stems(words_of(statement.text)) - _stems(words_of(self.change.path))
        for name, line in self._owners.items():
            if (parts := _stems(words_of(name.replace("_", " "))) - _SYNTAX) and parts <= said:
                return Mention(line, parts, is_ban=False)
        gone = _stems(fold(token) for token in self._lost if not self._in_file[token]) - _SYNTAX
        for line, stems in self._line_stems.items():
            shared = said & stems - _SYNTAX
            changed = shared & self._changed_stems[line.is_added]
            if changed and (len(shared) > 1 or changed & gone or any(map(str.isdigit, changed))):
                return Mention(line, shared, is_ban=False)
        return None


class _Ban(NamedTuple):
    stems: set[str]
    # Of the words up to the first preposition, which say what is banned.
    head: set[str]
    # "Never" and "do not" are firm, whereas "not" may only describe.
    is_firm: bool
    has_verb: bool
    has_name: bool
    # It forbids taking something away.
    keeps: bool


def _bans(text: str) -> Iterator[_Ban]:
    for found in _BAN.finditer(text):
        runs = [run[0] for run in runs_in(found["clause"])]
        verb = stem(fold(runs[0])) if runs else ""
        if not verb or verb in _NO_BAN:
            continue
        has_verb = verb in _USING or verb in _ALTERING
        rest = runs[has_verb:]
        first = next((n for n, run in enumerate(rest) if fold(run) not in STOP_WORDS), 0)
        head = [*takewhile(lambda run: fold(run) not in STOP_WORDS, rest[first:])]
        yield _Ban(
            _stems(map(fold, rest)),
            _stems(map(fold, head)),
            bool(found["firm"]),
            has_verb,
            any(map(_is_name, head)),
            verb in _ALTERING,
        )
