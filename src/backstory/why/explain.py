"""Why a line is there: the commits behind it, their conversations, and the notes that name it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from backstory import limits
from backstory.checkout.blame import UNCOMMITTED, Step, Trace, commits_of_file, commits_of_word
from backstory.checkout.deadline import Deadline, Overdue
from backstory.checkout.git import Commit, read_commits, read_git
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import symbols_named
from backstory.checkout.targets import Target, TargetFinder
from backstory.context import Context
from backstory.entries.cleaner import Cleaner
from backstory.errors import InvalidInput, NotFound
from backstory.ingest.commits import is_erased
from backstory.model import Entry, Filter, Reply
from backstory.replies import entry_reply, without_nulls
from backstory.search import results
from backstory.search.filters import filter_of
from backstory.search.hits import CONTENT_CHARACTERS
from backstory.search.listing import list_entries
from backstory.search.outcome import Request
from backstory.status.status import add_status, landing_of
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
    if any(step.commit == UNCOMMITTED for step in steps):
        remarks.append("There are changes here that are not committed.")
    answer = _Answer(context, repository, target, full)
    commits = answer.commits([step for step in steps if step.commit != UNCOMMITTED][:limit])
    if {step.commit for step in steps}.intersection(repository.cut_off_commits):
        remarks.append("This clone is shallow, so the code may be older: `git fetch --unshallow`.")
    is_unsaved = not target.is_tracked or any(step.commit == UNCOMMITTED for step in steps)
    turns = answer.conversations(commits[:_COMMITS_TIED], is_unsaved)
    notes = answer.notes([step.path for step in steps], commits)
    if not (target.path or commits or notes or is_late):
        raise NotFound(
            f"{given} is no file of this checkout, and no commit or note has it as a symbol.",
            "Give PATH, PATH:LINE, PATH:LINE-LINE or a symbol as the code spells it.",
        )
    entries = _fitted([reply for _, _, reply in commits], turns, notes, limit)
    reply = {"success": True, "target": target.label, "entries": entries, "count": len(entries)}
    hint = " ".join([*target.remarks, *remarks])
    return reply | without_nulls({"degraded": is_late or None, "hint": hint or None})


def _repository_of(context: Context) -> Repository:
    if repository := context.projects.repository:
        return repository
    folder = context.projects.folder
    # Raises an error that says so if git is missing.
    read_git(Path(folder.anchor), "--version")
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
    if not read_commits(root, ["HEAD"], "--no-walk", deadline=deadline):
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
    commits: list[Reply], turns: list[Reply], notes: list[Reply], limit: int
) -> list[Reply]:
    """Each kind gets its turn at the room, so that a long history crowds nothing out."""
    kinds, counts = (commits, turns, notes), [0, 0, 0]
    for _ in range(limit):
        for kind in (0, 1, 0, 2):
            counts[kind] += counts[kind] < len(kinds[kind]) and sum(counts) < limit
    later = commits[1 : counts[0]][::-1]
    later.sort(key=lambda commit: commit["timestamp"])
    return [*commits[:1], *later, *turns[: counts[1]], *notes[: counts[2]]]


class _Answer:
    def __init__(
        self, context: Context, repository: Repository, target: Target, full: bool
    ) -> None:
        self._context = context
        self._store = context.personal.store
        self._repository = repository
        self._target = target
        self._full = full
        self._where = filter_of(context, {})
        self._cleaner = Cleaner(context.redact)

    def commits(self, steps: list[Step]) -> list[tuple[Entry, Step, Reply]]:
        read: dict[str, Commit] = {}
        with suppress(Overdue):
            hashes, soon = [step.commit for step in steps], Deadline(_SECONDS_TO_READ)
            found = read_commits(self._repository.root, hashes, "--no-walk", deadline=soon)
            read = {commit.hash: commit for commit in found}
        told = []
        for place, step in enumerate(step for step in steps if step.commit in read):
            entry = self._entry_of(read[step.commit], step.path)
            reply = self._reply_of(entry, _COMMIT_CHARACTERS)
            reply["relation"] = (
                "removed" if step.is_removal else "changed" if place else "introduced"
            )
            if step.text.strip() and (self._target.key_line or not self._target.path):
                reply["line"] = self._cleaned(step.text.strip())[:_LINE_CHARACTERS]
            if step.path != self._target.path:
                reply["path"] = step.path
            told.append((entry, step, reply))
        add_status([one[2] for one in told], landing_of(self._context, [one[0] for one in told]))
        return told

    def conversations(
        self, commits: list[tuple[Entry, Step, Reply]], is_unsaved: bool
    ) -> list[Reply]:
        ties = Ties(self._context, self._where.projects)
        found: list[tuple[Tie, str | None]] = [
            (tie, commit.source_id)
            for commit, step, _ in commits
            for tie in ties.of_commit(commit, [step.path], step.text)[:_TIES_PER_COMMIT]
        ]
        if is_unsaved:
            found += [(tie, None) for tie in ties.of_unsaved(self._target.path)[:_TIES_PER_COMMIT]]
        exchanges = (
            self._store.conversations.exchanges([tie.call.id for tie, _ in found]) if found else {}
        )
        turns = self._store.entries.get_many([i for ids in exchanges.values() for i in ids if i])
        replies: dict[int, Reply] = {}
        for tie, commit in found:
            asked, ended = (turns.get(i or 0) for i in exchanges.get(tie.call.id, (None, None)))
            turn = ended or asked or tie.call
            about = {
                "turn": "closing" if ended else asked and "prompt",
                "exchange": ended
                and asked
                and {"asked": {"id": asked.id, **self._text_of(asked, CONTENT_CHARACTERS)}},
                "relation": "produced",
                "commit": commit,
                "evidence": tie.evidence,
            }
            replies.setdefault(
                turn.id, self._reply_of(turn, CONTENT_CHARACTERS) | without_nulls(about)
            )
        return list(replies.values())

    def notes(self, paths: list[str], commits: list[tuple[Entry, Step, Reply]]) -> list[Reply]:
        target = self._target
        where = replace(self._where, content_types=("note", "doc"))
        of_file = []
        if target.path:
            former = tuple((path, None) for path in dict.fromkeys(paths) if path != target.path)
            about = replace(where, file=target.path, former_files=former[:_FILES_SHOWN])
            listed = list_entries(self._context, about, _NOTES_PER_NAME, None, include_team=True)
            of_file = results.as_hits(listed, self._full)["entries"]
        on_file = {(hit["source"], hit["id"]) for hit in of_file}
        found: dict[tuple[str, int], Reply] = {}
        for name, hit in self._naming(where, commits):
            key = (hit["source"], hit["id"])
            if _is_meant(name, hit["content"]) or key in on_file:
                found.setdefault(key, hit | {"relation": "names", "named": name})
        rest = [hit for hit in of_file if (hit["source"], hit["id"]) not in found]
        rest.sort(key=lambda hit: target.label not in hit["content"])
        rest = rest if target.label == target.path else rest[:_NOTES_OF_FILE]
        hits = [
            *found.values(),
            *(hit | {"relation": "names", "named": target.path} for hit in rest),
        ]
        return [
            {name: value for name, value in hit.items() if name not in _NOT_SHOWN}
            for hit in sorted(hits, key=lambda hit: "landing" in hit)
            # A document does not explain itself.
            if not (hit["contentType"] == "doc" and hit.get("files", [""])[0] == target.path)
        ]

    def _naming(
        self, where: Filter, commits: list[tuple[Entry, Step, Reply]]
    ) -> Iterator[tuple[str, Reply]]:
        shorts = [(entry.source_id or "")[:7] for entry, _, _ in commits[:_COMMITS_TIED]]
        queries = {name: f"“{name}”" for name in self._target.names}
        queries |= {
            short: f"{short}*" for short in shorts if self._store.vocabulary.starting(short)
        }
        for name, text in queries.items():
            request = Request(
                query=parse_query(text), mode="fts", strict=True, limit=_NOTES_PER_NAME
            )
            found = results.search(self._context, request, where, results.Display(self._full), True)
            yield from ((name, hit) for hit in found["entries"])

    def _entry_of(self, commit: Commit, path: str) -> Entry:
        """A commit that was never read into the journal is told from git, with an id of 0."""
        entries = self._store.entries
        where = replace(self._where, include_superseded=True)
        stored = entries.get_many(entries.commits_starting(commit.hash, where)).values()
        if own := [entry for entry in stored if entry.source_id == commit.hash]:
            return own[0]
        is_withheld = is_erased(self._context, commit.hash)
        return Entry(
            id=0,
            content="" if is_withheld else self._cleaned(commit.message),
            content_type="commit",
            entry_type="development_note",
            is_personal=False,
            timestamp=stamp(datetime.fromtimestamp(min(commit.seconds, 2**33), UTC)),
            author=None if is_withheld else commit.author,
            source_id=commit.hash,
            files=(path,),
        )

    def _reply_of(self, entry: Entry, characters: int) -> Reply:
        reply = without_nulls(entry_reply(entry) | {"id": entry.id or None})
        reply |= {"source": self._context.personal.source} if entry.id else {}
        reply |= self._text_of(entry, characters)
        if not self._full and len(entry.files) > _FILES_SHOWN:
            reply |= {"files": list(entry.files[:_FILES_SHOWN]), "fileCount": len(entry.files)}
        return {name: value for name, value in reply.items() if name not in _NOT_SHOWN}

    def _text_of(self, entry: Entry, characters: int) -> Reply:
        if self._full or len(entry.content) <= characters:
            return {"content": entry.content}
        return {
            "content": entry.content[: window(entry.content, 0, characters)[1]],
            "truncated": True,
        }

    def _cleaned(self, text: str) -> str:
        return (
            str(self._cleaner.field("content", text[: limits.CONTENT_CHARACTERS])) if text else ""
        )
