"""When an error was seen before, and what came of it."""

import re
from collections.abc import Iterator

from backstory.briefing.memories import Evidence, Known, Memory
from backstory.context import Context
from backstory.conversations.digest import Quote
from backstory.conversations.turns import TurnKind
from backstory.model import UNINJECTED_TYPES, Entry, Filter
from backstory.search import engine
from backstory.search.outcome import Hit
from backstory.status.status import Status
from backstory.text.excerpts import window
from backstory.text.gist import gist

_ERROR_CHARACTERS, _REPLY_CHARACTERS = 200, 400
# A note about an error tells the symptom first, and the fix last.
_NOTE_CHARACTERS = 1_200
# Tools and commands that print source code, which holds the messages that it may raise.
_SHOWS_SOURCE = re.compile(
    r"""(?:grep|glob|search)
      | \S+\s+(?:cd\ \S+\ &&\ )?(?:[ef]?grep|rg|ag|cat|sed|head|tail|awk|find|gh\ pr\ diff
                                   |git\ (?:-C\ \S+\ )?(?:diff|show|log|grep|blame))\s""",
    re.IGNORECASE | re.VERBOSE,
)


def earlier_occurrences(
    context: Context, where: Filter, error: str, known: Known, *, only_failures: bool
) -> list[Memory]:
    """At most one note and one conversation, since a note says what fixed it better.

    With `only_failures` it is not known that `error` is one, so the earlier must have been.
    """
    hits = engine.find_error(context, error, where).hits
    real = [hit for hit in hits if _is_occurrence(hit.entry, only_failures)]
    memories: list[Memory] = []
    for group in ([h for h in real if not h.entry.thread], [h for h in real if h.entry.thread]):
        for hit in (hit for hit in group if known.lacks(hit.entry)):
            quotes = list(_quotes(hit))
            # An error that has just been printed is in the transcript, whatever its history.
            is_bare = len(quotes) == 1 and bool(quotes[0].label)
            if not known.has(hit.source, quotes[-1].entry, or_has_read=not is_bare):
                engine.check_against_code(context, [hit])
                status, evidence = hit.status or Status(), Evidence(has_error=True)
                if not status.mismatch:
                    memories.append(Memory(hit.entry, hit.source, quotes, evidence, status=status))
                    break
    return memories


def _is_occurrence(entry: Entry, only_failures: bool) -> bool:
    if not Status.stored(entry).is_current:
        return False
    if entry.content_type not in UNINJECTED_TYPES or (entry.metadata or {}).get("failed"):
        return True
    return not (only_failures or entry.files or _SHOWS_SOURCE.match(entry.content))


def _quotes(hit: Hit) -> Iterator[Quote]:
    entry, exchange = hit.entry, hit.exchange
    start = max(0, (hit.start or 0) - (len(entry.text) - len(entry.content)))
    if not exchange or hit.kind not in (TurnKind.TOOL, TurnKind.PROMPT, TurnKind.NARRATION):
        text = entry.text if len(entry.text) <= 2 * _NOTE_CHARACTERS else entry.content[start:]
        yield Quote(entry, "", text[:_NOTE_CHARACTERS] + " …" * (len(text) > _NOTE_CHARACTERS))
        return
    first, last = window(entry.content, start, _ERROR_CHARACTERS)
    yield Quote(entry, "It read", entry.content[first:last])
    if then := next(iter(exchange.between), None):
        yield Quote(then.entry, "The agent then said", gist(then.text, _REPLY_CHARACTERS, {}))
    if (ended := exchange.closing) and ended.id != entry.id:
        yield Quote(ended.entry, "It ended", gist(ended.text, _REPLY_CHARACTERS, {}))
