"""What a journal holds, and the values that travel between its layers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

ENTRY_TYPES = (
    "personal_reflection",
    "project_decision",
    "technical_achievement",
    "bug_fix",
    "feature_implementation",
    "code_review",
    "meeting_notes",
    "learning",
    "research",
    "planning",
    "retrospective",
    "standup",
    "other",
    "technical_note",
    "development_note",
    "enhancement",
    "milestone",
    "flag",
    "system_integration_test",
    "test_entry",
    "plan_draft",
    "adversarial_review",
    "plan_refinement",
    "copilot_validation",
    "code_fact",
    "pattern",
    "mistake",
)
# Claims that hold until they are superseded, unlike records of what happened.
STANDING_FACT_TYPES = ("project_decision", "code_fact", "pattern", "mistake")
SIGNIFICANCE_TYPES = (
    "milestone",
    "breakthrough",
    "technical_breakthrough",
    "decision",
    "lesson_learned",
    "blocker_resolved",
    "release",
)
CAUSAL_RELATIONSHIP_TYPES = ("blocked_by", "resolved", "caused")
RELATIONSHIP_TYPES = (
    "references",
    "implements",
    "clarifies",
    "evolves_from",
    "response_to",
    *CAUSAL_RELATIONSHIP_TYPES,
)
MODES = ("auto", "fts", "semantic", "hybrid", "blend")
ACCESS_LEVELS = ("read-only", "read-write", "admin")
# The statuses of a decision record. Only an accepted one is a standing decision.
DECISION_STATUSES = ("accepted", "proposed", "rejected", "deprecated", "superseded")
# From this confidence up, a hit counts as sure.
SURE = 0.75
PR_STATUSES = ("draft", "open", "merged", "closed")
WORKFLOW_STATUSES = ("queued", "in_progress", "completed")


class ContentType(NamedTuple):
    """What the rest of the program may assume of one kind of text."""

    plural: str
    # The command that brings such entries in.
    command: str
    # Prose is embedded, and the files that it names are taken to be its subject.
    is_prose: bool = True
    # Whether `recent`, tags and statistics cover it unless asked to.
    is_listed: bool = False
    # Whether a hook may offer it as the answer to a prompt.
    is_injected: bool = True
    # Whether the web page formats it as Markdown.
    is_markdown: bool = True
    # Whether its writer chooses an entry type, which is then shown in place of the content type.
    has_entry_type: bool = False
    # Whether it is itself a change to its files, so that later changes to them go unremarked.
    is_change: bool = False


CONTENT_TYPES = {
    "note": ContentType("Notes", "add", is_listed=True, has_entry_type=True),
    "commit": ContentType("Commits", "ingest git", is_markdown=False, is_change=True),
    "message": ContentType("Conversations", "ingest transcripts"),
    "tool": ContentType(
        "Tool output", "ingest transcripts", is_prose=False, is_injected=False, is_markdown=False
    ),
    "doc": ContentType("Documents", "ingest docs"),
}
# What a filter may name in place of one content type. An empty tuple restricts nothing.
CONTENT_GROUPS = {"all": (), "conversation": ("message", "tool")}
OUTPUT_TYPES = tuple(name for name, kind in CONTENT_TYPES.items() if not kind.is_prose)
LISTED_TYPES = tuple(name for name, kind in CONTENT_TYPES.items() if kind.is_listed)
UNINJECTED_TYPES = tuple(name for name, kind in CONTENT_TYPES.items() if not kind.is_injected)
VERBATIM_TYPES = tuple(name for name, kind in CONTENT_TYPES.items() if not kind.is_markdown)
WITH_ENTRY_TYPE = tuple(name for name, kind in CONTENT_TYPES.items() if kind.has_entry_type)
CHANGE_TYPES = tuple(name for name, kind in CONTENT_TYPES.items() if kind.is_change)

Reply = dict[str, Any]
"""What a tool returns, ready for JSON."""

Progress = Callable[[str, int, int | None], None]
"""Told the step's name, how much of it is done, and its total where that is known."""


