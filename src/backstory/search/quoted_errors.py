"""Prose about an error. People quote its telling part, where a program prints all of it."""

import re
from collections.abc import Iterator

from backstory.model import titled
from backstory.search.corpus import Candidate, Corpus
from backstory.search.errors import Sighting
from backstory.text.errors import error_lines, fixed_words
from backstory.text.words import STOP_WORDS

# Of an error's line, by rarity. What a note leaves out is mostly the wrapping around a message.
_LEAST_SHARE = 0.4
_FEWEST_WORDS = 3
_MOST_LINES = 4
_WORDS_LOOKED_UP = 8
_CANDIDATES = 20
_QUOTED = re.compile(r'`([^`]{4,300})`|"([^"]{4,300})"|“([^“”]{4,300})”')


def find_quotations(corpus: Corpus, text: str) -> list[Sighting]:
    """The best first."""
    best: dict[Candidate, Sighting] = {}
    lines = [line for line in error_lines(text) if line.is_evident]
    for line in lines[-_MOST_LINES:]:
        words = [word.text for word in line.words]
        counts = corpus.word_counts(lambda vocabulary: vocabulary.counts(words))  # noqa: B023
        groups = {w: corpus.group({w: counts.get(w, 0)}) for w in words if w not in STOP_WORDS}
        known = sorted((g for g in groups.values() if g.entries), key=lambda group: group.entries)
        if len(known) < _FEWEST_WORDS:
            continue
        for note in corpus.by_words((), known[:_WORDS_LOOKED_UP], _CANDIDATES):
            found = [(start, quote) for start, quote in _quotations(note) if _holds(words, quote)]
            held = {word for _, quote in found for word in quote} & groups.keys()
            share = sum(groups[w].weight for w in held) / sum(g.weight for g in groups.values())
            if len(held) >= _FEWEST_WORDS and share >= _LEAST_SHARE and note not in best:
                best[note] = Sighting(note, share, found[0][0])
    return sorted(best.values(), key=lambda sighting: -sighting.share)


def _quotations(note: Candidate) -> Iterator[tuple[int, list[str]]]:
    """Of two words or more: one name alone, such as a library's, is in many errors."""
    for found in _QUOTED.finditer(titled(note.profile.title, note.profile.content)):
        if len(words := [word.text for word in fixed_words(found[0][1:-1])]) > 1:
            yield found.start(), words


def _holds(words: list[str], stretch: list[str]) -> bool:
    return f" {' '.join(stretch)} " in f" {' '.join(words)} "
