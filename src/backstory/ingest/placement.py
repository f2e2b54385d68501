"""Which project each turn of a conversation is filed under, and where its text came from.

What is excluded is for the gate to say. A turn that nothing places waits under a name of its own.
"""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.agents.transcripts.formats import Transcript
from backstory.agents.transcripts.turns import ORIGIN, Place
from backstory.agents.vscode import vscode_workspace
from backstory.checkout.paths import local_path, path_inside, path_name, real_path
from backstory.entries.exclusions import Exclusions
from backstory.entries.gate import unplaced_name
from backstory.entries.records import count_mended
from backstory.ingest.off_the_record import OffTheRecord
from backstory.ingest.tool_reads import ToolReads, exchanges
from backstory.model import Checkpoint, Draft, Entry, Fields, SourceItem, origin_of
from backstory.parameters import storable
from backstory.projects.lookup import Project, Projects
from backstory.projects.lost_folders import FormerCheckout, LostFolders
from backstory.store import Store
from backstory.store.projects import Filing

# The origin of the checkpoints that say in which folder a hook named a transcript.
_HOOK_FOLDERS = "hook folders"


class Home(NamedTuple):
    project: Project
    # What its files are named from, as the transcript spells it.
    root: Path
    # The folders whose exclusion would cover it.
    paths: tuple[str, ...]
    is_repository: bool
    # Where its files are now: a checkout that is still there, if `root` is gone.
    checkout: Path | None = None


