"""One row for each conversation: what it was for, how it ended, and what it produced."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING

from backstory import limits
from backstory.context import Context
from backstory.conversations.conversation import Conversation, Family, families_in, goal_line
from backstory.errors import BackstoryError
from backstory.model import CONTENT_GROUPS, Entry, Filter, Reply
from backstory.replies import entry_reply, without_nulls
from backstory.status.landing import commit_of
from backstory.status.status import Status, add_status, landing_of, status_fields
from backstory.store import Store
from backstory.text.excerpts import shorten
from backstory.text.gist import gist_line
from backstory.text.query import parse_query
from backstory.why.ties import Ties

if TYPE_CHECKING:
    from backstory.search.outcome import Hit

_LINE_CHARACTERS, _OUTCOME_CHARACTERS = 160, 240
_MOST_TASKS, _MOST_FILES, _MOST_COMMITS = 5, 20, 10
# One conversation often has many of a query's best turns.
_HITS_A_ROW = 4
_MERGED_BRANCH = re.compile(r"Merge pull request #\d+ from [^\s/]+/(\S+)")
# Other fields are left out when they are empty.
_ALWAYS = ("leftToDo", "files", "commits")


def list_conversations(
    context: Context, query: str, where: Filter, branch: str | None, limit: int, offset: int
) -> Reply:
    """A conversation passes if any of its turns, or of its subagents', passes each filter."""
    store, shortfalls = context.personal.store, list[str]()
    scope = Filter(projects=where.projects)
    families = _passing(store, families_in(store, scope), where, branch)
    families.sort(key=lambda one: one.end, reverse=True)
    hits: dict[int, Hit] = {}
    if query.strip() and families:
        is_narrowed = bool(branch or where.file or where.since or where.before)
        threads = tuple(t for one in families for t in one.threads) if is_narrowed else ()
        turns = replace(scope, threads=threads, content_types=CONTENT_GROUPS["conversation"])
        best = _best_hits(context, query, turns, offset + limit, shortfalls)
        holder = {thread: one for one in reversed(families) for thread in one.threads}
        ranked = [(holder[name], hit) for hit in best if (name := hit.entry.thread) in holder]
        hits = {one.end.id: hit for one, hit in reversed(ranked)}
        families = [*{one.end.id: one for one, _ in ranked}.values()]
    families.sort(key=lambda one: one.end.is_scripted)
    page = families[offset : offset + limit]
    rows = _rows(context, page, hits)
    reply = {
        "success": True,
        "conversations": rows,
        "count": len(rows),
        "total": None if query.strip() else len(families),
        "nextOffset": offset + limit if offset + limit < len(families) else None,
        "degraded": bool(shortfalls) or None,
        "hint": " ".join(dict.fromkeys(shortfalls)) or None,
    }
    return without_nulls(reply)


def of_pull_request(context: Context, where: Filter, limit: int) -> Reply:
    """Its `commits`, and the `conversations` that made them, were on its branch or name it."""
    store, repository = context.personal.store, context.projects.repository
    scope = replace(where, pr_number=None)
    commits = store.entries.newest(replace(where, content_types=("commit",)), limit)
    threads: list[str | None] = []
    for merge in [*commits]:
        if branch := _MERGED_BRANCH.match(merge.content):
            threads += (end.thread for end in store.conversations.endings(scope, branch[1]))
        if branch and repository and (name := commit_of(merge)):
            with suppress(BackstoryError):
                merged = repository.between([name], [f"{name}~1"], "--no-merges")[:limit]
                ids = [one.id for one in store.entries.with_source_ids(merged)]
                commits += store.entries.get_many(store.entries.passing(ids, scope)).values()
    ties = Ties(context, where.projects)
    threads += (tie.call.thread for one in commits for tie in ties.of_commit(one, one.files[:3]))
    for name in (f"#{where.pr_number}", f'"pull/{where.pr_number}"', f'"PR {where.pr_number}"'):
        hits = _best_hits(context, name, replace(scope, content_types=("message",)), limit, [])
        threads += (hit.entry.thread for hit in hits)
    named = replace(scope, threads=tuple(dict.fromkeys(filter(None, threads))))
    rows = list_conversations(context, "", named, None, limit, 0) if named.threads else {}
    replies = [*map(entry_reply, commits)]
    add_status(replies, landing_of(context, commits))
    return {"commits": replies, "conversations": rows.get("conversations", [])}


def _passing(
    store: Store, families: list[Family], where: Filter, branch: str | None
) -> list[Family]:
    if where.threads:
        families = [one for one in families if not set(where.threads).isdisjoint(one.threads)]
    if where.since:
        families = [one for one in families if one.subagents or one.end.timestamp >= where.since]
    if where.file:
        turns = replace(where, since=None, before=None)
        named = set(store.conversations.naming_file(turns))
        families = [one for one in families if not named.isdisjoint(one.threads)]
    if families and (where.since or where.before or branch):
        threads = tuple(thread for one in families for thread in one.threads)
        turns = replace(where, file=None, former_files=(), threads=threads)
        active = {end.thread for end in store.conversations.endings(turns, branch)}
        families = [one for one in families if not active.isdisjoint(one.threads)]
    return families