def no_progress(step: str, done: int, total: int | None) -> None:
    """The `Progress` of a caller who is not watching."""


@dataclass(slots=True, kw_only=True)
class Fields:
    """What drafts and stored entries have in common. Times are UTC ISO 8601 once stored."""

    content: str
    title: str | None = None
    entry_type: str = "personal_reflection"
    content_type: str = "note"
    timestamp: str = ""
    is_personal: bool = True
    significance_type: str | None = None
    auto_context: str | None = None
    project: str | None = None
    thread: str | None = None
    author: str | None = None
    role: str | None = None
    tags: tuple[str, ...] = ()
    # Relative to the repository's root where there is one, with forward slashes.
    files: tuple[str, ...] = ()
    # What a source knows that has no column of its own.
    metadata: dict[str, Any] | None = None
    project_number: int | None = None
    project_owner: str | None = None
    issue_number: int | None = None
    issue_url: str | None = None
    pr_number: int | None = None
    pr_url: str | None = None
    pr_status: str | None = None
    workflow_run_id: int | None = None
    workflow_name: str | None = None
    workflow_status: str | None = None
    deleted_at: str | None = None
    updated_at: str | None = None
    superseded_at: str | None = None
    # When it was last superseded or reinstated, which makes no version.
    supersession_changed_at: str | None = None
    uuid: str = ""
    # Together these identify what was read from elsewhere; see `origin_of`.
    origin: str | None = None
    source_id: str | None = None
    # A digest of the row as last imported, so that a re-import does not undo a later edit.
    source_digest: str | None = None
    # The clone that it was written in or read from, as this journal knows it. Never exported.
    checkout: str | None = None
    # Set on a note that is in a team's folder, or marked to go there. It is JSON.
    sharing: str | None = None

    @property
    def text(self) -> str:
        """What is indexed and embedded."""
        return titled(self.title, self.content)

    @property
    def is_turn(self) -> bool:
        """Whether it was read from an agent's transcript, by this journal or another."""
        return (self.origin or "").startswith(TRANSCRIPT_ORIGINS)

    @property
    def conversation(self) -> str | None:
        """Its thread or, for a subagent, its parent's."""
        return (self.metadata or {}).get("parent_thread") or self.thread


def titled(title: str | None, content: str) -> str:
    return f"{title}\n{content}" if title else content


@dataclass(slots=True, kw_only=True)
class Entry(Fields):
    id: int
    version: int = 1
    # Counts only while `superseded_at` is set. Deleting the successor clears only that.
    superseded_by: int | None = None

    @property
    def status(self) -> str | None:
        """Set for a decision record, whether it was imported or read as a document."""
        stated = self.metadata and self.metadata.get("status")
        if not isinstance(stated, str) or (
            self.content_type != "doc" and stated not in DECISION_STATUSES
        ):
            return None
        return "superseded" if self.superseded_at else stated


class Relationship(NamedTuple):
    id: int
    from_entry_id: int
    to_entry_id: int
    relationship_type: str
    description: str | None
    created_at: str


class Version(NamedTuple):
    """An entry as it stood until `change` (edit, delete, undelete, undo...) replaced it."""

    version: int
    replaced_at: str
    change: str
    # Values of `VERSIONED_FIELDS`, as JSON holds them.
    fields: dict[str, Any]
    # Who made the change, and so wrote the next version.
    changed_by: str | None = None


class Attachment(NamedTuple):
    name: str
    data: bytes
    media_type: str | None = None
    created_at: str | None = None

    @property
    def text(self) -> str | None:
        """None unless the data is UTF-8 text."""
        try:
            return None if b"\0" in self.data else self.data.decode()
        except UnicodeDecodeError:
            return None


class DraftLink(NamedTuple):
    """A link from a draft. `target` is a UUID, or a `source_id` of the draft's own origin."""

    target: str
    relationship_type: str = "references"
    description: str | None = None
    created_at: str | None = None