class Placement:
    def __init__(self, store: Store, projects: Projects, *, off_the_record: bool = False) -> None:
        self._store, self._projects = store, projects
        self._lost = LostFolders(projects, store)
        self._home = cache(self._find_home)
        self._exclusions = Exclusions(store)
        self.reads = ToolReads(store, self._exclusions)
        # The names that this pass has made conversations wait under.
        self._waiting: set[str] = set()
        self.off_the_record = OffTheRecord(store, always=off_the_record)
        # The repositories that each conversation has worked in so far, by project.
        self._repositories: dict[str | None, dict[str, Home]] = {}
        self._hook_folders = store.sources.checkpoints(_HOOK_FOLDERS)
        self.begin(Transcript(0, "", 0))

    def begin(self, file: Transcript, hook_folder: Path | None = None) -> None:
        """The turns that follow are this file's. `hook_folder` is where a hook named it."""
        self._file = file
        noted = self._hook_folders.get(origin_of("file", file.path), {})
        self._hook_folder = noted.get("folder") or str(hook_folder or "")
        self.folder_for = cache(self._folder_for)

    def locate(self, folder: str) -> Place:
        home = self._home(self.folder_for(folder))
        return Place(home.project.name, storable(str(home.root))) if home else Place()

    def placed(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        """Turns are held until the next checkpoint, since later ones tell where earlier ones go."""
        held: list[Draft] = []
        for item in items:
            if isinstance(item, Draft):
                held.append(item)
            else:
                yield from self._placed(held)
                held = []
                yield item
        yield from self._placed(held)

    def project_for(self, turns: list[Entry], folder: str) -> Project | None:
        """For a stored conversation: its folder's project, or the one that all else points to."""
        if home := self._home(folder):
            homes = {home.project.name: home}
        else:
            files = {name for turn in turns if turn.role == "tool" for name in turn.files}
            homes = self._stored_homes(self._stored(turns)) | self._repositories_of(Path(), files)
        only = homes.popitem()[1] if len(homes) == 1 else None
        return only.project if only and not self._is_excluded(only) else None

    def correction(self, folder: str, turn: Draft) -> tuple[Project, Project] | None:
        """Where release 0.2 filed a turn of this folder and where it belongs, if they differ."""
        if not (home := self._home(folder)) or not home.root.is_absolute():
            return None
        wrong = self._lost.repository_above(home.root)
        # The transcript may be gone, so its time is no evidence.
        right = self._lost.earlier_project(home.root, [turn], time.time_ns()) or home.project
        return (wrong, right) if wrong and right.name not in wrong.names else None

    def count_unplaced(self) -> int:
        """Of the conversations that this pass has read. A later turn may have placed one."""
        return len(self._waiting and self._waiting.intersection(self._store.projects.names()))

    def refile(self, ids: Iterable[int], project: Project, *, is_mended: bool = True) -> None:
        """With `is_mended`, they count towards what `doctor` reports."""
        if ids := list(ids):
            with self._store.writing():
                self._store.projects.refile(ids, Filing(project.name, ORIGIN, project.checkout))
                count_mended(self._store, "placed turns", len(ids) * is_mended)

    def _folder_for(self, named: str) -> str:
        """Some agents name no folder, and some a mangled one."""
        if os.path.isabs(named := local_path(named)):  # noqa: PTH117
            return named
        noted = vscode_workspace(Path(self._file.path)) or self._hook_folder
        return noted or self._lost.spelled_out(named, self._file.path) or named

    def _find_home(self, named: str, *, only_repository: bool = False) -> Home | None:
        if not named or len(named) > limits.PATH_CHARACTERS:
            return None
        try:
            # A name that is not UTF-8 must reach the file system as it is.
            is_a_path = b"\0" not in os.fsencode(named)
        except UnicodeError:
            is_a_path = False
        folder = Path(os.path.normpath(local_path(named if is_a_path else storable(named))))
        if not folder.is_absolute():
            name = storable(named)[-limits.NAME_CHARACTERS :]
            return Home(self._projects.called(name), folder, (str(folder),), is_repository=False)
        # Git follows links, so a link into a checkout is in that checkout.
        real = real_path(folder)
        root = self._projects.root_of(real)
        if not os.path.lexists(folder) and (known := self._lost.on_record(folder, root)):
            return _former_home(known, folder)
        if root:
            root = next((up for up in (folder, *folder.parents) if _is_same(up, root)), root)
        if root and (project := self._projects.of_folder(root)):
            top = folder if folder.parent.name == "worktrees" else root
            return Home(project, top, (str(folder),), is_repository=True, checkout=root)
        if only_repository:
            return None
        project = self._projects.called(path_name(real_path(root or folder)))
        return Home(project, root or folder, (str(folder),), is_repository=False)

    def _is_excluded(self, home: Home) -> bool:
        by_name = self._exclusions.of_project(home.project.name, home.project.checkout)
        return bool(by_name or any(map(self._exclusions.of_path, home.paths)))

    def _placed(self, drafts: list[Draft]) -> list[Draft]:
        threads: dict[str, list[Draft]] = defaultdict(list)
        for draft in drafts:
            threads[draft.thread or ""].append(draft)
        barred = set()
        for thread, turns in threads.items():
            if self.off_the_record.bars(thread, turns):
                barred.add(thread)
            else:
                self._place(turns)
        # Last, since some agents keep a subagent's turns in its parent's file.
        for turns in threads.values():
            self.reads.trace_reports(turns)
        return [draft for draft in drafts if (draft.thread or "") not in barred]

    def _place(self, turns: list[Draft]) -> None:
        homeless: dict[Home, list[Draft]] = defaultdict(list)
        used = self._repositories.setdefault(turns[0].conversation, {})
        for folder, own in self._by_folder(turns).items():
            home = self._home_of(folder, own)
            for turn in own:
                turn.folder = folder
            _move(own, home)
            if home.is_repository:
                used[home.project.name] = home
            elif home.root.is_absolute() or not folder:
                homeless[home] += own
        self.reads.trace(turns)
        if homeless:
            self._place_by_evidence(turns, homeless, used)
        # What was stored before anything placed it goes where the conversation proves to be.
        first, name = turns[0], unplaced_name(turns[0])
        if first.project and first.project != name and (first.folder or len(used) == 1):
            home = Home(Project(first.project, (), first.checkout), Path(), first.paths, True)
            if (waiting := self._store.projects.filings([name])) and not self._is_excluded(home):
                self.refile(waiting, home.project)

    def _by_folder(self, turns: list[Draft]) -> dict[str, list[Draft]]:
        """Turns from before the first that names a folder are taken to be in that one."""
        first = next(filter(None, (turn.folder for turn in turns)), "")
        named: dict[str, list[Draft]] = defaultdict(list)
        for turn in turns:
            named[turn.folder or first].append(turn)
        if self._hook_folder and not all(map(os.path.isabs, map(local_path, named))):
            self._note_hook_folder(turns[0].thread)
        found: dict[str, list[Draft]] = defaultdict(list)
        for folder, own in named.items():
            found[self.folder_for(folder)] += own
        return found

    def _note_hook_folder(self, thread: str | None) -> None:
        """For later passes. The thread is there so that erasing it takes the note along."""
        name = origin_of("file", self._file.path)
        if name not in self._hook_folders:
            self._hook_folders[name] = state = {"folder": self._hook_folder, "thread": thread}
            with self._store.writing():
                self._store.sources.save_checkpoint(_HOOK_FOLDERS, Checkpoint(name, state))

    def _home_of(self, folder: str, turns: list[Draft]) -> Home:
        """The folder's, unless it held another repository when these turns were said."""
        if not (home := self._home(folder)):
            return self._unplaced(turns)
        if not home.root.is_absolute():
            return home
        earlier = self._lost.earlier_project(home.root, turns, self._file.modified)
        if earlier is None:
            return home
        if not earlier.name:
            return self._unplaced(turns)._replace(paths=home.paths)
        return Home(earlier, home.root, home.paths, is_repository=True)

    def _unplaced(self, turns: list[Draft]) -> Home:
        self._waiting.add(name := unplaced_name(turns[0]))
        return Home(self._projects.called(name), Path(), (), is_repository=False)

    def _stored(self, turns: Sequence[Fields]) -> dict[int, Filing]:
        """What the journal has of these turns' threads, and of their parents."""
        threads = {name for turn in turns for name in (turn.thread, turn.conversation)}
        return self._store.projects.in_threads(sorted(filter(None, threads)))

    def _stored_homes(self, stored: dict[int, Filing]) -> dict[str, Home]:
        return {
            name: Home(Project(name, (), checkout), Path(), (), is_repository=True)
            for name, origin, checkout in set(stored.values())
            if checkout and origin == ORIGIN
        }

    def _place_by_evidence(
        self, turns: list[Draft], homeless: dict[Home, list[Draft]], used: dict[str, Home]
    ) -> None:
        stored = self._stored(turns)
        used.update(self._stored_homes(stored) | used)
        for home, own in homeless.items():
            self._by_evidence(home, own, used)
            only = next(iter(used.values())) if len(used) == 1 else None
            if only and not self._is_excluded(only):
                here = Filing(home.project.name, ORIGIN, None)
                earlier = (number for number, one in stored.items() if one == here)
                self.refile(earlier, only.project, is_mended=False)

    def _by_evidence(self, folder: Home, turns: list[Draft], used: dict[str, Home]) -> None:
        """An exchange goes to the one repository that it, or else its whole thread, worked in."""
        if os.path.lexists(folder.root):
            worked = [(one, self._worked_in(folder, one)) for one in exchanges(turns)]
        elif found := self._lost.by_evidence(folder.root, turns):
            worked = [(turns, {found.project.name: _former_home(found, folder.root)})]
        else:
            return
        used |= {name: home for _, homes in worked for name, home in homes.items()}
        for exchange, homes in worked:
            fitting = [used[name] for name in homes or used]
            # One that is excluded claims the exchange, and so keeps it out.
            claims = [*filter(self._is_excluded, fitting)][:1] or fitting
            if len(claims) == 1:
                _move(exchange, claims[0])
                for turn in exchange:
                    turn.files = tuple(_renamed(name, folder, claims[0]) for name in turn.files)

    def _worked_in(self, folder: Home, exchange: list[Draft]) -> dict[str, Home]:
        files = {name for turn in exchange if turn.role == "tool" for name in turn.files}
        return self._repositories_of(folder.root, files)

    def _repositories_of(self, root: Path, files: Iterable[str]) -> dict[str, Home]:
        folders = {(root / name).parent for name in files}
        homes = (
            self._home(str(folder), only_repository=True)
            for folder in folders
            if folder.is_absolute()
        )
        return {
            # The gate judges the file. What counts here is the repository as a whole.
            home.project.name: home._replace(
                paths=(str(home.root), str(home.checkout or home.root))
            )
            for home in homes
            if home and home.is_repository
        }


def _former_home(found: FormerCheckout, folder: Path) -> Home:
    """The same subfolder of a checkout that is still there may be excluded."""
    inside = folder.relative_to(found.root) if folder.is_relative_to(found.root) else Path()
    paths = (str(folder), str((found.checkout or found.root) / inside))
    return Home(found.project, found.root, paths, is_repository=True, checkout=found.checkout)


def _move(turns: list[Draft], home: Home) -> None:
    root = home.root if os.path.lexists(home.root) else home.checkout or home.root
    named_from = str(root) if root.is_absolute() else ""
    for turn in turns:
        turn.project, turn.checkout = home.project.name, home.project.checkout
        turn.paths += home.paths
        turn.root = named_from or turn.root


def _renamed(file: str, folder: Home, home: Home) -> str:
    is_placed = home.root.is_absolute()
    return (is_placed and path_inside(str(folder.root / file), str(home.root))) or file


def _is_same(folder: Path, real: Path) -> bool:
    return folder == real or real_path(folder) == real
