"""The lines of a pasted error that say what went wrong, without what differs on every run."""

import re
from typing import NamedTuple

from backstory.text.words import fold, runs_in

# Longer lines are data, such as minified code.
_LINE_CHARACTERS = 1_000
_MONTHS_AND_DAYS = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_CHUNK = re.compile(r"""[^\s"'`()\[\]{}<>,;=]+""")
_VARIABLE = re.compile(
    rf"""
      :// | ^(?:[.~]*|[A-Za-z]:)[/\\]\w | [/\\].*(?:[/\\]|\.\w)  # an address or a path
    | \.[A-Za-z]+:\d                                          # a file and its line
    | [0-9a-f]{{8}}-[0-9a-f]{{4}}-                            # a UUID
    | ^(?:{_MONTHS_AND_DAYS}|[AP]M|UTC|GMT)$
    """,
    re.VERBOSE,
)
# `boto3` and `sha256` are names. `a1f9` and `30s` are not.
_NUMBERED_NAME = re.compile(r"(?![a-f]+\d)([^\W\d]{4,})\d+", re.IGNORECASE)
_IDENTIFIER = re.compile(r"\w[_./]\w|[a-z][A-Z]")
_FAILURE = re.compile(
    r"""error|exception|\b(?:err|fail|fatal|panic|warn|abort|assert|cannot|can't|couldn't|unable
    |denied|refused|invalid|unexpected|undefined|unknown|missing|timed?\ ?out|segmentation
    |no\ such|not\ found|could\ not)""",
    re.IGNORECASE | re.VERBOSE,
)
# How compilers, linters and test runners start a message.
_LOCATED = re.compile(r"\.[A-Za-z]+(?::\d+|\(\d+,\d+\))+:\s+\S")
_PYTHON_FRAME = re.compile(r'\s*File ".*", line \d+')
_OTHER_FRAME = re.compile(r"\s*(?:at \S|Traceback \(|During handling of|The above exception)")
# Part of ordinary work with git. One conflict says nothing of how to resolve another.
_CONFLICT = re.compile(
    r"^(?:CONFLICT \(|Automatic merge failed|error: could not (?:apply|revert) )", re.MULTILINE
)
_PRINTED = re.compile(r"""\S:\s|[\[\]"`]|\s'""")


class Word(NamedTuple):
    text: str
    # Quoted, or spelled as code: with another in its place, the error is about something else.
    is_name: bool


class ErrorLine(NamedTuple):
    words: list[Word]
    # It reports a failure and looks like a program's output, so even two words can match.
    is_evident: bool


def error_lines(text: str) -> list[ErrorLine]:
    """The lines that report a failure or, if none does, all the text that a program printed."""
    if _CONFLICT.search(text):
        return []
    lines: list[str] = []
    follows_frame = False
    for line in text.splitlines():
        # Python quotes the source under each frame.
        is_source, follows_frame = follows_frame and line[:1].isspace(), False
        if _PYTHON_FRAME.match(line) and "\n" in text:
            follows_frame = True
        elif not (is_source or ("\n" in text and _OTHER_FRAME.match(line))):
            lines.append(line[:_LINE_CHARACTERS])
    failures = [line for line in dict.fromkeys(lines) if _reports_failure(line)]
    if not failures:
        whole = " ".join(lines)
        is_printed = _PRINTED.search(whole) or _VARIABLE.search(whole) or re.search(r"\d", whole)
        return [ErrorLine(fixed_words(whole), is_evident=False)] if is_printed else []
    return [ErrorLine(fixed_words(line), bool(_PRINTED.search(line))) for line in failures]


def _reports_failure(line: str) -> bool:
    prose = " ".join(chunk for chunk in _CHUNK.findall(line) if not _VARIABLE.search(chunk))
    return bool(_FAILURE.search(prose) or _LOCATED.search(line))


def details_of(text: str) -> set[str]:
    """The file names and numbers, which tell one occurrence of an error from another."""
    return set(re.findall(r"[\w-]+\.[A-Za-z]+|\w*\d\w*", text))


def fixed_words(line: str) -> list[Word]:
    """The line's words, without paths, numbers, ids and times."""
    words = []
    for chunk in _CHUNK.finditer(line):
        if _VARIABLE.search(text := chunk.group()):
            continue
        is_quoted = chunk.start() > 0 and line[chunk.start() - 1] in "\"'`"
        is_name = is_quoted or bool(_IDENTIFIER.search(text))
        for run in runs_in(text):
            word = run.group()
            if named := _NUMBERED_NAME.fullmatch(word):
                word = named[1]
            if not any(map(str.isdigit, word)):
                words.append(Word(fold(word), is_name and len(word) > 1))
    return words
