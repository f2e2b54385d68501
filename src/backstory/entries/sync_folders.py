"""The folders that a journal is in step with, and how they stand."""

from pathlib import Path
from typing import Any

from backstory.entries.clashes import open_clashes
from backstory.model import Filter, Problem
from backstory.store import Store
from backstory.store.entries import decoded

KEY = "sync_folder"
# The origin of the checkpoints that say what each of its files was like when last read.
FILES = "sync:files"
_STILL_IN_FOLDER = "If it was synced, `backstory sync` takes it out of the folder."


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
