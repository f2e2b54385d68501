"""Noticing a journal that the English model cannot read."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.errors import ModelUnavailable
from backstory.model import Filter
from backstory.settings import DEFAULT_MODEL
from backstory.text.words import ENGLISH_STOP_WORDS, UNSPACED, pattern_for

_ENTRIES_READ = 300
_CHARACTERS_READ = 400
_FEWEST_ENTRIES = 5
# Of the entries. The English model finds few of these, however many others it finds.
_LARGELY = 1 / 3
_FEWEST_WORDS = 3
_CODE = re.compile(r"```.*?(?:```|$)|`[^`]*`", re.DOTALL)
# Two characters of a script without spaces, or a word of prose: one that stands alone, with no
# capital inside it. Short ones look the same in many languages.
_WORD = rf"[{UNSPACED}]{{2}}|[\u0900-\u0dff]+|(?<!\S)[^\W\d_][^\W\d_A-Z]{{3,}}(?=[.,:;!?]?(?!\S))"
_LAST_LATIN = "\u024f"


class Advice(NamedTuple):
    finding: str
    suggestion: str

    def __str__(self) -> str:
        return " ".join(self)


def language_advice(embedded_store: EmbeddedStore) -> Advice | None:
    """What to tell someone whose newest entries are largely not in English."""
    if embedded_store.model != DEFAULT_MODEL:
        return None
    entries = embedded_store.store.entries.newest(Filter(without_tool_output=True), _ENTRIES_READ)
    if len(entries) < _FEWEST_ENTRIES:
        return None
    # The model's vocabulary tells English from other languages in the same script.
    knows: Callable[[str], bool] = str.isascii
    with suppress(ModelUnavailable):
        knows = embedded_store.embedder(None).knows
    share = foreign_share((entry.text for entry in entries), knows)
    if share < _LARGELY:
        return None
    source = " --source team" * (embedded_store.source == "team")
    return Advice(
        f"This model reads only English, and {share:.0%} of the newest entries are not in it.",
        f"Switch with `backstory reindex --model multilingual{source}`.",
    )


def foreign_share(texts: Iterable[str], knows: Callable[[str], bool]) -> float:
    """Of the texts with enough prose to judge, those in which most words are not English."""
    verdicts = []
    for text in texts:
        words = pattern_for(text, _WORD).findall(_CODE.sub(" ", text[:_CHARACTERS_READ]))
        if len(words) >= _FEWEST_WORDS:
            latin = [word.lower() for word in words if word[0] <= _LAST_LATIN]
            # One "when" or "that" outweighs some jargon.
            english = sum(map(knows, latin)) + 2 * len(ENGLISH_STOP_WORDS.intersection(latin))
            verdicts.append(english < len(words) / 2)
    return sum(verdicts) / len(verdicts) if len(verdicts) >= _FEWEST_ENTRIES else 0.0
