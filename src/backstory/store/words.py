"""The keyword index: each live entry's words and files, and how many entries hold each word."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, repeat
from operator import itemgetter
from typing import NamedTuple
from uuid import uuid4

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import OUTPUT_TYPES, Filter, titled
from backstory.store.database import Database, Row, Table, insert_rows
from backstory.store.details import Attachments
from backstory.store.entries import decoded
from backstory.text.literals import paths_in
from backstory.text.times import parse_moment, stamp
from backstory.text.words import stems_of, words_of

_LAST_CHARACTER = chr(0x10FFFF)
_PAGE = 10_000
# In a project's counts, these two stand for its entries and their length. No word has a space.
_ENTRIES, _LENGTH = " entries", " length"


class Document(NamedTuple):
    project: str | None
    words: list[str]
    length: int


class Vocabulary(Table):
    """Counts for the whole journal and for each project.

    A search subtracts the counts of projects outside its scope, so what is rare, unknown or a typo
    in one project does not depend on the others.
    """

    def __init__(self, db: Database, projects: tuple[str, ...] = ()) -> None:
        super().__init__(db)
        self._scope = (projects,) if projects else ()

    def within(self, where: Filter) -> "Vocabulary":
        return self if where.tags_from_any_project else Vocabulary(self.db, where.projects)

    def totals(self) -> tuple[int, int]:
        """How many entries are indexed, and their lengths added up."""
        others = [self._count_outside_scope(f"'{name}'") for name in (_ENTRIES, _LENGTH)]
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
            sorted(_project_rows(by_project), key=itemgetter(0)),
        )
        change = _summed(by_project)
        totals = change.pop(_ENTRIES, 0), change.pop(_LENGTH, 0)
        self.db.run(
            "UPDATE backstory_totals SET entries = entries + ?, length = length + ?", totals
        )
        changed = sorted(compress(change, change.values()))
        stems = stems_of(changed)
        self.db.run_many(
            """INSERT INTO backstory_vocabulary (word, stem, entries) VALUES (?, ?, ?)
               ON CONFLICT (word)
               DO UPDATE SET entries = backstory_vocabulary.entries + excluded.entries""",
            zip(changed, map(stems.get, changed), map(change.get, changed), strict=True),
        )
        if removed and (lost := list({w for counts in by_project.values() for w in -counts})):
            for table in ("backstory_vocabulary", "backstory_project_words"):
                self.db.run(f"DELETE FROM {table} WHERE word IN ? AND entries <= 0", (lost,))

    def recount(self) -> None:
        """Rebuild all counts from the entries' indexed words."""
        for table in ("backstory_vocabulary", "backstory_project_words", "backstory_totals"):
            self.db.run(f"DELETE FROM {table}")
        self.db.run("INSERT INTO backstory_totals (entries, length) VALUES (0, 0)")
        self.revise(self._indexed())

    def is_correct(self) -> bool:
        by_project, rows = _tally(self._indexed()), self.db.rows
        whole = _summed(by_project)
        totals = whole.pop(_ENTRIES, 0), whole.pop(_LENGTH, 0)
        return (
            rows("SELECT entries, length FROM backstory_totals") == [totals]
            and dict(rows("SELECT word, entries FROM backstory_vocabulary")) == whole
            and set(rows("SELECT word, project, entries FROM backstory_project_words"))
            == set(_project_rows(by_project))
        )

    def _rows(self, condition: str, *parameters: object) -> list[Row]:
        sql = f"""SELECT COALESCE(stem, word), word, entries - {self._count_outside_scope("v.word")}
                  FROM backstory_vocabulary v WHERE {condition}"""
        return [row for row in self.db.rows(sql, (*self._scope, *parameters)) if row[2] > 0]

    def _count_outside_scope(self, word: str) -> str:
        if not self._scope:
            return "0"
        return f"""(SELECT CAST(COALESCE(sum(p.entries), 0) AS BIGINT)
                    FROM backstory_project_words p WHERE p.word = {word} AND p.project NOT IN ?)"""

    def _indexed(self) -> Iterator[Document]:
        sql = "SELECT entry_id, project, words, length FROM backstory_words WHERE entry_id > ?"
        for page in self.db.pages(sql, _PAGE):
            yield from (Document(project, words.split(), n) for _, project, words, n in page)


