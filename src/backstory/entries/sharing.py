"""What a journal and its notes remember of the folders that they are synced with.

A shared note is as the default branch has it. A branch that edits, supersedes or deletes it gets a
copy, which is seen in its place on that branch and nowhere else.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from backstory.entries.clashes import open_clashes
from backstory.model import Entry, Fields, Filter, Problem, origin_of, titled
from backstory.store import Store
from backstory.store.entries import decoded
from backstory.store.sync import COPY

FOLDER = ".backstory"
_PRIVATE_TAGS = ("private", "#private")
# A file's name as sync makes it: the day, the note's first words, and the end of its UUID.
_NAME = re.compile(r"((?:.*/)?(?:\d{4}-\d\d-\d\d|undated))-(.+)(-[0-9a-f]{8}\.md)")
# The metadata that names the folder which carries the whole journal.
KEY = "sync_folder"
# The origin of the checkpoints that say what each of its files was like when last read.
FILES = "sync:files"
_STILL_IN_FOLDER = "If it was synced, `backstory sync` takes it out of the folder."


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


def journal_folder(store: Store) -> dict[str, Any]:
    """The `folder` that carries the whole journal, and the time `at` which it was last in step."""
    return dict(decoded(store.metadata.get(KEY), dict) or {})


def skipped_files(store: Store) -> list[Problem]:
    files = store.sources.checkpoints(FILES)
    return sorted(
        Problem(name, one["problem"]) for name, one in files.items() if one.get("problem")
    )


def sync_health(store: Store) -> tuple[str, str | None]:
    """For `doctor`: how things are, and what to do if that is not well. Empty with no folder."""
    found = [_of_own_folder(store)]
    for one in store.sync.team_folders():
        if Path(one["folder"]).is_dir():
            detail = f"{one['folder']} was last read at {one['at']}."
            skipped = f"{detail} Files skipped: {one['skipped']:,}.", "Run `backstory sync` there."
            found.append(skipped if one["skipped"] else (detail, None))
    if clashes := len(open_clashes(store, Filter())):
        found.append((f"Notes edited in two places: {clashes:,}.", "Run `backstory clashes`."))
    details, suggestions = (" ".join(filter(None, part)) for part in zip(*found, strict=True))
    return details, suggestions or None


def _of_own_folder(store: Store) -> tuple[str, str | None]:
    known, again = journal_folder(store), "Run `backstory sync --everything`."
    if not known:
        return "", None
    folder = known["folder"]
    detail = f"Last in step with {folder} at {known['at']}." if "at" in known else ""
    if not Path(folder).is_dir():
        return (
            f"{folder} is missing. {detail}".strip(),
            "Attach its disk, or run `backstory sync --stop`.",
        )
    if not detail:
        return f"The first sync with {folder} did not finish.", again
    if skipped := skipped_files(store):
        return f"{detail} Files that could not be read whole: {len(skipped):,}.", again
    unsent = len({*store.sync.new(), *store.sync.changed(), *store.sync.unwritten()})
    return f"{detail} Entries changed since: {unsent:,}." if unsent else detail, None


def erasure_advice(store: Store) -> list[str]:
    """What an erasure should say, in a journal that syncs."""
    return [_STILL_IN_FOLDER] if journal_folder(store) or store.sync.team_folders() else []
