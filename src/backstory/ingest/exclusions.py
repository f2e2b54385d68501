"""Projects whose history is never read. The journal remembers them, so hooks respect them too."""

import json
import os
from pathlib import Path

from backstory import settings
from backstory.checkout.remotes import normalise_remote
from backstory.checkout.repository import Repository, checkout_root
from backstory.context import Context
from backstory.errors import InvalidInput, NotFound, PermissionDenied
from backstory.model import Reply
from backstory.parameters import storable
from backstory.projects.lookup import ALL, Project

OPT_OUT_FILE = ".nobackstory"
_KEY = "excluded_projects"


def opt_out_file(folder: Path) -> Path | None:
    """In the folder or above it. The main checkout's also covers worktrees on other branches."""
    if not folder.is_absolute():
        return None
    folders = [folder, *folder.parents]
    root = checkout_root(folder)
    is_linked = root and os.path.isfile(root / ".git")  # noqa: PTH113 (never raises)
    if root and is_linked and (repository := Repository.at(root)):
        folders += repository.git_folder.parents
    return next(filter(os.path.lexists, (one / OPT_OUT_FILE for one in folders)), None)


class Exclusions:
    def __init__(self, context: Context) -> None:
        self._store = context.personal.store
        self._projects = context.projects
        self._rules = self._load()

    @property
    def names(self) -> list[str]:
        return sorted(self._rules)

    def reload(self) -> bool:
        """Whether they have changed."""
        before, self._rules = self._rules, self._load()
        return self._rules != before

    def cover(self, folder: Path, project: Project | None) -> bool:
        if opt_out_file(folder):
            return True
        # A clone that has left an excluded project still has its history.
        names = (*project.names, *project.former) if project else ()
        # With a slash before each, `shop` and `acme/shop` both fit `github.com/acme/shop`.
        known = [f"/{name}".replace("\\", "/").lower() for name in names]
        for rule, name in self._rules.items():
            if Path(rule).is_absolute():
                if folder.is_relative_to(rule) or name in names:
                    return True
            elif any(one.endswith(f"/{rule.lower()}") for one in known):
                return True
        return False

    def add(self, given: str) -> Reply:
        rule = self._rule_for(given)
        # A checkout stands for its project, so that other clones and worktrees are covered.
        is_checkout = Path(rule).is_absolute() and Path(rule, ".git").exists()
        name = self._projects.name_of(Path(rule)) if is_checkout else None
        with self._store.writing():
            self._save(self._load() | {rule: name})
        return self.reply()

    def remove(self, given: str) -> Reply:
        with self._store.writing():
            rules = self._load()
            rule = given if given in rules else self._rule_for(given)
            if rule not in rules:
                raise NotFound(
                    f"{given!r} is not excluded.", "`backstory ingest exclude` lists what is."
                )
            del rules[rule]
            self._save(rules)
        return self.reply()

    def reply(self) -> Reply:
        reply: Reply = {"success": True, "excluded": list(map(storable, self.names))}
        if file := opt_out_file(self._projects.folder):
            reply["hint"] = storable(f"{file} keeps this folder out too.")
        return reply

    def _rule_for(self, given: str) -> str:
        """An absolute path, or a project's name."""
        given = given.strip()
        if given.lower() in ("", ALL):
            raise InvalidInput("project must name one project.", "Give its folder, URL or name.")
        path = self._projects.folder / os.path.expanduser(given)  # noqa: PTH111 (never raises)
        if Path(given).is_absolute() or given.startswith((".", "~")) or path.is_dir():
            return str(path.resolve())
        return normalise_remote(given) or given.rstrip("/")

    def _load(self) -> dict[str, str | None]:
        return dict(json.loads(self._store.metadata.get(_KEY) or "{}"))

    def _save(self, rules: dict[str, str | None]) -> None:
        self._store.metadata.set(_KEY, json.dumps(rules))
        self._rules = rules


def require_on_the_record(context: Context, project: Project | None) -> None:
    """An agent would otherwise store as a note what its transcript may not."""
    if context.serves_team:
        return
    if settings.is_off_the_record():
        raise PermissionDenied(
            f"Nothing was stored: {settings.OFF_THE_RECORD} keeps this session off the record.",
            "Carry on without it. To store notes, start a session without that variable.",
        )
    projects = context.projects
    if (file := opt_out_file(projects.folder)) and project == projects.chosen(None):
        raise PermissionDenied(
            f"Nothing was stored: {file} keeps this folder out of Backstory.",
            f"Carry on without it. Only the repository's owners should remove {OPT_OUT_FILE}.",
        )
