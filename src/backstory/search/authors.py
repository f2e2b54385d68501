"""Whether a query names an entry's author."""

import re
from collections.abc import Iterable
from functools import lru_cache

from backstory.search.corpus import Candidate
from backstory.text.words import STOP_WORDS

_CUE_FOR_A_NAME = re.compile(r"\b(?:did|does|has|by|from|with|to|said) $", re.IGNORECASE)


def named_authors(text: str, candidates: Iterable[Candidate]) -> dict[str, tuple[int, int]]:
    """Each author that the text names, and where it does."""
    # "user" and "assistant" are parts in a conversation, and everyday words in a query.
    profiles = (candidate.profile for candidate in candidates)
    authors = {one.author for one in profiles if one.author and one.author != one.role}
    return {author: span for author in authors if (span := _mention(text, author))}


@lru_cache(maxsize=256)
def _mention(text: str, author: str) -> tuple[int, int] | None:
    """The whole name in any case, or a part of it where it reads as a name and not a word."""
    lowered = text.lower()
    for name in (author, *re.findall(r"[^\W\d_]{3,}", author)):
        if name.lower() not in lowered:
            continue
        for found in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
            start, end = found.span()
            is_capitalised = found.group()[0].isupper() and start > 0
            is_possessive = text.startswith(("'s", "’s"), end)
            is_cued = name == author or _CUE_FOR_A_NAME.search(text, max(0, start - 8), start)
            if is_capitalised or is_possessive or (is_cued and name.lower() not in STOP_WORDS):
                return start, end
    return None
