"""Earlier occurrences of a pasted error, whatever its paths, numbers, ids and times."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice
from typing import NamedTuple

from backstory.model import titled
from backstory.search.corpus import Candidate, Corpus, exchange_key, find_exchanges, noted
from backstory.store.database import WordGroup
from backstory.text.errors import ErrorLine, details_of, error_lines, fixed_words
from backstory.text.words import STOP_WORDS

# The share of an error's words, by rarity, that an occurrence holds in the same order.
LEAST_SHARE = 0.7
# Text that only might be an error must be longer, and be found nearly whole and unbroken.
_LEAST_SHARE_IN_DOUBT = 0.85
_FEWEST_WORDS, _FEWEST_WORDS_IN_DOUBT = 2, 4
_MOST_LINES = 4
_WORDS_LOOKED_UP = 8
_CANDIDATES = 40
_PLACES_TRIED = 6
# How far an error that was wrapped may reach on each side of its rarest word.
_REACH = 500
_LINE_END = "\n"
_QUESTION = re.compile(r"(?:why|what|how|when|where|which|who)\b[^\n:]*$|[^\n:]*\?$", re.IGNORECASE)
# Of an error's line, by rarity. What a note leaves out is mostly the wrapping around a message.
_LEAST_SHARE_QUOTED = 0.4
_FEWEST_WORDS_QUOTED = 3
_NOTES_TRIED = 20
_QUOTED = re.compile(r'`([^`]{4,300})`|"([^"]{4,300})"|“([^“”]{4,300})”')


class ErrorMatch(NamedTuple):
    candidate: Candidate
    share: float
    # Where it stands in the entry's text.
    start: int


class ErrorMatches(NamedTuple):
    # The best first, and one an exchange.
    same: list[ErrorMatch]
    # Entries with the same message about another name.
    different: set[Candidate]


class _WeightedLine(NamedTuple):
    words: list[str]
    weights: list[float]
    names: list[bool]
    is_evident: bool

    @property
    def weight(self) -> float:
        return sum(self.weights)


def find_occurrences(corpus: Corpus, text: str) -> ErrorMatches:
    found = ErrorMatches([], set())
    lines = [] if _QUESTION.match(text) else list(filter(_is_long_enough, error_lines(text)))
    if not lines:
        return found
    words = list({word.text: 0 for line in lines for word in line.words})
    counts = corpus.word_counts(lambda vocabulary: vocabulary.counts(words))
    groups = {word: corpus.group({word: counts.get(word, 0)}) for word in words}
    weighed = (
        _WeightedLine(
            [word.text for word in line.words],
            [groups[word.text].weight for word in line.words],
            [word.is_name for word in line.words],
            line.is_evident,
        )
        for line in lines
    )
    telling = sorted(weighed, key=lambda line: -line.weight)[:_MOST_LINES]
    # A tool's closing remarks are the same for every failure, so the weightiest line must match.
    main, total = telling[0], sum(line.weight for line in telling)
    least = LEAST_SHARE if main.is_evident else _LEAST_SHARE_IN_DOUBT
    for candidate in _candidates(corpus, main, groups, least):
        share, start, is_other = _best_place(candidate, main)
        if is_other:
            found.different.add(candidate)
        elif share >= least and not noted(candidate, "withdrawn"):
            rest = sum(line.weight * _best_place(candidate, line)[0] for line in telling[1:])
            if (overall := (main.weight * share + rest) / total) >= least / 2:
                found.same.append(ErrorMatch(candidate, (share + overall) / 2, start))
    return found._replace(same=_best_of_each_exchange(found.same, text))


def _best_of_each_exchange(matches: list[ErrorMatch], error: str) -> list[ErrorMatch]:
    find_exchanges(one.candidate for one in matches)
    details = details_of(error)

    def merit(match: ErrorMatch) -> tuple[object, ...]:
        candidate, share, start = match
        line = _text_of(candidate)[start : start + 2 * _REACH].partition("\n")[0]
        return (
            round(share * 20),
            # The source code that prints a message holds its words too, but not these.
            len(details & details_of(line)),
            noted(candidate, "failed") is True,
            candidate.exchange is None or candidate.exchange.closing is not None,
            candidate.profile.timestamp,
        )

    best: dict[object, ErrorMatch] = {}
    for match in sorted(matches, key=merit, reverse=True):
        best.setdefault(exchange_key(match.candidate), match)
    return list(best.values())


def _text_of(candidate: Candidate) -> str:
    return titled(candidate.profile.title, candidate.profile.content)


def _is_long_enough(line: ErrorLine) -> bool:
    telling = sum(word.text not in STOP_WORDS for word in line.words)
    fewest = _FEWEST_WORDS if line.is_evident else _FEWEST_WORDS_IN_DOUBT
    return telling >= _FEWEST_WORDS and len(line.words) >= fewest


def _candidates(
    corpus: Corpus, line: _WeightedLine, groups: dict[str, WordGroup], least: float
) -> list[Candidate]:
    known = [groups[word] for word in dict.fromkeys(line.words) if groups[word].entries]
    rarest = sorted(known, key=lambda group: group.entries)[:_WORDS_LOOKED_UP]
    if not line.is_evident:
        # Most such queries are no errors, and end here at the cost of one short look-up.
        is_known = _share(line, {group.words[0] for group in known}) >= least
        found = corpus.by_words(rarest[:3], rarest[3:], _CANDIDATES) if is_known else []
    else:
        found = corpus.by_words((), rarest, _CANDIDATES) if rarest else []
    # Half is let through for the sake of `different`.
    fewest = least / 2 if line.is_evident else least
    return [one for one in found if _share(line, set(one.words)) >= fewest]


def _share(line: _WeightedLine, held: set[str]) -> float:
    pairs = zip(line.words, line.weights, strict=True)
    return sum(weight for word, weight in pairs if word in held) / line.weight


def _best_place(candidate: Candidate, line: _WeightedLine) -> tuple[float, int, bool]:
    """The best share, where it is, and whether all near matches are about another name."""
    text, held = _text_of(candidate), set(candidate.words)
    present = [pair for pair in zip(line.weights, line.words, strict=True) if pair[1] in held]
    best, is_other = (0.0, 0), False
    for start, stored in islice(_places(text, max(present)[1]) if present else (), _PLACES_TRIED):
        share, renamed = _aligned(line, stored)
        if renamed:
            is_other |= share + renamed >= LEAST_SHARE
        elif share > best[0]:
            best = (share, start)
    return *best, is_other and best[0] < LEAST_SHARE


def _places(text: str, word: str) -> Iterator[tuple[int, list[str]]]:
    """Each line that holds a word: where it starts, and its words with those of its neighbours."""
    pattern, end, seen = re.compile(re.escape(word), re.IGNORECASE), 0, set()
    while found := pattern.search(text, end):
        first = max(0, found.start() - _REACH)
        before = text[first : found.start()].split("\n")[-2:]
        after = text[found.start() : found.end() + _REACH].split("\n")[:2]
        end = found.start() + len(after[0])
        lines = [*before[:-1], before[-1] + after[0], *after[1:]]
        words = [text for line in lines for text in (*_texts(line), _LINE_END)]
        if word in words and (key := tuple(words)) not in seen:
            seen.add(key)
            yield found.start() - len(before[-1]), words


def _texts(line: str) -> list[str]:
    return [word.text for word in fixed_words(line)]


def _aligned(line: _WeightedLine, stored: list[str]) -> tuple[float, float]:
    """The share found in order, and the share of names that have another in their place."""
    matched = renamed = 0.0
    steps = SequenceMatcher(None, line.words, stored, autojunk=False).get_opcodes()
    for step, first, last, start, end in steps:
        is_inside = first > 0 and last < len(line.words)
        if step == "equal":
            matched += sum(line.weights[first:last])
        elif step == "insert" and is_inside and not line.is_evident:
            matched -= (end - start) * line.weight / len(line.words)
        elif step == "replace" and stored[start if first else end - 1] != _LINE_END:
            # At either end, only the word beside the match is known to have been replaced.
            places = range(first, last) if is_inside else [first if first else last - 1]
            renamed += sum(line.weights[place] for place in places if line.names[place])
    return matched / line.weight, renamed / line.weight


def find_quotations(corpus: Corpus, text: str) -> list[ErrorMatch]:
    """Prose that quotes the telling part of an error, the best first."""
    best: dict[Candidate, ErrorMatch] = {}
    lines = [line for line in error_lines(text) if line.is_evident]
    for line in lines[-_MOST_LINES:]:
        words = [word.text for word in line.words]
        counts = corpus.word_counts(lambda vocabulary: vocabulary.counts(words))  # noqa: B023
        groups = {w: corpus.group({w: counts.get(w, 0)}) for w in words if w not in STOP_WORDS}
        known = sorted((g for g in groups.values() if g.entries), key=lambda group: group.entries)
        if len(known) < _FEWEST_WORDS_QUOTED:
            continue
        for note in corpus.by_words((), known[:_WORDS_LOOKED_UP], _NOTES_TRIED):
            found = [(start, quote) for start, quote in _quotations(note) if _holds(words, quote)]
            held = {word for _, quote in found for word in quote} & groups.keys()
            share = sum(groups[w].weight for w in held) / sum(g.weight for g in groups.values())
            if (
                len(held) >= _FEWEST_WORDS_QUOTED
                and share >= _LEAST_SHARE_QUOTED
                and note not in best
            ):
                best[note] = ErrorMatch(note, share, found[0][0])
    return sorted(best.values(), key=lambda match: -match.share)


def _quotations(note: Candidate) -> Iterator[tuple[int, list[str]]]:
    """Of two words or more: one name alone, such as a library's, is in many errors."""
    for found in _QUOTED.finditer(_text_of(note)):
        if len(words := [word.text for word in fixed_words(found[0][1:-1])]) > 1:
            yield found.start(), words


def _holds(words: list[str], stretch: list[str]) -> bool:
    return f" {' '.join(stretch)} " in f" {' '.join(words)} "
