"""Which project each turn of a conversation is filed under, if it is stored at all."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.agents.transcripts.turns import ORIGIN, Place
from backstory.checkout.repository import checkout_root, path_name
from backstory.context import Context
from backstory.ingest.exclusions import Exclusions
from backstory.ingest.off_the_record import OffTheRecord
from backstory.model import Draft, SourceItem
from backstory.parameters import storable
from backstory.projects.lookup import Project
from backstory.projects.lost_folders import LostFolders
from backstory.store.projects import Filing


class Home(NamedTuple):
    project: Project
    # What its files are named from.
    root: Path
    is_excluded: bool
    is_repository: bool


class Placement:
    def __init__(self, context: Context, *, off_the_record: bool = False) -> None:
        self._projects, self._store = context.projects, context.personal.store
        self._lost = LostFolders(self._projects, self._store)
        self._home = cache(self._find_home)
        self._exclusions = Exclusions(context)
        self.off_the_record = OffTheRecord(self._store, always=off_the_record)
        # Where each thread's turns have gone so far, by project.
        self._repositories: dict[str, dict[str, Project]] = {}
        self.excluded = 0

    def current_exclusions(self) -> str:
        if self._exclusions.reload():
            self._home.cache_clear()
        return "\n".join(self._exclusions.names)

    def locate(self, folder: str) -> Place:
        home = self._home(folder)
        return (
            Place(home.project.name, storable(str(home.root)), home.is_excluded)
            if home
            else Place()
        )

    def filed(self, items: Iterable[SourceItem]) -> Iterator[SourceItem]:
        """Turns are held until the next checkpoint, since later ones tell where earlier ones go."""
        held: list[Draft] = []
        for item in items:
            if isinstance(item, Draft):
                held.append(item)
            else:
                yield from self._file(held)
                held = []
                yield item
        yield from self._file(held)

    def _find_home(self, named: str) -> Home | None:
        if not named or len(named) > limits.PATH_CHARACTERS:
            return None
        try:
            # A name that is not UTF-8 must reach the file system as it is.
            is_a_path = b"\0" not in os.fsencode(named)
        except UnicodeError:
            is_a_path = False
        folder = Path(named if is_a_path else storable(named))
        if not folder.is_absolute():
            name = storable(named)[-limits.NAME_CHARACTERS :]
            return self._home_in(self._projects.called(name), folder, folder, is_repository=False)
        root = checkout_root(folder)
        if not os.path.lexists(folder) and (known := self._lost.on_record(folder, root)):
            return self._home_in(known.project, known.root, known.checkout or folder)
        if root and (project := self._projects.of_folder(root)):
            return self._home_in(
                project, folder if folder.parent.name == "worktrees" else root, folder
            )
        # With no project at all, a conversation would turn up in every project's searches.
        project = self._projects.called(path_name(Path(os.path.realpath(root or folder))))
        return self._home_in(project, root or folder, folder, is_repository=False)

    def _home_in(
        self, project: Project, root: Path, folder: Path, *, is_repository: bool = True
    ) -> Home:
        places = {
            Path(os.path.realpath(one)) if one.is_absolute() else one for one in (root, folder)
        }
        is_excluded = any(self._exclusions.cover(place, project) for place in places)
        return Home(project, root, is_excluded, is_repository)

    def _file(self, drafts: list[Draft]) -> list[Draft]:
        threads: dict[str, list[Draft]] = defaultdict(list)
        for draft in drafts:
            threads[draft.thread or ""].append(draft)
        left_out: set[int] = set()
        for thread, turns in threads.items():
            barred = (
                turns if self.off_the_record.bars(thread, turns) else self._place(thread, turns)
            )
            left_out.update(map(id, barred))
        return [draft for draft in drafts if id(draft) not in left_out]

    def _place(self, thread: str, turns: list[Draft]) -> list[Draft]:
        """Returns those that prove to be of an excluded project."""
        homeless: dict[Home, list[Draft]] = defaultdict(list)
        for turn in turns:
            if home := self._home(turn.folder):
                turn.checkout = home.project.checkout
                if not home.is_repository and home.root.is_absolute():
                    homeless[home].append(turn)
        if not homeless:
            return []
        stored = self._store.projects.in_threads([thread, *_parents(turns)])
        used = self._repositories.setdefault(thread, {})
        for filing in set(stored.values()):
            if filing.checkout and filing.origin == ORIGIN:
                used[filing.project] = Project(filing.project, (), filing.checkout)
        homes = (self._home(turn.folder) for turn in turns)
        used |= {home.project.name: home.project for home in homes if home and home.is_repository}
        excluded: list[Draft] = []
        for home, own in homeless.items():
            excluded += self._by_evidence(home, own, used)
            earlier = [n for n, one in stored.items() if one == (home.project.name, ORIGIN, None)]
            if earlier and len(used) == 1 and (project := next(iter(used.values()))).name:
                with self._store.writing():
                    self._store.projects.refile(
                        earlier, Filing(project.name, ORIGIN, project.checkout)
                    )
        self.excluded += len(excluded)
        return excluded

    def _by_evidence(
        self, folder: Home, turns: list[Draft], used: dict[str, Project]
    ) -> list[Draft]:
        """An exchange goes to the one repository that it, or else its whole thread, worked in."""
        if os.path.lexists(folder.root):
            exchanges = [(one, self._worked_in(folder, one)) for one in _exchanges(turns)]
        elif found := self._lost.by_evidence(folder.root, turns):
            home = self._home_in(found.project, found.root, found.checkout or found.root)
            exchanges = [(turns, {home.project.name: home})]
        else:
            return []
        everywhere = {name: home for _, homes in exchanges for name, home in homes.items()}
        # An excluded project has no name here, so that nothing is filed under it.
        used |= {
            name: Project("", ()) if home.is_excluded else home.project
            for name, home in everywhere.items()
        }
        excluded: list[Draft] = []
        for exchange, homes in exchanges:
            fitting = [used[name] for name in homes or used]
            if any(not project.name for project in fitting):
                excluded += exchange
            elif len(fitting) == 1:
                for turn in exchange:
                    turn.project, turn.checkout = fitting[0].name, fitting[0].checkout
                    turn.files = tuple(self._renamed(folder, name, homes) for name in turn.files)
        return excluded

    def _worked_in(self, folder: Home, exchange: list[Draft]) -> dict[str, Home]:
        files = {name for turn in exchange if turn.role == "tool" for name in turn.files}
        homes = (self._home(str((folder.root / name).parent)) for name in files)
        return {home.project.name: home for home in homes if home and home.is_repository}

    def _renamed(self, folder: Home, file: str, homes: dict[str, Home]) -> str:
        path = folder.root / file
        inside = (home.root for home in homes.values() if path.is_relative_to(home.root))
        return path.relative_to(root).as_posix() if (root := next(inside, None)) else file


def _parents(turns: list[Draft]) -> list[str]:
    parent = (turns[0].metadata or {}).get("parent_thread")
    return [parent] if parent else []


def _exchanges(turns: list[Draft]) -> list[list[Draft]]:
    exchanges: list[list[Draft]] = []
    for turn in turns:
        if turn.role == "user" or not exchanges:
            exchanges.append([])
        exchanges[-1].append(turn)
    return exchanges
