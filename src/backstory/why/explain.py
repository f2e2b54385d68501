"""Why a line is there: the commits behind it, their conversations, and the notes that name it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from backstory import limits
from backstory.checkout.blame import UNCOMMITTED, Step, Trace, commits_of_file, commits_of_word
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import Commit, require_git
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import symbols_named
from backstory.checkout.targets import Target, TargetFinder
from backstory.context import Context
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput, NotFound
from backstory.ingest.commits import is_erased
from backstory.model import Entry, Filter, Reply
from backstory.parameters import storable
from backstory.replies import entry_reply, without_nulls
from backstory.search import results
from backstory.search.filters import filter_of
from backstory.search.hits import CONTENT_CHARACTERS
from backstory.search.listing import list_entries
from backstory.search.outcome import Request
from backstory.status.drift import former_files
from backstory.status.status import Status, landing_of, status_fields
from backstory.text.excerpts import window
from backstory.text.literals import looks_literal
from backstory.text.query import parse_query
from backstory.text.times import stamp
from backstory.why.ties import Tie, Ties

# After the deadline, the messages of the commits that were found are still read.
_SECONDS_TO_READ = 2.0
_COMMITS_TIED = 3
_TIES_PER_COMMIT = 2
_NOTES_PER_NAME = 20
# A note that names only the file may be about any line of it.
_NOTES_OF_FILE = 2
_LINE_CHARACTERS = 200
# The reason for a commit is in its body, so it gets more room than a search's hit.
_COMMIT_CHARACTERS = 1_500
_FILES_SHOWN = 8
_NOT_SHOWN = ("uuid", "version", "score", "match", "confidence")


class _CommitReason(NamedTuple):
    """A commit that had a part in the target."""

    entry: Entry
    step: Step
    # "introduced", "changed" or "removed".
    relation: str
    status: Status


class _TurnReason(NamedTuple):
    """The turn that stands for the exchange in which a change was made."""

    entry: Entry
    # "closing" or "prompt". None if only the tool call is known.
    kind: str | None
    asked: Entry | None
    # None for a change that is not committed.
    commit: str | None
    evidence: str
    status: Status


class _NoteReason(NamedTuple):
    """A note or document that names the target, as search gives it."""

    hit: Reply
    name: str


_Reason = _CommitReason | _TurnReason | _NoteReason


def explain(context: Context, given: str, limit: int, full: bool, seconds: float) -> Reply:
    repository = _repository_of(context)
    deadline = Deadline(seconds)
    target, steps, remarks = Target(label=given), [], []
    trace, is_late = Trace(repository.root, deadline), False
    try:
        target = TargetFinder(repository, context.projects.folder, deadline).find(given)
        steps = _steps_of(repository, target, trace, deadline)
    except Overdue:
        steps, is_late = trace.steps(target.key_line), True
        remarks.append(f"git was stopped after {seconds:g} s, so older commits may be missing.")
    is_uncommitted = any(step.commit == UNCOMMITTED for step in steps)
    if is_uncommitted:
        remarks.append("There are changes here that are not committed.")
    if {step.commit for step in steps}.intersection(repository.cut_off_commits):
        remarks.append("This clone is shallow, so the code may be older: `git fetch --unshallow`.")
    finder = _ReasonFinder(context, repository, target)
    commits = finder.commits([step for step in steps if step.commit != UNCOMMITTED][:limit])
    turns = finder.turns(commits[:_COMMITS_TIED], is_uncommitted or not target.is_tracked)
    notes = finder.notes([step.path for step in steps], commits, full)
    if not (target.path or commits or notes or is_late):
        raise NotFound(
            f"{given} is no file of this checkout, and no commit or note has it as a symbol.",
            "Give PATH, PATH:LINE, PATH:LINE-LINE or a symbol as the code spells it.",
        )
    entries = [
        _render(context, target, reason, full) for reason in _fitted(commits, turns, notes, limit)
    ]
    reply = {"success": True, "target": target.label, "entries": entries, "count": len(entries)}
    hint = " ".join([*target.remarks, *remarks])
    return reply | without_nulls({"degraded": is_late or None, "hint": hint or None})


def _repository_of(context: Context) -> Repository:
    if repository := context.projects.repository:
        return repository
    folder = context.projects.folder
    require_git()
    raise InvalidInput(
        f"{folder} is not in a git repository, or git cannot read it.",
        "Ask from inside a checkout. Outside one, search with --file.",
    )


def _steps_of(
    repository: Repository, target: Target, trace: Trace, deadline: Deadline
) -> list[Step]:
    root = repository.root
    if not target.is_tracked:
        return []
    if not repository.head(deadline):
        return [Step(UNCOMMITTED, target.path)] if target.path else []
    if target.numbers:
        try:
            trace.follow(target.path, target.numbers, target.revision)
        except InvalidInput as error:
            if "promisor" not in error.message:
                raise
            target.remarks.append(
                "This partial clone lacks the file's old versions, so these are the whole file's "
                "commits. Running `git blame` on it once fetches them."
            )
            return commits_of_file(root, target.path, deadline, follow=False)
        removal = [Step(target.removal, target.path, is_removal=True)] if target.removal else []
        steps = trace.steps(target.key_line)
        return [*steps[:1], *removal, *steps[1:]]
    if target.path:
        return commits_of_file(root, target.path, deadline)
    return commits_of_word(root, target.symbol or "", deadline)


def _is_meant(name: str, text: str) -> bool:
    """Search ignores case, but `retry` and `SECONDS` are also words unless written as code."""
    if name.isalpha() and name.isupper():
        return name in re.findall(r"\w+", text)
    return looks_literal(name) or name in symbols_named(text, ())


def _fitted(
    commits: list[_CommitReason], turns: list[_TurnReason], notes: list[_NoteReason], limit: int
) -> list[_Reason]:
    """Share the limit between the kinds, so that a long history crowds nothing out."""
    sizes, counts = (len(commits), len(turns), len(notes)), [0, 0, 0]
    for _ in range(limit):
        for kind in (0, 1, 0, 2):
            counts[kind] += counts[kind] < sizes[kind] and sum(counts) < limit
    later = commits[1 : counts[0]][::-1]
    later.sort(key=lambda commit: commit.entry.timestamp)
    return [*commits[:1], *later, *turns[: counts[1]], *notes[: counts[2]]]


class _ReasonFinder:
    def __init__(self, context: Context, repository: Repository, target: Target) -> None:
        self._context = context
        self._store = context.personal.store
        self._repository = repository
        self._target = target
        self._where = filter_of(context, {})

    def commits(self, steps: list[Step]) -> list[_CommitReason]:
        read: dict[str, Commit] = {}
        with suppress(Overdue):
            hashes, soon = [step.commit for step in steps], Deadline(_SECONDS_TO_READ)
            read = {commit.hash: commit for commit in self._repository.commits(hashes, soon)}
        steps = [step for step in steps if step.commit in read]
        entries = [self._entry_of(read[step.commit], step.path) for step in steps]
        relations = [
            "removed" if step.is_removal else "changed" if place else "introduced"
            for place, step in enumerate(steps)
        ]
        return [*map(_CommitReason, entries, steps, relations, landing_of(self._context, entries))]

    def turns(self, commits: list[_CommitReason], is_unsaved: bool) -> list[_TurnReason]:
        ties = Ties(self._context, self._where.projects)
        found: list[tuple[Tie, str | None]] = [
            (tie, entry.source_id)
            for entry, step, _, _ in commits
            for tie in ties.of_commit(entry, [step.path], step.text)[:_TIES_PER_COMMIT]
        ]
        if is_unsaved:
            found += [(tie, None) for tie in ties.of_unsaved(self._target.path)[:_TIES_PER_COMMIT]]
        if not found:
            return []
        exchanges = self._store.conversations.exchanges([tie.call.id for tie, _ in found])
        turns = self._store.entries.get_many([i for ids in exchanges.values() for i in ids if i])
        reasons: dict[int, _TurnReason] = {}
        for tie, commit in found:
            asked, ended = (turns.get(i or 0) for i in exchanges.get(tie.call.id, (None, None)))
            turn = ended or asked or tie.call
            if turn.id not in reasons:
                kind = "closing" if ended else "prompt" if asked else None
                (status,) = landing_of(self._context, [turn])
                question = asked if ended else None
                reasons[turn.id] = _TurnReason(turn, kind, question, commit, tie.evidence, status)
        return list(reasons.values())

    def notes(
        self, paths: list[str], commits: list[_CommitReason], full: bool
    ) -> list[_NoteReason]:
        target = self._target
        where = replace(self._where, content_types=("note", "doc"))
        of_file = []
        if target.path:
            # Lines may have come from other files, besides those that this one was renamed from.
            sources = [(path, None) for path in dict.fromkeys(paths) if path != target.path]
            renames = former_files(self._context, target.path, self._context.marking_seconds)
            former = tuple(dict.fromkeys([*sources[:_FILES_SHOWN], *renames]))
            about = replace(where, file=target.path, former_files=former)
            listed = list_entries(self._context, about, _NOTES_PER_NAME, None, include_team=True)
            of_file = results.as_hits(listed, full)["entries"]
        on_file = {(hit["source"], hit["id"]) for hit in of_file}
        found: dict[tuple[str, int], _NoteReason] = {}
        for note in self._naming(where, commits, full):
            key = (note.hit["source"], note.hit["id"])
            if _is_meant(note.name, note.hit["content"]) or key in on_file:
                found.setdefault(key, note)
        rest = [hit for hit in of_file if (hit["source"], hit["id"]) not in found]
        rest.sort(key=lambda hit: target.label not in hit["content"])
        rest = rest if target.label == target.path else rest[:_NOTES_OF_FILE]
        notes = [*found.values(), *(_NoteReason(hit, target.path) for hit in rest)]
        return [
            note
            for note in sorted(notes, key=lambda note: "landing" in note.hit)
            # A document does not explain itself.
            if note.hit["contentType"] != "doc" or note.hit.get("files", [""])[0] != target.path
        ]

    def _naming(
        self, where: Filter, commits: list[_CommitReason], full: bool
    ) -> Iterator[_NoteReason]:
        shorts = [(commit.entry.source_id or "")[:7] for commit in commits[:_COMMITS_TIED]]
        queries = {name: f"“{name}”" for name in self._target.names}
        queries |= {
            short: f"{short}*" for short in shorts if self._store.vocabulary.starting(short)
        }
        for name, text in queries.items():
            request = Request(
                query=parse_query(text), mode="fts", strict=True, limit=_NOTES_PER_NAME
            )
            found = results.search(self._context, request, where, results.Display(full), True)
            yield from (_NoteReason(hit, name) for hit in found["entries"])

    def _entry_of(self, commit: Commit, path: str) -> Entry:
        """A commit that was never read into the journal is taken from git, with an id of 0."""
        entries = self._store.entries
        where = replace(self._where, include_superseded=True)
        stored = entries.get_many(entries.commits_starting(commit.hash, where)).values()
        if own := [entry for entry in stored if entry.source_id == commit.hash]:
            return own[0]
        is_withheld = is_erased(self._context, commit.hash)
        return Entry(
            id=0,
            content="" if is_withheld else _cleaned(self._context, commit.message),
            content_type="commit",
            entry_type="development_note",
            is_personal=False,
            timestamp=stamp(datetime.fromtimestamp(min(commit.seconds, 2**33), UTC)),
            author=None if is_withheld else commit.author,
            source_id=commit.hash,
            files=(path,),
        )


def _render(context: Context, target: Target, reason: _Reason, full: bool) -> Reply:
    def excerpt(entry: Entry, characters: int) -> Reply:
        if full or len(entry.content) <= characters:
            return {"content": entry.content}
        end = window(entry.content, 0, characters)[1]
        return {"content": entry.content[:end], "truncated": True}

    def shown(entry: Entry, characters: int) -> Reply:
        reply = entry_reply(entry) | {"id": entry.id or None}
        reply |= {"source": context.personal.source if entry.id else None}
        reply |= excerpt(entry, characters)
        if not full and len(entry.files) > _FILES_SHOWN:
            reply |= {"files": list(entry.files[:_FILES_SHOWN]), "fileCount": len(entry.files)}
        return reply

    match reason:
        case _CommitReason(entry, step, relation, status):
            has_line = target.key_line or not target.path
            line = _cleaned(context, step.text).strip() if has_line else ""
            reply = shown(entry, _COMMIT_CHARACTERS) | {
                "relation": relation,
                "line": line[:_LINE_CHARACTERS] or None,
                "path": step.path if step.path != target.path else None,
                **status_fields(status),
            }
        case _TurnReason(entry, kind, asked, commit, evidence, status):
            question = asked and {"id": asked.id, **excerpt(asked, CONTENT_CHARACTERS)}
            reply = shown(entry, CONTENT_CHARACTERS) | {
                "turn": kind,
                "exchange": question and {"asked": question},
                "relation": "produced",
                "commit": commit,
                "evidence": evidence,
                **status_fields(status),
            }
        case _NoteReason(hit, name):
            reply = hit | {"relation": "names", "named": name}
    return {name: value for name, value in without_nulls(reply).items() if name not in _NOT_SHOWN}


def _cleaned(context: Context, text: str) -> str:
    """Text from git is redacted as if it were stored, but it is never refused."""
    return str(Cleaner(context.redact).scrub(storable(text[: limits.CONTENT_CHARACTERS])))
