"""The folder that carries the whole journal, once its owner has agreed to that."""

from pathlib import Path
from typing import Any

from backstory.model import Problem
from backstory.store import Store
from backstory.store.entries import decoded

KEY = "sync_folder"
# The origin of the checkpoints that say what each of its files was like when last read.
FILES = "sync:files"
STILL_IN_FOLDER = "If it was synced, `backstory sync` erases it from the folder and other journals."


def remembered(store: Store) -> dict[str, Any]:
    """Its `folder`, and the time `at` which it was last in step."""
    return dict(decoded(store.metadata.get(KEY), dict) or {})


def skipped_files(store: Store) -> list[Problem]:
    files = store.sources.checkpoints(FILES)
    return sorted(
        Problem(name, one["problem"]) for name, one in files.items() if one.get("problem")
    )


def standing(store: Store) -> tuple[str, str | None]:
    """For `doctor`: how things are, and what to do if that is not well. Empty with no folder."""
    known, again = remembered(store), "Run `backstory sync --everything`."
    if not known:
        return "", None
    folder = known["folder"]
    detail = f"Last in step with {folder} at {known['at']}." if "at" in known else ""
    if not Path(folder).is_dir():
        return f"{folder} is missing. {detail}".strip(), f"Attach its disk, or create it. {again}"
    if not detail:
        return f"The first sync with {folder} did not finish.", again
    if skipped := skipped_files(store):
        return f"{detail} Files that could not be read whole: {len(skipped):,}.", again
    unsent = len({*store.sync.unrecorded(), *store.sync.unwritten()})
    return f"{detail} Entries changed since: {unsent:,}." if unsent else detail, None


def erasure_advice(store: Store) -> list[str]:
    """What an erasure should say, in a journal that syncs."""
    return [STILL_IN_FOLDER] if remembered(store) or store.sync.has_team_folder() else []
