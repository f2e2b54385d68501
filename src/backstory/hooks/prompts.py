"""What, if anything, a prompt or a command's output gives to look up."""

import re

from backstory import limits
from backstory.agents.hook_events import HookInput, Moment
from backstory.text.errors import error_lines
from backstory.text.query import Unit, parse_query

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
_RESUMING = re.compile(
    r"""\bwhere\ (?:did\ |had\ )?(?:we|i|you)\ (?:(?:had\ )?(?:left|leave)\ (?:off|it|things)
                                               |stop(?:ped)?\b|(?:got|get)\ to\b)
      | \bwhere\ (?:were\ we|was\ i)\W*$
      | \bwhat\ (?:were\ we|was\ i)\ (?:working\ on|doing)\b
      | \b(?:continue|resume|pick\ up)\ (?:from\ |with\ )?(?:the\ |our\ )?
        (?:yesterday|(?:last|previous)\ (?:time|session|conversation))""",
    re.IGNORECASE | re.VERBOSE,
)
# A longer prompt has a subject of its own.
_RESUMING_WORDS = 16
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。\uff1f\n])")
_QUESTION_MARKS = ("?", "\uff1f", "\u061f")
# These ask whether or not they end in a question mark.
_ASKING = re.compile(
    r"""^(?:why|explain|(?:how|what|which|when|where|who)
           (?:['\u2019]s|\ (?:\w+\ )?(?:is|are|was|were|do|does|did|has|have)))\b
      | \b(?:(?:tell|remind)\ me|you\ (?:know|remember|recall|explain))\b""",
    re.IGNORECASE | re.VERBOSE,
)
_QUESTION_WORD = re.compile(r"\b(?:why|how|what|which|when|where|who)\b", re.IGNORECASE)
_REQUEST = re.compile(r"\b(?:can|could|would|will|should|shall) (?:you|we)\b", re.IGNORECASE)
# What agents add to a command's output.
_EXIT_STATUS = re.compile(
    r"^\W*(?:error: )?exit (?:code|status):? -?\d+\W*$", re.IGNORECASE | re.MULTILINE
)
_LAST_LINES = 8


def own_words(prompt: str) -> str:
    """What the user typed or pasted; nothing if that is a command."""
    text = _ends(prompt, _READ_CHARACTERS)
    while found := _MACHINE_TAG.search(text):
        text = text[: found.start()] + text[found.end() :].partition(f"</{found[1]}>")[2]
    return "" if _COMMAND.match(text.strip()) else text.strip()


def query_of(text: str) -> str | None:
    query = _ends(" ".join(text.split()), _QUERY_CHARACTERS)
    subject = subject_of(query)
    has_literal = any(unit.kind == "literal" and len(unit.text) > 3 for unit in subject)
    return query if has_literal or len(subject) >= _LEAST_SUBJECT_WORDS else None


def subject_of(query: str) -> list[Unit]:
    return [
        unit
        for unit in parse_query(f"{query} ok").units
        if unit.text.lower() not in _STEERING and any(map(str.isalpha, unit.text))
    ]


def asks_something(text: str) -> bool:
    """Whether any sentence is a question. "Can you push this?" is an order."""
    for sentence in map(str.strip, _SENTENCE_END.split(text)):
        request, word = _REQUEST.search(sentence), _QUESTION_WORD.search(sentence)
        is_order = request and not (word and word.start() < request.start())
        if _ASKING.search(sentence) or (sentence.endswith(_QUESTION_MARKS) and not is_order):
            return True
    return False


def has_subject(prompt: str) -> bool:
    text = own_words(prompt)
    return asks_to_resume(text) or query_of(text) is not None


def asks_to_resume(text: str) -> bool:
    return len(text.split()) <= _RESUMING_WORDS and bool(_RESUMING.search(text))


def pasted_error(text: str) -> str:
    return text if any(line.is_evident for line in error_lines(text)) else ""


def error_of(given: HookInput) -> str:
    """Where the agent gives no exit status, output must end in an error to count as one."""
    output = _EXIT_STATUS.sub("", _ends(given.output, _READ_CHARACTERS)).strip()
    if given.moment is Moment.TOOL_FAILED:
        return output if error_lines(output) else ""
    return output if pasted_error("\n".join(output.splitlines()[-_LAST_LINES:])) else ""


def gist_of(error: str) -> str:
    """The same for every run that fails in the same way."""
    return " ".join(word.text for line in error_lines(error) for word in line.words)


def _ends(text: str, most: int) -> str:
    """People put the question before what they paste, or after it."""
    half = (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}\n{text[-half:]}"
