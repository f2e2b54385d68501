"""Tags. `usage_count` is kept by hand, not by trigger, because memory-journal-mcp does so too."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from backstory.model import Filter
from backstory.store.database import Table
from backstory.store.filters import where_sql


class Tags(Table):
    def of(self, ids: Sequence[int]) -> dict[int, list[str]]:
        """Each entry's tags, in the order they were given."""
        sql = """SELECT et.entry_id, t.name FROM entry_tags et JOIN tags t ON t.id = et.tag_id
                 WHERE et.entry_id IN ? ORDER BY et.rowid"""
        tags = defaultdict(list)
        for entry_id, name in self.db.rows(sql, (ids,)):
            tags[entry_id].append(name)
        return tags

    def counts(self, where: Filter) -> list[tuple[str, int]]:
        """The most used first."""
        sql, parameters = where_sql(where)
        return self.db.rows(
            f"""SELECT t.name, count(*) FROM entry_tags et JOIN tags t ON t.id = et.tag_id
                JOIN memory_journal e ON e.id = et.entry_id WHERE {sql}
                GROUP BY t.id, t.name ORDER BY count(*) DESC, t.id""",
            parameters,
        )

    def attach(self, tags: Mapping[int, Sequence[str]]) -> None:
        self.db.run_many(
            """INSERT INTO tags (name, usage_count) VALUES (?, ?) ON CONFLICT (name)
               DO UPDATE SET usage_count = tags.usage_count + excluded.usage_count""",
            Counter(name for names in tags.values() for name in names).items(),
        )
        self.db.run_many(
            "INSERT INTO entry_tags (entry_id, tag_id) SELECT ?, id FROM tags WHERE name = ?",
            [(entry_id, name) for entry_id, names in tags.items() for name in names],
        )

    def detach(self, entry_id: int) -> None:
        """Take all of an entry's tags away, and drop those that nothing else uses."""
        sql = "DELETE FROM entry_tags WHERE entry_id = ? RETURNING tag_id"
        if tag_ids := self.db.column(sql, (entry_id,)):
            self.db.run("UPDATE tags SET usage_count = usage_count - 1 WHERE id IN ?", (tag_ids,))
            self.db.run(
                """DELETE FROM tags WHERE id IN ?
                   AND NOT EXISTS (SELECT 1 FROM entry_tags et WHERE et.tag_id = tags.id)""",
                (tag_ids,),
            )
