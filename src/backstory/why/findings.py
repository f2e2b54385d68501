"""`why --diff`: what history holds against each change, the gravest first."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from backstory.checkout import branches
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.diffs import Diff, read_diff
from backstory.checkout.git import REVERT_PHRASE, Commit, PartialClone, revert_in
from backstory.checkout.precedents import ABANDONED, FIX, REVERTED, Precedent, Precedents
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import is_code
from backstory.context import Context
from backstory.errors import InvalidInput, NotFound
from backstory.model import Entry, Reply
from backstory.replies import without_nulls
from backstory.search.filters import filter_of
from backstory.status.landing import branches_of
from backstory.status.status import Status, landing_of
from backstory.text.gist import gist_line
from backstory.text.prompts import own_words
from backstory.why.objections import DECISION, OBJECTION, WITHDRAWN, Objections
from backstory.why.reasons import (
    TurnReason,
    commit_entry,
    reason_reply,
    repository_of,
    shown_line,
    turn_of,
    turn_reply,
)
from backstory.why.ties import Ties
from backstory.why.wording import ChangedLine, ChangeWords, changed_lines

# The gravest first.
_FINDINGS = {
    REVERTED: "Repeats a change that was reverted",
    FIX: "Undoes a fix",
    OBJECTION: "The person objected to this",
    DECISION: "A standing decision is about this code",
    ABANDONED: "Repeats work that was abandoned",
    WITHDRAWN: "Repeats an edit that was taken back",
}
_REASON_CHARACTERS = 400
_NAMED = 3
_ABANDONED_COMMITS = 200
_DAY = 24 * 3600
_NO_REASON = re.compile(
    rf"^(?:{REVERT_PHRASE}\w+(?:\.|, reversing\s+changes made to \w+\.)?|\w+(?:-\w+)+: .*)",
    re.MULTILINE,
)


class _Finding(NamedTuple):
    relation: str
    # Among findings of one relation, the higher comes first.
    weight: float
    entry: Entry
    source: str
    status: Status
    path: str
    line: ChangedLine | None
    # The stems that the reason should hold.
    stems: frozenset[str] = frozenset()


def check_diff(
    context: Context, given: str, target: str | None, limit: int, full: bool, seconds: float
) -> Reply:
    repository, deadline = repository_of(context), Deadline(seconds)
    diff = _diff_of(context, repository, given, target, deadline)
    checker = _Checker(context, repository, diff)
    found: list[_Finding] = []
    gaps = [f"Too large to check: {_listed(diff.too_large)}."] if diff.too_large else []
    # History comes last, since it takes all the time that it is given.
    for step in (checker.in_journal, checker.among_abandoned, checker.in_history):
        try:
            # One at a time, so that what was found outlasts the deadline.
            for finding in step(deadline) if diff.changes else ():
                found.append(finding)
        except Overdue:
            gaps.append(f"The check was stopped after {seconds:g} s, so findings may be missing.")
        except PartialClone as error:
            gaps.append(f"Reverts and fixes were not all checked. {error}")
    if repository.is_shallow:
        gaps.append("This clone is shallow, so older history is unknown: `git fetch --unshallow`.")
    groups = _grouped(found)
    entries = [checker.render(group, full) for group in groups[:limit]]
    files = len({change.path for change in diff.changes})
    remarks = [_verdict(diff, files, bool(gaps))] if not entries else []
    if len(groups) > limit:
        remarks.append(f"{len(groups) - limit} more findings are past the limit.")
    if diff.binary:
        remarks.append(f"Binary or over 4 MB, and so not checked: {_listed(diff.binary)}.")
    reply = {"success": True, "target": diff.label, "entries": entries, "count": len(entries)}
    hint = " ".join(dict.fromkeys([*remarks, *gaps]))
    return reply | without_nulls(
        {"filesChecked": files, "degraded": bool(gaps) or None, "hint": hint or None}
    )


def _diff_of(
    context: Context, repository: Repository, given: str, target: str | None, deadline: Deadline
) -> Diff:
    under = [repository.relative(target, context.projects.folder)] if target else []
    try:
        if under and (under[0].startswith(("/", "../")) or not _exists(repository, under[0])):
            raise NotFound(
                f"{target} is no file or folder of this checkout.",
                "With a diff, the target only narrows it to a path. Leave it out to check all.",
            )
        return read_diff(repository, given, under, deadline)
    except Overdue:
        raise InvalidInput(
            "git took too long to list the changes.",
            "Give a shorter range, or a file or folder as the target.",
        ) from None


def _exists(repository: Repository, path: str) -> bool:
    return (repository.root / path).exists() or repository.lacks_history_of([path]) is False


def _verdict(diff: Diff, files: int, has_gaps: bool) -> str:
    if not files:
        return f"There are no changed lines to check in {diff.label}."
    changes = f"the changes to {files} {'file' if files == 1 else 'files'} in {diff.label}"
    return f"{'Nothing was found' if has_gaps else 'History holds nothing'} against {changes}."


def _listed(paths: Sequence[str]) -> str:
    names = [*dict.fromkeys(paths)]
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _grouped(found: list[_Finding]) -> list[list[_Finding]]:
    """One group for each entry. The versions of an amended commit count as one."""
    order = list(_FINDINGS)
    groups: dict[object, list[_Finding]] = {}
    for one in sorted(found, key=lambda one: (order.index(one.relation), -one.weight)):
        entry = one.entry
        name = entry.content if one.relation == ABANDONED else (entry.id, entry.source_id)
        groups.setdefault((one.source, name), []).append(one)
    return list(groups.values())


class _Checker:
    def __init__(self, context: Context, repository: Repository, diff: Diff) -> None:
        self._context, self._repository, self._diff = context, repository, diff
        self._where = filter_of(context, {})

    def in_journal(self, deadline: Deadline) -> Iterator[_Finding]:
        diff, root = self._diff, self._repository.root
        changes = [
            ChangeWords(change, partial(diff.lines_after, root, change.path, deadline))
            for change in diff.changes
            # Prose speaks of everything. A text file may list dependencies.
            if is_code(change.path) or change.path.endswith(".txt")
        ]
        objections = Objections(self._context, self._where, changes, deadline)
        for found in (objections.in_notes(), objections.in_conversations()):
            for kind, entry, source, status, path, (line, stems, is_ban) in found:
                yield _Finding(kind, is_ban, entry, source, status, path, line, frozenset(stems))

    def among_abandoned(self, deadline: Deadline) -> Iterator[_Finding]:
        repository = self._repository
        with branches_of(self._context, repository, deadline) as known:
            ledger, (branch, head, _) = known.ledger, known.updater.head(deadline)
            lost = [name for name, (place, _) in ledger.outside.items() if place == branches.LOST]
            made = {name: ledger.made[name] for name in lost}
        lost.sort(key=lambda name: made[name][1], reverse=True)

        def is_being_redone(commit: Commit) -> bool:
            """A reset or an amend leaves a commit behind, while its work goes on."""
            is_fresh = head in commit.parents or commit.seconds > time.time() - _DAY
            return is_fresh and made[commit.hash][0] in ("", branch)

        commits = repository.commits(lost[:_ABANDONED_COMMITS], deadline)
        precedents = Precedents(repository.root, self._diff.changes, deadline)
        for one in precedents.among_abandoned([c for c in commits if not is_being_redone(c)]):
            finding = self._of_commit(one)
            if (landing := finding.status.landing) and landing.state == branches.ABANDONED:
                yield finding

    def in_history(self, deadline: Deadline) -> Iterator[_Finding]:
        precedents = Precedents(self._repository.root, self._diff.changes, deadline)
        for one in precedents.in_history(self._diff.start) if self._diff.start else ():
            finding = self._of_commit(one)
            # A fix or a revert that was itself reverted no longer stands.
            landing = finding.status.landing
            if not (landing and landing.revert and self._had_happened(landing.revert)):
                yield finding

    def _had_happened(self, commit: str) -> bool:
        return self._repository.is_ancestor(commit, self._diff.start or "HEAD")

    def _of_commit(self, precedent: Precedent) -> _Finding:
        commit, kind, change, repeat = precedent
        entry = commit_entry(self._context, self._where, commit, change.path)
        (status,) = landing_of(self._context, [entry])
        lines, runs = changed_lines(change, repeat.hunk), [*repeat.edit.gained, *repeat.edit.lost]
        tokens = {run[1] for run in runs}
        line = max(
            lines, key=lambda one: bool(tokens & {*re.findall(r"\w+", one.text)}), default=None
        )
        source = self._context.personal.source
        return _Finding(kind, round(repeat.share, 1), entry, source, status, change.path, line)

    def render(self, group: list[_Finding], full: bool) -> Reply:
        context, first = self._context, group[0]
        entry, line = first.entry, first.line
        if first.relation in (OBJECTION, WITHDRAWN):
            kind = "prompt" if first.relation == OBJECTION else None
            reply = turn_reply(context, TurnReason(entry, first.status, kind), full)
        else:
            reply = reason_reply(entry, first.source, first.status, full)
        change = {
            "path": first.path,
            "line": line and line.number,
            "added" if line and line.is_added else "removed": line
            and shown_line(context, line.text),
            "alsoIn": [*dict.fromkeys(one.path for one in group)][1:] or None,
        }
        is_revert = first.relation == REVERTED
        return reply | without_nulls(
            {
                "relation": first.relation,
                "finding": _FINDINGS[first.relation],
                "change": without_nulls(change),
                "reason": _reason_of(first),
                "reverts": [name for name, _ in revert_in(entry.content).commits if is_revert]
                or None,
                "conversation": self._conversation_of(first, full),
            }
        )

    def _conversation_of(self, finding: _Finding, full: bool) -> Reply | None:
        """A revert's message often gives no reason, where the conversation that made it does."""
        if finding.entry.content_type == "commit":
            ties = Ties(self._context, self._where.projects)
            for tie in ties.of_commit(finding.entry, [finding.path]):
                return turn_reply(self._context, turn_of(self._context, tie), full)
        return None


def _reason_of(finding: _Finding) -> str:
    text, weights = finding.entry.content, dict.fromkeys(finding.stems, 1.0)
    if finding.entry.content_type != "commit":
        text = own_words(text) if finding.relation == OBJECTION else text
        return gist_line(text, _REASON_CHARACTERS, weights or {"": 0.0})
    subject, _, body = text.partition("\n")
    # A message is wrapped, so its lines are not its sentences.
    paragraphs = (" ".join(one.split()) for one in _NO_REASON.sub("", body).split("\n\n"))
    said = gist_line("\n".join(filter(None, paragraphs)), _REASON_CHARACTERS, {"": 0.0})
    return ": ".join(filter(None, [subject.strip(), said])) or "Its message was erased."
