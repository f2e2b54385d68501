"""Which project a checkout belongs to, as it is moved, copied and pointed at other remotes.

A wrong join leaks and a wrong split only hides, so every doubt is settled for keeping apart.
Nothing on this machine tells a renamed remote from a starter kit's clone that got its own, so the
two names are joined only for as long as no other checkout has a claim to the old one.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from backstory.checkout.paths import path_name
from backstory.checkout.repository import Repository
from backstory.checkout.stamps import birth_of, settings_stamp
from backstory.model import origin_of
from backstory.projects.registry import Move, Registry
from backstory.store.projects import CheckoutRecord

_REMEMBERED_WORKTREES = 200
_LOCAL_CLONE_DEPTH = 4


def living(git_folder: str, record: CheckoutRecord) -> bool:
    """Whether the recorded clone is still in its place."""
    is_there = bool(settings_stamp(git_folder))
    return is_there and (not record.birth or _same_time(birth_of(git_folder), record.birth))


@lru_cache(maxsize=1_024)
def _is_local(origin: str) -> bool:
    return Path(origin).is_absolute()


def _same_time(birth: str, other: str) -> bool:
    # The rest of a stamp also changes with the file's owner or permissions.
    return birth.partition(":")[0] == other.partition(":")[0]


class CheckoutTracker:
    """Brings a registry up to date with checkouts as they are now."""

    def __init__(self, registry: Registry, open_at: Callable[[Path], Repository | None]) -> None:
        self._registry = registry
        self._records = registry.checkouts
        self._open_at = open_at

    def of(self, repository: Repository) -> CheckoutRecord:
        record = self._see(repository, ())
        # Another clone may have left this project, or come to it, since it was last used.
        family = self._registry.family(record.project, *record.former)
        for git_folder, other in list(self._records.items()):
            is_kin = other.project in family or other.root_commit == (record.root_commit or "")
            if other.id != record.id and (is_kin or (other.id and not _is_local(other.origin))):
                self._refresh(git_folder)
        return self._records[path_name(repository.git_folder)]

    def refresh_all(self) -> None:
        for git_folder in list(self._records):
            self._refresh(git_folder)

    def _refresh(self, git_folder: str) -> None:
        record = self._records.get(git_folder)
        if not record:
            return
        if record.settings == settings_stamp(git_folder) and not _is_local(record.origin):
            return
        if living(git_folder, record) and (repository := self._open_at(Path(git_folder))):
            self._see(repository, ())

    def _see(self, repository: Repository, clones: tuple[CheckoutRecord, ...]) -> CheckoutRecord:
        """`clones` are the checkouts that led here by naming this one as their origin."""
        key, origin = path_name(repository.git_folder), repository.remotes.get("origin", "")
        seen, replaced = self._recorded(repository, origin)
        if seen and not origin and (seen.origin or seen.project) in repository.remotes.values():
            # Only the remote's nickname has changed.
            origin = seen.origin or seen.project
        is_as_before = bool(seen and origin in (seen.origin, seen.project))
        root = (seen.root_commit if seen and is_as_before else None) or repository.root_commit
        was = seen or CheckoutRecord("", None)
        worktrees = dict.fromkeys((*was.worktrees, path_name(repository.root)))
        now = CheckoutRecord(
            was.project,
            root or (clones[-1].root_commit if clones else None),
            was.id or origin_of("clone", f"{key}\n{repository.birth or root}"),
            repository.birth,
            origin,
            settings_stamp(repository.git_folder),
            was.former,
            tuple(worktrees)[-_REMEMBERED_WORKTREES:],
        )
        now = now._replace(project=self._name(repository, now, seen or replaced, clones))
        if seen and now.project != seen.project:
            now = self._leave(repository, seen, now)
        elif not seen:
            self._arrive(now)
            self._take_over_folder(repository, now)
        self._records[key] = now
        return now

    def _recorded(
        self, repository: Repository, origin: str
    ) -> tuple[CheckoutRecord | None, CheckoutRecord | None]:
        """This clone's record; or else that of one with the same history, which it replaced."""
        key = path_name(repository.git_folder)
        birth, settings = repository.birth, settings_stamp(repository.git_folder)
        here = self._records.get(key)
        if here and _is_same_clone(repository, here, origin):
            return here, None
        if here:
            # Its claim to its project's name stays.
            self._records[f"{key}\n{here.id or here.project}"] = self._records.pop(key)
        for git_folder, other in self._records.items():
            # With no birth on record, the stamp of its settings tells a clone that has moved.
            stamp, now = (birth_of, birth) if other.birth else (settings_stamp, settings)
            if now and (other.birth or other.settings) == now != stamp(git_folder):
                return self._records.pop(git_folder), None
        return None, here if here and here.root_commit == repository.root_commit else None

    def _name(
        self,
        repository: Repository,
        now: CheckoutRecord,
        before: CheckoutRecord | None,
        clones: tuple[CheckoutRecord, ...],
    ) -> str:
        if now.origin and not _is_local(now.origin):
            return now.origin
        if now.origin and (name := self._name_of_origin(repository, now, clones)):
            return name
        if before and (before.root_commit or not now.root_commit):
            had_no_remote = before.project == (before.root_commit or path_name(repository.root))
            if before.origin == now.origin if before.id else had_no_remote:
                return before.project
        # Copies of one starter kit have the same root commit, so only the first is named for it.
        name = now.root_commit or path_name(repository.root)
        ours = {now.id, *(clone.id for clone in clones)}
        is_taken = any(
            name in self._registry.family(other.project, *other.former)
            and other.id not in ours
            and (other.id or (key != path_name(repository.git_folder) and living(key, other)))
            for key, other in self._records.items()
        )
        return f"{name}+{now.id[-6:]}" if is_taken else name

    def _name_of_origin(
        self, repository: Repository, now: CheckoutRecord, clones: tuple[CheckoutRecord, ...]
    ) -> str | None:
        """A clone of a local folder is of that folder's project."""
        source = self._open_at(Path(now.origin)) if len(clones) < _LOCAL_CLONE_DEPTH else None
        if not source or source.git_folder == repository.git_folder:
            return None
        if (key := path_name(repository.git_folder)) in self._records:
            self._records[key] = self._records[key]._replace(id=now.id, birth=now.birth)
        record = self._see(source, (*clones, now))
        # Another repository may have taken the origin's place.
        is_related = (
            now.root_commit in (None, record.root_commit)
            or repository.is_shallow
            or source.root_commit in (None, now.root_commit)
        )
        return record.project if is_related else None

    def _leave(
        self, repository: Repository, seen: CheckoutRecord, now: CheckoutRecord
    ) -> CheckoutRecord:
        registry = self._registry
        left = now._replace(former=tuple(dict.fromkeys((*now.former, seen.project))))
        key, old = path_name(repository.git_folder), registry.family(seen.project)
        others = [one for git_folder, one in self._records.items() if git_folder != key]
        if now.project in old:
            # Back at an earlier name, it parts from the checkouts that it has met since.
            held = {one.project for one in others} & old
            if held and now.project not in held and not any(map(self._was_chosen, old)):
                registry.detach([now.project])
                registry.moves.append(Move(old, now.project, lambda _, one: one == now.id))
                registry.moves.append(
                    Move(old, min(held), lambda _, one: one not in (now.id, None))
                )
            return left
        self._arrive(now)
        if not _continues(repository, seen.root_commit, now.root_commit):
            return now._replace(id=origin_of("clone", f"{now.id}\n{now.project}"), former=())
        new = registry.family(now.project)
        is_contested = any(
            other.project not in new and not old.isdisjoint((other.project, *other.former))
            for other in others
        )
        target = registry.filed_as(now.project)
        if is_contested:
            registry.moves.append(Move(old, target, lambda _, checkout: checkout == now.id))
        else:
            registry.join(seen.project, now.project)
            if any(other.project in new for other in others):
                # Marked as this checkout's, so that they go along if it leaves again.
                registry.moves.append(Move(old, target, checkout=now.id))
        return left

    def _arrive(self, now: CheckoutRecord) -> None:
        """A checkout that comes to a name which a project has left does not get its entries."""
        registry, name = self._registry, now.project
        family = registry.family(name)
        held = [one.project for one in self._records.values() if one.project in family]
        if len(family) == 1 or name in held:
            return
        is_left = any(name in one.former for one in self._records.values())
        if self._was_chosen(name) and not is_left:
            return
        heir = held[0] if held else registry.store.projects.last_written(sorted(family)) or name
        if heir != name:
            registry.detach([name])
            target = registry.filed_as(heir)
            registry.moves.append(Move(family, target, lambda _, checkout: checkout != now.id))

    def _was_chosen(self, name: str) -> bool:
        """Whether a person moved a project from this name or to it."""
        aliases = self._registry.aliases.items()
        return any(one.moved_to and name in (other, one.moved_to) for other, one in aliases)

    def _take_over_folder(self, repository: Repository, now: CheckoutRecord) -> None:
        """What was written in a folder before `git init` goes with it to other clones."""
        folder, registry = path_name(repository.root), self._registry
        is_free = all(one.project != folder for one in self._records.values())
        if folder == now.project or not is_free or folder in registry.aliases:
            return
        if not repository.cloned_from and registry.store.projects.last_written([folder]):
            target = registry.filed_as(now.project)
            registry.moves.append(Move(frozenset([folder]), target, checkout=now.id))


def _is_same_clone(repository: Repository, record: CheckoutRecord, origin: str) -> bool:
    if record.birth and repository.birth:
        is_alike = _same_time(record.birth, repository.birth) and origin == record.origin
        return is_alike or record.birth == repository.birth
    if origin == record.project:
        return True
    is_new_clone = bool(origin) and origin == repository.cloned_from != record.origin
    # Format 1 may have spelled the same remote in another way.
    is_respelled = origin.rpartition("/")[2] == record.project.rpartition("/")[2]
    if is_new_clone and not is_respelled and not _is_local(origin):
        return False
    return _continues(repository, record.root_commit, repository.root_commit)


def _continues(repository: Repository, old_root: str | None, root: str | None) -> bool:
    """Whether the history is the old one or was rewritten here, and is not another's."""
    if not old_root or old_root == root:
        return True
    return repository.has_on_a_branch(old_root) or (
        repository.has_commit(old_root) and (not root or repository.made(root))
    )
