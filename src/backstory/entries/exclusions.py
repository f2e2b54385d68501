"""The projects and folders that are kept out: by the journal's rules, and by marker files.

A question is answered with its reason, which is the rule or the marker's path, or else with None.
"""

# Plain strings, since pathlib would take longer than reading the transcripts that name the paths.
# ruff: noqa: PTH100, PTH111, PTH112, PTH113, PTH114, PTH117, PTH118, PTH120

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from backstory.checkout.paths import (
    folders_along,
    is_absolute,
    local_path,
    path_inside,
    path_name,
    real_path,
    same_path,
    slug_of,
)
from backstory.checkout.refs import normalise_remote
from backstory.checkout.repository import Repository, checkout_root
from backstory.errors import InvalidInput, NotFound
from backstory.model import Checkpoint, origin_of
from backstory.projects.lookup import ALL, Project, Projects
from backstory.projects.registry import Registry
from backstory.store import Store
from backstory.store.backups import EXCLUSIONS, exclusions_of

MARKER = ".nobackstory"
# The origin of the checkpoints that say what each reason has kept out.
_HELD_BACK = "held back"
# And of those that give the reason for each turn that was kept out, by its source id.
_HELD_TURNS = "held turns"
_DEEPEST = 100

State = dict[str, Any]


class _Folder(NamedTuple):
    # With its links followed.
    real: str
    # The top of the checkout that it is in.
    root: str | None
    # As given, as `real`, and as it is in the main checkout if this is a worktree.
    spellings: list[str]
    marker: str | None


def is_excluded(store: Store, projects: Projects, project: Project | None = None) -> bool:
    """Whether a project's history is kept out. By default, that of the folder being worked in."""
    exclusions, here = Exclusions(store), projects.chosen(None)
    if not project or project == here:
        return bool(exclusions.of_folder(projects.folder, here))
    folders = (project.name, *exclusions.clones_of(project.name, project.checkout))
    return any(exclusions.of_folder(Path(folder), project) for folder in folders)


