"""The names a project has gone by, and the checkouts they were seen in."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from backstory.store.database import Table


class CheckoutRecord(NamedTuple):
    project: str
    root_commit: str | None


class ProjectNames(Table):
    def checkout(self, git_folder: str) -> CheckoutRecord | None:
        sql = "SELECT project, root_commit FROM backstory_checkouts WHERE git_folder = ?"
        rows = self.db.rows(sql, (git_folder,))
        return CheckoutRecord(*rows[0]) if rows else None

    def remember(self, git_folder: str, checkout: CheckoutRecord) -> None:
        self.db.run(
            """INSERT INTO backstory_checkouts (git_folder, project, root_commit) VALUES (?, ?, ?)
               ON CONFLICT (git_folder)
               DO UPDATE SET project = excluded.project, root_commit = excluded.root_commit""",
            (git_folder, *checkout),
        )

    def rooted_at(self, root_commit: str) -> list[str]:
        sql = "SELECT DISTINCT project FROM backstory_checkouts WHERE root_commit = ?"
        return self.db.column(sql, (root_commit,))

    def aliases(self, names: Sequence[str]) -> list[str]:
        return self.db.column(
            """SELECT name FROM backstory_aliases
               WHERE family IN (SELECT family FROM backstory_aliases WHERE name IN ?)""",
            (names,),
        )

    def join(self, names: Sequence[str]) -> None:
        """Record that these, and all their aliases, are one project."""
        family = sorted({*names, *self.aliases(names)})
        self.db.run_many(
            """INSERT INTO backstory_aliases (name, family) VALUES (?, ?)
               ON CONFLICT (name) DO UPDATE SET family = excluded.family""",
            [(name, family[0]) for name in family],
        )

    def names(self) -> list[str]:
        """Every project that an entry belongs to."""
        # Hops through the index, where DISTINCT would read all of it.
        return self.db.column(
            """WITH RECURSIVE named(project) AS (
                   SELECT min(project) FROM memory_journal WHERE project IS NOT NULL
                   UNION ALL
                   SELECT (SELECT min(e.project) FROM memory_journal e
                           WHERE e.project > named.project)
                   FROM named WHERE named.project IS NOT NULL)
               SELECT project FROM named WHERE project IS NOT NULL"""
        )

    def families(self) -> list[list[str]]:
        """The names of each project that has more than one."""
        rows = sorted(self.db.rows("SELECT family, name FROM backstory_aliases"))
        found = ([name for _, name in group] for _, group in groupby(rows, key=lambda row: row[0]))
        return [names for names in found if len(names) > 1]
