"""Finding a session's repository when its folder is gone, misspelled, or holds another by now."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.checkout.paths import folders_along, path_name, real_path, same_path, slug_of
from backstory.checkout.repository import Repository, checkout_root
from backstory.model import Draft
from backstory.parameters import storable
from backstory.projects.identity import living
from backstory.projects.lookup import Project, Projects
from backstory.store import Store
from backstory.store.projects import CheckoutRecord
from backstory.text.times import seconds_of

_NEIGHBOURS = 200
_FILES_TRIED = 50
_COMMON_BRANCHES = ("main", "master", "develop", "dev", "trunk", "staging")
# As `git commit` reports it.
_COMMITTED = re.compile(r"^\[\S+ ([0-9a-f]{7,40})\] ", re.MULTILINE)


class FormerCheckout(NamedTuple):
    project: Project
    # The top of the folder that is gone.
    root: Path
    # A checkout of the project that is still there.
    checkout: Path | None = None


class LostFolders:
    def __init__(self, projects: Projects, store: Store) -> None:
        self._projects, self._store = projects, store
        self.repository_above = cache(self._repository_above)
        self._checkouts_in = cache(_checkouts_in)
        self._worktrees = cache(lambda checkout: [*_worktrees(checkout)])
        self._occupant = cache(self._find_occupant)

    def spelled_out(self, slug: str, transcript: str) -> str | None:
        """The one known checkout that has this slug, or whose hash is in the transcript's path."""
        parts = Path(transcript).parts
        fitting = [
            folder
            for folder in self._ever_known
            if (slug and slug_of(folder) == slug) or sha256(folder.encode()).hexdigest() in parts
        ]
        # Another folder that is there now may have the same slug.
        fitting += [one for one, is_whole in folders_along(slug) if is_whole] if fitting else []
        return fitting[0] if len(set(fitting)) == 1 else None

    def _repository_above(self, folder: Path) -> Project | None:
        root = checkout_root(folder)
        return self._projects.of_folder(root) if root else None

    def earlier_project(self, root: Path, turns: list[Draft], modified: int) -> Project | None:
        """The project that was in this folder when the turns were said, if it is not there now.

        Its name is empty if it is unknown. `modified` is the transcript's time, in nanoseconds.
        """
        named = storable(turns[0].repository)[: limits.NAME_CHARACTERS]
        named = "" if Path(named).is_absolute() else named
        repository, project, replaced = self._occupant(root)
        if not repository or not project:
            is_plain = named and os.path.lexists(root) and not self._projects.root_of(root)
            return self._projects.called(named) if is_plain else None
        if named:
            own = (*project.names, *project.former, *repository.remotes.values())
            is_own = named in own or named == repository.cloned_from
            return None if is_own else self._projects.called(named)
        born, said = _nanoseconds(repository.birth), seconds_of(turns[0].timestamp) * 1e9
        record = next((one for one in replaced if _nanoseconds(one.birth) <= said < born), None)
        if record := record or next((one for one in replaced if modified < born), None):
            earlier = self._projects.called(record.project)._replace(checkout=record.id or None)
            return None if earlier.name in project.names else earlier
        return Project("", ()) if modified < born and _never_held(repository, turns) else None

    def _find_occupant(
        self, root: Path
    ) -> tuple[Repository | None, Project | None, list[CheckoutRecord]]:
        """What is in the folder now, and the clones that were there before, the latest first."""
        repository, project = self._projects.repository_around(root), self._projects.of_folder(root)
        key = f"{path_name(repository.git_folder)}\n" if repository else "\n"
        records = self._store.projects.checkouts().items()
        replaced = [record for git_folder, record in records if git_folder.startswith(key)]
        return repository, project, sorted(replaced, key=lambda one: -_nanoseconds(one.birth))

    def on_record(self, folder: Path, around: Path | None) -> FormerCheckout | None:
        """As the journal or git has noted it. `around` is a checkout that the folder was inside."""
        real = real_path(folder)
        records = self._store.projects.checkouts()
        noted = {top: one for one in self._near(real, around) for top in self._worktrees(one)}
        for depth, top in enumerate((real, *real.parents)):
            if os.path.lexists(top):
                break
            root = (folder, *folder.parents)[min(depth, len(folder.parents))]
            for git_folder, record in records.items():
                is_its = any(same_path(path_name(top), one) for one in record.worktrees)
                if is_its or same_path(path_name(top / ".git"), git_folder):
                    if living(git_folder, record) and (found := self._in(Path(git_folder), root)):
                        return found
                    project = self._projects.called(record.project)
                    return FormerCheckout(project._replace(checkout=record.id or None), root)
            if top in noted:
                return self._in(noted[top], root)
        return None

    def by_evidence(self, folder: Path, turns: list[Draft]) -> FormerCheckout | None:
        """What the transcript names is enough. Anything else takes two signs, and no rival."""
        if named := next(filter(None, (turn.repository for turn in turns)), None):
            named = storable(named)[: limits.NAME_CHARACTERS]
            if Path(named).is_absolute():
                return self._in(Path(named), folder)
            # A clone that the journal never saw may since have left a starter kit's name.
            if all(named not in one.former for one in self._store.projects.checkouts().values()):
                return FormerCheckout(self._projects.called(named), folder)
        if not (near := self._near(folder)):
            return None
        signs = _Signs(folder, turns)
        fitting = [self._in(one, folder) for one in near if signs.point_to(one)]
        found = {one.project.name: one for one in fitting if one}
        return found.popitem()[1] if len(found) == 1 else None

    def _in(self, path: Path, root: Path) -> FormerCheckout | None:
        checkout = path.parent if path.name == ".git" else path
        project = self._projects.of_folder(checkout)
        return FormerCheckout(project, root, checkout) if project else None

    @cached_property
    def _ever_known(self) -> set[str]:
        """The top folder of every clone and worktree that the journal has seen."""
        return {top for one in self._store.projects.checkouts().values() for top in one.worktrees}

    @cached_property
    def _known(self) -> list[Path]:
        here = self._projects.repository
        records = self._store.projects.checkouts().items()
        known = [Path(key) for key, one in records if living(key, one)]
        return [
            one.parent
            for one in (*known, *([here.git_folder] if here else []))
            if one.name == ".git"
        ]

    def _near(self, folder: Path, around: Path | None = None) -> list[Path]:
        """The checkouts that the journal knows, and those beside the folder."""
        found = [*self._known, *([around] if around else [])]
        for parent in islice(filter(os.path.isdir, folder.parents), 2):
            found += self._checkouts_in(parent)
        return list(dict.fromkeys(found))


