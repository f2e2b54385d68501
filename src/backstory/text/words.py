"""Text as the keyword index sees it. Both databases index exactly these words."""

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, pairwise
from typing import Literal

import Stemmer

# Scripts written without spaces, and Hangul, whose words carry their particles.
UNSPACED = (
    "\u0e00-\u0eff\u1100-\u11ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003134f"
)
_ACCENTS = "\u0300-\u036f"
_INDIC_LETTERS_AND_SIGNS = "\u0900-\u0963\u0966-\u0dff"
_RUN = rf"[{UNSPACED}]+|(?:[^\W{UNSPACED}]|[{_ACCENTS}{_INDIC_LETTERS_AND_SIGNS}])+"
_ASCII_RUN = re.compile(r"\w+", re.ASCII)
_ASCII_GAPS = {code: code if _ASCII_RUN.match(chr(code)) else ord(" ") for code in range(128)}
_UNSPACED_LETTER = f"[{UNSPACED}]"
_ACCENT = re.compile(f"[{_ACCENTS}]")
_CYRILLIC_WORD = re.compile("[\u0400-\u04ff]+")
# Folding turns й into и, but the stemmer knows endings such as -ый and -айте by it.
_FOLDED_SHORT_I = re.compile("(?<=[аеиоуыюя])и(?=(?:ся|сь|те|тесь|ш.*)?$)")
_LONG_MARK_RUN = re.compile(r"([^\w\0-\x7f]{32})")
_IDENTIFIER_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# Unicode does not decompose these into a letter and an accent.
_STROKED_LETTERS = str.maketrans("øłđħı", "oldhi")
_LONGEST_WORD = 64
# A hash would split into dozens of meaningless parts.
_MOST_DIGIT_GROUPS = 2
_REMEMBERED_RUNS = 1 << 16

# Stored token bits depend on these.
ENGLISH_STOP_WORDS = frozenset(
    """
    a about am an and any are aren as at be because been being both but by can could couldn d did
    didn do does doesn doing don each for from had hadn has hasn have haven having he her here
    hers herself him himself his how i if in into is isn it its itself just ll m may me might must
    my myself no nor not of on or our ours ourselves re s shall she should shouldn so some such t
    than that the their theirs them themselves then there these they this those to too us ve very
    was wasn we were weren what when where which while who whom whose why will with would wouldn
    you your yours yourself
    """.split()  # noqa: SIM905
)
# Folded, as a query's words are.
_RUSSIAN_STOP_WORDS = frozenset(
    """
    а бы был была были было быть в вам вас во вот вы где да для до его ее ему если есть же за зачем
    и из или им их к как какая какие какое какои ко когда кто ли мне мы на нам нас не него нее ни
    них но о об он она они оно от по почему при про с со та так там те то тот тут ты у чем что
    чтобы эта эти это этого этои этом этот эту я
    """.split()  # noqa: SIM905
)
STOP_WORDS = ENGLISH_STOP_WORDS | _RUSSIAN_STOP_WORDS

_english, _russian = Stemmer.Stemmer("english", 0), Stemmer.Stemmer("russian", 0)
_stemming = threading.Lock()


def pattern_for(text: str, pattern: str) -> re.Pattern[str]:
    """Compile a pattern that has `UNSPACED`. ASCII text skips that class, which saves 2 ms."""
    return _compiled(pattern, text.isascii())


@cache
def _compiled(pattern: str, for_ascii: bool) -> re.Pattern[str]:
    return re.compile(pattern.replace(UNSPACED, "\u4e00") if for_ascii else pattern)


def normalized(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Normalise in pieces, since ordering a long run of combining marks takes quadratic time."""
    return "".join(unicodedata.normalize(form, piece) for piece in _LONG_MARK_RUN.split(text))


def fold(text: str) -> str:
    """The text in lower case, without accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", normalized("NFKD", text).casefold())
    # Some symbols decompose into several words, but an indexed word has no space.
    return re.sub(r"[\0-/:-@\[-^`{-\x7f\s]", "", normalized("NFC", bare)).translate(
        _STROKED_LETTERS
    )


def stem(word: str) -> str:
    """The stem of a folded word. Any word in Cyrillic is treated as Russian."""
    if word.isascii() and word.isalpha():
        return _english_stem(word)
    if _CYRILLIC_WORD.fullmatch(word):
        with _stemming:
            return fold(_russian.stemWord(_FOLDED_SHORT_I.sub("й", word)))
    return word


# Each batch of an import asks for most of the last one's words again.
@lru_cache(maxsize=30_000)
def _english_stem(word: str) -> str:
    with _stemming:
        return str(_english.stemWord(word))


def stems_of(words: Iterable[str]) -> dict[str, str]:
    """The stem of each word that is not its own stem."""
    return {word: root for word in words if (root := stem(word)) != word}


def runs_in(text: str) -> Iterator[re.Match[str]]:
    """Each unbroken run of letters, digits and underscores, with its position."""
    return (_ASCII_RUN if text.isascii() else pattern_for(text, _RUN)).finditer(text)


def words_of(text: str) -> list[str]:
    """Every word to index, in order: each run, followed by its parts."""
    if text.isascii():
        runs = text.translate(_ASCII_GAPS).split()
    else:
        runs = pattern_for(text, _RUN).findall(text)
    return list(chain.from_iterable(map(_known_forms.__getitem__, runs)))


def indexed_forms(run: str) -> tuple[str, ...]:
    return _known_forms[run]


def required_forms(run: str) -> tuple[str, ...]:
    """The words that any text holding this run is indexed under, whatever its letter case."""
    folded = fold(run)
    if is_unspaced(run) and len(folded) > 1:
        return tuple(map("".join, pairwise(folded)))
    return (folded[:_LONGEST_WORD],) if folded else ()


def is_unspaced(run: str) -> bool:
    return not run.isascii() and bool(pattern_for(run, _UNSPACED_LETTER).match(run))


def _forms(run: str) -> tuple[str, ...]:
    if run.isascii() and run.isalpha() and run.islower():
        return (run[:_LONGEST_WORD],)
    whole = required_forms(run)
    if is_unspaced(run):
        return (*whole, *fold(run)) if len(fold(run)) > 1 else whole
    if "_" in run:
        parts = [form for piece in run.split("_") for form in _known_forms[piece]]
    else:
        parts = [folded[:_LONGEST_WORD] for part in _parts(run) if (folded := fold(part))]
    return tuple(dict.fromkeys((*whole, *parts)))


def _parts(piece: str) -> list[str]:
    parts = _IDENTIFIER_PART.findall(piece) if piece.isascii() else []
    if len(piece) > _LONGEST_WORD or sum(map(str.isdigit, parts)) > _MOST_DIGIT_GROUPS:
        return [piece]
    return [piece, *parts]


class _KnownForms(dict[str, tuple[str, ...]]):
    """A cache that is read for every word indexed, and so spares the bookkeeping of `lru_cache`."""

    def __missing__(self, run: str) -> tuple[str, ...]:
        forms = _forms(run)
        if len(self) >= _REMEMBERED_RUNS:
            self.clear()
        if len(run) <= _LONGEST_WORD:
            self[run] = forms
        return forms


_known_forms = _KnownForms()
