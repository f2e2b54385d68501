"""How often the hooks spoke, stayed silent or ran out of time, and what they last said."""

import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from backstory.errors import BackstoryError
from backstory.hook_files import HookFiles, digest_of
from backstory.hooks.hooks import FAILED, READING, SILENT, SPOKE, TIMED_OUT
from backstory.hooks.moments import MOMENTS, turned_off
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import Entry, Reply
from backstory.replies import without_nulls
from backstory.text.excerpts import shorten
from backstory.text.times import stamp

_COUNTS = {SPOKE: "spoke", SILENT: "silent", TIMED_OUT: "timedOut", FAILED: "failed"}
_NAME = re.compile(r"[\w./-]*\w")
_LAST = 5
_QUOTED_CHARACTERS = 160


def hook_activity(journal: Journal) -> Reply:
    """Totals since `since`, a row for each of `moments`, and the `last` answers, newest first.

    `lastSilence` and `lastTrouble` say why; `warning` is there if trouble is common.
    """
    recorded = HookFiles(Host(journal).store.db.location).events()
    # A worker that is killed as it gives up is reported by its supervisor too.
    events = [*{event.get("at"): event for event in reversed(recorded)}.values()]
    off = turned_off()
    rows = [
        {"moment": name, "on": name not in off}
        | _counted([event for event in events if event.get("moment") == name])
        for name in (*MOMENTS, READING)
    ]

    def last(*outcomes: str) -> list[Reply]:
        chosen = [event for event in events if event.get("outcome") in outcomes][:_LAST]
        return [_described(journal, event) for event in chosen]

    totals = _counted(events)
    reply = totals | {
        "since": _time_of(events[-1]) if events else None,
        # Reading history is no moment to speak at, and is recorded only when it goes wrong.
        "moments": [r for r in rows if r["moment"] != READING or r["timedOut"] or r["failed"]],
        "last": last(SPOKE),
        "lastSilence": next(iter(last(SILENT)), None),
        "lastTrouble": next(iter(last(TIMED_OUT, FAILED)), None),
    }
    return without_nulls(reply | {"warning": _warning(events[:20])})


def _counted(events: list[dict[str, Any]]) -> Reply:
    counts = Counter(event.get("outcome") for event in events)
    return {name: counts[outcome] for outcome, name in _COUNTS.items()}


def _warning(latest: list[dict[str, Any]]) -> str | None:
    counts = _counted(latest)
    if not (troubled := counts["timedOut"] + counts["failed"]):
        return None
    return (
        f"Of the last {len(latest)} hooks, {troubled} ran out of time or failed. "
        "On a slow machine, give them longer with BACKSTORY_HOOK_SECONDS."
    )


def _described(journal: Journal, event: dict[str, Any]) -> Reply:
    """Texts come from the journal, so that what was deleted since is not shown."""
    described = {name: event.get(name) or None for name in ("moment", "agent", "outcome", "why")}
    moment = stamp(datetime.fromtimestamp(event.get("answered", 0), UTC))
    given = {key: _as_given(journal, key, moment) for key in event.get("entries", ())}
    quoted = {key: _quoted(key, entry) for key, entry in given.items() if entry}
    for evidence in event.get("evidence", ()):
        if keys := [key for key in evidence["entries"] if key in quoted]:
            entries = [entry for key in keys if (entry := given[key])]
            quoted[keys[0]] |= {"size": evidence["size"], "evidence": _in_words(evidence, entries)}
    return without_nulls({"timestamp": _time_of(event), **described, "entries": [*quoted.values()]})


def _as_given(journal: Journal, key: str, moment: str) -> Entry | None:
    source, _, number = key.partition(":")
    with suppress(BackstoryError, ValueError):
        return Host(journal).entry_as_of(int(number), moment, source)
    return None


def _quoted(key: str, entry: Entry) -> Reply:
    text = shorten(entry.content, _QUOTED_CHARACTERS)
    return {"id": entry.id, "source": key.partition(":")[0], "content": text}


def _in_words(evidence: dict[str, Any], entries: list[Entry]) -> str:
    """The log has only the digests of names, which are found again in what was quoted."""
    words = {word for entry in entries for word in (*_NAME.findall(entry.text), *entry.files)}
    known = {digest_of(word): word for whole in words for word in (whole, *whole.split("."))}
    reasons = ["the same error"] * evidence["error"]
    if evidence["confidence"]:
        reasons.append(f"matches the task with a confidence of {evidence['confidence']:.2f}")
    for kind, unknown in (("names", "a rare name"), ("files", "the file in hand")):
        if shared := dict.fromkeys(known.get(digest, unknown) for digest in evidence[kind]):
            reasons.append(f"shares {', '.join(shared)}")
    return "; ".join(reasons) or "is close to the task"


def _time_of(event: dict[str, Any]) -> str:
    return stamp(datetime.fromtimestamp(event.get("at", 0), UTC))
