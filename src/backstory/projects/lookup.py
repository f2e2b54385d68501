"""Which project a folder or a name stands for, under all the names it has had."""

import copy
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar, cast

from backstory.checkout.paths import (
    as_on_disk,
    is_absolute,
    local_path,
    path_name,
    real_path,
    same_path,
)
from backstory.checkout.refs import normalise_remote
from backstory.checkout.repository import (
    Repository,
    checkout_root,
    why_unreadable,
)
from backstory.checkout.stamps import settings_stamp
from backstory.errors import InvalidInput, StorageError
from backstory.model import Reply
from backstory.projects.identity import CheckoutTracker
from backstory.projects.registry import Registry
from backstory.store import Store

T = TypeVar("T")

ALL = "all"
# Remembering a checkout can wait for next time; a search cannot.
_WRITE_TIMEOUT = 0.5
# No .gitignore names this, so only a rule for everything fits it.
_UNLISTED = "unlisted0folder/unlisted0file"
_RELATIVE = re.compile(r"\.\.?(?:[/\\]|$)")
_ROOT_COMMIT = re.compile(r"[0-9a-f]{40,64}(\+[0-9a-f]+)?")


class Project(NamedTuple):
    # What new entries record.
    name: str
    # What a filter accepts, the name included.
    names: tuple[str, ...]
    # The clone that it was reached through. Entries record it, to go along if that clone leaves.
    checkout: str | None = None
    # The projects which that clone has left.
    former: tuple[str, ...] = ()


