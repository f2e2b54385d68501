"""Which conversation produced a commit, and what shows that it did."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from backstory.checkout.copies import sources_named, subjects_listed
from backstory.checkout.deadline import Deadline, Overdue
from backstory.context import Context
from backstory.conversations.conversation import families_in
from backstory.errors import BackstoryError
from backstory.model import OUTPUT_TYPES, Entry, Filter, Reply
from backstory.replies import entry_reply, without_nulls
from backstory.status.landing import branches_of, commit_of
from backstory.status.status import Status, landing_of, status_fields
from backstory.store.database import WordGroup
from backstory.text.literals import plainest_substring
from backstory.text.times import now, seconds_of, stamp
from backstory.text.words import required_forms, runs_in

BY_HASH, BY_EARLIER_HASH, BY_FILES = "hash", "hash before a rebase or squash", "files and time"
_HOUR = 3600
# The longest time from an edit to its commit: a weekend, or less if earlier commits are unknown.
_TO_COMMIT, _TO_UNREAD_COMMIT = 72 * _HOUR, 8 * _HOUR
# The longest time from a call to its commit, which may wait for approval and for git's hooks.
_TO_RUN = _HOUR
_TO_SQUASH = 60 * 24 * _HOUR
_SHORT = 7
_MOST = 200
# What git prints on making a commit. A command that only lists commits shows no such line.
_MADE = re.compile(r"^\s*\[[^\]\n]+ ([0-9a-f]{7,64})\] (.*?)\s*$", re.MULTILINE)
_COMMITS = re.compile(r"\bgit\b[^\n|;&]* commit\b")
_HASH = re.compile(r"^(?:commit )?([0-9a-f]{7,64})\b *(.*)", re.MULTILINE)
_EDITS = re.compile(r"\w*(?:edit|write|patch|replace|create|change)|.*\*\*\* Begin Patch", re.I)


class Tie(NamedTuple):
    # The call that changed the file, or else the one that made the commit.
    call: Entry
    evidence: str


class Work(NamedTuple):
    # The most often changed first.
    files: list[str]
    # Oldest first, each with the evidence.
    commits: list[tuple[Entry, str]]


class Ties:
    def __init__(self, context: Context, projects: Sequence[str]) -> None:
        self._context = context
        self._store = context.personal.store
        self._calls = Filter(content_types=OUTPUT_TYPES, projects=tuple(projects))
        self._commits = replace(self._calls, content_types=("commit",))

    @cached_property
    def _copies(self) -> dict[str, list[str]]:
        """For a commit of a branch, the rebased or squashed commits that hold its work."""
        context = self._context
        if repository := context.projects.repository:
            deadline = Deadline(context.marking_seconds)
            with (
                suppress(Overdue, BackstoryError),
                branches_of(context, repository, deadline) as known,
            ):
                with suppress(Overdue):
                    known.find_recent_copies(deadline)
                return {commit: known.copies(commit) for commit in known.ledger.copies}
        return {}

    def of_commit(self, commit: Entry, paths: Sequence[str], line: str = "") -> list[Tie]:
        """One for each conversation, given the files that matter and perhaps a line of them."""
        ties: dict[str | None, Tie] = {}
        is_edit_known = False
        for call, evidence in self._committing_calls(commit):
            edits = self._edits(
                paths, replace(self._calls, thread=call.thread, before=call.timestamp)
            )
            tie = Tie(_edit_of_line(edits, line) or call, evidence)
            if call.thread not in ties or (edits and ties[call.thread].call.files == ()):
                ties[call.thread] = tie
            is_edit_known |= bool(edits)
        if is_edit_known:
            # A squash also holds conversations that never touched the file.
            return [tie for tie in ties.values() if tie.call.files]
        # One conversation may make the change, and a person or another conversation commit it.
        by_thread: dict[str | None, list[Entry]] = {}
        for edit in self._edits_before(commit, paths):
            by_thread.setdefault(edit.thread, []).append(edit)
        edited = [
            Tie(_edit_of_line(edits, line) or edits[0], BY_FILES) for edits in by_thread.values()
        ]
        edited.sort(key=lambda tie: not (line.strip() and line.strip() in tie.call.content))
        return [*ties.values(), *(tie for tie in edited if tie.call.thread not in ties)]

    def of_unsaved(self, path: str) -> list[Tie]:
        """The conversations behind the changes to a file that are not committed."""
        return self.of_commit(Entry(id=0, content="", timestamp=now()), [path])

    def of_threads(self, threads: Sequence[str]) -> Work:
        """What a conversation and its subagents produced, as far as the journal has read it."""
        entries, projects = self._store.entries, self._calls.projects
        ids = self._store.conversations.changing_calls(threads, projects, 25 * _MOST)
        calls = sorted(entries.get_many(ids).values(), key=lambda call: call.timestamp)
        edits = [call for call in calls if is_edit(call) and not Status.stored(call).is_withdrawn]
        edited = Counter(path for call in edits for path in call.files)
        committing = [call for call in calls if _commits_made(call)]
        following = self._next_commits(edits)
        candidates = entries.get_many([*following, *self._commits_shown(committing)])
        found = []
        for commit in [*candidates.values()][-_MOST:]:
            ties = [Tie(*one) for one in self._committing_calls(commit, committing)]
            if not ties and commit.id in following:
                ties = self.of_commit(commit, [path for path in commit.files if path in edited][:3])
            found += [(commit, tie.evidence) for tie in ties if tie.call.thread in threads][:1]
        found.sort(key=lambda one: (one[0].timestamp, one[0].id))
        return Work([path for path, _ in edited.most_common()], found)

    def _next_commits(self, edits: list[Entry]) -> set[int]:
        """Each file's first commit after each of its edits. A later one holds other work."""
        times = [(seconds_of(edit.timestamp), path) for edit in edits for path in edit.files]
        if not times:
            return set()
        near = _during(self._commits, times[0][0] - 1, times[-1][0] + _TO_COMMIT)
        firsts = set()
        for number, moment, path in self._store.entries.changing({p for _, p in times}, near):
            # A commit's time has no fraction of a second.
            end = seconds_of(moment) + 1
            if committed := [one for one in times if one[1] == path and one[0] < end]:
                firsts.add(number)
                times = [one for one in times if one not in committed]
        return firsts

    def _commits_shown(self, calls: list[Entry]) -> list[int]:
        """Those with the hash or the subject of a commit that the calls made."""
        if not (made := dict(one for call in calls for one in _commits_made(call))):
            return []
        entries, starts = self._store.entries, tuple(made)
        copies = (c for old, new in self._copies.items() if old.startswith(starts) for c in new)
        ids = [i for one in {*made, *copies} for i in entries.commits_starting(one, self._commits)]
        start, end = seconds_of(calls[0].timestamp), seconds_of(calls[-1].timestamp)
        later = _during(self._commits, start - 1, end + _TO_SQUASH)
        subjects = [*filter(None, made.values())][-_MOST:]
        return ids + entries.holding_any(subjects, later)

    def _committing_calls(
        self, commit: Entry, among: list[Entry] | None = None
    ) -> Iterator[tuple[Entry, str]]:
        """The calls whose output shows this commit being made, under any hash that it has had.

        All the journal's calls are searched, unless `among` gives some.
        """
        if among == []:
            return
        own = commit_of(commit) or ""
        earlier = [*sources_named(commit.content), *self._replaced(commit)]
        earlier += (old for old, copies in self._copies.items() if own in copies)
        for name in dict.fromkeys(filter(None, [own, *earlier[:_MOST]])):
            for call in among or self._printing(name):
                if any(name.startswith(short) for short, _ in _commits_made(call)):
                    yield call, BY_HASH if name == own else BY_EARLIER_HASH
        # git may have forgotten the old hash. A rebase keeps the subject, and a squash lists it.
        at, subject = seconds_of(commit.timestamp), commit.content.partition("\n")[0].strip()
        listed = [(one, _TO_SQUASH) for one in subjects_listed(commit.content)[:20]]
        for said, reach in [(subject, _TO_RUN), *listed]:
            calls = among or self._holding(said, at, reach)
            calls = [call for call in calls if at - reach <= seconds_of(call.timestamp) < at + 1]
            shown = [(c, short) for c in calls for short, its in _commits_made(c) if its == said]
            for call, short in shown[-1:]:
                if not own.startswith(short) and not self._is_another(short, commit, reach):
                    yield call, BY_EARLIER_HASH

    def _is_another(self, short: str, commit: Entry, reach: int) -> bool:
        """Whether a hash is of a commit that merely has the same subject."""
        entries = self._store.entries
        others = entries.get_many(entries.commits_starting(short, self._commits)).values()
        if reach == _TO_RUN:
            return any(other.timestamp != commit.timestamp for other in others)
        return any(set(other.files).isdisjoint(commit.files) for other in others)

    def _replaced(self, commit: Entry) -> list[str]:
        chain = [commit]
        for later in chain:
            chain += self._store.entries.superseded_by(later.id) if len(chain) < _MOST else ()
        return [name for name in map(commit_of, chain[1:]) if name]

    def _printing(self, commit: str) -> Iterator[Entry]:
        """The calls that hold the start of a hash."""
        for word, count in self._store.vocabulary.starting(commit[:_SHORT]).items():
            if commit.startswith(word):
                group = WordGroup((word,), 1, count)
                ids = self._store.finder.by_words([group], [], self._calls, _MOST)
                yield from self._store.entries.get_many(ids).values()

    def _holding(self, text: str, at: float, reach: int) -> list[Entry]:
        """The calls that hold a text, in the time up to a moment, oldest first."""
        entries, where = self._store.entries, _during(self._calls, at - reach, at + 1)
        # Reading an hour's calls is quicker than the index of words.
        ids = (
            entries.holding_any([text], where) if reach == _TO_RUN else self._by_words(text, where)
        )
        return sorted(entries.get_many(ids).values(), key=lambda call: call.timestamp)

    def _by_words(self, text: str, where: Filter) -> list[int]:
        words = list({word: None for run in runs_in(text) for word in required_forms(run[0])})[:8]
        counts = self._store.vocabulary.counts(words) if words else {}
        if not words or len(counts) < len(words):
            return []
        groups = [WordGroup((word,), 1, count) for word, count in counts.items()]
        stretch = [*filter(None, [plainest_substring(text)])]
        return self._store.finder.by_words(groups, [], where, _MOST, containing=stretch)

    def _edits_before(self, commit: Entry, paths: Sequence[str]) -> list[Entry]:
        """Those since each file was last committed, other than on a branch that did not land."""
        at, edits = seconds_of(commit.timestamp), []
        for path in paths:
            earliest = at - (_TO_COMMIT if commit.id else _TO_UNREAD_COMMIT)
            found = self._edits([path], _during(self._calls, earliest, at + 1))
            where = replace(_during(self._commits, earliest, at), file=path)
            last = self._store.entries.newest(where, 1) if found else []
            edits += [edit for edit in found if not last or edit.timestamp > last[0].timestamp]
        if not edits:
            return []
        statuses = landing_of(self._context, [commit, *edits])
        own, *states = (status.landing and status.landing.state for status in statuses)
        fits = (None, "reverted", own)
        return [edit for edit, state in zip(edits, states, strict=True) if state in fits]

    def _edits(self, paths: Sequence[str], where: Filter) -> list[Entry]:
        """Newest first."""
        newest = self._store.entries.newest
        calls = (call for path in paths for call in newest(replace(where, file=path), _MOST))
        return sorted(filter(is_edit, calls), key=lambda call: call.timestamp, reverse=True)


