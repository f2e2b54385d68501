"""What a person's prompt is about, if anything."""

import re

from backstory import limits
from backstory.text.query import Unit, parse_query
from backstory.text.words import STOP_WORDS, stem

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
# The vocabulary of version control, checks and tidying, which is the same in every project.
_HOUSEKEEPING = frozenset(
    map(
        stem,
        """add address all amend branch bug build change check checkout ci clean code comment commit
        conflict create current diff draft error explain fail failure feedback file format formatter
        function git github green here import issue last latest line lint linter list local log look
        main make master merge method need new open origin pass pr pull push rebase remote remove
        request resolve review see show squash stage stash status summary switch take test
        uncommitted unused update""".split(),  # noqa: SIM905
    )
)
# How a person turns down, corrects or limits what was just proposed or done.
_OBJECTION = re.compile(
    r"""^\W*(?:no|nope|not|wait|stop|hmm+|but|actually|almost|careful|wrong)\b
      | \b(?:do\ not|don['’]?t|(?:should|must|can|will|does|is|did)\ not|never|instead|rather
           |(?:should|must|ca|wo|does|is|did)n['’]t|cannot|revert|undo|wrong
           |too\ \w+|not\ what)\b""",
    re.IGNORECASE | re.VERBOSE,
)
# An objection comes before whatever is pasted.
_OBJECTION_CHARACTERS = 400
_LEAST_SUBJECT_WORDS = 2
_OPENING = 200
_PLAIN_WORD = re.compile(r"(?<!\S)[a-z]{3,20}(?=[.,:]?\s)")
# The model reads about this much of a query.
_QUERY_CHARACTERS = min(1_000, limits.QUERY_CHARACTERS)
READ_CHARACTERS = 20_000


def own_words(prompt: str) -> str:
    """What the user typed or pasted; nothing if that is a command."""
    text = both_ends(prompt, READ_CHARACTERS)
    while found := _MACHINE_TAG.search(text):
        text = text[: found.start()] + text[found.end() :].partition(f"</{found[1]}>")[2]
    return "" if _COMMAND.match(text.strip()) else text.strip()


def query_of(text: str) -> str | None:
    query = both_ends(" ".join(text.split()), _QUERY_CHARACTERS)
    subject = subject_of(query)
    has_literal = any(unit.kind == "literal" and len(unit.text) > 3 for unit in subject)
    return query if has_literal or len(subject) >= _LEAST_SUBJECT_WORDS else None


def subject_of(query: str) -> list[Unit]:
    return [
        unit
        for unit in parse_query(f"{query} ok").units
        if unit.text.lower() not in _STEERING and any(map(str.isalpha, unit.text))
    ]


def is_routine(text: str) -> bool:
    """Whether it only steers, or asks for what is done in any project: "commit and push"."""
    # The first few plain words usually settle it, with no need to parse the rest.
    seen = set()
    for word in _PLAIN_WORD.findall(text, 0, _OPENING):
        if word not in STOP_WORDS and word not in _STEERING and stem(word) not in _HOUSEKEEPING:
            seen.add(word)
        if len(seen) >= _LEAST_SUBJECT_WORDS:
            return False
    subject = subject_of(both_ends(text, _QUERY_CHARACTERS))
    own = [unit for unit in subject if stem(unit.text.lower()) not in _HOUSEKEEPING]
    has_name = any(
        unit.kind == "literal" and len(unit.text) > 3 and "://" not in unit.text for unit in own
    )
    return not has_name and len(own) < _LEAST_SUBJECT_WORDS


def is_objection(text: str) -> bool:
    """It knows English only. A missed objection is still quoted, only with less room."""
    return bool(_OBJECTION.search(text[:_OBJECTION_CHARACTERS]))


def both_ends(text: str, most: int) -> str:
    """People put the question before what they paste, or after it."""
    half = (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}\n{text[-half:]}"
