"""Which project a folder or a name stands for, under all the names it has had."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.repository import Repository, normalise_remote
from backstory.errors import InvalidInput, StorageError
from backstory.store import Store
from backstory.store.projects import CheckoutRecord

ALL = "all"
# Remembering a checkout can wait for next time; a search cannot.
_WRITE_PATIENCE = 0.5


class Project(NamedTuple):
    # What new entries record.
    name: str
    # What a filter accepts, the name included.
    names: tuple[str, ...]


class Projects:
    def __init__(self, store: Store, folder: Path, *, has_checkout: bool = True) -> None:
        self._store = store
        self.folder = folder
        self._has_checkout = has_checkout
        self._of_folder: dict[Path, Project | None] = {}

    @cached_property
    def repository(self) -> Repository | None:
        return Repository.around(self.folder) if self._has_checkout else None

    @cached_property
    def current(self) -> Project | None:
        return self._identify(self.repository) if self.repository else None

    def chosen(self, given: str | None) -> Project | None:
        """The project that a `project` argument selects; None stands for all, or for none."""
        given = (given or "").strip()
        if not given:
            return self.current
        return None if given.lower() == ALL else self._named(given)

    def name_of(self, folder: Path) -> str | None:
        project = self.of_folder(folder)
        return project and project.name

    def of_folder(self, folder: Path) -> Project | None:
        """None outside a repository."""
        if folder not in self._of_folder:
            repository = Repository.around(folder)
            self._of_folder[folder] = self._identify(repository) if repository else None
        return self._of_folder[folder]

    def _named(self, given: str) -> Project:
        is_path = (
            Path(given).is_absolute() or given in (".", "..") or given.startswith(("./", "../"))
        )
        if self._has_checkout and is_path and (project := self.of_folder(self.folder / given)):
            return project
        name = normalise_remote(given) if "://" in given or "@" in given else None
        name = name or given
        known = self._store.projects.names()
        if name not in known:
            name = self._completed(name, known)
        if self.current and name in self.current.names:
            return self.current
        return Project(name, self._all_names([name]))

    def _completed(self, short: str, known: list[str]) -> str:
        """`tide` or `acme/tide` for `github.com/acme/tide`, if only one project fits."""
        known = [*known, *([self.current.name] if self.current else [])]
        fits = [name for name in known if f"/{name.lower()}".endswith(f"/{short.lower()}")]
        if not fits:
            return short
        longest = max(fits, key=len)
        if not set(fits) <= set(self._all_names([longest])):
            raise InvalidInput(
                f"project {short!r} could be any of {', '.join(sorted(set(fits)))}.",
                "Give the whole name.",
            )
        return longest

    def _identify(self, repository: Repository) -> Project:
        git_folder, remote = str(repository.git_folder), repository.remote
        seen = self._store.projects.checkout(git_folder)
        remembered = seen.root_commit if seen and seen.project == remote else None
        root = remembered or repository.root_commit
        name = remote or root or str(repository.root)
        names = [name, root or name, str(repository.root)]
        # The same folder with another root commit is a new repository, not a renamed one.
        renamed = seen is not None and seen.project != name and seen.root_commit in (None, root)
        if seen and renamed:
            names.append(seen.project)
        if root and not remote:
            names += self._store.projects.rooted_at(root)
        if seen != (name, root) and not self._store.db.read_only:
            self._remember(git_folder, CheckoutRecord(name, root), seen if renamed else None)
        return Project(name, self._all_names(names))

    def _remember(
        self, git_folder: str, now: CheckoutRecord, before: CheckoutRecord | None
    ) -> None:
        try:
            with self._store.db.writing(_WRITE_PATIENCE):
                self._store.projects.remember(git_folder, now)
                if before:
                    self._store.projects.join([before.project, now.project])
        except StorageError:
            return

    def _all_names(self, names: list[str]) -> tuple[str, ...]:
        family = {*names, *self._store.projects.aliases(names)}
        # Other tools name a repository `owner/name`, without its host.
        hosted = (name.partition("/") for name in family)
        return tuple(
            sorted(family | {path for host, _, path in hosted if "." in host and "/" in path})
        )
