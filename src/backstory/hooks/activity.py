"""How often the hooks spoke, stayed silent or ran out of time, and what they last said."""

from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from backstory.errors import BackstoryError
from backstory.hook_files import HookFiles
from backstory.hooks.hooks import FAILED, READING, SILENT, SPOKE, TIMED_OUT
from backstory.hooks.moments import MOMENTS, turned_off
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.replies import without_nulls
from backstory.text.times import stamp

_COUNTS = {SPOKE: "spoke", SILENT: "silent", TIMED_OUT: "timedOut", FAILED: "failed"}
_LAST = 5
_QUOTED_CHARACTERS = 160


def hook_activity(journal: Journal) -> Reply:
    """Totals since `since`, a row for each of `moments`, and the `last` answers, newest first.

    `lastSilence` and `lastTrouble` say why; `warning` is there if trouble is common.
    """
    recorded = HookFiles(Host(journal).recollection.location).events()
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
    described = {name: event.get(name) or None for name in ("moment", "agent", "outcome", "why")}
    entries = [quoted for key in event.get("entries", ()) if (quoted := _quoted(journal, key))]
    return without_nulls({"timestamp": _time_of(event), **described, "entries": entries})


def _quoted(journal: Journal, key: str) -> Reply | None:
    """From the journal, so that what was deleted since is not shown."""
    source, _, number = key.partition(":")
    with suppress(BackstoryError, ValueError):
        found = Host(journal).marking_within(0).get(int(number), source=source)
        text = " ".join(found["entry"]["content"].split())
        cut = text[:_QUOTED_CHARACTERS] + "…" * (len(text) > _QUOTED_CHARACTERS)
        return {"id": int(number), "source": source, "content": cut}
    return None


def _time_of(event: dict[str, Any]) -> str:
    return stamp(datetime.fromtimestamp(event.get("at", 0), UTC))
