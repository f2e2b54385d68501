"""What someone starting work on a project should know, within a budget of tokens."""

from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from backstory.briefing import documents
from backstory.briefing.ending import last_conversation
from backstory.context import Context
from backstory.conversations.conversation import goal_line, latest_conversations
from backstory.conversations.turns import Turn
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.entries.exclusions import is_excluded
from backstory.model import STANDING_FACT_TYPES, Entry, Filter, Reply
from backstory.replies import without_nulls
from backstory.status.branch_copies import hidden_uuids
from backstory.status.status import Status, add_status, landing_of, status_of
from backstory.store.entries import decoded
from backstory.team import each_once, read_both
from backstory.text.excerpts import after_title, shorten
from backstory.text.times import day_of
from backstory.text.tokens import estimate_tokens

_HEADINGS = {
    "about": "What this is",
    "decisions": "Standing decisions",
    "blockers": "Open blockers",
    "facts": "Facts, patterns and mistakes",
    "latest": "Latest work",
}
_FACT_TYPES = tuple(kind for kind in STANDING_FACT_TYPES if kind != "project_decision")
_LINE_CHARACTERS = 240
_SHORTEST_LINE_TOKENS = 15
# Of each kind: notes, commits and conversations. Older work is for search to find.
_LATEST = 3
_GOAL_CHARACTERS = 120
_SHARE_FOR_LAST_CONVERSATION = 0.45


class _Item(NamedTuple):
    entry: Entry
    reply: Reply


_Sections = dict[str, list[_Item]]


def brief(
    context: Context,
    project: str | None,
    budget: int,
    not_thread: str | None,
    *,
    only_standing: bool = False,
) -> Reply:
    """`only_standing` leaves out the work that was done, which a subagent need not know."""
    chosen = context.projects.chosen(project)
    names = chosen.names if chosen else ()
    where = Filter(projects=names, not_thread=not_thread, not_uuids=hidden_uuids(context))
    most = budget // _SHORTEST_LINE_TOKENS
    reply: Reply = {"success": True, "project": chosen and chosen.name}
    (own, *shared), hint = read_both(
        context.personal,
        context.team,
        where,
        lambda journal, passing: _gather(journal, passing, most),
    )
    found = [own, _documented(context, where, most), *shared]
    if hint:
        reply |= {"degraded": True, "hint": hint}
    title = f"# Briefing: {_name_of(context, reply['project'])}"
    candidates = _merged(found)
    every = [item for items in candidates.values() for item in items]
    add_status([item.reply for item in every], landing_of(context, [item.entry for item in every]))
    is_recorded = bool(every)
    if context.projects.repository and chosen == context.projects.current:
        candidates["latest"] = [item for item in candidates["latest"] if not _is_in_log(item)]
    for name in _HEADINGS.keys() - {"latest"}:
        candidates[name] = [one for item in candidates[name] for one in _in_force(context, item)]
    room = int(budget * _SHARE_FOR_LAST_CONVERSATION)
    # What was read before an exclusion is no longer the latest.
    is_unread = bool(chosen) and is_excluded(context.personal.store, context.projects, chosen)
    ending = None if only_standing or is_unread else last_conversation(context, where, room)
    if is_unread:
        candidates["latest"] = [i for i in candidates["latest"] if i.entry.content_type == "note"]
    if only_standing:
        candidates["latest"] = []
    top = f"{title}\n\n{ending.text}" if ending else title
    shown = _fitting(top, candidates, budget)
    # Old work is expected to be out of date; a standing claim is not.
    claims = [item for name in _HEADINGS if name != "latest" for item in shown[name]]
    claims = [item for item in claims if item.entry.content_type != "doc"]
    add_status([item.reply for item in claims], status_of(context, [item.entry for item in claims]))
    for item in claims:
        item.reply.pop("changed", None)
    shown = _fitting(top, shown, budget)
    lists = {name: [item.reply for item in items] for name, items in shown.items()}
    shown["latest"] = [
        item for item in shown["latest"] if not ending or item.entry.thread != ending.thread
    ]
    text = _text(top, shown)
    if not any(candidates.values()) and not ending:
        text += "\nOnly commits are recorded." if is_recorded else "\nNothing is recorded yet."
    if ending:
        reply["lastConversation"] = {"turns": ending.turns, "leftToDo": ending.left}
    return without_nulls(reply) | {"text": text, "tokens": estimate_tokens(text), **lists}


def _gather(embedded_store: EmbeddedStore, where: Filter, most: int) -> _Sections:
    store, outline = embedded_store.store, embedded_store.store.outline

    def entries(ids: list[int]) -> list[Entry]:
        return list(filter(_holds, store.entries.get_many(ids).values()))

    def only(content_type: str) -> Filter:
        return replace(where, content_types=(content_type,))

    found = {
        "blockers": [*filter(_is_open, entries(outline.blockers(where, most)))],
        "decisions": entries(outline.decisions(where, most)),
        "facts": entries(outline.of_types(_FACT_TYPES, where, most)),
    }
    listed = {entry.id for group in found.values() for entry in group}
    notes = filter(_holds, store.entries.newest(only("note"), 2 * _LATEST + len(listed)))
    commits = store.entries.newest(only("commit"), 3 * _LATEST)
    found["latest"] = [
        *[note for note in notes if note.id not in listed and note.entry_type != "flag"][:_LATEST],
        *[commit for commit in commits if not commit.content.startswith("Merge ")][:_LATEST],
        *(one.goal.entry for one in latest_conversations(store, where, _LATEST) if one.goal),
    ]
    causes = outline.blocked_by([entry.id for entry in found["blockers"]])
    return {
        name: [_Item(e, _summary(e, embedded_store.source, causes.get(e.id))) for e in group]
        for name, group in found.items()
    }