def commits_of(context: Context, thread: str) -> list[Reply]:
    turns = context.personal.store.entries.newest(Filter(thread=thread), 1)
    project = turns and turns[0].project and context.projects.chosen(turns[0].project)
    names = project.names if project else ()
    families = families_in(context.personal.store, Filter(projects=names))
    threads = next((one.threads for one in families if one.end.thread == thread), [thread])
    found = Ties(context, names).of_threads(threads).commits
    statuses = landing_of(context, [commit for commit, _ in found])
    return [
        without_nulls(entry_reply(commit)) | {"evidence": evidence} | status_fields(status)
        for (commit, evidence), status in zip(found, statuses, strict=True)
    ]


def _commits_made(call: Entry) -> list[tuple[str, str]]:
    """The start of the hash of each commit that a call made, and its subject."""
    if call.files:
        return []
    command, _, output = call.content.partition("\n\n")
    if made := _MADE.findall(output):
        return made
    # After a quiet commit, the first hash printed is taken to be the new one.
    return _HASH.findall(output)[:1] if _COMMITS.search(command) and not _has_failed(call) else []


def is_edit(call: Entry) -> bool:
    return bool(call.files and _EDITS.match(call.content)) and not _has_failed(call)


def _has_failed(call: Entry) -> bool:
    return bool((call.metadata or {}).get("failed"))


def _edit_of_line(edits: list[Entry], line: str) -> Entry | None:
    """The first edit that holds the line, or else the latest."""
    holding = [edit for edit in edits if line.strip() and line.strip() in edit.content]
    return holding[-1] if holding else next(iter(edits), None)


def _during(where: Filter, start: float, end: float) -> Filter:
    since, before = (stamp(datetime.fromtimestamp(max(0, at), UTC)) for at in (start, end))
    return replace(where, since=since, before=before)
