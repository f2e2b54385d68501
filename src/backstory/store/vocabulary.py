"""Every indexed word, with its stem and the number of entries that hold it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from backstory.store.database import Table
from backstory.text.words import stems_of

_LAST_CHARACTER = chr(0x10FFFF)

Document = tuple[list[str], int]
"""An entry's words and its length."""


class Vocabulary(Table):
    def totals(self) -> tuple[int, int]:
        """How many entries are indexed, and their lengths added up."""
        entries, length = self.db.rows("SELECT entries, length FROM backstory_totals")[0]
        return entries, length

    def counts(self, words: Sequence[str]) -> dict[str, int]:
        sql = "SELECT word, entries FROM backstory_vocabulary WHERE word IN ?"
        return dict(self.db.rows(sql, (words,)))

    def with_stems(self, stems: Sequence[str]) -> list[tuple[str, str, int]]:
        """The stem, word and count of every word that has one of these stems."""
        # A word that is its own stem stores none, which keeps it out of the stem index.
        return self.db.rows(
            """SELECT stem, word, entries FROM backstory_vocabulary WHERE stem IN ? UNION ALL
               SELECT word, word, entries FROM backstory_vocabulary
               WHERE word IN ? AND stem IS NULL""",
            (stems, stems),
        )

    def starting(self, prefix: str, shortest: int = 0, longest: int = 999) -> dict[str, int]:
        sql = """SELECT word, entries FROM backstory_vocabulary
                 WHERE word >= ? AND word < ? AND length(word) BETWEEN ? AND ?"""
        return dict(self.db.rows(sql, (prefix, prefix + _LAST_CHARACTER, shortest, longest)))

    def revise(self, added: list[Document], removed: list[Document]) -> None:
        change = Counter(chain.from_iterable(set(words) for words, _ in added))
        lost = Counter(chain.from_iterable(set(words) for words, _ in removed))
        change.subtract(lost)
        changed = sorted(word for word, count in change.items() if count)
        stems = stems_of(changed)
        self.db.run_many(
            """INSERT INTO backstory_vocabulary (word, stem, entries) VALUES (?, ?, ?)
               ON CONFLICT (word)
               DO UPDATE SET entries = backstory_vocabulary.entries + excluded.entries""",
            [(word, stems.get(word), change[word]) for word in changed],
        )
        if lost:
            sql = "DELETE FROM backstory_vocabulary WHERE word IN ? AND entries <= 0"
            self.db.run(sql, (list(lost),))
        length = sum(length for _, length in added) - sum(length for _, length in removed)
        self.db.run(
            "UPDATE backstory_totals SET entries = entries + ?, length = length + ?",
            (len(added) - len(removed), length),
        )

    def clear(self) -> None:
        self.db.run("DELETE FROM backstory_vocabulary")
        self.db.run("UPDATE backstory_totals SET entries = 0, length = 0")