class Exclusions:
    """Remembers what it finds on disk until `refresh`.

    A rule is a folder's path or a project's name. Its stored value has a line for each name of the
    project that it stands for, followed by a tab and a path if it covers only that subfolder.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._projects = Projects(store, Path())
        self._repository_at = cache(Repository.at)
        self.refresh()

    def refresh(self) -> None:
        self.rules = exclusions_of(self._store.db)
        noted = self._store.sources.checkpoints(_HELD_BACK)
        self._held_back = {key: state for key, state in noted.items() if state}
        reasons = (state["reason"] for state in self._held_back.values())
        # The folder of each marker that was seen, and each folder that a rule names.
        self._folders: dict[str, str] = {
            one: os.path.dirname(one) for one in reasons if one.endswith(MARKER)
        }
        self._folders |= {rule: rule for rule in self.rules if is_absolute(rule)}
        # Then only a marker that is on disk now can exclude anything.
        self.is_empty = not self.rules and not self._folders
        self._registry = cache(lambda: Registry(self._store))
        self.of_path = cache(self._of_path)
        self.of_file = cache(self._of_file)
        self.of_project = cache(self._of_project)
        self.clones_of = cache(self._clones_of)
        self._nearest = cache(self._find_nearest)
        self._folder = cache(self._look_at)
        self._holds = cache(self._still_holds)
        self._clone_with = cache(_clone_with)

    def of_folder(self, folder: Path, project: Project | None = None) -> str | None:
        by_name = project and self.of_project(project.name, project.checkout)
        return by_name or (self.of_path(str(folder)) if is_absolute(str(folder)) else None)

    def _of_file(
        self, file: str, roots: tuple[str, ...], project: str | None, checkout: str | None
    ) -> str | None:
        """Of a file as an entry names it: absolute, or from the top of any of these folders."""
        if is_absolute(file := os.path.expanduser(file)):
            return self.of_path(file)
        for root in roots:
            if reason := self.of_path(os.path.join(root, file)):
                return reason
        return self.of_project(project, checkout, file) if project else None

    def marker_over(self, folder: Path) -> str | None:
        """In the folder or above it. A main checkout's also covers its worktrees."""
        return self._of_place(os.path.abspath(folder), only_markers=True)

    def _of_project(self, name: str, checkout: str | None = None, file: str = "") -> str | None:
        """With `file`, a rule for a subfolder that holds it counts too."""
        if not self.rules:
            return None
        registry = self._registry()
        # A clone that has left an excluded project still has its history.
        former = (one.former for one in registry.checkouts.values() if one.id == checkout)
        names = {*registry.family(name), *next(former, ())}
        # With a slash before each, `shop` and `acme/shop` both fit `github.com/acme/shop`.
        called = (*names, *self.clones_of(name, checkout))
        endings = [f"/{one}".replace("\\", "/").lower() for one in called]
        for rule, value in self.rules.items():
            is_name = not is_absolute(rule)
            if rule in names or (is_name and any(e.endswith(f"/{rule.lower()}") for e in endings)):
                return rule
            for line in (value or "").split("\n"):
                project, _, folder = line.partition("\t")
                if project in names and (not folder or f"{file}/".startswith(f"{folder}/")):
                    return rule
        return None

    def _clones_of(self, name: str, checkout: str | None) -> tuple[str, ...]:
        """The top folder of that checkout or, if it is not known here, of each of the project's."""
        registry = self._registry()
        family, records = registry.family(name), registry.checkouts.items()
        own = [key for key, one in records if one.id == checkout]
        keys = own or [key for key, one in records if one.project in family]
        return tuple(os.path.dirname(key) for key in keys if key.endswith(".git"))

    def _of_path(self, path: str) -> str | None:
        """Of a file or folder, which may be gone. A relative path is taken for a mangled one."""
        if not os.path.isabs(path := os.path.normpath(local_path(path))):
            return self._of_slug(slug_of(path))
        if self.is_empty:
            return self._folder(self._nearest(_shallow(path))).marker
        return self._of_place(path) or self._of_repository(path)

    def _of_place(self, path: str, *, only_markers: bool = False) -> str | None:
        nearest = self._nearest(_shallow(path))
        folder = self._folder(nearest)
        rest = path[len(nearest.rstrip(os.sep)) :]
        spellings = [one.rstrip(os.sep) + rest for one in folder.spellings]
        for reason, top in self._folders.items():
            is_inside = any(path_inside(one, top) is not None for one in spellings)
            if is_inside and (reason != top or not only_markers) and self._holds(reason):
                return reason
        return folder.marker

    def _of_repository(self, path: str) -> str | None:
        nearest = self._nearest(_shallow(path))
        if not self.rules or not (root := (folder := self._folder(nearest)).root):
            return None
        file = path_inside(folder.real + path[len(nearest) :], root) or ""
        reasons = (self.of_project(*project, file) for project in self._projects_at(root))
        reason = next(filter(None, reasons), None)
        # A repository of dotfiles does not stand for the work that lies under it.
        return reason if reason and self._projects.root_of(Path(folder.real)) else None

    def _of_slug(self, slug: str) -> str | None:
        for reason, top in self._folders.items():
            if f"{slug}-".lower().startswith(f"{slug_of(top)}-".lower()) and self._holds(reason):
                return reason
        return next(filter(None, (self.of_path(one) for one, _ in folders_along(slug))), None)

    def _find_nearest(self, path: str) -> str:
        """The path if it is a folder or a link, or else the nearest one above it."""
        parent = os.path.dirname(path)
        if parent != path and (above := self._nearest(parent)) != parent:
            return above
        return path if os.path.isdir(path) or os.path.islink(path) else parent

    def _look_at(self, path: str) -> _Folder:
        real = str(real_path(path))
        found = checkout_root(Path(real))
        root, spellings = str(found) if found else None, [path, real]
        is_linked = found and os.path.isfile(found / ".git")
        if found and is_linked and (repository := self._repository_at(found)):
            spellings.append(str(repository.git_folder.parent / Path(real).relative_to(found)))
        spellings = [*dict.fromkeys(spellings)]
        above = (up for one in map(Path, spellings) for up in (one, *one.parents))
        marker = next(filter(os.path.lexists, (os.path.join(up, MARKER) for up in above)), None)
        return _Folder(real, root, spellings, marker)

    def _projects_at(self, root: str) -> list[tuple[str, str | None]]:
        """The name and checkout that the journal has for a repository, and its remote."""
        if not (repository := self._repository_at(Path(root))):
            return []
        record = self._registry().checkouts.get(path_name(repository.git_folder))
        known = [(record.project, record.id or None)] if record else []
        return [*known, (repository.remote, None)] if repository.remote else known

    def _still_holds(self, reason: str) -> bool:
        """A marker holds until a person removes it. Going with its folder or branch is not that."""
        if not reason.endswith(MARKER):
            return reason in self.rules
        folder = Path(reason).parent
        if os.path.lexists(reason) or not os.path.isdir(folder):
            return True
        with suppress(InvalidInput):
            if not (repository := Repository.around(folder)):
                return False
            refs, path = repository.refs(), repository.relative(reason)
            default = next((refs.local[one] for one in refs.defaults if one in refs.local), None)
            is_on_default = bool(default and repository.has_file(default, path))
            return is_on_default and not repository.has_file("HEAD", path)
        return False

    def note_held_back(self, reason: str, origin: str = "", names: Iterable[str] = ()) -> None:
        """Record the checkpoints that passed over something, for `reopen`. Also keeps a marker."""
        key = origin_of("reason", reason)
        before = self._held_back.get(key, {})
        sources = dict(before.get("sources", {}))
        if names:
            sources[origin] = sorted({*sources.get(origin, ()), *names})
        clone = before["clone"] if before else _clone_with(reason)
        if (state := {"reason": reason, "clone": clone, "sources": sources}) != before:
            self._held_back[key] = state
            with self._store.writing():
                self._store.sources.save_checkpoint(_HELD_BACK, Checkpoint(key, state))

    def note_turns(self, reasons: Mapping[str, str]) -> None:
        """Record the ids of turns that were kept out: a fork may repeat them in another folder."""
        for reason in set(reasons.values()):
            self.note_held_back(reason)
        noted = (Checkpoint(key, {"why": origin_of("reason", why)}) for key, why in reasons.items())
        self._store.sources.save_checkpoint(_HELD_TURNS, *noted)

    def of_turns(self, source_ids: Sequence[str]) -> dict[str, str]:
        """The reason for each of these that was kept out before, if that still holds."""
        if not self._held_back or not source_ids:
            return {}
        noted = self._store.sources.checkpoints(_HELD_TURNS, source_ids).items()
        states = ((key, self._held_back.get(one["why"])) for key, one in noted)
        return {key: one["reason"] for key, one in states if one and not self._is_lifted(one)}

    def _is_lifted(self, noted: State) -> bool:
        """A marker is not lifted by another repository taking its place."""
        reason = noted["reason"]
        return not self._holds(reason) and noted["clone"] in ("", self._clone_with(reason))

    def reopen(self, origin: str, rewound: Callable[[State], State]) -> None:
        """Have a source read again whatever a reason that has been lifted kept out."""
        sources = self._store.sources
        for key, state in self._held_back.items():
            is_due = origin in state["sources"] or not state["sources"]
            if is_due and self._is_lifted(state):
                names = state["sources"].pop(origin, ())
                with self._store.writing():
                    stored = sources.checkpoints(origin)
                    for name in stored.keys() & names:
                        sources.save_checkpoint(origin, Checkpoint(name, rewound(stored[name])))
                    left = state if state["sources"] else {}
                    sources.save_checkpoint(_HELD_BACK, Checkpoint(key, left))


