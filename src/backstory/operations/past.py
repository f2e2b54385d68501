"""A journal as it stood at an earlier moment."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import Entry, Filter
from backstory.operations import records
from backstory.store import Store


@contextmanager
def as_it_stood(
    volume: EmbeddedStore, where: Filter
) -> Iterator[list[tuple[EmbeddedStore, Filter]]]:
    """The volumes to read for a filter, each with the filter that applies to it.

    Indexes hold only today's text. So the few entries that have changed since `as_of` are put,
    as they were, into a journal in memory, which is read alongside the unchanged ones.
    """
    changed = volume.store.versions.changed_since(where.as_of) if where.as_of else []
    if not where.as_of or not changed:
        yield [(volume, where)]
        return
    from backstory.store.sqlite import open_in_memory

    with closing(open_in_memory()) as past:
        with past.writing():
            past.entries.insert(_as_they_were(volume.store, changed, where.as_of))
            for entry_id, names in volume.store.collections.of(changed).items():
                for name in names if past.entries.get(entry_id) else ():
                    past.collections.add(name, entry_id)
        yield [(volume, where), (volume.alike(past), where)]


def _as_they_were(store: Store, ids: list[int], moment: str) -> list[Entry]:
    versions = store.versions.of(ids)
    entries = []
    for entry in store.entries.get_many(ids).values():
        later = [old for old in versions.get(entry.id, ()) if old.replaced_at >= moment]
        if later:
            entry = replace(entry, version=later[0].version, **records.restored(later[0]))
        if not entry.deleted_at or entry.deleted_at >= moment:
            entries.append(replace(entry, deleted_at=None, updated_at=None))
    return sorted(entries, key=lambda entry: entry.id)
