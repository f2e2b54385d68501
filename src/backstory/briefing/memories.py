"""Memories as an agent reads them: dated, numbered and quoted, at one of two sizes."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from backstory.model import Entry, Reply
from backstory.replies import without_nulls
from backstory.status.status import Status, status_fields
from backstory.text.excerpts import shorten
from backstory.text.times import day_of

if TYPE_CHECKING:
    from backstory.conversations.digest import Quote

_LABEL_CHARACTERS = 300


class Shortlisted(NamedTuple):
    """A lead as it is kept between a task's prompt and its files. It holds no text."""

    source: str
    entry_id: int
    behind: float
    # "digest", "line" or "none".
    size: str


@dataclass(frozen=True)
class Known:
    """What the agent has already, and so is not told."""

    # Entries and conversations, by their keys.
    given: Container[str] = ()
    has_read: Callable[[str], bool] = lambda text: False
    # Those that it loads by itself, such as AGENTS.md.
    files: Container[str] = ()
    thread: str | None = None
    # What the task in hand had found, and the characters that were said about it.
    shortlist: Sequence[Shortlisted] = ()
    spent: int = 0

    def has(self, source: str, entry: Entry, *, or_has_read: bool = False) -> bool:
        is_given = key_of(source, entry.id) in self.given
        return is_given or (or_has_read and self.has_read(entry.content))

    def lacks(self, entry: Entry) -> bool:
        """False for its own subagents' turns, and for the files that it loads."""
        if self.thread and (entry.metadata or {}).get("parent_thread") == self.thread:
            return False
        return entry.content_type != "doc" or not any(path in self.files for path in entry.files)


@dataclass
class Evidence:
    """Why a memory is given."""

    # Of the search for the task.
    confidence: float | None = None
    # The task's own, that few other conversations or entries hold.
    names: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    has_error: bool = False


@dataclass
class Memory:
    """A conversation, a commit, a note or a record."""

    # Gives the date, the kind and the marks.
    entry: Entry
    source: str
    quotes: Sequence["Quote"]
    evidence: Evidence
    # Whether it is only mentioned, for the agent to judge and open.
    is_line: bool = False
    status: Status = field(default_factory=Status)
    # The id of the later memory on the same subject, which is given before this one.
    revisited_by: int | None = None

    @property
    def keys(self) -> list[str]:
        return [key_of(self.source, quote.entry.id) for quote in self.quotes]

    @property
    def text(self) -> str:
        first, *rest = self.quotes
        heading = shorten(f"#{first.entry.id} ({self._description})", _LABEL_CHARACTERS)
        if self.is_line:
            parts = [f"- {heading} {first.text}"]
            parts += [f"{quote.label} #{quote.entry.id}: {quote.text}" for quote in rest]
            return " ".join(" | ".join([*parts, *self._remarks]).split())
        lines = [heading]
        for quote in self.quotes:
            if quote.label:
                lines.append(f"{quote.label}{'' if quote is first else f' (#{quote.entry.id})'}:")
            lines += (f"> {line}" for line in quote.text.splitlines() if line.strip())
        return "\n".join([*lines, *self._remarks])

    @property
    def reply(self) -> Reply:
        evidence = self.evidence
        reply = {
            "id": self.quotes[0].entry.id,
            "contentType": self.entry.content_type,
            "timestamp": self.entry.timestamp,
            "source": self.source,
            "size": "line" if self.is_line else "digest",
            "entries": [quote.entry.id for quote in self.quotes],
            "confidence": evidence.confidence and round(evidence.confidence, 2),
            "names": evidence.names or None,
            "files": evidence.files or None,
            "sameError": evidence.has_error or None,
            "revisitedBy": self.revisited_by and {"id": self.revisited_by},
        }
        return without_nulls(reply) | status_fields(self.status)

    @property
    def _description(self) -> str:
        entry = self.entry
        kind = entry.entry_type if entry.content_type == "note" else entry.content_type
        if entry.thread:
            kind = "conversation"
        elif entry.content_type == "doc" and entry.files:
            line = (entry.metadata or {}).get("line")
            kind = f"{entry.files[0]}:{line}" if line else entry.files[0]
        team = "team" if self.source == "team" else None
        return ", ".join(filter(None, [team, day_of(entry.timestamp), kind]))

    @property
    def _remarks(self) -> list[str]:
        remarks = []
        if self.revisited_by:
            remarks.append(
                f"Revisited later, in #{self.revisited_by}: where they differ, that holds."
            )
        if landing := self.status.landing:
            branch = f", on the branch {landing.branch}" if landing.branch else ""
            revert = f", by #{landing.revert_id}" if landing.revert_id else ""
            remarks.append(f"Not in this checkout: {landing.state}{revert or branch}.")
        marks = status_fields(self.status)
        if "stale" in marks:
            remarks.append(f"Stale: {marks['stale']['reason']}")
        elif "gone" in marks:
            remarks.append(f"Since then: {marks['gone']['reason']}")
        return [shorten(remark, _LABEL_CHARACTERS) for remark in remarks]


def key_of(source: str, entry_id: int) -> str:
    """Names an entry in the hooks' files."""
    return f"{source}:{entry_id}"


def text_of(memories: Sequence[Memory]) -> str:
    digests = [memory.text for memory in memories if not memory.is_line]
    lines = [memory.text for memory in memories if memory.is_line]
    return "\n\n".join([*digests, *(["\n".join(["May be related:", *lines])] if lines else [])])
