"""What a note remembers of a team's folder, and the copies that hold a branch's edits of it.

A shared note is as the default branch has it. A branch that edits, supersedes or deletes it gets a
copy, which is seen in its place on that branch and nowhere else.
"""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from backstory.model import Entry, Fields, Filter, origin_of, titled
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.store.sync import COPY

FOLDER = ".backstory"
_PRIVATE_TAGS = ("private", "#private")
# A file's name as sync makes it: the day, the note's first words, and the end of its UUID.
_NAME = re.compile(r"((?:.*/)?(?:\d{4}-\d\d-\d\d|undated))-(.+)(-[0-9a-f]{8}\.md)")


class LastSynced(NamedTuple):
    """A note and its file when they were last in step. Whichever differs from this has changed."""

    id: str
    file: str
    # Digests of the two texts, which redaction and a file's defaults can make differ.
    file_text: str = ""
    own_text: str = ""
    # The `id` of the note that the file says has superseded it.
    successor: str | None = None
    is_removed: bool = False
    # Shared again on request, so that it is written even if another branch has it.
    is_wanted: bool = False
    # The digest of the version that later edits are merged against, if that is not `own_text`.
    base_text: str = ""
    # The project and the clone that the folder belonged to.
    project: str = ""
    clone: str | None = None
    # Set on a branch's copy.
    branch: str | None = None
    # The file in the folder has yet to be given the name in `file`.
    is_renamed: bool = False


def folders_of(sharing: str | None) -> dict[str, LastSynced]:
    """An entry's `sharing` is a JSON object with one of these for each folder that it is in."""
    found = {}
    for folder, values in (decoded(sharing, dict) or {}).items():
        known = values if isinstance(values, dict) else {}
        if isinstance(known.get("id"), str) and isinstance(known.get("file"), str):
            found[folder] = LastSynced(**{n: known[n] for n in LastSynced._fields if n in known})
    return found


def sharing_of(folders: dict[str, LastSynced]) -> str:
    return json.dumps(
        {
            folder: {name: value for name, value in last._asdict().items() if value}
            for folder, last in folders.items()
        }
    )


def last_synced(entry: Fields, folder: str) -> LastSynced | None:
    return folders_of(entry.sharing).get(folder)


def marked_for_sharing(entry: Entry) -> str:
    folders = folders_of(entry.sharing)
    return sharing_of({name: last._replace(is_wanted=True) for name, last in folders.items()})


def is_private(tags: Iterable[str]) -> bool:
    return any(tag.lower() in _PRIVATE_TAGS for tag in tags)


def private_entries(store: Store) -> list[Entry]:
    tags = tuple(tag for tag in store.sync.tags_like("private") if is_private([tag]))
    where = Filter(tags=tags, include_deleted=True, include_superseded=True)
    return [entry for page in store.entries.pages(where) for entry in page] if tags else []


def is_written_here(entry: Entry) -> bool:
    """As opposed to read from a teammate's file."""
    return entry.is_personal or bool(entry.auto_context)


def origin_of_copies(clone: str | None, branch: str) -> str:
    return origin_of("branch", f"{clone}\n{branch}")


def original_of(copy: Fields) -> str | None:
    """The UUID of the note that an entry is a branch's copy of."""
    source = copy.source_id or ""
    return source.removeprefix(COPY) if source.startswith(COPY) else None


def without_words(file: str) -> str:
    """The name that a note's file gets once the words in its name have been erased."""
    return f"{parts[1]}-note{parts[3]}" if (parts := _NAME.fullmatch(file)) else file


def drop_erased_words(store: Store, entry: Entry) -> None:
    """After a version is erased, rename a note's file if only that version had its words."""
    folders = folders_of(entry.sharing)
    olds = [old.fields for old in store.versions.of([entry.id]).get(entry.id, ())]
    texts = [entry.text, *(titled(old.get("title"), old.get("content", "")) for old in olds)]
    kept = "\n".join(texts).lower()
    for folder, last in folders.items():
        parts = _NAME.fullmatch(last.file) if last.id != last.file else None
        if not parts or all(word in kept for word in parts[2].split("-")):
            continue
        name = without_words(last.file)
        folders[folder] = last._replace(file=name, is_renamed=name != last.file or last.is_renamed)
        store.entries.update(entry.id, {"sharing": sharing_of(folders)})
        store.sync.replace_in_sharing(last.file, name)