def _documented(context: Context, where: Filter, most: int) -> _Sections:
    def item(entry: Entry) -> _Item:
        place = {"files": list(entry.files), "truncated": True}
        return _Item(entry, _summary(entry, context.personal.source, None) | place)

    opening = documents.about(context, where)
    decisions = documents.decisions(context, where, most)
    return {"about": [item(opening)] if opening else [], "decisions": [*map(item, decisions)]}


def _in_force(context: Context, item: _Item) -> list[_Item]:
    """What was decided on a branch that has not landed holds on that branch alone."""
    if "landing" not in item.reply:
        return [item]
    displaced = context.personal.store.entries.get_many(item.reply.get("stillStands", ()))
    successor = {"unlandedSuccessor": item.entry.id}
    return [
        _Item(entry, _summary(entry, context.personal.source, None) | successor)
        for entry in displaced.values()
        if entry.entry_type == item.entry.entry_type
    ]


def _is_in_log(item: _Item) -> bool:
    """An agent in the checkout has `git log` for these."""
    is_elsewhere = item.reply.get("landing") in ("unmerged", "abandoned")
    return item.entry.content_type == "commit" and not is_elsewhere


def _holds(entry: Entry) -> bool:
    """A decision record that was rejected, or is only proposed, reads like one that stands."""
    return Status.stored(entry).is_accepted


def _is_open(blocker: Entry) -> bool:
    """memory-journal-mcp marks a flag as resolved in its context."""
    return not (decoded(blocker.auto_context, dict) or {}).get("resolved")


def _summary(entry: Entry, source: str, blocked_by: int | None) -> Reply:
    whole = subject = " ".join(after_title(entry.title, entry.content).split())
    if entry.content_type == "commit":
        subject = entry.content.partition("\n")[0]
    elif entry.content_type == "message":
        subject = goal_line(Turn.of(entry), _GOAL_CHARACTERS)
    elif entry.content_type == "note" and entry.status:
        decided = documents.as_decided(entry)
        subject = after_title(decided.title, decided.content) if decided.content else whole
    line = shorten(subject, _LINE_CHARACTERS)
    return without_nulls(
        {
            "id": entry.id,
            "entryType": entry.entry_type,
            "contentType": entry.content_type,
            "timestamp": entry.timestamp,
            "content": line,
            "truncated": line != whole or None,
            "source": source,
            "status": entry.status,
            "blockedBy": blocked_by,
        }
    )


def _merged(journals: list[_Sections]) -> _Sections:
    """Newest first, and each entry once: under its most urgent heading, in its owner's copy."""
    merged: _Sections = {name: [] for name in _HEADINGS}
    filed = [(name, one) for found in journals for name, items in found.items() for one in items]
    for name, item in each_once(filed, lambda pair: (pair[1].entry.uuid, pair[1].reply["source"])):
        merged[name].append(item)
    for items in merged.values():
        items.sort(key=lambda item: (item.entry.timestamp, item.entry.id), reverse=True)
    return merged


def _fitting(title: str, sections: _Sections, budget: int) -> _Sections:
    """The sections take turns, so that none crowds out another."""
    shown: _Sections = {name: [] for name in _HEADINGS}
    left = budget - estimate_tokens(title)
    for turn in zip_longest(*sections.values()):
        for name, item in zip(sections, turn, strict=True):
            heading = "" if shown[name] else f"\n\n## {_HEADINGS[name]}"
            if item and (cost := estimate_tokens(f"{heading}\n{_line(item.reply)}")) <= left:
                shown[name].append(item)
                left -= cost
    return shown


def _text(title: str, sections: _Sections) -> str:
    parts = [
        "\n".join([f"## {_HEADINGS[name]}", *(_line(item.reply) for item in items)])
        for name, items in sections.items()
        if items
    ]
    return "\n\n".join([title, *parts])


def _line(entry: Reply) -> str:
    kind = {"commit": "commit", "message": "conversation"}.get(entry["contentType"])
    if entry["entryType"] in _FACT_TYPES:
        kind = entry["entryType"]
    details = [
        "team" if entry["source"] == "team" else None,
        day_of(entry["timestamp"]),
        kind,
        entry.get("landing"),
        *entry.get("files", ()),
        f"blocked by #{entry['blockedBy']}" if "blockedBy" in entry else None,
        (tried := entry.get("unlandedSuccessor")) and f"its successor #{tried} has not landed",
    ]
    stale = f" [stale: {entry['stale']['reason']}]" if "stale" in entry else ""
    return f"- #{entry['id']} ({', '.join(filter(None, details))}) {entry['content']}{stale}"


def _name_of(context: Context, project: str | None) -> str:
    return (context.projects.label(project) if project else "all projects")[-60:]
