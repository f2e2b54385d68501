"""Telling a question's subject from its grammar, in scripts that are indexed by character pairs."""

import re
from collections.abc import Collection, Sequence

from backstory.text.words import is_unspaced

# Japanese writes its grammar in hiragana. Chinese has particles, pronouns and question words.
_GRAMMAR = re.compile("[\u3041-\u3096的了吗嗎呢吧啊呀么麼什怎哪谁誰这這那我你他她它们們是]")


def telling_words(words: Sequence[str], held: Collection[str]) -> list[str]:
    """A query's words, without the pairs that are grammar or that straddle two words.

    `held` are those that some entry holds. A pair that none holds is a missing word only if both
    of its characters are otherwise unexplained.
    """
    pairs = {word for word in words if is_unspaced(word)}
    plain = {pair for pair in pairs if not _GRAMMAR.search(pair)}
    explained = set("".join(plain.intersection(held)))
    paired = set("".join(plain))
    telling = []
    for word in words:
        if word in plain:
            telling += [word] if word in held or explained.isdisjoint(word) else []
        elif word in pairs:
            # A word of one character, between two particles.
            telling += [one for one in _GRAMMAR.sub("", word) if one not in paired]
        else:
            telling.append(word)
    return list(dict.fromkeys(telling or words))
