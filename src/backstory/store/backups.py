"""A journal's backups. Several journals may keep theirs in one folder."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from backstory.errors import InvalidInput, NotFound
from backstory.replacing import replacing
from backstory.store.access_tokens import AccessTokens, Grant
from backstory.store.database import Database
from backstory.store.files import ENDINGS, files_of
from backstory.store.metadata import Metadata
from backstory.store.sources import Sources

COPY = ".db"
EXPORT = ".jsonl.gz"
# A raw copy of a journal that is too damaged to back up.
DAMAGED = ".damaged"
_ERASURES = ".erasures.json"
BACKUP_ENDINGS = (EXPORT, _ERASURES, *(kind + end for kind in (COPY, DAMAGED) for end in ENDINGS))

# No folders, streams or hidden files, and none of the names that Windows keeps for devices.
_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$))\w[\w .+-]{0,99}", re.IGNORECASE)
_NAME_BYTES = 200
_AUTOMATIC = re.compile(r"-before-(?:migration|restore)-\d{8}-\d{6}-\d{6}\.")

_log = logging.getLogger(__name__)


class Backup(NamedTuple):
    path: Path
    # Whether it is known to be a backup of this journal.
    is_own: bool
    # The other journal that it was made of, if that is known.
    other: str | None = None
    # Whether that other journal also keeps its backups in this folder.
    belongs_to_neighbour: bool = False

    @property
    def is_automatic(self) -> bool:
        """Whether Backstory made it of this journal unasked."""
        return self.is_own and bool(_AUTOMATIC.search(self.path.name))


class Restored(NamedTuple):
    entries: int
    # None if the journal was too damaged to count.
    previous_entries: int | None
    # None if there was nothing to keep.
    safety_backup: Path | None


EXCLUSIONS = "excluded_projects"


class KeptOnRestore(NamedTuple):
    """What a restore must not roll back."""

    # An id that someone has noted must never come to mean another entry.
    last_entry_id: int
    tombstones: list[str]
    exclusions: dict[str, str | None]
    tokens: list[Grant]

    @classmethod
    def nothing(cls) -> "KeptOnRestore":
        return cls(0, [], {}, [])

    @classmethod
    def of(cls, db: Database) -> "KeptOnRestore":
        """Reads a journal of any format from 1 on."""
        tombstones = [name for page in Sources(db).tombstone_pages() for name in page]
        return cls(db.last_entry_id(), tombstones, exclusions_of(db), AccessTokens(db).all())

    def joined(self, other: "KeptOnRestore") -> "KeptOnRestore":
        """Combine the two, but keep only this one's tokens: the other's may be revoked."""
        return KeptOnRestore(
            max(self.last_entry_id, other.last_entry_id),
            sorted({*self.tombstones, *other.tombstones}),
            other.exclusions | self.exclusions,
            self.tokens,
        )


def exclusions_of(db: Database) -> dict[str, str | None]:
    return dict(json.loads(Metadata(db).get(EXCLUSIONS) or "{}"))


def add_exclusions(db: Database, rules: dict[str, str | None]) -> None:
    if rules:
        Metadata(db).set(EXCLUSIONS, json.dumps(rules | exclusions_of(db)))


class Backups(ABC):
    """Lists, names and removes backups. It works even if the journal cannot be read."""

    folder: Path
    suffix: str
    # Starts the names of backups that were given none.
    label: str

    @abstractmethod
    def identify(self, paths: Iterable[Path]) -> list[Backup]:
        """Work out which journal each backup is of. They need not be in the folder."""

    def listed(self) -> list[Backup]:
        """Newest first: this journal's, and those that no other journal here can claim."""
        return [one for one in self.identify(self._newest_first()) if not one.belongs_to_neighbour]

    def dated_path(self, reason: str, suffix: str | None = None) -> Path:
        moment = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
        return self.folder / f"{self.label}-{reason}-{moment}{suffix or self.suffix}"

    def named_path(self, name: str) -> Path:
        if not _NAME.fullmatch(name) or len(name.encode()) > _NAME_BYTES:
            raise InvalidInput(
                f"name {name!r} cannot be a backup's file name.",
                "Use up to 100 letters, digits, spaces, dots, dashes and underscores.",
            )
        path = self.folder / f"{name.removesuffix(self.suffix)}{self.suffix}"
        if path.is_file() and self.identify([path])[0].belongs_to_neighbour:
            path = path.with_name(f"{self.label}-{path.name}")
        if path.exists() or path.is_symlink():
            raise InvalidInput(f"The backup {path.name} already exists.", "Choose another name.")
        return path

    def find(self, given: str | Path) -> Backup:
        """Text names a backup in the folder; only a `Path` can lead anywhere else."""
        if isinstance(given, Path):
            if given.is_file():
                return self.identify([given])[0]
            raise NotFound(f"The backup {given} was not found.", "Check the path.")
        if "/" in given or "\\" in given:
            raise InvalidInput(
                "filename must be a backup's name, without folders.",
                "List the backups to see them.",
            )
        present = {path.name: path for path in reversed(self._newest_first())}
        # memory-journal-mcp's manual puts `backup_` before the name that was given.
        stems = (given, given.removeprefix("backup_"), f"{self.label}-{given}")
        names = [stem + ending for stem in stems for ending in ("", self.suffix)]
        if found := self.identify(present[name] for name in names if name in present):
            return min(found, key=lambda one: one.belongs_to_neighbour)
        raise NotFound(f"The backup {given!r} was not found.", "List the backups to see them.")

    def last_entry_id(self, backup: Path) -> int:
        """The highest entry id in a backup, or 0 if that cannot be read quickly."""
        return 0

    def remove(self, backup: Backup) -> None:
        for file in files_of(backup.path):
            file.unlink(missing_ok=True)

    def save_erasures(self, kept: KeptOnRestore) -> None:
        """Save them beside the backups, so that a restore honours them if the journal is lost."""
        if self.folder.is_dir():
            both = kept.joined(self.saved_erasures()._replace(exclusions={}))
            with replacing(self._erasures) as partial:
                partial.write_text(json.dumps(both._replace(tokens=[])._asdict()), "ascii")

    def saved_erasures(self) -> KeptOnRestore:
        try:
            return KeptOnRestore(**json.loads(self._erasures.read_bytes()))
        except FileNotFoundError:
            pass
        except (ValueError, TypeError):
            _log.warning("%s is damaged, and is ignored.", self._erasures)
        return KeptOnRestore.nothing()

    @property
    def _erasures(self) -> Path:
        return self.folder / f"{self.label}{_ERASURES}"

    def _folders(self) -> list[Path]:
        return [self.folder]

    def _newest_first(self) -> list[Path]:
        found = (path for folder in self._folders() for path in folder.glob(f"*{self.suffix}"))
        files = [path for path in found if path.is_file() and not path.is_symlink()]
        return sorted(files, key=lambda path: (path.stat().st_mtime_ns, path.name), reverse=True)


class FileBackups(Backups):
    """Copies of a journal that is a file."""

    journal: Path

    @abstractmethod
    def write(self, target: Path) -> None:
        """Write a consistent copy of the journal."""


class ServerBackups(Backups):
    """Exports of a journal on a server. The caller writes and reads them."""

    @abstractmethod
    def emptied(self) -> AbstractContextManager[None]:
        """A transaction in which the journal starts out empty, to be filled from a backup."""
