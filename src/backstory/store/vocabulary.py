"""How many entries hold each word: in the whole journal, and in each project.

A search takes off what the projects outside its scope hold, so what is rare, unknown or a typo in
one project does not depend on the others.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from backstory.model import Filter
from backstory.store.database import Database, Row, Table
from backstory.text.words import stems_of

_LAST_CHARACTER = chr(0x10FFFF)
_PAGE = 10_000
# In a project's counts, these two stand for its entries and their length. No word has a space.
_ENTRIES, _LENGTH = " entries", " length"


class Document(NamedTuple):
    project: str | None
    words: list[str]
    length: int


class Vocabulary(Table):
    def __init__(self, db: Database, projects: tuple[str, ...] = ()) -> None:
        super().__init__(db)
        self._scope = (projects,) if projects else ()

    def within(self, where: Filter) -> "Vocabulary":
        return self if where.tags_from_any_project else Vocabulary(self.db, where.projects)

    def totals(self) -> tuple[int, int]:
        """How many entries are indexed, and their lengths added up."""
        others = [self._elsewhere(f"'{name}'") for name in (_ENTRIES, _LENGTH)]
        sql = "SELECT entries - {}, length - {} FROM backstory_totals".format(*others)
        entries, length = self.db.rows(sql, self._scope * 2)[0]
        return max(0, int(entries)), max(0, int(length))

    def counts(self, words: Sequence[str]) -> dict[str, int]:
        return {word: count for _, word, count in self._rows("word IN ?", words)}

    def starting(self, prefix: str, shortest: int = 0, longest: int = 999) -> dict[str, int]:
        condition = "word >= ? AND word < ? AND length(word) BETWEEN ? AND ?"
        rows = self._rows(condition, prefix, prefix + _LAST_CHARACTER, shortest, longest)
        return {word: count for _, word, count in rows}

    def with_stems(self, stems: Sequence[str]) -> list[tuple[str, str, int]]:
        """The stem, word and count of every word that has one of these stems."""
        # A word that is its own stem stores none, which keeps it out of the stem index.
        return self._rows("stem IN ? OR (word IN ? AND stem IS NULL)", stems, stems)

    def revise(self, added: Iterable[Document], removed: Sequence[Document] = ()) -> None:
        by_project = _tally(added)
        for project, counts in _tally(removed).items():
            by_project[project].subtract(counts)
        self.db.run_many(
            """INSERT INTO backstory_project_words (word, project, entries) VALUES (?, ?, ?)
               ON CONFLICT (word, project)
               DO UPDATE SET entries = backstory_project_words.entries + excluded.entries""",
            sorted(_project_rows(by_project)),
        )
        change = _whole(by_project)
        totals = change.pop(_ENTRIES, 0), change.pop(_LENGTH, 0)
        self.db.run(
            "UPDATE backstory_totals SET entries = entries + ?, length = length + ?", totals
        )
        changed = sorted(word for word, count in change.items() if count)
        stems = stems_of(changed)
        self.db.run_many(
            """INSERT INTO backstory_vocabulary (word, stem, entries) VALUES (?, ?, ?)
               ON CONFLICT (word)
               DO UPDATE SET entries = backstory_vocabulary.entries + excluded.entries""",
            [(word, stems.get(word), change[word]) for word in changed],
        )
        if lost := list({w for counts in by_project.values() for w in -counts}):
            for table in ("backstory_vocabulary", "backstory_project_words"):
                self.db.run(f"DELETE FROM {table} WHERE word IN ? AND entries <= 0", (lost,))

    def recount(self) -> None:
        """From the entries' indexed words."""
        for table in ("backstory_vocabulary", "backstory_project_words", "backstory_totals"):
            self.db.run(f"DELETE FROM {table}")
        self.db.run("INSERT INTO backstory_totals (entries, length) VALUES (0, 0)")
        self.revise(self._indexed())

    def is_true(self) -> bool:
        by_project, rows = _tally(self._indexed()), self.db.rows
        whole = _whole(by_project)
        totals = whole.pop(_ENTRIES, 0), whole.pop(_LENGTH, 0)
        return (
            rows("SELECT entries, length FROM backstory_totals") == [totals]
            and dict(rows("SELECT word, entries FROM backstory_vocabulary")) == whole
            and set(rows("SELECT word, project, entries FROM backstory_project_words"))
            == set(_project_rows(by_project))
        )

    def _rows(self, condition: str, *parameters: object) -> list[Row]:
        sql = f"""SELECT COALESCE(stem, word), word, entries - {self._elsewhere("v.word")}
                  FROM backstory_vocabulary v WHERE {condition}"""
        return [row for row in self.db.rows(sql, (*self._scope, *parameters)) if row[2] > 0]

    def _elsewhere(self, word: str) -> str:
        if not self._scope:
            return "0"
        return f"""(SELECT CAST(COALESCE(sum(p.entries), 0) AS BIGINT)
                    FROM backstory_project_words p WHERE p.word = {word} AND p.project NOT IN ?)"""

    def _indexed(self) -> Iterator[Document]:
        sql = """SELECT entry_id, project, words, length FROM backstory_words
                 WHERE entry_id > ? ORDER BY 1 LIMIT ?"""
        last = -(2**63)
        while page := self.db.rows(sql, (last, _PAGE)):
            yield from (Document(project, words.split(), n) for _, project, words, n in page)
            last = page[-1][0]


Tally = dict[str | None, Counter[str]]


def _tally(documents: Iterable[Document]) -> Tally:
    by_project: Tally = defaultdict(Counter)
    for project, words, length in documents:
        counts = by_project[project]
        counts.update({*words, _ENTRIES})
        counts[_LENGTH] += length
    return by_project


def _whole(by_project: Tally) -> Counter[str]:
    whole: Counter[str] = Counter()
    for counts in by_project.values():
        whole.update(counts)
    return whole


def _project_rows(by_project: Tally) -> Iterator[tuple[str, str, int]]:
    for project, counts in by_project.items():
        if project:
            yield from ((word, project, count) for word, count in counts.items() if count)
