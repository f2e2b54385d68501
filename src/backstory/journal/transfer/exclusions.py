"""Projects whose history is never read. The journal remembers them, so hooks respect them too."""

import json
import os
from pathlib import Path

from backstory.checkout.repository import normalise_remote
from backstory.errors import InvalidInput, NotFound
from backstory.journal.core.context import Context
from backstory.journal.core.projects import ALL, Project
from backstory.model import Reply

_KEY = "excluded_projects"


class Exclusions:
    def __init__(self, context: Context) -> None:
        self._store = context.personal.store
        self._projects = context.projects
        self._rules = self._load()

    @property
    def names(self) -> list[str]:
        return sorted(self._rules)

    def cover(self, folder: Path, project: Project | None) -> bool:
        # With a slash before each, `shop` and `acme/shop` both fit `github.com/acme/shop`.
        known = [f"/{name}".replace("\\", "/").lower() for name in project.names] if project else []
        for rule, name in self._rules.items():
            if Path(rule).is_absolute():
                if folder.is_relative_to(rule) or (project and name in project.names):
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
        return {"success": True, "excluded": self.names}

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
