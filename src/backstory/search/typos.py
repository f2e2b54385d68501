"""Replacing a word that no entry holds by the near one that best suits the rest of the query."""

from collections.abc import Iterable, Sequence
from string import ascii_lowercase

from backstory.search.corpus import Corpus
from backstory.search.terms import Matches, Term, groups_of, term_of
from backstory.text.words import STOP_WORDS, is_unspaced, stem

_SHORTEST = 4
# Shorter words have near neighbours by chance, so other terms must bear the repair out.
_SHORTEST_UNSUPPORTED = 7
# The share of the other terms, by rarity, that one entry must hold with it. In a long query, some
# of them stand beside any word.
_LEAST_SUPPORT = 0.2
_SHORTEST_WITH_TWO_SLIPS = 9
# More unknown words than this is another subject or language, not bad typing.
_MOST_REPAIRS = 6
_MOST_OPTIONS = 12
_ENTRIES_CONSULTED = 20


def repair(corpus: Corpus, terms: Sequence[Term]) -> list[Term]:
    """The same terms in the same order, with typos corrected."""
    unknown = [term for term in terms if _may_be_typo(term)]
    if corpus.embedder:
        unknown = [term for term in unknown if not corpus.embedder.knows(term.unit.text)]
    options = {term: _options(corpus, term) for term in unknown[:_MOST_REPAIRS]}
    options = {
        term: found
        for term, found in options.items()
        if found and not (corpus.dictionary and corpus.dictionary.knows(term.unit.text))
    }
    # While one typo is being settled, any option of another counts as that word.
    loose = {term: _any_of(corpus, found) for term, found in options.items()}
    repaired = []
    for term in terms:
        if term in options:
            others = [loose.get(other, other) for other in terms if other is not term]
            term = _choose(corpus, loose[term], options[term], others) or term
        repaired.append(term)
    return repaired


def corrections_of(terms: Sequence[Term]) -> dict[str, str]:
    return {term.unit.text: term.correction for term in terms if term.correction}


def _may_be_typo(term: Term) -> bool:
    word = term.unit.text
    is_plain = term.unit.kind == "word" and word.isalpha() and not is_unspaced(word)
    return is_plain and not term.entries and len(word) >= _SHORTEST


def _options(corpus: Corpus, term: Term) -> list[Term]:
    """The nearest indexed words, the commonest first."""
    word = term.unit.text
    slips = 2 if len(word) >= _SHORTEST_WITH_TWO_SLIPS else 1
    other_starts = [
        word[1:],
        word[1] + word[0] + word[2:],
        *(letter + rest for letter in ascii_lowercase for rest in (word, word[1:])),
    ]
    counts = corpus.word_counts(
        lambda known: (
            known.starting(word[0], len(word) - slips - 1, len(word) + slips + 1)
            | known.counts(other_starts)
        )
    )
    # The journal may hold the word only in the plural, or only in the singular.
    other_number = word[:-1] if word.endswith("s") else f"{word}s"
    nearest = _nearest(word, counts, slips) or _nearest(other_number, counts, 1)
    nearest = sorted(nearest, key=lambda found: (-counts[found], found))[:_MOST_OPTIONS]
    forms = corpus.forms(map(stem, nearest))
    return [
        term_of(term.unit, corpus.group(forms[stem(found)]), found)
        for found in nearest
        if found not in STOP_WORDS or len(nearest) == 1
    ]


def _nearest(word: str, known: Iterable[str], slips: int) -> list[str]:
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    near = process.extract(word, list(known), scorer=OSA.distance, score_cutoff=slips, limit=None)
    return [found for found, distance, _ in near if distance == near[0][1] and found.isalpha()]


def _any_of(corpus: Corpus, options: list[Term]) -> Term:
    words = tuple({word: 0 for option in options for word in option.groups[0].words})
    entries = sum(option.entries for option in options)
    group = options[0].groups[0]._replace(words=words, entries=entries)
    return term_of(options[0].unit, group._replace(weight=corpus.rarity(entries)))


def _choose(corpus: Corpus, loose: Term, options: list[Term], others: list[Term]) -> Term | None:
    is_long = len(loose.unit.text) >= _SHORTEST_UNSUPPORTED
    if not others or (is_long and len(options) == 1):
        return options[0]
    helpful = groups_of(other for other in others if other.entries)
    found = corpus.by_words(loose.groups, helpful, _ENTRIES_CONSULTED)
    company = Matches(corpus, others, found).coverage()
    support = (Matches(corpus, options, found).held * company[:, None]).max(axis=0, initial=0)
    return options[int(support.argmax())] if is_long or support.max() >= _LEAST_SUPPORT else None