@dataclass(slots=True, kw_only=True)
class Draft(Fields):
    """An entry to be stored. An empty `timestamp` means now, and an empty `uuid` a new one."""

    # Where the reader found it, such as "line 12", for error messages.
    place: str = ""
    # A turn's working folder, and its repository's address or path if the transcript has that.
    folder: str = ""
    repository: str = ""
    # Where on this machine its text came from, and the folder that its `files` are named from.
    paths: tuple[str, ...] = ()
    root: str = ""
    # The number it had elsewhere; kept if this journal has never used one as high.
    number: int | None = None
    # Names its successor as `DraftLink.target` does.
    superseded_by: str | None = None
    links: list[DraftLink] = field(default_factory=list)
    history: list[Version] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)
    collections: tuple[str, ...] = ()


class Problem(NamedTuple):
    """Something a reader could not turn into a draft."""

    place: str
    message: str


class Checkpoint(NamedTuple):
    """How far a source has been read; stored only once every draft before it is."""

    name: str
    state: dict[str, Any]


class JournalRecord(NamedTuple):
    """A row of an export that is not an entry: tombstones, a project's aliases or exclusions."""

    kind: str
    values: dict[str, Any]


SourceItem = Draft | Problem | Checkpoint | JournalRecord

GITHUB_FIELDS = (
    "project_number",
    "project_owner",
    "issue_number",
    "issue_url",
    "pr_number",
    "pr_url",
    "pr_status",
    "workflow_run_id",
    "workflow_name",
    "workflow_status",
)
EDITABLE_FIELDS = (
    "content",
    "title",
    "entry_type",
    "content_type",
    "timestamp",
    "is_personal",
    "significance_type",
    "project",
    "thread",
    "author",
    "tags",
    "files",
    "metadata",
    *GITHUB_FIELDS,
)
VERSIONED_FIELDS = (*EDITABLE_FIELDS, "role", "deleted_at")


# How the origin of an entry that was read from an agent's transcript begins.
TRANSCRIPT_ORIGINS = "transcripts:"
# The agent whose transcripts are copies of other agents'.
COPYING_AGENT = "specstory"
# A memory tool whose entries are made from agents' conversations, under the same threads.
CLAUDE_MEM = "claude-mem"


def origin_of(kind: str, identity: str) -> str:
    """A short name for a source, such as one file or one repository's commits.

    Hashed, because every entry repeats it and exports should not carry local paths.
    """
    from hashlib import blake2b

    digest = blake2b(identity.encode(errors="surrogateescape"), digest_size=6)
    return f"{kind}:{digest.hexdigest()}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Which entries a read covers. Unset fields, and empty tuples, restrict nothing."""

    is_personal: bool | None = None
    entry_types: tuple[str, ...] = ()
    content_types: tuple[str, ...] = ()
    without_tool_output: bool = False
    significant: bool = False
    # Any of them.
    tags: tuple[str, ...] = ()
    # `since` is inclusive and `before` exclusive.
    since: str | None = None
    before: str | None = None
    # Every name of one project. Entries with no project always pass.
    projects: tuple[str, ...] = ()
    # Entries of other projects pass too if they carry one of these.
    tags_from_any_project: tuple[str, ...] = ()
    project_number: int | None = None
    issue_number: int | None = None
    pr_number: int | None = None
    pr_status: str | None = None
    workflow_run_id: int | None = None
    author: str | None = None
    role: str | None = None
    thread: str | None = None
    # Any of them.
    threads: tuple[str, ...] = ()
    not_thread: str | None = None
    not_uuids: tuple[str, ...] = ()
    file: str | None = None
    # Paths that it had before, each with the time from which that meant another file.
    former_files: tuple[tuple[str, str | None], ...] = ()
    collection: str | None = None
    include_superseded: bool = False
    include_deleted: bool = False
    # Only entries that stood before this moment exactly as they stand now.
    as_of: str | None = None
