"""Why a line is there: the commits behind it, their conversations, and the notes that name it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from backstory.checkout.attempts import attempts_at
from backstory.checkout.blame import (
    UNCOMMITTED,
    Step,
    Trace,
    commits_naming,
    commits_of_file,
    commits_of_word,
)
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import Commit, PartialClone
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import symbols_named
from backstory.checkout.targets import Target, TargetFinder
from backstory.context import Context
from backstory.errors import NotFound
from backstory.model import Entry, Filter, Reply
from backstory.projects.lookup import Projects
from backstory.replies import without_nulls
from backstory.search import engine
from backstory.search.filters import filter_of
from backstory.search.hits import hit_reply
from backstory.search.listing import listed_entries
from backstory.search.outcome import Hit, Outcome, Request
from backstory.status.drift import former_files
from backstory.status.status import Status, landing_of, status_of
from backstory.text.literals import looks_literal
from backstory.text.query import parse_query
from backstory.why.reasons import (
    FILES_SHOWN,
    TurnReason,
    commit_entry,
    reason_reply,
    repository_of,
    shown_line,
    trimmed,
    turn_of,
    turn_reply,
)
from backstory.why.ties import Tie, Ties

# After the deadline, the messages of the commits that were found are still read.
_SECONDS_TO_READ = 2.0
_COMMITS_TIED = 3
_TIES_PER_COMMIT = 2
_NOTES_PER_NAME = 20
# A note that names only the file may be about any line of it.
_NOTES_OF_FILE = 2
# So many reverts and reverted commits come before the commits that changed what remains.
_FIRST_ATTEMPTS = 4


class _CommitReason(NamedTuple):
    """A commit that had a part in the target."""

    entry: Entry
    step: Step
    relation: str
    status: Status


class _EditReason(NamedTuple):
    """The exchange in which a change was made."""

    turn: TurnReason
    # None for a change that is not committed.
    commit: str | None
    evidence: str


class _NoteReason(NamedTuple):
    """A note or document that names the target."""

    entry: Entry
    source: str
    name: str
    # Set if a search found it, which knows the passage to show.
    found: tuple[Hit, Outcome] | None = None
    status: Status = Status()


_Reason = _CommitReason | _EditReason | _NoteReason


def explain(context: Context, given: str, limit: int, full: bool, seconds: float) -> Reply:
    repository = repository_of(context)
    deadline = Deadline(seconds)
    target, steps, remarks = Target(label=given), [], []
    trace, is_late = Trace(repository.root, deadline), False
    try:
        targets = TargetFinder(repository, context.projects.folder, deadline)
        if inner := targets.submodule_of(given):
            return _in_submodule(context, *inner, limit, full, seconds)
        target = targets.find(given)
        steps = _steps_of(repository, target, trace, deadline)
        steps = _with_attempts(repository, target, steps, deadline)
    except Overdue:
        steps, is_late = steps or trace.steps(target.key_line), True
        remarks.append(f"git was stopped after {seconds:g} s, so older commits may be missing.")
    is_uncommitted = any(step.commit == UNCOMMITTED for step in steps)
    if is_uncommitted:
        remarks.append("There are changes here that are not committed.")
    if {step.commit for step in steps}.intersection(repository.cut_off_commits):
        remarks.append("This clone is shallow, so the code may be older: `git fetch --unshallow`.")
    finder = _ReasonFinder(context, repository, target)
    commits = finder.commits([step for step in steps if step.commit != UNCOMMITTED][:limit])
    turns = finder.turns(commits[:_COMMITS_TIED], is_uncommitted or not target.is_tracked)
    notes = finder.notes([step.path for step in steps], commits)
    if not (target.path or commits or notes or is_late or target.remarks):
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


def _in_submodule(
    context: Context, folder: Path, given: str, limit: int, full: bool, seconds: float
) -> Reply:
    """It is a project of its own. The notes of the one around it name the file by a longer path."""
    inner = replace(context, projects=Projects(context.personal.store, folder))
    outer = repository_of(context)
    if repository_of(inner).root == outer.root:
        raise NotFound(f"git cannot read {folder}.", "Run `git submodule update --init`.")
    reply = explain(inner, given, limit, full, seconds)
    label = f"{folder.relative_to(outer.root).as_posix()}/{reply['target']}"
    target = Target(re.sub(r":[\d-]+$", "", label), label=label)
    shown = {(entry.get("source"), entry.get("id")) for entry in reply["entries"]}
    notes = _ReasonFinder(context, outer, target).notes([], [])
    more = [_render(context, target, n, full) for n in notes if (n.source, n.entry.id) not in shown]
    entries = [*reply["entries"], *more][:limit]
    return reply | {"target": label, "entries": entries, "count": len(entries)}


def _steps_of(
    repository: Repository, target: Target, trace: Trace, deadline: Deadline
) -> list[Step]:
    root, path = repository.root, target.path
    if not target.is_tracked:
        return []
    if not repository.head(deadline):
        return [Step(UNCOMMITTED, path)] if path else []
    try:
        if not path:
            return commits_of_word(root, target.symbol or "", deadline)
        if not target.numbers:
            return commits_of_file(root, path, deadline)
        trace.follow(path, target.numbers, target.revision)
    except PartialClone as error:
        with suppress(PartialClone):
            if path and (steps := commits_of_file(root, path, deadline, follow=False)):
                target.remarks.append(f"These are the whole file's commits. {error}")
                return steps
        target.remarks.append(f"Only the commits' messages were searched. {error}")
        return commits_naming(root, filter(None, [*target.names, Path(path).name]), deadline)
    removal = [Step(target.removal, path, relation="removed")] if target.removal else []
    steps = trace.steps(target.key_line)
    return [*steps[:1], *removal, *steps[1:]]


def _with_attempts(
    repository: Repository, target: Target, steps: list[Step], deadline: Deadline
) -> list[Step]:
    committed = [step for step in steps if step.commit != UNCOMMITTED]
    if not (target.path and committed):
        return steps
    known = {step.commit: step for step in steps}
    attempts = []
    with suppress(PartialClone):
        attempts = [
            known.get(one.commit, one)._replace(relation=one.relation)
            for one in attempts_at(repository.root, target, committed, deadline)
            if one.commit not in (committed[0].commit, target.removal)
        ]
    others = [step for step in steps if step.commit not in (one.commit for one in attempts)]
    place = others.index(committed[0]) + 1
    first, rest = attempts[:_FIRST_ATTEMPTS], attempts[_FIRST_ATTEMPTS:]
    return [*others[:place], *first, *others[place:], *rest]


def _is_meant(name: str, text: str) -> bool:
    """Search ignores case, but `retry` and `SECONDS` are also words unless written as code."""
    if name.isalpha() and name.isupper():
        return name in re.findall(r"\w+", text)
    return looks_literal(name) or name in symbols_named(text, ())


def _fitted(
    commits: list[_CommitReason], turns: list[_EditReason], notes: list[_NoteReason], limit: int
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
        entries = [
            commit_entry(self._context, self._where, read[step.commit], step.path) for step in steps
        ]
        relations = [
            step.relation or ("changed" if place else "introduced")
            for place, step in enumerate(steps)
        ]
        return [*map(_CommitReason, entries, steps, relations, landing_of(self._context, entries))]

    def turns(self, commits: list[_CommitReason], is_unsaved: bool) -> list[_EditReason]:
        ties = Ties(self._context, self._where.projects)
        found: list[tuple[Tie, str | None]] = [
            (tie, entry.source_id)
            for entry, step, _, _ in commits
            for tie in ties.of_commit(entry, [step.path], step.text)[:_TIES_PER_COMMIT]
        ]
        if is_unsaved:
            found += [(tie, None) for tie in ties.of_unsaved(self._target.path)[:_TIES_PER_COMMIT]]
        reasons: dict[int, _EditReason] = {}
        for tie, commit in found:
            turn = turn_of(self._context, tie)
            reasons.setdefault(turn.entry.id, _EditReason(turn, commit, tie.evidence))
        return list(reasons.values())

    def notes(self, paths: list[str], commits: list[_CommitReason]) -> list[_NoteReason]:
        context, target = self._context, self._target
        where = replace(self._where, content_types=("note", "doc"))
        of_file = {}
        if target.path:
            # Lines may have come from other files, besides those that this one was renamed from.
            sources = [
                (path, None) for path in dict.fromkeys(paths) if path not in ("", target.path)
            ]
            renames = former_files(context, target.path, context.marking_seconds)
            former = tuple(dict.fromkeys([*sources[:FILES_SHOWN], *renames]))
            about = replace(where, file=target.path, former_files=former)
            listed, _ = listed_entries(context, about, _NOTES_PER_NAME, include_team=True)
            of_file = {
                (one.source, one.entry.id): _NoteReason(one.entry, one.source, target.path)
                for one in listed
            }
        found: dict[tuple[str, int], _NoteReason] = {}
        for note in self._naming(where, commits):
            key = (note.source, note.entry.id)
            if _is_meant(note.name, note.entry.text) or key in of_file:
                found.setdefault(key, note)
        rest = [note for key, note in of_file.items() if key not in found]
        rest.sort(key=lambda note: target.label not in note.entry.content)
        rest = rest if target.label == target.path else rest[:_NOTES_OF_FILE]
        notes = [
            note
            for note in (*found.values(), *rest)
            # A document does not explain itself.
            if note.entry.content_type != "doc" or note.entry.files[:1] != (target.path,)
        ]
        statuses = status_of(context, [note.entry for note in notes])
        notes = [note._replace(status=its) for note, its in zip(notes, statuses, strict=True)]
        return sorted(notes, key=lambda note: not note.status.has_landed)

    def _naming(self, where: Filter, commits: list[_CommitReason]) -> Iterator[_NoteReason]:
        shorts = [(commit.entry.source_id or "")[:7] for commit in commits[:_COMMITS_TIED]]
        queries = {name: f"“{name}”" for name in self._target.names}
        queries |= {
            short: f"{short}*" for short in shorts if self._store.vocabulary.starting(short)
        }
        for name, text in queries.items():
            request = Request(
                query=parse_query(text), mode="fts", strict=True, limit=_NOTES_PER_NAME
            )
            outcome = engine.find(self._context, request, where)
            for hit in outcome.hits:
                yield _NoteReason(hit.entry, hit.source, name, (hit, outcome))


def _render(context: Context, target: Target, reason: _Reason, full: bool) -> Reply:
    match reason:
        case _CommitReason(entry, step, relation, status):
            has_line = target.key_line or not target.path
            reply = reason_reply(entry, context.personal.source, status, full) | {
                "relation": relation,
                "line": shown_line(context, step.text) if has_line else None,
                "path": step.path if step.path not in ("", target.path) else None,
            }
        case _EditReason(turn, commit, evidence):
            reply = turn_reply(context, turn, full)
            reply |= {"relation": "produced", "commit": commit, "evidence": evidence}
        case _NoteReason(entry, source, name, found, status):
            if found:
                reply = hit_reply(replace(found[0], status=status), found[1], full=full)
            else:
                reply = reason_reply(entry, source, status, full)
            reply |= {"relation": "names", "named": name}
    return trimmed(reply)
