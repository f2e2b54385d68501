"""The names a project has gone by, the checkouts they were seen in, and moves between them."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from backstory.model import TRANSCRIPT_ORIGINS
from backstory.store.database import Table


class CheckoutRecord(NamedTuple):
    """One clone, with all its worktrees. Format 1 recorded only the first two fields."""

    project: str
    root_commit: str | None
    # Stored in the `checkout` field of entries written in it.
    id: str = ""
    birth: str = ""
    # Its origin's address or path, and the stamp of the settings that this was read from.
    origin: str = ""
    settings: str = ""
    # The projects that it used to belong to.
    former: tuple[str, ...] = ()
    worktrees: tuple[str, ...] = ()


class Alias(NamedTuple):
    family: str
    # Set by `projects move`. A change of remotes never overrides it.
    moved_to: str | None = None


class Filing(NamedTuple):
    """The fields that tie an entry to a project."""

    project: str
    origin: str | None
    checkout: str | None


class ProjectTally(NamedTuple):
    project: str | None
    content_type: str
    entries: int
    first: str
    last: str


class Clue(NamedTuple):
    """What an entry holds that may tell where it was written."""

    id: int
    project: str
    checkout: str | None
    content_type: str
    timestamp: str
    source_id: str | None
    thread: str | None
    auto_context: str | None
    files: str | None


class ProjectNames(Table):
    def checkouts(self) -> dict[str, CheckoutRecord]:
        """By git folder."""
        sql = "SELECT git_folder, project, root_commit, details FROM backstory_checkouts"
        return {
            git_folder: _record_of([project, root, *json.loads(details or "[]")])
            for git_folder, project, root, details in sorted(self.db.rows(sql))
        }

    def save_checkouts(self, changes: Mapping[str, CheckoutRecord | None]) -> None:
        """A value of None deletes the row."""
        self.db.run("DELETE FROM backstory_checkouts WHERE git_folder IN ?", (list(changes),))
        self.db.run_many(
            """INSERT INTO backstory_checkouts (git_folder, project, root_commit, details)
               VALUES (?, ?, ?, ?)""",
            [(key, *one[:2], json.dumps(one[2:])) for key, one in changes.items() if one],
        )

    def all_aliases(self) -> dict[str, Alias]:
        rows = self.db.rows("SELECT name, family, moved_to FROM backstory_aliases")
        return {name: Alias(*alias) for name, *alias in rows}

    def save_aliases(self, changes: Mapping[str, Alias | None]) -> None:
        """A value of None deletes the row."""
        self.db.run("DELETE FROM backstory_aliases WHERE name IN ?", (list(changes),))
        self.db.run_many(
            "INSERT INTO backstory_aliases (name, family, moved_to) VALUES (?, ?, ?)",
            [(name, *alias) for name, alias in changes.items() if alias],
        )

    def aliases(self, names: Sequence[str]) -> list[str]:
        return self.db.column(
            """SELECT name FROM backstory_aliases
               WHERE family IN (SELECT family FROM backstory_aliases WHERE name IN ?)""",
            (names,),
        )

    def join(self, names: Sequence[str]) -> None:
        """Record that these are one project, as an export says, unless they were split here."""
        family = sorted({*names, *self.aliases(names)})
        known = {name for one in self.checkouts().values() for name in (one.project, *one.former)}
        if len({min(self.aliases([name]), default=name) for name in known & {*family}}) > 1:
            return
        self.db.run_many(
            """INSERT INTO backstory_aliases (name, family) VALUES (?, ?)
               ON CONFLICT (name) DO UPDATE SET family = excluded.family""",
            [(name, family[0]) for name in family],
        )

    def names(self) -> list[str]:
        """Every project that an entry belongs to."""
        # A skip scan of the index, where DISTINCT would read all of it.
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

    def last_written(self, names: Sequence[str]) -> str | None:
        """Which of these names the latest entry has."""
        sql = """SELECT project FROM memory_journal
                 WHERE id = (SELECT max(id) FROM memory_journal WHERE project IN ?)"""
        return next(iter(self.db.column(sql, (names,))), None)

    def tallies(self) -> list[ProjectTally]:
        sql = """SELECT project, content_type, count(*), min(timestamp), max(timestamp)
                 FROM memory_journal WHERE deleted_at IS NULL GROUP BY project, content_type"""
        return [ProjectTally(*row) for row in self.db.rows(sql)]

    def filings(self, names: Sequence[str]) -> dict[int, Filing]:
        """For every entry under these names, deleted or not."""
        sql = "SELECT id, project, origin, checkout FROM memory_journal WHERE project IN ?"
        return {number: Filing(*filing) for number, *filing in self.db.rows(sql, (names,))}

    def in_threads(self, threads: Sequence[str]) -> dict[int, Filing]:
        sql = "SELECT id, project, origin, checkout FROM memory_journal WHERE thread IN ?"
        return {number: Filing(*filing) for number, *filing in self.db.rows(sql, (threads,))}

    def turns_without_project(self) -> list[int]:
        sql = "SELECT id FROM memory_journal WHERE project IS NULL AND origin LIKE ?"
        return self.db.column(sql, (f"{TRANSCRIPT_ORIGINS}%",))

    def clues(self, names: Sequence[str]) -> list[Clue]:
        sql = f"SELECT {', '.join(Clue._fields)} FROM memory_journal WHERE project IN ? ORDER BY id"
        return [Clue(*row) for row in self.db.rows(sql, (names,))]

    def refile(self, ids: Sequence[int], filing: Filing) -> None:
        """Move entries. One keeps its origin if its source id is taken in the new origin."""
        self.db.run(
            """UPDATE memory_journal SET moved_from = COALESCE(moved_from, '') || project || ?
               WHERE id IN ? AND project <> ?""",
            ("\n", ids, filing.project),
        )
        self.db.run(
            """UPDATE memory_journal AS e SET project = ?, checkout = ?, origin = CASE WHEN EXISTS (
                   SELECT 1 FROM memory_journal t WHERE t.source_id = e.source_id AND t.origin = ?
               ) THEN e.origin ELSE ? END WHERE e.id IN ?""",
            (filing.project, filing.checkout, filing.origin, filing.origin, ids),
        )

    def has_left(self, entry_id: int, project: str) -> bool:
        """Whether the entry was moved out of that project, which an old export may still name."""
        left = self.db.value("SELECT moved_from FROM memory_journal WHERE id = ?", (entry_id,))
        return f"\n{project}\n" in f"\n{left or ''}"

    def drop_copies(self, ids: Sequence[int], origin: str) -> None:
        """Delete those that `origin` also has, unless they were edited, tagged or linked."""
        self.db.run(
            """DELETE FROM memory_journal AS e
               WHERE e.id IN ? AND e.version = 1 AND e.superseded_by IS NULL
                 AND EXISTS (SELECT 1 FROM memory_journal t
                             WHERE t.source_id = e.source_id AND t.origin = ? AND t.id <> e.id)
                 AND NOT EXISTS (SELECT 1 FROM memory_journal t WHERE t.superseded_by = e.id)
                 AND e.id NOT IN (
                   SELECT from_entry_id FROM relationships
                   UNION SELECT to_entry_id FROM relationships
                   UNION SELECT entry_id FROM entry_tags
                   UNION SELECT entry_id FROM backstory_attachments
                   UNION SELECT entry_id FROM backstory_collections)""",
            (ids, origin),
        )

    def read_again(self, origins: Sequence[str]) -> None:
        """Reset checkpoints. Their rows stay, since they record which origin a project has."""
        self.db.run("UPDATE backstory_checkpoints SET state = '{}' WHERE origin IN ?", (origins,))

    def moves(self) -> dict[int, dict[str, Any]]:
        """What it takes to undo each move and split, oldest first."""
        rows = self.db.rows("SELECT number, undo FROM backstory_moves ORDER BY number")
        return {number: json.loads(undo) for number, undo in rows}

    def add_move(self, undo: Mapping[str, Any]) -> None:
        self.db.run(
            """INSERT INTO backstory_moves (number, undo)
               SELECT COALESCE(max(number), 0) + 1, ? FROM backstory_moves""",
            (json.dumps(undo),),
        )

    def remove_moves(self, numbers: Sequence[int]) -> None:
        self.db.run("DELETE FROM backstory_moves WHERE number IN ?", (numbers,))

    def forget(self, names: Sequence[str]) -> None:
        """Drop all that is known of the projects with these names, apart from their entries."""
        gone = set(names)
        self.db.run("DELETE FROM backstory_aliases WHERE name IN ?", (names,))
        self.remove_moves([n for n, undo in self.moves().items() if gone & set(undo["names"])])
        self.save_checkouts(
            {
                key: None
                if one.project in gone
                else one._replace(former=tuple(n for n in one.former if n not in gone))
                for key, one in self.checkouts().items()
                if gone & {one.project, *one.former}
            }
        )


def _record_of(values: Sequence[Any]) -> CheckoutRecord:
    """From JSON, which has lists for tuples."""
    fields: list[Any] = [tuple(one) if isinstance(one, list) else one for one in values]
    return CheckoutRecord(*fields)