Tally = dict[str | None, Counter[str]]


def _tally(documents: Iterable[Document]) -> Tally:
    by_project: Tally = defaultdict(Counter)
    for project, words, length in documents:
        counts = by_project[project]
        counts.update({*words, _ENTRIES})
        counts[_LENGTH] += length
    return by_project


def _summed(by_project: Tally) -> Counter[str]:
    whole: Counter[str] = Counter()
    for counts in by_project.values():
        whole.update(counts)
    return whole


def _project_rows(by_project: Tally) -> Iterator[tuple[str, str, int]]:
    for project, counts in by_project.items():
        if project:
            yield from compress(zip(counts, repeat(project), counts.values()), counts.values())


_BATCH = 4_000
# What triggers and foreign keys leave behind when the sqlite3 shell deletes an entry.
_DEPENDENT_ROWS = {
    "entry_tags": ("entry_id",),
    "relationships": ("from_entry_id", "to_entry_id"),
    "backstory_versions": ("entry_id",),
    "backstory_attachments": ("entry_id",),
    "backstory_collections": ("entry_id",),
}


class Profile(NamedTuple):
    """The fields of a candidate that ranking reads."""

    id: int
    uuid: str
    timestamp: str
    thread: str | None
    author: str | None
    role: str | None
    content_type: str
    project: str | None
    significance_type: str | None
    content: str
    title: str | None
    # As JSON, which few candidates need decoded.
    metadata: str | None
    # Separated by spaces, in the order of the text, then any more from attachments.
    words: str
    length: int