class Projects:
    def __init__(
        self,
        store: Store,
        folder: Path,
        *,
        has_checkout: bool = True,
        folder_is_project: bool = False,
    ) -> None:
        """With `folder_is_project`, a folder without git is a project, and does not see all."""
        self._store = store
        self.folder = folder
        self._has_checkout = has_checkout
        self._folder_is_project = folder_is_project
        self._opened: dict[Path, tuple[str, Repository]] = {}
        self._ignores_all = cache(_ignores_all)
        self._spellings: dict[str, None] = {}
        self._seen: dict[tuple[str, Path], Any] | None = None

    @property
    def repository(self) -> Repository | None:
        return self.repository_around(self.folder) if self._has_checkout else None

    @property
    def current(self) -> Project | None:
        """The project of the journal's repository, as it is now."""
        return self.of_folder(self.folder) if self._has_checkout else None

    def chosen(self, given: str | None) -> Project | None:
        """The project that a `project` argument selects; None stands for all, or for none."""
        given = (given or "").strip()
        if not given:
            return self.current or self._without_git()
        return None if given.lower() == ALL else self._named(given)

    def remembering(self) -> "Projects":
        """A copy that gives the same answer about a folder each time."""
        view = copy.copy(self)
        view._seen = {} if self._seen is None else self._seen
        return view

    def own_names(self) -> tuple[str, ...]:
        """Those of the project that a search from here covers, if it covers just one."""
        project = self.chosen(None)
        return project.names if project else ()

    def name_of(self, folder: Path) -> str | None:
        project = self.of_folder(folder)
        return project and project.name

    def of_folder(self, folder: Path) -> Project | None:
        """None outside a repository."""
        if repository := self.repository_around(folder):
            return self._once("project", folder, lambda: self._identify(repository))
        return None

    def called(self, name: str) -> Project:
        """The project with exactly this name or, for a folder's path, with any spelling of it."""
        registry = Registry(self._store)
        names = self._spellings_of(name, registry) if is_absolute(name) else [name]
        return Project(registry.filed_as(names[0]), _with_short_names(registry.family(*names)))

    def _spellings_of(self, folder: str, registry: Registry) -> list[str]:
        """The first is for new entries. A folder that is not on disk keeps the one first seen."""
        is_there = os.path.lexists(local := local_path(folder))
        local = str(as_on_disk(Path(local))) if is_there else local
        known = (*registry.aliases, *self._store.projects.names(), *self._spellings)
        alike = [name for name in known if is_absolute(name) and same_path(name, local)]
        usual = (name for name in alike if name == local_path(name))
        first = local if local in alike or is_there else next(usual, local)
        self._spellings[first] = None
        return [first, *alike]

    def label(self, name: str) -> str:
        """A short name to show to people: for a root commit, its folder's."""
        shown = labels(Registry(self._store))
        return PurePath(shown[name]).name if name in shown else name

    def warning(self) -> str | None:
        """Why the repository around the journal's folder was not recognised, if there is one."""
        root = checkout_root(self.folder) if self._has_checkout and not self.repository else None
        if not root or not (reason := why_unreadable(root)):
            return None
        return f"The project is named by its folder, not by its repository. {reason}"

    def with_warning(self, reply: Reply) -> Reply:
        """For a reply about this project, which would otherwise seem to have nothing."""
        return {"warning": warning} | reply if (warning := self.warning()) else reply

    def refreshed(self) -> Registry:
        """What is known of every project, after a look at each checkout."""
        registry = Registry(self._store)
        identity = CheckoutTracker(registry, self._repository_at)
        if repository := self.repository:
            identity.of(repository)
        identity.refresh_all()
        self._save(registry)
        return registry

    def _without_git(self) -> Project | None:
        if not self._has_checkout:
            return None
        folder = real_path(self.folder)
        if self.warning():
            return self.called(path_name(checkout_root(folder) or folder))
        # Editors start servers in these, whatever is being worked on.
        is_anywhere = folder in (Path(folder.anchor), real_path(Path.home()))
        if self._folder_is_project and not is_anywhere:
            return self.called(path_name(folder))
        return None

    def repository_around(self, folder: Path) -> Repository | None:
        """The repository whose work is done in the folder, which must exist."""

        def look() -> Repository | None:
            is_there = os.path.isdir(local_path(str(folder)))  # noqa: PTH112 (never raises)
            root = self.root_of(real_path(folder)) if is_there else None
            return self._repository_at(root) if root else None

        return self._once("repository", folder, look)

    def root_of(self, folder: Path) -> Path | None:
        """The top of the checkout that a folder is part of. The folder itself may be gone.

        A repository of dotfiles lies above unrelated work. So one that holds the home folder, or
        ignores all that it does not list, has only the folders that have files of its own.
        """
        root = checkout_root(folder)
        if not root or root == folder:
            return root
        if real_path(Path.home()).is_relative_to(root):
            listed = ["--cached"]
        elif self._ignores_all(root):
            listed = ["--cached", "--others", "--exclude-standard"]
        else:
            return root
        inside = folder.relative_to(root).as_posix()
        with suppress(InvalidInput):
            return root if Repository.assumed(root).files(*listed, under=[inside]) else None
        return None

    def _once(self, question: str, folder: Path, answer: Callable[[], T]) -> T:
        if self._seen is None:
            return answer()
        if (question, folder) not in self._seen:
            self._seen[question, folder] = answer()
        return cast(T, self._seen[question, folder])

    def _repository_at(self, path: Path) -> Repository | None:
        """Git is asked again only once the repository's settings have changed."""
        stamp, repository = self._opened.get(path, ("", None))
        if not repository or stamp != _stamp(repository):
            if not (repository := Repository.at(path)):
                return None
            self._opened[path] = _stamp(repository), repository
        return repository

    def _named(self, given: str) -> Project:
        is_path = is_absolute(given) or bool(_RELATIVE.match(given))
        known = self._store.projects.names()
        if self._has_checkout and is_path:
            real = real_path(given, self.folder)
            if real.is_absolute() and (project := self.of_folder(real)):
                return project
            if given not in known and (path_name(real) in known or not is_absolute(given)):
                given = path_name(real)
        is_url = not is_path and ("://" in given or "@" in given)
        name, here = (is_url and normalise_remote(given)) or given, self.chosen(None)
        if name not in known and not is_path:
            name = self._completed(name, [*known, *([here.name] if here else [])])
        return here if here and name in here.names else self.called(name)

    def _completed(self, short: str, known: list[str]) -> str:
        """`tide` or `acme/tide` for `github.com/acme/tide`, if only one project fits."""
        registry = Registry(self._store)
        shown = labels(registry)
        fits = [
            name
            for name in {*known, *registry.aliases}
            if any(
                f"/{spelling.lower()}".replace("\\", "/").endswith(f"/{short.lower()}")
                for spelling in (name, shown.get(name, name))
            )
        ]
        if not fits or short in fits:
            return short
        longest = max(sorted(fits), key=len)
        if not set(fits) <= set(_with_short_names(registry.family(longest))):
            choices = ", ".join(sorted({shown.get(name, name) for name in fits}))
            raise InvalidInput(
                f"project {short!r} could be any of {choices}.", "Give the whole name."
            )
        return longest

    def _identify(self, repository: Repository) -> Project:
        registry = Registry(self._store)
        record = CheckoutTracker(registry, self._repository_at).of(repository)
        self._save(registry)
        names = set(registry.family(record.project))
        for move in registry.moves:
            # Until a move is saved, its entries are still among those that they are to leave.
            if move.target not in registry.family(record.project):
                names -= move.sources
        folder = path_name(repository.root)
        if all(one.project != folder for one in registry.checkouts.values()):
            # Other tools, and sessions from before `git init`, name a project by its folder.
            names |= set() if folder in registry.aliases else {folder}
        # With no name at all, a filter would let every project through.
        accepted = _with_short_names(names or [record.id])
        return Project(registry.filed_as(record.project), accepted, record.id, record.former)

    def _save(self, registry: Registry) -> None:
        if registry.has_changes and not self._store.db.read_only:
            with suppress(StorageError), self._store.db.writing(_WRITE_TIMEOUT):
                if registry.is_current():
                    registry.save()


def labels(registry: Registry) -> dict[str, str]:
    """For each project that is named by a root commit, the folder that it is in."""
    found: dict[str, str] = {}
    # A checkout that is no clone, and has not been replaced, names it best.
    ranked = sorted(registry.checkouts.items(), key=lambda one: ("\n" in one[0], one[1].origin))
    for git_folder, record in ranked:
        path = PurePath(git_folder.partition("\n")[0])
        if _ROOT_COMMIT.fullmatch(record.project) and record.project not in found:
            label = str(path.parent if path.name == ".git" else path)
            is_taken = label in found.values()
            found[record.project] = f"{label} ({record.project[-6:]})" if is_taken else label
    return found


def _ignores_all(root: Path) -> bool:
    return Repository.assumed(root).is_ignored(_UNLISTED)


def _stamp(repository: Repository) -> str:
    return f"{settings_stamp(repository.git_folder)} {os.path.lexists(repository.root / '.git')}"


def _with_short_names(names: Iterable[str]) -> tuple[str, ...]:
    """Other tools name a repository `owner/name`, without its host."""
    family = set(names)
    hosted = (name.partition("/") for name in family)
    return tuple(sorted(family | {path for host, _, path in hosted if "." in host and "/" in path}))
