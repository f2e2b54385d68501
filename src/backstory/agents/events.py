"""What a reader makes of an agent's records, in terms that are the same for every agent."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from backstory import limits
from backstory.errors import InvalidInput
from backstory.limits import NESTING, check_nesting, too_deep

Record = dict[str, Any]

# A plan that was approved, a subagent's report, and the person's reply to a question or a call.
PLAN, REPORT, ANSWER = "plan", "report", "answer"
# A file that is one JSON array is read as a record with the array under this key.
LISTED = "[]"

_PLAIN_NAME = re.compile(r"\w[\w.-]{0,200}", re.ASCII)
_DECODER = json.JSONDecoder(strict=False)
_NOT_BLANK = re.compile(r"\S")
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_FILE_ARGUMENTS = (
    "file_path",
    "absolute_path",
    "notebook_path",
    "filePath",
    "filename",
    "target_file",
)
# A search tool's `path` is usually a folder.
_FILE_LIKE = re.compile(r"[^/\\]\.\w{1,10}\Z")
_PATCH = "*** Begin Patch"
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)
_SELF_EXPLANATORY = ("command", "cmd", "files", *_FILE_ARGUMENTS)


class Said(NamedTuple):
    """`key` is the same in every copy of the turn, whichever file holds it."""

    key: str
    role: str
    text: str
    # PLAN, REPORT or ANSWER, for more than an ordinary prompt or reply.
    kind: str = ""


class Called(NamedTuple):
    key: str
    call_id: str
    tool: str
    arguments: Any


class Returned(NamedTuple):
    """`key` is used only if the call is not known."""

    key: str
    call_id: str
    output: str
    failed: bool = False
    # PLAN, REPORT or ANSWER if the output is prose, which then takes the place of the call.
    kind: str = ""
    # What the person said when they refused the call.
    reason: str = ""


class Linked(NamedTuple):
    """Where a record stands in the conversation's tree. The events that follow are its own."""

    id: str = ""
    # The id of the record before it: empty at the root, and None for whichever came last.
    parent: str | None = None
    # Whether the person can go back to just before it, as to a prompt.
    starts_step: bool = True


class Undone(NamedTuple):
    """The person took back the last few steps, or the step with this record and all after it."""

    steps: int = 0
    id: str = ""
    keeps_later: bool = False


class Restarted(NamedTuple):
    """A rewind began this conversation, as a copy of the start of the one in another file."""

    source: Path
    # If given, it was a rewind only if the first prompt that was left out begins so.
    prompt: str = ""


class Dropped(NamedTuple):
    """This turn is a copy or a program's own text, though an earlier reading may have kept it."""

    key: str
    # Set if the turn is at home in other threads.
    thread: str = ""


class Unknown(NamedTuple):
    kind: str


Event = Said | Called | Returned | Linked | Undone | Restarted | Dropped | Unknown


@dataclass
class ReaderState:
    """What earlier records have established. It is saved with each checkpoint: no text."""

    thread: str = ""
    # In a subagent's thread, that of the conversation which started it.
    parent: str = ""
    folder: str = ""
    # Its normalised remote, or the main checkout of a worktree.
    repository: str = ""
    branch: str = ""
    # As the agent spelled it.
    time: str = ""
    # For the reader's own use.
    marks: dict[str, str] = field(default_factory=dict)
    # The files that tools have touched since the last prompt.
    touched: tuple[str, ...] = ()
    # Ids of calls to Backstory whose results may yet arrive.
    own_calls: tuple[str, ...] = ()
    # A program is giving the prompts.
    is_scripted: bool = False
    # The ids of the last few records, one of which the next will follow unless there is a rewind.
    latest: tuple[str, ...] = ()
    # Release 0.1 has read the file, and made keys from its name where it had no header.
    is_keyed_by_name: bool = False

    def saved(self) -> Record:
        return vars(self) | {"marks": dict(self.marks)}


