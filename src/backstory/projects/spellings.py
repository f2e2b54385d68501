"""Making one project of a folder that was stored under several spellings of its path."""

import os
from pathlib import Path

from backstory.checkout.paths import is_absolute, local_path, path_name, real_path, same_path
from backstory.projects.identity import living
from backstory.projects.lookup import Projects
from backstory.projects.registry import Move, Registry
from backstory.store import Store


def plan_joins(store: Store, projects: Projects) -> Registry:
    """A registry with the moves that are called for, not yet saved."""
    names = [name for name in store.projects.names() if is_absolute(name)]
    usual = {name: _usual_spelling(name, names) for name in names}
    # Before the registry is read, since a look at a checkout may record it.
    targets = {
        name: _project_in(folder, store, projects)
        for name, folder in usual.items()
        if folder != name
    }
    registry = Registry(store)
    _join_checkouts(registry)
    for name, target in targets.items():
        # A person's own move stands.
        if name not in registry.aliases:
            registry.moves.append(Move(frozenset([name]), registry.filed_as(target)))
    return registry


def _usual_spelling(name: str, names: list[str]) -> str:
    local = local_path(name)
    if os.path.lexists(local) and same_path(real := path_name(real_path(local)), local):
        return real
    return min(local_path(other) for other in names if same_path(other, name))


def _project_in(folder: str, store: Store, projects: Projects) -> str:
    """The repository's, unless the folder is known to have held another."""
    if not (repository := projects.repository_around(Path(folder))):
        return folder
    name, replaced = projects.name_of(Path(folder)), f"{path_name(repository.git_folder)}\n"
    is_doubtful = any(key.startswith(replaced) for key in store.projects.checkouts())
    return folder if is_doubtful or not name else name


def _join_checkouts(registry: Registry) -> None:
    """One clone that was recorded twice was taken for a copy of itself."""
    for key, record in list(registry.checkouts.items()):
        usual = _usual_spelling(key, [key]) if is_absolute(key) else key
        if usual == key or not living(usual, record):
            continue
        kept = registry.checkouts.setdefault(usual, registry.checkouts.pop(key))
        if record.project not in registry.family(kept.project) and kept.origin == record.origin:
            registry.join(record.project, kept.project)
            target = registry.filed_as(kept.project)
            registry.moves.append(Move(frozenset([record.project]), target))
