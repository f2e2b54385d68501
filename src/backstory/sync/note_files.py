"""A team's folder: a Markdown file for each note, and an empty file for each one erased.

Whoever can push to the repository wrote these, so only the fields named here are believed.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any
from unicodedata import normalize

from backstory import limits
from backstory.entries.agreed import FOLDER
from backstory.entries.cleaner import Cleaner
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import GITHUB_FIELDS, Problem
from backstory.sources.files import check_utf8, not_utf8, open_text
from backstory.sources.front_matter import split_front_matter
from backstory.sources.markdown import OWN_SOURCE, SUFFIXES, note_text
from backstory.sources.rows import draft_from, plain_key
from backstory.sync.outgoing import redacted
from backstory.sync.revisions import digest_of
from backstory.transfer.export import slug, unwritable, write_privately

FORMAT = 1
ERASED = "erased"
FIELDS = (
    "title",
    "entry_type",
    "author",
    "timestamp",
    "significance_type",
    "tags",
    "files",
    *GITHUB_FIELDS,
    "metadata",
    "content",
)
# What `superseded_by` says in place of a file's name.
UNSHARED, NOTHING = "a note that is not shared", "nothing"

_OWN_KEYS = ("backstory", "supersededby", "supersedes", "editedby", "clashes")
_MARKER = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
# A note that quotes such a line gets one more backslash.
_QUOTED_MARKER = re.compile(r"^(?=\\*(?:<{7}|>{7})(?: |$))", re.MULTILINE)
_ESCAPE = re.compile(r"^\\(?=\\*(?:<{7}|>{7})(?: |$))", re.MULTILINE)
_CONFLICT_COPY = re.compile(r"sync-conflict|conflicted copy", re.IGNORECASE)
_NAME_WORDS = 6
_DAY = re.compile(r"\d{4}-\d\d-\d\d")

Text = dict[str, Any]
"""The `FIELDS` that are set."""


@dataclass
class Note:
    file: str
    text: Text
    uuid: str = ""
    # A file's name, or anything else for a successor that the team does not have.
    successor: str | None = None
    supersedes: list[str] = field(default_factory=list)
    edited_by: str | None = None
    # The edits that lost a clash which nobody has settled.
    rivals: list[Text] = field(default_factory=list)

    @property
    def id(self) -> str:
        """A file that was written by hand has only its name."""
        return self.uuid or self.file

    @property
    def digest(self) -> str:
        return digest_of([self.text, self.rivals])

    @property
    def stamp(self) -> str:
        """Differs if anything that the file says does."""
        return digest_of([self.text, self.rivals, self.successor])


def text_of(cleaner: Cleaner, fields: Mapping[str, Any]) -> Text:
    """Redacted, and without the differences that a trip through a file brings."""
    text = redacted(cleaner, {name: fields[name] for name in FIELDS if fields.get(name)})
    return text | {"content": re.sub(r"\r\n?", "\n", text.get("content", "")).strip("\n").rstrip()}


def file_name(uuid: str, text: Text) -> str:
    """The end of a UUID is random, so two people never choose the same name."""
    day = _DAY.match(text.get("timestamp", ""))
    words = "-".join(slug(text.get("title") or text["content"]).split("-")[:_NAME_WORDS])
    return f"{day[0] if day else 'undated'}-{words}-{uuid[-8:]}.md"


def is_file_name(reference: str) -> bool:
    return reference.lower().endswith(SUFFIXES)


def erasure_mark(note_id: str) -> str:
    return blake2b(note_id.encode(), digest_size=12).hexdigest()


def contents_of(note: Note) -> str:
    values = {
        "backstory": FORMAT,
        "uuid": note.uuid,
        **note.text,
        "edited_by": note.edited_by,
        "superseded_by": note.successor,
        "supersedes": note.supersedes,
        "clashes": note.rivals,
        "content": _QUOTED_MARKER.sub(r"\\", note.text["content"]),
    }
    return note_text({name: value for name, value in values.items() if value})


def parse(cleaner: Cleaner, name: str, contents: str) -> Note:
    if _MARKER.search(contents):
        raise InvalidInput("It has git's conflict markers.", "Resolve the conflict in the file.")
    if _CONFLICT_COPY.search(name):
        raise InvalidInput("It is a conflict copy.", "Merge it into the original, and delete it.")
    values, body = split_front_matter(contents)
    if not values and re.match(r"\s*---\s*(\{|\w+:|\Z)", contents):
        raise InvalidInput("Its front matter has no end.", "Close it with a line of ---.")
    own = {plain_key(k): values.pop(k) for k in [*values] if plain_key(k[:100]) in _OWN_KEYS}
    if str(own.get("backstory") or FORMAT) != str(FORMAT):
        raise InvalidInput("A newer version of Backstory wrote this.", "Upgrade Backstory.")
    if values.get("source") == OWN_SOURCE:
        del values["source"]
    if not body.strip():
        raise InvalidInput("It has no text.", "Write the note in it, or delete the file.")
    uuid, text = _cleaned(cleaner, name, values | {"content": _ESCAPE.sub("", body)})
    rivals = [_cleaned(cleaner, name, one)[1] for one in _list(own, "clashes", dict)]
    successors, editors = _list(own, "supersededby", str), _list(own, "editedby", str)
    return Note(
        name,
        text,
        uuid,
        next(map(_reference, successors), None),
        [*map(_reference, _list(own, "supersedes", str))],
        cleaner.field("author", editors[0]) if editors else None,
        rivals,
    )


def _cleaned(cleaner: Cleaner, name: str, row: dict[str, Any]) -> tuple[str, Text]:
    draft = draft_from(row, name, default_id=name)
    given = {key: getattr(draft, key) for key in FIELDS if getattr(draft, key)}
    if "personal_reflection" not in map(str, row.values()):
        # What someone files with the team's decisions, and gives no type, is one.
        is_untyped = draft.entry_type == "personal_reflection"
        given["entry_type"] = "project_decision" if is_untyped else draft.entry_type
    uuid = draft.uuid and cleaner.field("uuid", draft.uuid)
    return uuid, text_of(Cleaner(redacting=False), cleaner.fields(given))


def _list(own: Mapping[str, Any], key: str, kind: type) -> list[Any]:
    given = own.get(key) or []
    items = given if isinstance(given, list) else [given]
    if len(items) > limits.TAGS or not all(isinstance(item, kind) for item in items):
        wanted = "a file's name" if kind is str else "as Backstory wrote it"
        raise InvalidInput(f"Its {key} cannot be read.", f"Make it {wanted}, or remove it.")
    return items


def _reference(given: str) -> str:
    name = normalize("NFC", given.strip()[: limits.NAME_CHARACTERS])
    return name.removeprefix("./").removeprefix(f"{FOLDER}/")


def day_in(name: str) -> str | None:
    with suppress(InvalidInput):
        if day := _DAY.search(name):
            return str(Cleaner(redacting=False).field("timestamp", day[0]))
    return None


class NoteFiles:
    """Read once, when it is made."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.contents: dict[str, str] = {}
        self.marks: set[str] = set()
        self.problems: list[Problem] = []
        self._paths: dict[str, Path] = {}
        for count, file in enumerate(self._walk(path) if path.is_dir() else (), 1):
            if count > limits.SHARED_FILES:
                raise InvalidInput(
                    f"{path} holds more than {limits.SHARED_FILES:,} files.",
                    "Name a folder that holds only the team's notes.",
                )
            self._read(file)

    def signature(self) -> str:
        return digest_of([self.contents, sorted(self.marks), self.problems])

    def notes(self, cleaner: Cleaner) -> list[Note]:
        """A file that cannot be read goes to `problems`."""
        notes = []
        for name, contents in self.contents.items():
            try:
                notes.append(parse(cleaner, name, contents))
            except InvalidInput as error:
                self.problems.append(Problem(name, str(error)))
        notes = [*_without_copies(notes)]
        claims = {old: note.file for note in reversed(notes) for old in note.supersedes}
        for note in notes:
            successor = note.successor or claims.get(note.file) or claims.get(note.id)
            note.successor = None if successor == NOTHING else successor
        return notes

    def write(self, name: str, contents: str) -> None:
        path = self._path_of(name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_privately(path, [contents], durable=False)
            path.chmod(path.parent.stat().st_mode & 0o666)
        except OSError as error:
            raise unwritable(path, error) from None

    def remove(self, name: str) -> None:
        try:
            self._path_of(name).unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self.path / name, error) from None

    def _path_of(self, name: str) -> Path:
        path = self._paths.get(name) or self.path / name
        if path.parent.resolve() != path.parent or not path.parent.is_relative_to(self.path):
            raise InvalidInput(f"{path} leads out of {self.path}.", "Remove the link on the way.")
        return path

    def _walk(self, folder: Path) -> Iterator[Path]:
        for parent, folders, files in os.walk(folder, onerror=self._unlisted):
            folders[:] = sorted(name for name in folders if name[0] != ".")
            links = [name for name in folders if Path(parent, name).is_symlink()]
            yield from (Path(parent, name) for name in sorted([*files, *links]) if name[0] != ".")

    def _unlisted(self, error: OSError) -> None:
        """Its notes would seem to have been deleted."""
        raise InvalidInput(f"Cannot read {error.filename}.", "Check its permissions.")

    def _read(self, file: Path) -> None:
        relative = os.fsencode(file.relative_to(self.path).as_posix())
        name = normalize("NFC", relative.decode(errors="backslashreplace"))
        self._paths[name] = file
        try:
            if file.is_symlink() or not file.is_file():
                raise InvalidInput("It is a link, or not a file.", "Put the note itself here.")
            if name.startswith(f"{ERASED}/"):
                self.marks.add(file.name)
            elif is_file_name(name) and file.stem.lower() != "readme":
                self.contents[name] = _contents(file)
        except BackstoryError as error:
            self.problems.append(Problem(name, str(error)))


def _contents(file: Path) -> str:
    with open_text(file) as text:
        contents = text.read(limits.ROW_CHARACTERS + 1)
    if len(contents) > limits.ROW_CHARACTERS:
        raise InvalidInput(f"It is over {limits.ROW_CHARACTERS:,} characters.", "Split it up.")
    check_utf8(contents)
    if "\0" in contents:
        raise not_utf8()
    return contents


def _without_copies(notes: Sequence[Note]) -> Iterator[Note]:
    """People start a note by copying another, UUID and all. The first keeps its name's ending."""
    owners: dict[str, Note] = {}
    for note in sorted(notes, key=lambda one: not one.file.endswith(f"-{one.uuid[-8:]}.md")):
        owner = owners.setdefault(note.id, note)
        if owner is not note:
            note.uuid = ""
        if owner is note or owner.text != note.text:
            yield note