class Words(Table):
    def __init__(self, db: Database, vocabulary: Vocabulary, attachments: Attachments) -> None:
        super().__init__(db)
        self._vocabulary = vocabulary
        self._attachments = attachments

    def profiles(self, ids: Sequence[int]) -> list[Profile]:
        sql = """SELECT e.id, e.uuid, COALESCE(e.timestamp, ''), e.thread, e.author, e.role,
                        e.content_type, e.project, e.significance_type, CAST(e.content AS TEXT),
                        e.title, e.metadata, w.words, w.length
                 FROM memory_journal e JOIN backstory_words w ON w.entry_id = e.id
                 WHERE e.id IN ?"""
        return list(map(Profile._make, self.db.rows(sql, (ids,))))

    def files(self, ids: Sequence[int]) -> list[tuple[int, str]]:
        """The paths that entries record or mention."""
        sql = "SELECT entry_id, path FROM backstory_files WHERE entry_id IN ?"
        return self.db.rows(sql, (ids,))

    def is_behind(self) -> bool:
        return bool(self.db.rows("SELECT 1 FROM backstory_unindexed LIMIT 1"))

    def catch_up(self, timeout: float | None = None) -> None:
        """Index whatever any program has written, and queue it for embedding."""
        while self.is_behind():
            with self.db.writing(timeout):
                self._index(
                    self.db.column(
                        """DELETE FROM backstory_unindexed WHERE entry_id IN
                           (SELECT entry_id FROM backstory_unindexed ORDER BY entry_id LIMIT ?)
                           RETURNING entry_id""",
                        (_BATCH,),
                    )
                )

    def rebuild(self) -> None:
        with self.db.writing():
            self.db.run("DELETE FROM backstory_words")
            self.db.run("DELETE FROM backstory_files")
            self._vocabulary.recount()
            self.db.run(
                """INSERT INTO backstory_unindexed (entry_id)
                   SELECT id FROM memory_journal WHERE true ON CONFLICT DO NOTHING"""
            )
            self.catch_up()

    def _index(self, ids: list[int]) -> None:
        rows = self.db.rows(
            """SELECT id, uuid, timestamp, deleted_at, content_type, title,
                      CAST(content AS TEXT), files, project
               FROM memory_journal WHERE id IN ? ORDER BY id""",
            (ids,),
        )
        self._adopt([row for row in rows if row[1] is None])
        self._delete_dependent_rows(list(set(ids) - {row[0] for row in rows}))
        live = [(row[0], *row[4:-1]) for row in rows if row[3] is None]
        texts = {entry_id: titled(title, content) for entry_id, _, title, content, _ in live}
        self._replace_words(ids, texts, {row[0]: row[-1] for row in rows})
        self.db.run("DELETE FROM backstory_files WHERE entry_id IN ?", (ids,))
        self.db.run_many(
            "INSERT INTO backstory_files (entry_id, path, name, mentioned) VALUES (?, ?, ?, ?)",
            [
                (entry_id, path, path.rpartition("/")[2], mentioned)
                for entry_id, kind, _, _, files in live
                for path, mentioned in _paths(
                    files, "" if kind in OUTPUT_TYPES else texts[entry_id]
                )
            ],
        )
        self.db.run("DELETE FROM backstory_unembedded WHERE entry_id IN ?", (ids,))
        self.db.run(
            """INSERT INTO backstory_unembedded (entry_id) SELECT e.id FROM memory_journal e
               WHERE e.id IN ? AND NOT EXISTS (SELECT 1 FROM embeddings WHERE entry_id = e.id)""",
            ([entry_id for entry_id, kind, *_ in live if kind not in OUTPUT_TYPES],),
        )

    def _replace_words(
        self, ids: list[int], texts: dict[int, str], projects: dict[int, str | None]
    ) -> None:
        sql = "DELETE FROM backstory_words WHERE entry_id IN ? RETURNING project, words, length"
        removed = [Document(p, words.split(), n) for p, words, n in self.db.rows(sql, (ids,))]
        attached = self._attachments.texts(list(texts))
        added = {}
        for entry_id, text in texts.items():
            words = words_of(text)
            # An attachment adds each word once and no length, so a log cannot swamp its entry.
            length = len(words)
            if entry_id in attached:
                words += sorted(set(words_of(attached[entry_id])).difference(words))
            added[entry_id] = Document(projects[entry_id], words, length)
        insert_rows(
            self.db,
            "backstory_words",
            ("entry_id", "project", "words", "length"),
            [(i, one.project, " ".join(one.words), one.length) for i, one in added.items()],
        )
        self._vocabulary.revise(added.values(), removed)

    def _adopt(self, rows: list[Row]) -> None:
        """Give rows that another program wrote a UUID, and their times the stored format."""
        self.db.run_many(
            "UPDATE memory_journal SET uuid = ?, timestamp = ? WHERE id = ?",
            [
                (str(uuid4()), _normalised_time(timestamp), entry_id)
                for entry_id, _, timestamp, *_ in rows
            ],
        )

    def _delete_dependent_rows(self, gone: list[int]) -> None:
        for table, columns in _DEPENDENT_ROWS.items() if gone else ():
            for column in columns:
                self.db.run(f"DELETE FROM {table} WHERE {column} IN ?", (gone,))


def _paths(files: str | None, text: str) -> list[tuple[str, int]]:
    if not (found := paths_in(text)) and not files:
        return []
    mentioned = [path for path in found if len(path) <= limits.NAME_CHARACTERS]
    recorded = [str(path).rstrip("/") for path in decoded(files, list) or ()]
    return list((dict.fromkeys(mentioned[: limits.FILES], 1) | dict.fromkeys(recorded, 0)).items())


def _normalised_time(timestamp: str | None) -> str | None:
    try:
        return stamp(parse_moment(timestamp))
    except InvalidInput:
        return timestamp
