"""The one gate in: what may be stored, and under which project when nothing says."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from backstory import limits, settings
from backstory.entries.exclusions import MARKER, Exclusions
from backstory.errors import PermissionDenied
from backstory.model import Checkpoint, Draft, Fields, origin_of
from backstory.projects.lookup import Project, Projects
from backstory.projects.registry import Registry
from backstory.store import Store
from backstory.store.sources import thread_tombstone, tombstones_blocking, turn_likeness

UNPLACED = " (unplaced)"


def unplaced_name(turn: Fields) -> str:
    """The project of a conversation of unknown origin. Its subagents wait with it."""
    return str(turn.conversation)[: limits.NAME_CHARACTERS - len(UNPLACED)] + UNPLACED


class Refusal(NamedTuple):
    """A draft that an exclusion has kept out before it was cleaned."""

    reason: str
    draft: Draft


class InboundGate:
    """Judges what one source yields."""

    def __init__(self, store: Store, origin: str = "", *, is_restore: bool = False) -> None:
        """`origin` is what the source's checkpoints are filed under.

        A restore brings back what the journal held, and an exclusion leaves that alone.
        """
        self._store, self._origin, self._is_restore = store, origin, is_restore
        self._exclusions = Exclusions(store)
        # The reasons that kept something out since the last checkpoint.
        self._reasons: set[str] = set()
        # How many drafts each reason has kept out.
        self.excluded: Counter[str] = Counter()
        self.erased = 0

    def look_ahead(self, draft: Draft) -> Refusal | None:
        """Saves preparing a draft of an excluded checkout. Pass the answer to `admit` instead."""
        # Only what was read on this machine has a root. Any other draft is yet to be validated.
        reason = draft.root and self._by_place(draft, ())
        return Refusal(reason, draft) if reason else None

    def admit(self, items: Sequence[Draft | Refusal | Checkpoint]) -> list[Draft]:
        """The drafts that may be stored. Call it inside the transaction that stores them.

        It leaves out what is excluded, erased or off the record, and gives a conversation that has
        no project a name of its own.
        """
        self._exclusions.refresh()
        held_back: dict[str, set[str]] = defaultdict(set)
        turns = [one.source_id or "" for one in items if isinstance(one, Draft) and one.is_turn]
        earlier = {} if self._is_restore else self._exclusions.of_turns(turns)
        refused_turns: dict[str, str] = {}
        drafts = []
        for item in items:
            if isinstance(item, Checkpoint):
                while self._reasons:
                    held_back[self._reasons.pop()].add(item.name)
                continue
            reason, draft = item if isinstance(item, Refusal) else (self.exclusion_of(item), item)
            turn = draft.source_id if draft.is_turn else None
            if reason := reason or refused_turns.get(turn or "") or earlier.get(turn or ""):
                self._reasons.add(reason)
                self.excluded[reason] += 1
                refused_turns |= {turn: reason} if turn else {}
            else:
                drafts.append(draft)
        if refused_turns:
            self._exclusions.note_turns(refused_turns)
        for reason, names in held_back.items():
            self._exclusions.note_held_back(reason, self._origin, names)
        admitted = self._not_erased(drafts)
        self.erased += len(drafts) - len(admitted)
        self._name_unplaced(admitted)
        return admitted

    def exclusion_of(self, draft: Draft) -> str | None:
        """Why it is excluded, if it is. Otherwise it loses the names of any excluded files."""
        if self._is_restore:
            return None
        return self._by_place(draft, draft.paths) or self._by_files(draft)

    def _by_place(self, draft: Draft, paths: Sequence[str]) -> str | None:
        exclusions, project = self._exclusions, draft.project
        if project and (reason := exclusions.of_project(project, draft.checkout)):
            return reason
        return next(filter(None, map(exclusions.of_path, (*paths, *self._roots(draft)))), None)

    def _by_files(self, draft: Draft) -> str | None:
        """A document or a tool's output is its files' text. Other history loses their names."""
        if not draft.files or draft.content_type == "note":
            return None
        where = self._roots(draft), draft.project, draft.checkout
        reasons = [self._exclusions.of_file(file, *where) for file in draft.files]
        if not (reason := next(filter(None, reasons), None)):
            return None
        kind = draft.content_type
        if kind in ("doc", "tool") or (kind == "commit" and all(reasons)):
            return reason
        draft.files = tuple(file for file, why in zip(draft.files, reasons, strict=True) if not why)
        return None

    def _roots(self, draft: Draft) -> tuple[str, ...]:
        """Where its files lie. What was read on another machine may be in any clone here."""
        if draft.root or not draft.project:
            return (draft.root,) if draft.root else ()
        return self._exclusions.clones_of(draft.project, draft.checkout)

    def _not_erased(self, drafts: list[Draft]) -> list[Draft]:
        sources = self._store.sources
        if not sources.has_tombstones():
            return drafts
        drafts = sources.without_erased_versions(drafts)
        if copies := sources.erased_copies():
            drafts = [one for one in drafts if not one.is_turn or turn_likeness(one) not in copies]
        names = [tombstones_blocking(draft) for draft in drafts]
        erased = sources.known_tombstones([name for some in names for name in some])
        return [draft for draft, some in zip(drafts, names, strict=True) if erased.isdisjoint(some)]

    def _name_unplaced(self, drafts: list[Draft]) -> None:
        """With no project at all, a conversation would be given in every project."""
        unplaced = [one for one in drafts if not one.project and one.is_turn]
        if unplaced:
            registry = Registry(self._store)
            for draft in unplaced:
                draft.project = registry.filed_as(unplaced_name(draft))


def off_the_record_mark(thread: str) -> str:
    return thread_tombstone(origin_of("transcripts", ""), thread)


def is_kept_out(store: Store, thread: str | None) -> bool:
    return bool(thread and store.sources.known_tombstones([off_the_record_mark(thread)]))


def require_on_the_record(store: Store) -> None:
    """For a note's text. An agent would otherwise write down what its transcript may not hold."""
    for session in settings.agent_sessions():
        if is_kept_out(store, session):
            raise PermissionDenied(
                "Nothing was stored: this conversation is off the record.",
                "Carry on without it. The person can lift that with "
                f"`backstory ingest transcripts --on-the-record {session}`.",
            )
    if settings.is_off_the_record():
        raise PermissionDenied(
            f"Nothing was stored: {settings.OFF_THE_RECORD} keeps this session off the record.",
            "Carry on without it. To store notes, start a session without that variable.",
        )


def require_unmarked(store: Store, projects: Projects, project: Project | None) -> None:
    """For a new note: a marker keeps those out too."""
    exclusions = Exclusions(store)
    if project == projects.chosen(None):
        folders = [projects.folder]
    else:
        folders = (
            [*map(Path, exclusions.clones_of(project.name, project.checkout))] if project else []
        )
    if marker := next(filter(None, map(exclusions.marker_over, folders)), None):
        raise PermissionDenied(
            f"Nothing was stored: {marker} keeps this folder out of Backstory.",
            f"Carry on without it. Only the repository's owners should remove {MARKER}.",
        )