def _nanoseconds(birth: str) -> int:
    return int(birth.partition(":")[0] or 0)


def _never_held(repository: Repository, turns: list[Draft]) -> bool:
    """Whether the turns worked on files in the checkout, and it has never had any of them."""
    named = (name for turn in turns if turn.role == "tool" for name in turn.files)
    files = sorted({name for name in named if not Path(name).is_absolute()})[:_FILES_TRIED]
    if not files or any(os.path.lexists(repository.root / name) for name in files):
        return False
    return repository.lacks_history_of(files)


def _checkouts_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        inside = islice(folder.iterdir(), _NEIGHBOURS)
        return [one for one in inside if os.path.isdir(one / ".git")]  # noqa: PTH112 (never raises)
    return []


def _worktrees(checkout: Path) -> Iterator[Path]:
    """Git remembers one whose folder was deleted, until it is pruned."""
    git_folder = checkout / ".git"
    if os.path.isfile(git_folder) or os.path.isdir(git_folder / "worktrees"):  # noqa: PTH112, PTH113
        yield from (real_path(top) for top, _, _ in Repository.assumed(checkout).worktrees()[1:])


class _Signs:
    def __init__(self, folder: Path, turns: list[Draft]) -> None:
        self._folder = folder
        branches = {(turn.metadata or {}).get("branch") for turn in turns}
        self._branches = sorted(filter(None, branches.difference(_COMMON_BRANCHES)))
        self._commits = [
            commit
            for turn in turns
            if turn.role == "tool"
            for commit in _COMMITTED.findall(turn.content)
        ]
        # Every repository has a README at its top.
        self._files = {
            name
            for turn in turns
            for name in turn.files
            if "/" in name and not Path(name).is_absolute()
        }

    def point_to(self, checkout: Path) -> bool:
        name = re.compile(rf"{re.escape(checkout.name)}(?:[-_.].*)?")
        gone = [
            one.name for one in (self._folder, *self._folder.parents) if not os.path.lexists(one)
        ]
        is_named = any(map(name.fullmatch, gone)) or self._folder.parent.name == checkout.name
        is_worktree = any("worktree" in part.lower() for part in self._folder.parts[-4:])
        present = sum(os.path.lexists(checkout / one) for one in self._files)
        has_files = 2 * present > len(self._files)
        is_beside = self._folder.parent == checkout.parent
        if is_named and (is_worktree or has_files):
            return True
        if not (is_named or has_files or is_beside or is_worktree):
            return False
        repository = Repository.assumed(checkout)
        return any(map(repository.has_commit, self._commits[:3])) or bool(
            self._branches and repository.branch_names(remote_too=True) & {*self._branches[:3]}
        )
