"""What a project's own documents say that it is, and has decided."""

import re
from dataclasses import replace

from backstory.context import Context
from backstory.model import Entry, Filter
from backstory.status.status import Status, status_of

# A README that has said nothing by then opens with something else, such as how to install.
_OPENING_SECTIONS = 3
# Of the section that stands for a long record.
_OWN_HEADING = re.compile(r" > [^>]*decision[^>]*$", re.IGNORECASE)


def about(context: Context, where: Filter) -> Entry | None:
    """The opening of the README, cut to its first paragraph."""
    store = context.personal.store
    # With no project chosen, the README would be any project's.
    if not where.projects or not (ids := store.documents.of_readme(where)):
        return None
    from backstory.sources.sections import first_paragraph

    sections = _that_hold(context, ids)
    sections.sort(key=lambda entry: (entry.files, (entry.metadata or {}).get("line", 0)))
    for entry in sections[:_OPENING_SECTIONS]:
        if paragraph := first_paragraph(entry.content):
            return replace(entry, title=None, content=paragraph)
    return None


def decisions(context: Context, where: Filter, most: int) -> list[Entry]:
    """The accepted records, newest first."""
    store = context.personal.store
    if not (ids := store.documents.decisions(where, most)):
        return []
    # A record that was also imported is listed as the note that it became.
    notes = store.entries.get_many(store.outline.decisions(where, most)).values()
    imported = {note.title for note in notes if note.status}
    return [
        as_decided(entry)
        for entry in _that_hold(context, ids)
        if Status.stored(entry).is_accepted and entry.title not in imported
    ]


def as_decided(record: Entry) -> Entry:
    """A decision record cut to the decision itself."""
    from backstory.sources.decisions import decision_in
    from backstory.sources.sections import first_paragraph

    return replace(
        record,
        title=record.title and _OWN_HEADING.sub("", record.title),
        content=decision_in(record.content) or first_paragraph(record.content),
    )


def _that_hold(context: Context, ids: list[int]) -> list[Entry]:
    """Without what another branch adds, or this one has taken out."""
    found = context.personal.store.entries.get_many(ids)
    entries = [found[entry_id] for entry_id in ids if entry_id in found]
    statuses, here = status_of(context, entries, check_code=False), context.projects.current
    return [
        entry
        for entry, status in zip(entries, statuses, strict=True)
        if status.has_landed and not status.is_stale
        if "branch" not in (entry.metadata or {}) or (here and entry.project in here.names)
    ]
