"""The keyword index: each live entry's words and files."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import uuid4

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import OUTPUT_TYPES, titled
from backstory.store.belongings import Attachments
from backstory.store.database import Database, Row, Table, insert_rows
from backstory.store.entries import decoded
from backstory.store.vocabulary import Document, Vocabulary
from backstory.text.literals import paths_in
from backstory.text.times import parse_moment, stamp
from backstory.text.words import words_of

_BATCH = 4_000
# What triggers and foreign keys leave behind when the sqlite3 shell deletes an entry.
_BELONGINGS = {
    "entry_tags": ("entry_id",),
    "relationships": ("from_entry_id", "to_entry_id"),
    "backstory_versions": ("entry_id",),
    "backstory_attachments": ("entry_id",),
    "backstory_collections": ("entry_id",),
}


class Profile(NamedTuple):
    """What ranking reads of a candidate."""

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
        self._sweep(list(set(ids) - {row[0] for row in rows}))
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
        """Give rows that another program wrote a UUID, and their times the stored spelling."""
        self.db.run_many(
            "UPDATE memory_journal SET uuid = ?, timestamp = ? WHERE id = ?",
            [
                (str(uuid4()), _respelled(timestamp), entry_id)
                for entry_id, _, timestamp, *_ in rows
            ],
        )

    def _sweep(self, gone: list[int]) -> None:
        for table, columns in _BELONGINGS.items() if gone else ():
            for column in columns:
                self.db.run(f"DELETE FROM {table} WHERE {column} IN ?", (gone,))


def _paths(files: str | None, text: str) -> list[tuple[str, int]]:
    if not (found := paths_in(text)) and not files:
        return []
    mentioned = [path for path in found if len(path) <= limits.NAME_CHARACTERS]
    recorded = [str(path).rstrip("/") for path in decoded(files, list) or ()]
    return list((dict.fromkeys(mentioned[: limits.FILES], 1) | dict.fromkeys(recorded, 0)).items())


def _respelled(timestamp: str | None) -> str | None:
    try:
        return stamp(parse_moment(timestamp))
    except InvalidInput:
        return timestamp
