"""Importing claude-mem's database: what its model observed and summed up, and the prompts."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from backstory import limits
from backstory.agents.events import without
from backstory.agents.transcripts.echo import MEMORY_TAG
from backstory.agents.transcripts.turns import ORIGIN, recorded_path
from backstory.agents.words import typed_part
from backstory.checkout.paths import path_name
from backstory.errors import InvalidInput
from backstory.model import CLAUDE_MEM, Draft, Problem, SourceItem, origin_of
from backstory.projects.lookup import Project, Projects
from backstory.projects.registry import Registry
from backstory.sources.cutting import pieces
from backstory.sources.rows import digest_of, draft_from
from backstory.store import Store

if TYPE_CHECKING:
    from backstory.store.foreign import ForeignDatabase

Row = dict[str, Any]

_ENTRY_TYPES = {
    "bugfix": "bug_fix",
    "change": "development_note",
    "decision": "project_decision",
    "discovery": "learning",
    "feature": "feature_implementation",
    "refactor": "development_note",
}
_SUMMARY = ("request", "investigated", "learned", "completed", "next_steps", "notes")
_FILES = ("files_modified", "files_edited", "files_read")


class ClaudeMemImport:
    """claude-mem knows a project only by its folder's name, which two repositories may share."""

    def __init__(self, store: Store, projects: Projects) -> None:
        self._store, self._projects = store, projects.remembering()
        self._by_name = cache(self._find_by_name)
        self._in_folder = cache(self._find_in_folder)
        self._of_transcript = lru_cache(256)(self._find_transcript)
        # The projects that stand in for those which nothing placed.
        self._waiting: set[str] = set()

    def read(self, database: "ForeignDatabase") -> Iterator[SourceItem]:
        for kind, row in database.claude_mem_rows():
            place = f"{kind} {row['id']}"
            try:
                yield from self._drafts(kind, row, place)
            except InvalidInput as error:
                yield Problem(place, str(error))

    def hint(self) -> str | None:
        if not self._waiting:
            return None
        return (
            f"No one repository was found for {', '.join(sorted(self._waiting))}. "
            "Place each with `backstory projects move NAME .` from its folder."
        )

    def _drafts(self, kind: str, row: Row, place: str) -> Iterator[Draft]:
        thread = str(row.get("thread") or "")
        stored = self._of_transcript(thread)
        if kind == "prompt" and stored:
            return
        # A worktree's project is `REPOSITORY/WORKTREE`.
        names = str(row.get("merged_into_project") or row.get("project") or "unknown").split("/")
        files = [name for column in _FILES for name in _listed(row.get(column))]
        folder = str(row.get("cwd") or "") or _folder_above(files, names[-1])
        project = self._in_folder(folder) or stored or self._by_name(names[0])
        fields: Row = _fields(kind, row) | {
            "timestamp": row.get("created_at") or row.get("created_at_epoch"),
            "thread": thread,
        }
        if kind == "summary" and thread and not stored:
            # It stands in for the reply, which claude-mem does not keep.
            fields |= {"content_type": "message", "role": "assistant"}
        root = _folder_above([f"{folder}/"], names[-1]) or folder
        relative = dict.fromkeys(recorded_path(name, root, root) for name in files)
        for number, content in enumerate(filter(str.strip, pieces(fields["content"])), 1):
            draft = draft_from(fields | {"content": content}, place)
            # Its numbers start again in a new database.
            draft.source_id = f"{kind}:{row['id']}:{row.get('created_at_epoch')}+{number}"
            # Only the row counts, so that an entry stays where a person has moved it.
            draft.source_digest = digest_of({"title": draft.title, "length": len(content)})
            draft.origin = origin_of("file", CLAUDE_MEM)
            draft.project, draft.checkout = project.name, project.checkout
            draft.files = tuple(relative)[: limits.FILES]
            paths = (os.path.join(root, name) for name in ("", *files))  # noqa: PTH118
            draft.paths = tuple(filter(os.path.isabs, paths))
            yield draft

    def _find_transcript(self, thread: str) -> Project | None:
        """The project of the session's own transcript, if that has been read."""
        filings = self._store.projects.in_threads([thread]).values() if thread else ()
        found = next((one for one in filings if one.origin == ORIGIN and one.project), None)
        return Project(found.project, (), found.checkout) if found else None

    def _find_in_folder(self, named: str) -> Project | None:
        if not (os.path.isabs(named) and os.path.isdir(named)):  # noqa: PTH112, PTH117
            return None
        folder = Path(named).resolve()
        return self._projects.of_folder(folder) or self._projects.called(path_name(folder))

    def _find_by_name(self, name: str) -> Project:
        """The one known repository in a folder of this name. Otherwise a project of its own."""
        stand_in = self._projects.called(f"{CLAUDE_MEM}/{name}"[: limits.NAME_CHARACTERS])
        if not stand_in.name.startswith(f"{CLAUDE_MEM}/"):
            return stand_in
        roots = [Path(git_folder).parent for git_folder in Registry(self._store).checkouts]
        roots += [here.root] if (here := self._projects.repository) else []
        found = (self._projects.of_folder(root) for root in roots if root.name == name)
        fitting = {project.name: project for project in found if project}
        if len(fitting) == 1:
            return fitting.popitem()[1]
        self._waiting.add(stand_in.name)
        return stand_in


def _fields(kind: str, row: Row) -> Row:
    if kind == "prompt":
        text = without(typed_part(str(row.get("prompt_text") or "")), MEMORY_TAG).strip()
        return {"content": text, "content_type": "message", "role": "user", "author": "user"}
    if kind == "summary":
        parts = (f"{n.replace('_', ' ').capitalize()}: {row[n]}" for n in _SUMMARY if row.get(n))
        return {"content": "\n\n".join(parts), "entry_type": "retrospective", "author": CLAUDE_MEM}
    facts = "\n".join(f"- {fact}" for fact in _listed(row.get("facts")))
    texts = (row.get("subtitle"), row.get("narrative") or row.get("text"), facts)
    title = str(row.get("title") or "")
    tags = [tag for tag in _listed(row.get("concepts")) if len(tag) <= limits.TAG_CHARACTERS]
    return {
        "title": title[: limits.NAME_CHARACTERS],
        "content": "\n\n".join(str(text) for text in texts if text) or title,
        "entry_type": _ENTRY_TYPES.get(str(row.get("type")), "technical_note"),
        "author": CLAUDE_MEM,
        "tags": tags[: limits.TAGS],
        "metadata": {"observation_type": row.get("type")},
    }


def _listed(column: object) -> list[str]:
    """A JSON array, or in early rows one plain value."""
    values = column
    with suppress(TypeError, ValueError, RecursionError):
        values = json.loads(str(column))
    listed = values if isinstance(values, list) else [values]
    return [one for one in listed if isinstance(one, str) and one.strip()]


def _folder_above(files: list[str], name: str) -> str:
    """The folder of that name which holds one of these files. A repository, if there are two."""
    found = []
    for file in files:
        if file.startswith("/") or file[1:2] == ":":
            ends = re.finditer(rf"[/\\]{re.escape(name)}(?=[/\\])", file)
            found += [file[: end.end()] for end in ends]
    return max(found, key=lambda folder: os.path.lexists(f"{folder}/.git"), default="")