class Reader(ABC):
    """Reads one file. A record may hold anything, so values go through `string` and the like."""

    agent: ClassVar[str]
    # Where it keeps transcripts in a project's own folder.
    in_project: ClassVar[tuple[str, ...]] = ()
    # Of several readers' transcripts of one thread, that of the lowest rank is stored.
    copy_rank: ClassVar[int] = 0
    # Whether an undo takes turns out of the transcript, and leaves no record of it.
    deletes_undone_turns: bool = False
    # The tools with which the agent asks the person something. See `answers`.
    question_tools: ClassVar[tuple[str, ...]] = ()

    def __init__(self, path: Path, session: ReaderState) -> None:
        self.path = path
        self.session = session

    @staticmethod
    def places() -> list[Path]:
        """The folders and files where the agent keeps its transcripts."""
        return []

    @staticmethod
    @abstractmethod
    def recognises(record: Record) -> bool:
        """Whether only this agent would have written the record."""

    @abstractmethod
    def events(self, record: Record) -> Iterator[Event]:
        """Also brings the session up to date, before each event that depends on it."""

    def last_events(self) -> Iterator[Event]:
        """Those that only the end of the file settles."""
        return iter(())

    @staticmethod
    def companions(path: Path) -> list[Path]:
        """Files to be read along with this one, if it is this agent's."""
        return []

    @staticmethod
    def earlier_files(path: Path) -> list[Path]:
        """Those that hold the same conversation up to this one, oldest first."""
        return []

    def answers(self, arguments: object, output: str) -> list[tuple[str, str]]:
        """Each question in a call of one of the `question_tools`, with the person's answer."""
        return []

    @property
    def thread(self) -> str:
        return self.session.thread or self.path.name.partition(".")[0]

    @property
    def is_settled(self) -> bool:
        """False while the reader holds something that the session does not."""
        return True

    @property
    def complete_until(self) -> str:
        """The time after which a turn may be missing without having been undone, if any."""
        return ""

    def stand_in_for_header(self, first: object) -> str:
        """Tells a conversation that has no id from others, whatever its file is called."""
        return self.path.name if self.session.is_keyed_by_name else digest(first)

    def note_thread(self, conversation: object, subagent: object) -> None:
        """For agents whose subagents' records bear their parent's id."""
        if named := string(conversation):
            self.session.parent = named if string(subagent) else ""
            self.session.thread = f"{named}/{subagent}" if string(subagent) else named

    def note_time(self, value: object) -> None:
        if isinstance(value, str | int | float) and value:
            self.session.time = str(value)[:64]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def decode(text: str) -> Iterator[dict[str, Any]]:
    """Each of the JSON objects that the text consists of."""
    containers = text.count("{") + text.count("[")
    if len(text) > limits.ROW_VALUES and containers + text.count(",") > limits.ROW_VALUES:
        raise InvalidInput(f"The record has over {limits.ROW_VALUES:,} values.", "It was skipped.")
    end = 0
    while start := _NOT_BLANK.search(text, end):
        try:
            record, end = _DECODER.raw_decode(text, start.start())
        except RecursionError:
            raise too_deep() from None
        except ValueError as error:
            raise InvalidInput(f"Not valid JSON ({error}).", "It was skipped.") from None
        if not isinstance(record, dict):
            raise InvalidInput("Not a JSON object.", "It was skipped.")
        if containers > NESTING:
            check_nesting(record)
        yield record


def decoded(value: object) -> object:
    """An object may come as JSON inside a string."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(InvalidInput, ValueError):
            [record] = decode(value)
            return record
    return value


def text_of(content: object) -> str:
    """The text in a string, a part or a list of parts. Images and reasoning have none."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        return "" if content.get("thought") else string(content.get("text"))
    return string(content)


def contents(path: Path) -> str:
    """Of a small file beside a transcript, which may well be missing."""
    try:
        return path.read_text("utf-8-sig", "replace").strip()
    except OSError:
        return ""


def object_in(path: Path) -> Record:
    return mapping(decoded(contents(path)))


def is_plain_name(name: str) -> bool:
    """Whether an id is safe as a file's name and in any shell, and never taken for an option."""
    return bool(_PLAIN_NAME.fullmatch(name))


def digest(*parts: object) -> str:
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def key_of(identifier: object, *context: object) -> str:
    """A UUID stands alone. Any other id may recur in another conversation."""
    return str(identifier) if _UUID.fullmatch(string(identifier)) else digest(identifier, *context)


def inside(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]


def without(text: str, *tags: str) -> str:
    """The text less these elements. One left open counts if it begins a line: it was cut short."""
    for tag in tags if "<" in text else ():
        opening, closing = f"<{tag}>", f"</{tag}>"
        kept, position = [], 0
        while (start := text.find(opening, position)) >= 0:
            end = text.find(closing, start)
            if end < 0:
                break
            kept.append(text[position:start])
            position = end + len(closing)
        rest = text[position:]
        text = "".join(kept) + ("" if rest.startswith(opening) else rest.split("\n" + opening)[0])
    return text


def describe_call(tool: str, arguments: object) -> str:
    """Strings appear as they are, not escaped, so that a literal search finds them."""
    if not isinstance(arguments, dict):
        return f"{tool}: {_plain(arguments)}" if arguments else tool
    first = [_plain(arguments[name]) for name in _SELF_EXPLANATORY if arguments.get(name)]
    rest = [
        f"{name}: {_plain(value)}"
        for name, value in arguments.items()
        if name not in _SELF_EXPLANATORY and value not in (None, "")
    ]
    return "\n".join([": ".join([tool, *first]), *rest])


def command_of(arguments: object) -> str:
    """What a shell tool was told to run. Codex passes a patch under the same name."""
    given = mapping(arguments)
    command = _plain(given.get("command") or given.get("cmd") or "")
    return "" if command.startswith(_PATCH) else command


def files_named(arguments: object) -> list[str]:
    given = mapping(arguments)
    paths = [given.get(name) for name in _FILE_ARGUMENTS]
    if isinstance(several := given.get("files"), list):
        paths += [mapping(one).get("path", one) for one in several]
    if isinstance(path := given.get("path"), str) and _FILE_LIKE.search(path[-12:]):
        paths.append(path)
    for text in map(_plain, given.values()) if given else [string(arguments)]:
        if _PATCH in text:
            paths += _PATCHED_FILE.findall(text)
    return [path.strip() for path in paths if isinstance(path, str) and path.strip()]


def _plain(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
