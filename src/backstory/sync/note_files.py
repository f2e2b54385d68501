"""A team's folder: a Markdown file for each note, and an empty file for each one erased.

Whoever can push to the repository wrote these, so only the fields named here are believed.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from backstory import limits
from backstory.entries.cleaner import Cleaner
from backstory.entries.sharing import FOLDER
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import GITHUB_FIELDS, Problem
from backstory.replacing import once_closed
from backstory.sources.files import check_utf8, not_utf8, unreadable
from backstory.sources.front_matter import split_front_matter
from backstory.sources.markdown import OWN_SOURCE, SUFFIXES, note_text
from backstory.sources.rows import draft_from, plain_key
from backstory.sync.outgoing import redacted
from backstory.sync.revisions import digest_of
from backstory.transfer.export import slug, unwritable, write_privately

FORMAT = 1
ERASED = "erased"
# In bytes, of which a character takes up to four.
LONGEST_FILE = 4 * limits.ROW_CHARACTERS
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


class Heading(NamedTuple):
    """Enough of a file to tell whether it has news."""

    file: str
    uuid: str
    digest: str
    # As the file has it or, after `resolved`, a note's id or `UNSHARED`.
    successor: str | None
    supersedes: Sequence[str] = ()

    @property
    def id(self) -> str:
        return self.uuid or self.file

    @property
    def stamp(self) -> str:
        return f"{self.digest} {self.successor and erasure_mark(self.successor)}"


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


def resolved(headings: Iterable[Heading], unread: Mapping[str, str]) -> dict[str, Heading]:
    """The notes by id, each with its successor's id. `unread` has ids for files not given."""
    notes: dict[str, Heading] = {}
    # People start a note by copying another, UUID and all. The first keeps its name's ending.
    for one in sorted(headings, key=lambda h: (not h.file.endswith(f"-{h.uuid[-8:]}.md"), h.file)):
        if (owner := notes.setdefault(one.id, one)) is not one and owner.digest != one.digest:
            notes[one.file] = one._replace(uuid="")
    ids = {**unread, **{key: key for key in notes}, **{one.file: key for key, one in notes.items()}}
    claims = {old: key for key, one in reversed(notes.items()) for old in one.supersedes}
    for key, one in notes.items():
        if named := one.successor or claims.get(one.file) or claims.get(key):
            # A successor whose file is gone was deleted, or is not merged yet.
            other = None if named == NOTHING or is_file_name(named) else UNSHARED
            notes[key] = one._replace(successor=ids.get(named, other))
    return notes


class NoteFiles:
    """The folder is listed when this is made, and each file is read on request."""

    def __init__(self, path: Path, cleaner: Cleaner) -> None:
        self.path, self._cleaner = path, cleaner
        # For each note's file, what differs once it has been written to.
        self.stamps: dict[str, str] = {}
        self.headings: dict[str, Heading] = {}
        self.marks: set[str] = set()
        self.problems: list[Problem] = []
        self._paths: dict[str, str] = {}
        self._notes: dict[tuple[str, str], Note] = {}
        for name, found in _walk(path) if path.is_dir() else ():
            self._list(name, found)
            if len(self.stamps) > limits.SHARED_FILES_READ:
                raise InvalidInput(
                    f"{path} holds more than {limits.SHARED_FILES_READ:,} notes.",
                    "Name a folder that holds only the team's notes.",
                )

    def _list(self, name: str, found: os.DirEntry[str]) -> None:
        self._paths[name] = found.path
        if not found.is_file(follow_symlinks=False):
            self.problems.append(Problem(name, "It is a link, or not a file. Put the note here."))
        elif name.startswith(f"{ERASED}/"):
            self.marks.add(found.name)
        elif _is_note(name):
            with suppress(FileNotFoundError):
                status = found.stat()
                self.stamps[name] = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

    def unknown(self, known: Mapping[str, Any]) -> list[str]:
        """Take over what an earlier `known` says. Returns the files left to read, newest first."""
        for name, stamp in self.stamps.items():
            if found := known.get(erasure_mark(f"{name}\n{stamp}")):
                self.headings[name] = Heading(name, *found)._replace(supersedes=tuple(found[3]))
        return sorted(self.stamps.keys() - self.headings.keys(), reverse=True)

    def known(self) -> dict[str, Any]:
        """Names are hashed, since this outlives the notes that are erased."""
        return {
            erasure_mark(f"{name}\n{self.stamps[name]}"): heading[1:]
            for name, heading in self.headings.items()
        }

    def read(self, names: Iterable[str]) -> list[Heading]:
        """A file that cannot be read goes to `problems`."""
        found = {}
        for name in names:
            try:
                found[name] = self._parse(name, self._bytes(name))
            except BackstoryError as error:
                self.problems.append(Problem(name, str(error)))
        self.headings |= found
        return [*found.values()]

    def parsed(self, files: Mapping[str, bytes]) -> list[Heading]:
        """Those that can be read, of files as a commit has them."""
        found = []
        for name in filter(_is_note, files):
            with suppress(BackstoryError):
                found.append(self._parse(name, files[name]))
        return found

    def note(self, heading: Heading) -> Note:
        key = heading.file, heading.digest
        if key not in self._notes:
            # The file may have changed since, which the next reading will see.
            key = heading.file, self._parse(heading.file, self._bytes(heading.file)).digest
        return replace(self._notes[key], uuid=heading.uuid)

    def _bytes(self, name: str) -> bytes:
        path = Path(self._paths[name])
        try:
            with path.open("rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, LONGEST_FILE) + 1)
        except OSError as error:
            raise unreadable(path, error) from None

    def _parse(self, name: str, data: bytes) -> Heading:
        contents = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()
        if len(contents) > limits.ROW_CHARACTERS:
            raise InvalidInput(f"It is over {limits.ROW_CHARACTERS:,} characters.", "Split it up.")
        check_utf8(contents)
        if "\0" in contents:
            raise not_utf8()
        note = parse(self._cleaner, name, contents)
        digest = note.digest
        self._notes[name, digest] = note
        return Heading(name, note.uuid, digest, note.successor, tuple(note.supersedes))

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
            once_closed(lambda: self._path_of(name).unlink(missing_ok=True))
        except OSError as error:
            raise unwritable(self.path / name, error) from None

    def _path_of(self, name: str) -> Path:
        path = Path(self._paths.get(name) or self.path / name)
        if path.parent.resolve() != path.parent or not path.parent.is_relative_to(self.path):
            raise InvalidInput(f"{path} leads out of {self.path}.", "Remove the link on the way.")
        return path


def _is_note(name: str) -> bool:
    return is_file_name(name) and name.rpartition("/")[2].rpartition(".")[0].lower() != "readme"


def _walk(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    try:
        with os.scandir(folder) as listing:
            found = [one for one in listing if one.name[0] != "."]
    except OSError:
        # Its notes would seem to have been deleted.
        raise InvalidInput(f"Cannot read {folder}.", "Check its permissions.") from None
    for one in found:
        name = prefix + normalize("NFC", os.fsencode(one.name).decode(errors="backslashreplace"))
        if one.is_dir(follow_symlinks=False):
            yield from _walk(one.path, f"{name}/")
        else:
            yield name, one
