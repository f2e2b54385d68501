"""A query split into words, prefixes and literals. Every string is a valid query."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from backstory.text.literals import looks_literal
from backstory.text.words import (
    STOP_WORDS,
    UNSPACED,
    is_unspaced,
    pattern_for,
    required_forms,
    runs_in,
)

# Single quotes are apostrophes unless they open and close at the edges of words.
_QUOTED_OR_TOKEN = rf"""(?x)
      (?<![^\s(\[:=,{UNSPACED}])
      (?: "([^"]+)" | [“„]([^“”„]+)[”“] | `([^`]+)` | ['‘]([^\s'‘’][^'‘’]*)(?<!\s)['’](?!\w) )
    | [{UNSPACED}]+ | [^\s{UNSPACED}]+
    """
_OPENING_PUNCTUATION = "([{<\"'“”‘’„`¿¡«（「"
_CLOSING_PUNCTUATION = ".,;:!?\"'“”‘’`…»。，、？！：；）」"
_BRACKETS = {")": "(", "]": "[", "}": "{", ">": "<"}
_POSSESSIVE = re.compile(r"(?<=\w)['’]s$", re.IGNORECASE)
_PREFIX = re.compile(r"(\w+)\*")


class Unit(NamedTuple):
    kind: Literal["word", "prefix", "literal"]
    # Folded for a word or prefix, and as written for a literal.
    text: str


@dataclass(frozen=True)
class Query:
    text: str
    units: tuple[Unit, ...]
    # Nothing else was typed, not even a stop word.
    only_literals: bool

    @property
    def literals(self) -> list[str]:
        return [unit.text for unit in self.units if unit.kind == "literal"]


def parse_query(text: str) -> Query:
    text = text.strip()
    # Capitals mark a constant only among text that is not all capitals.
    shouted = text.isupper() and sum(token.isalpha() for token in text.split()) > 1
    units: list[Unit] = []
    for found in pattern_for(text, _QUOTED_OR_TOKEN).finditer(text):
        if not found.lastindex:
            units += _units_of(found.group(), shouted)
        elif phrase := " ".join(found.group(found.lastindex).split()):
            units.append(Unit("literal", phrase))
    if not units:
        units = [Unit("literal", symbols) for symbols in text.split()]
    significant = [unit for unit in units if unit.kind != "word" or unit.text not in STOP_WORDS]
    only_literals = bool(units) and all(unit.kind == "literal" for unit in units)
    return Query(text, tuple(dict.fromkeys(significant or units)), only_literals)


def _units_of(token: str, shouted: bool) -> list[Unit]:
    token = _POSSESSIVE.sub("", _without_punctuation(token))
    if (prefix := _PREFIX.fullmatch(token)) and len(forms := required_forms(prefix[1])) == 1:
        return [Unit("prefix", forms[0])]
    if looks_literal(token) and not (shouted and token.isalpha()):
        return [Unit("literal", token)]
    return [Unit("word", word) for run in runs_in(token) for word in required_forms(run.group())]


def _without_punctuation(token: str) -> str:
    token = token.lstrip(_OPENING_PUNCTUATION).rstrip(_CLOSING_PUNCTUATION)
    if token[-1:] not in _BRACKETS:
        return token
    unopened = {shut: token.count(shut) - token.count(left) for shut, left in _BRACKETS.items()}
    end = len(token)
    while end and (unopened.get(last := token[end - 1], 0) > 0 or last in _CLOSING_PUNCTUATION):
        unopened[last] = unopened.get(last, 0) - 1
        end -= 1
    return token[:end]


# Japanese writes its grammar in hiragana. Chinese has particles, pronouns and question words.
_GRAMMAR = re.compile("[\u3041-\u3096的了吗嗎呢吧啊呀么麼什怎哪谁誰这這那我你他她它们們是]")


def significant_words(words: Sequence[str], held: Collection[str]) -> list[str]:
    """A query's words, without the pairs that are grammar or that straddle two words.

    `held` are the words that some entry contains. Any other pair counts as a missing word only
    if neither of its characters is in a held pair.
    """
    pairs = {word for word in words if is_unspaced(word)}
    plain = {pair for pair in pairs if not _GRAMMAR.search(pair)}
    explained = set("".join(plain.intersection(held)))
    paired = set("".join(plain))
    significant = []
    for word in words:
        if word in plain:
            significant += [word] if word in held or explained.isdisjoint(word) else []
        elif word in pairs:
            # A word of one character, between two particles.
            significant += [one for one in _GRAMMAR.sub("", word) if one not in paired]
        else:
            significant.append(word)
    return list(dict.fromkeys(significant or words))
