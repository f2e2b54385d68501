"""What, if anything, a prompt gives to look up."""

import re

from backstory import limits
from backstory.text.query import parse_query

_COMMAND = re.compile(r"/[\w:-]+(?:\s|$)|![^\s\[]")
# What editors and Claude Code itself add to a prompt, or send in place of one.
_MACHINE_TAG = re.compile(r"<((?:ide_|system-|task-|command-|local-command-|backstory-)[\w-]+)>")
# Words that steer a conversation without having a subject.
_STEERING = frozenset(
    """again agree agreed ahead alright approve approved awesome back bye cancel carry continue
    cool correct done fine finish fix go going good got great hello hey hi keep let lets lgtm like
    looks makes much next nice no nope now ok okay one perfect please proceed redo resume retry
    right run sense sounds start step stop sure thank thanks thx try undo wait work worked works
    yeah yep yes""".split()  # noqa: SIM905
)
_LEAST_SUBJECT_WORDS = 2
# The model reads about this much of a query.
_QUERY_CHARACTERS = min(1_000, limits.QUERY_CHARACTERS)
_READ_CHARACTERS = 20_000
_ERROR_LABEL = re.compile(
    r"\b(?:\w{1,60}(?:Error|Exception)|(?i:error|fatal|panic)(?:\[\w+\]| [A-Z]+\d+)?|E[A-Z]{4,}): "
)
_ERROR_WORD = re.compile(
    r"\b(?:error|exception|failed|failure|fatal|denied|refused|cannot|could not|unable|not found"
    r"|no such|timed out|invalid|unexpected|undefined|segmentation)\b",
    re.IGNORECASE,
)
# Anything shorter, such as "error: build failed", says nothing about the cause.
_LEAST_ERROR_WORDS = 4
_LEAST_ERROR_CHARACTERS = 24
_ERROR_CHARACTERS = 300


def own_words(prompt: str) -> str:
    """What the user typed or pasted; nothing if that is a command."""
    text = _ends(prompt, _READ_CHARACTERS)
    while found := _MACHINE_TAG.search(text):
        text = text[: found.start()] + text[found.end() :].partition(f"</{found[1]}>")[2]
    return "" if _COMMAND.match(text.strip()) else text.strip()


def query_of(text: str) -> str | None:
    query = _ends(" ".join(text.split()), _QUERY_CHARACTERS)
    subject = [
        unit
        for unit in parse_query(f"{query} ok").units
        if unit.text.lower() not in _STEERING and any(map(str.isalpha, unit.text))
    ]
    has_literal = any(unit.kind == "literal" and len(unit.text) > 3 for unit in subject)
    return query if has_literal or len(subject) >= _LEAST_SUBJECT_WORDS else None


def error_in(text: str) -> str | None:
    """The line that best identifies a pasted error. A traceback ends with its cause."""
    lines = text.splitlines()
    labelled = [line[found.start() :] for line in lines if (found := _ERROR_LABEL.search(line))]
    for line in reversed(labelled or [*filter(_ERROR_WORD.search, lines)]):
        words = re.split("[“”]", line)[0][:_ERROR_CHARACTERS].strip("` \t").split()
        error = " ".join(words[:-1] if len(line) > _ERROR_CHARACTERS else words)
        if len(words) >= _LEAST_ERROR_WORDS and len(error) >= _LEAST_ERROR_CHARACTERS:
            return error
    return None


def _ends(text: str, most: int) -> str:
    """People put the question before what they paste, or after it."""
    half = (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}\n{text[-half:]}"
