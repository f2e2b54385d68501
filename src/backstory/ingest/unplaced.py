"""Placing the conversations that release 0.2 gave no project or a wrong one, or that still wait."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path

from backstory.agents.transcripts.formats import find_transcripts
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.agents.transcripts.turns import ORIGIN
from backstory.agents.vscode import hook_transcripts
from backstory.entries.gate import UNPLACED, unplaced_name
from backstory.ingest.placement import Placement
from backstory.model import Draft, Entry, origin_of
from backstory.projects.lookup import Projects
from backstory.store import Store
from backstory.text.times import now


def place_stored_turns(store: Store, projects: Projects) -> str | None:
    """Move each to its project, or else under a name of its own. Says how many are left waiting."""
    placement, left = Placement(store, projects), 0
    _correct_misfiled(store, placement)
    waiting = [name for name in store.projects.names() if name.endswith(UNPLACED)]
    ids = [*store.projects.turns_without_project(), *store.projects.filings(waiting)]
    conversations: dict[str, list[Entry]] = defaultdict(list)
    for entry in store.entries.get_many(ids).values():
        conversations[unplaced_name(entry)].append(entry)
    if not conversations:
        return None
    folders = _folders_of(store, placement, conversations.keys())
    for name, turns in conversations.items():
        project = placement.project_for(turns, folders.get(name, ""))
        left += not project
        moving = [turn.id for turn in turns if project or not turn.project]
        placement.refile(moving, project or projects.called(name), is_mended=bool(project))
    if not left:
        return None
    return (
        f"Conversations whose project is unknown or excluded: {left:,}. No project is given them. "
        f"`backstory projects` lists each as NAME{UNPLACED}, and `projects move` places one."
    )


def _correct_misfiled(store: Store, placement: Placement) -> None:
    """Conversations under a repository of dotfiles, or one that had replaced their own."""
    for state in store.sources.checkpoints(ORIGIN).values():
        session = state.get("session", {})
        turn = Draft(content="", timestamp=now(), repository=session.get("repository", ""))
        if found := placement.correction(session.get("folder", ""), turn):
            wrong, right = found
            stored = store.projects.in_threads([session.get("thread", "")]).items()
            ids = [n for n, one in stored if one.origin == ORIGIN and one.project in wrong.names]
            placement.refile(ids, right)


def _folders_of(store: Store, placement: Placement, names: Container[str]) -> dict[str, str]:
    """Where these conversations took place, going by the transcripts that are still there."""
    checkpoints = store.sources.checkpoints(ORIGIN)
    reading, found = TranscriptPass(checkpoints, placement.locate), {}
    of_vscode = (file for folder in hook_transcripts() for file in find_transcripts(folder))
    for file in (*find_transcripts(None), *of_vscode):
        session = checkpoints.get(origin_of("file", file.path), {}).get("session", {})
        name = f"{session.get('thread') or Path(file.path).stem}{UNPLACED}"
        if name in names:
            placement.begin(file)
            found[name] = placement.folder_for(reading.folder_of(file) or session.get("folder", ""))
    return found