def exclude(store: Store, projects: Projects, given: str) -> list[str]:
    """Add a rule for a folder, or for a project's name or URL. Returns all the rules."""
    rule = _rule_for(projects, given)
    if not os.path.isabs(rule):
        return exclude_project(store, rule)
    # A folder in a checkout stands for that folder in every clone, on every machine.
    repository, project = projects.repository_around(Path(rule)), projects.of_folder(Path(rule))
    if not repository or not project:
        return _add(store, rule, [])
    folder = path_inside(rule, str(repository.root))
    names = Registry(store).family(project.name)
    return _add(store, rule, [f"{name}\t{folder}" if folder else name for name in names])


def exclude_project(store: Store, name: str) -> list[str]:
    """Under every name that it has now, so that undoing a rename or a merge lets nothing in."""
    return _add(store, name, Registry(store).family(name))


def include(store: Store, projects: Projects, given: str) -> None:
    """Lift a rule."""
    with store.writing():
        rules = exclusions_of(store.db)
        rule = given if given in rules else _rule_for(projects, given)
        if rule not in rules and is_absolute(rule):
            rule = next((one for one in rules if same_path(one, rule)), rule)
        if rule not in rules:
            raise NotFound(
                f"{given!r} is not excluded.", "`backstory ingest exclude` lists what is."
            )
        del rules[rule]
        _save(store, rules)


def _rule_for(projects: Projects, given: str) -> str:
    given = given.strip()
    if given.lower() in ("", ALL):
        raise InvalidInput("project must name one project.", "Give its folder, URL or name.")
    path = real_path(os.path.expanduser(given), projects.folder)
    if is_absolute(given) or given.startswith((".", "~")) or path.is_dir():
        return str(path)
    return normalise_remote(given) or given.rstrip("/")


def _add(store: Store, rule: str, lines: Iterable[str]) -> list[str]:
    with store.writing():
        rules = exclusions_of(store.db)
        lines = {*lines, *(rules.get(rule) or "").split("\n")} - {"", rule}
        return _save(store, rules | {rule: "\n".join(sorted(lines)) or None})


def _save(store: Store, rules: Mapping[str, str | None]) -> list[str]:
    store.metadata.set(EXCLUSIONS, json.dumps(rules))
    return sorted(rules)


def _clone_with(reason: str) -> str:
    """What tells the clone that a marker is in from a later one in the same place."""
    repository = Repository.around(Path(reason).parent) if reason.endswith(MARKER) else None
    return repository.birth.partition(":")[0] if repository else ""


def _shallow(path: str) -> str:
    """Folders are looked up by recursion, and a transcript may name any depth."""
    return os.sep.join(path.split(os.sep, _DEEPEST)[:_DEEPEST])