def _best_hits(
    context: Context, query: str, where: Filter, rows: int, shortfalls: list[str]
) -> list["Hit"]:
    from backstory.search import engine
    from backstory.search.outcome import Request

    parsed = parse_query(query)
    request = Request(query=parsed, strict=parsed.only_literals, limit=_HITS_A_ROW * rows)
    while True:
        request = replace(request, limit=min(request.limit, limits.RESULTS))
        found = engine.find(context, request, where, include_team=False)
        hits = [h for h in found.hits if h.match != "weak" and not _is_withdrawn(h.entry)]
        # Past the sure hits, more would only be weaker guesses.
        is_enough = any(hit.confidence is not None and not hit.is_sure for hit in hits[-1:])
        is_enough |= len({hit.entry.conversation for hit in hits}) > rows
        if is_enough or len(found.hits) < request.limit or request.limit == limits.RESULTS:
            shortfalls += found.shortfalls
            return hits
        request = replace(request, limit=_HITS_A_ROW * request.limit)


def _is_withdrawn(entry: Entry) -> bool:
    return Status.stored(entry).is_withdrawn


def _rows(context: Context, families: list[Family], hits: dict[int, "Hit"]) -> list[Reply]:
    store = context.personal.store
    last_turns = store.entries.get_many([one.end.id for one in families])
    ties: dict[str | None, Ties] = {}
    rows = []
    for family in families:
        if not (last := last_turns.get(family.end.id)):
            continue
        if last.project not in ties:
            project = context.projects.called(last.project) if last.project else None
            ties[last.project] = Ties(context, project.names if project else ())
        row = _described(Conversation(store, last))
        row |= _work(context, last, ties[last.project], family.threads)
        row |= {"subagents": len(family.subagents), "scripted": family.end.is_scripted}
        row["match"] = (hit := hits.get(last.id)) and _match(hit)
        rows.append({name: value for name, value in row.items() if value or name in _ALWAYS})
    return rows


def _described(conversation: Conversation) -> Reply:
    first, last, goal = conversation.first_entry, conversation.entry, conversation.goal
    about = last.metadata or {}
    line = goal_line(goal, _LINE_CHARACTERS) if goal else gist_line(first.text, _LINE_CHARACTERS)
    sizes = zip(conversation.outcome, (_OUTCOME_CHARACTERS, _LINE_CHARACTERS), strict=False)
    outcome = " Later: ".join(gist_line(turn.text, most) for turn, most in sizes)
    return {
        "thread": conversation.thread,
        "id": first.id,
        "startedAt": first.timestamp,
        "endedAt": last.timestamp,
        "project": last.project,
        **{name: about[name] for name in ("agent", "branch") if isinstance(about.get(name), str)},
        "goal": line,
        # The goal may be the heading of the same reply.
        "outcome": outcome.removeprefix(f"{line}; "),
        "leftToDo": [
            shorten(one, _LINE_CHARACTERS) for one in conversation.left_to_do[:_MOST_TASKS]
        ],
    }


def _work(context: Context, last: Entry, ties: Ties, threads: list[str]) -> Reply:
    """The files that it changed, its commits, and what became of them."""
    work = ties.of_threads(threads)
    # What lies outside the repository, such as the agent's plan, is not the project's work.
    files = [path for path in work.files if not PureWindowsPath(path).root] or work.files
    commits = [commit for commit, _ in work.commits]
    own, *statuses = landing_of(context, [last, *commits])
    # Its commits know best. If any of them has landed, each of the others has a mark of its own.
    states = [status.landing and status.landing.state for status in statuses or [own]]
    return {
        "files": files[:_MOST_FILES],
        "fileCount": len(files) > _MOST_FILES and len(files),
        "commits": [
            {"id": commit.id, "sourceId": commit.source_id, "subject": _subject(commit)}
            | status_fields(status)
            for commit, status in zip(
                commits[-_MOST_COMMITS:], statuses[-_MOST_COMMITS:], strict=True
            )
        ],
        "commitCount": len(commits) > _MOST_COMMITS and len(commits),
        "landing": all(states) and Counter(states).most_common(1)[0][0],
    }


def _subject(commit: Entry) -> str:
    return shorten(commit.content.partition("\n")[0], _LINE_CHARACTERS)


def _match(hit: "Hit") -> Reply:
    """The turn that a query found."""
    text = hit.entry.content[(hit.passage or (0,))[0] :]
    confidence = hit.confidence and round(hit.confidence, 2)
    match = {"id": hit.entry.id, "content": gist_line(text, _LINE_CHARACTERS)}
    return without_nulls(match | {"confidence": confidence})
