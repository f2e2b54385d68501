"""Erasing by project, conversation, period or text, from a journal and from its backups."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.agents.transcripts.turns import ORIGIN
from backstory.context import Context
from backstory.entries import erasure
from backstory.entries.exclusions import Exclusions, exclude_project
from backstory.entries.remembered import erasure_advice
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import Entry, Progress, Reply, no_progress, origin_of
from backstory.projects.lookup import Project
from backstory.replies import without_nulls
from backstory.store import Store
from backstory.store.backups import DAMAGED, Backup
from backstory.store.sources import exact_tombstones, thread_tombstone, tombstones_of
from backstory.team import read_team
from backstory.text.times import span_of
from backstory.upkeep import backups
from backstory.upkeep.selection import Erasable, ForgetFilter, folded

_SAMPLE_CHARACTERS = 100
# What is left of a damaged journal, and of a backup that was cut short.
_UNREADABLE = (f"*{DAMAGED}", ".backstory-*.partial")


class Forgetting:
    def __init__(
        self, context: Context, source: str | None, filters: Mapping[str, Any], progress: Progress
    ) -> None:
        if blank := [name for name, value in filters.items() if not str(value).strip()]:
            # Such as a shell variable that was never set. Ignoring it would erase far more.
            raise InvalidInput(f"{blank[0]} is empty.", "Give it a value, or leave it out.")
        self._context, self._progress = context, progress
        self._embedded_store = context.embedded_store(source)
        self._store = self._embedded_store.store
        self._project = (
            context.projects.chosen(filters["project"]) if "project" in filters else None
        )
        self._selection = _selection(filters, self._project)
        self._is_whole_project = self._selection == ForgetFilter(projects=self._selection.projects)
        self._check_version()
        progress("Looking", 0, None)
        self._found = self._selection.find(self._store)
        self._erased: set[int] = set()

    def preview(self) -> Reply:
        samples = [
            without_nulls(
                {
                    "id": entry.id,
                    "contentType": entry.content_type,
                    "timestamp": entry.timestamp,
                    "project": entry.project,
                    "content": self._sample(entry.text),
                }
            )
            for entry in self._found.samples
        ]
        unfinished = bool(self._store.erasure.unscrubbed())
        reply = self._summary() | {"dryRun": True, "entries": samples, "unfinished": unfinished}
        return reply | self._in_backups(clean=False, add_tombstones=False)

    def erase(self, *, exclude: bool, clean_backups: bool) -> Reply:
        store, found, selection = self._store, self._found, self._selection
        if exclude and not (self._project and self._embedded_store is self._context.personal):
            raise InvalidInput(
                "exclude needs a project, and your own journal.", "Pass project, and no source."
            )
        reply = self._summary() | {"dryRun": False}
        # These come first, so that no hook reads more in while the rest is being erased.
        if exclude and self._project:
            reply["excluded"] = exclude_project(store, self._project.name)
        if selection.thread and selection == ForgetFilter(thread=selection.thread):
            with store.writing():
                threads = {selection.thread, *found.threads}
                store.sources.add_tombstones(thread_tombstone(ORIGIN, thread) for thread in threads)
        self._erased = self._erase_from(store, found, self._progress)
        reply |= self._in_backups(clean=clean_backups, add_tombstones=True)
        self._progress("Rewriting the files", 0, None)
        reply["scrubbed"] = erasure.finish(store, found.ids, found.threads, thorough=True)
        return reply | self._advice(reply)

    def _sample(self, text: str) -> str:
        """From just before the text that is looked for."""
        line = " ".join(text.split())
        start = max(0, folded(line).find(self._selection.text or "") - _SAMPLE_CHARACTERS // 4)
        return "…" * bool(start) + line[start : start + _SAMPLE_CHARACTERS]

    def _check_version(self) -> None:
        number, entry_id = self._selection.version, self._selection.entry_id
        entry = self._store.entries.get(entry_id) if entry_id and number else None
        if entry and number and number >= entry.version:
            raise InvalidInput(
                f"Entry {entry.id} is at version {entry.version}, and only an earlier one can be "
                "erased alone.",
                "Edit the entry first, or leave version out to erase all of it.",
            )

    def _summary(self) -> Reply:
        found, store = self._found, self._store
        reply = {
            "success": True,
            "count": len(found.ids),
            "projects": [{"project": p, "count": n} for p, n in found.projects.most_common()],
            "contentTypes": dict(found.content_types.most_common()),
            "threads": len(found.threads),
            "attachments": sum(map(len, store.attachments.of(found.ids).values())),
            "oldest": min(found.times, default=None),
            "newest": max(found.times, default=None),
            "versionsAlone": [{"entryId": entry, "version": n} for entry, n in found.versions],
            "shared": found.shared,
            "teamCopies": self._team_copies(),
            "canExclude": self._can_exclude(),
        }
        return without_nulls(reply)

    def _team_copies(self) -> int | None:
        if not self._context.team or self._embedded_store is not self._context.personal:
            return None
        uuids = [*self._found.uuids, *self._uuids_of_versions()]
        copies = read_team(self._context.team, lambda team: team.store.entries.with_uuids(uuids))
        return next(map(len, copies.results), None)

    def _uuids_of_versions(self) -> list[str]:
        entries = self._store.entries.get_many([entry_id for entry_id, _ in self._found.versions])
        return [entry.uuid for entry in entries.values()]

    def _can_exclude(self) -> bool:
        """Whether all of a project is meant, and its history is still being read."""
        project = self._project
        if not (
            project and self._is_whole_project and self._embedded_store is self._context.personal
        ):
            return False
        return not Exclusions(self._store).of_folder(Path(project.name), project)

    def _erase_from(self, store: Store, found: Erasable, progress: Progress) -> set[int]:
        selection = self._selection
        with store.writing():
            if selection.text:
                store.erasure.drop_checkpoints_holding(selection.holds)
        erased = erasure.erase(store, found.ids, found.versions, progress)
        if self._is_whole_project:
            self._forget_project(store)
        return erased

    def _forget_project(self, store: Store) -> None:
        """Its names, folders and branches. An exclusion needs them to know the project again."""
        names = self._selection.projects
        folders = [key for key, one in store.projects.checkouts().items() if one.project in names]
        origins = [origin_of("branches", folder) for folder in folders]
        origins += [origin_of("docs", name) for name in names]
        with store.writing():
            store.erasure.drop_checkpoints_of(origins)
            if self._can_exclude() or self._embedded_store is not self._context.personal:
                store.projects.forget(names)

    def _in_backups(self, *, clean: bool, add_tombstones: bool) -> Reply:
        folder = self._store.backups.folder
        listed = self._store.backups.listed()
        holding = []
        unchecked = sorted(str(file) for kind in _UNREADABLE for file in folder.glob(kind))
        for done, backup in enumerate(listed):
            self._progress("Checking backups", done, len(listed))
            try:
                if self._visit(backup, clean, add_tombstones):
                    holding.append(str(backup.path))
            except (BackstoryError, OSError):
                unchecked.append(str(backup.path))
        return {
            "backups": [] if clean else holding,
            "cleanedBackups": holding if clean else [],
            "uncheckedBackups": unchecked,
        }

    def _visit(self, backup: Backup, clean: bool, add_tombstones: bool) -> bool:
        """Whether the backup held any of it."""
        with backups.opened(self._embedded_store, backup.path) as store:
            found = self._find_in_backup(store)
            if add_tombstones and backup.is_own:
                self._bury_strays(store, found)
        if clean and (found.ids or found.versions):
            with backups.opened(self._embedded_store, backup.path, rewrite=True) as store:
                erasure.leave_out(store, [*self._store.entries.get_many(found.ids)])
                self._erase_from(store, found, no_progress)
                erasure.scrub(store)
        return bool(found.ids or found.versions)

    def _find_in_backup(self, backup: Store) -> Erasable:
        selection, entries = self._selection, self._store.entries
        found = selection.find(backup)
        # A number may mean another entry in a backup that is not this journal's.
        if selection.entry_id and (entry := backup.entries.get(selection.entry_id)):
            own = entries.get(entry.id)
            if not self._buried([entry]) and not (own and _is_same(entry, own)):
                return Erasable()
        ids = {*found.ids}
        if not (selection.text or selection.entry_id):
            # Moved to another project since, say. Only old text counts against an entry that stays.
            staying = {one.uuid for one in entries.with_uuids(found.uuids)}
            ids -= {i for i, uuid in zip(found.ids, found.uuids, strict=True) if uuid in staying}
        # What passes the filters today may not have then.
        ids |= {one.id for one in backup.entries.with_uuids(self._found.uuids)}
        return replace(found, ids=sorted({*ids, *self._under_forgotten_names(backup)}))

    def _under_forgotten_names(self, backup: Store) -> list[int]:
        """When the command is repeated, the journal no longer knows what a short name stood for."""
        given = self._selection.projects
        endings = tuple(f"/{name.lower()}" for name in given)
        fits = [name for name in backup.projects.names() if name.lower().endswith(endings)]
        names = {*fits, *backup.projects.aliases([*given, *fits])}.difference(given)
        if not names:
            return []
        ids = replace(self._selection, projects=tuple(names)).find(backup).ids
        return self._buried([*backup.entries.get_many(ids).values()])

    def _buried(self, entries: list[Entry]) -> list[int]:
        names = {entry.id: exact_tombstones(entry) for entry in entries}
        buried = self._store.sources.buried([name for some in names.values() for name in some])
        return [entry_id for entry_id, some in names.items() if not buried.isdisjoint(some)]

    def _bury_strays(self, backup: Store, found: Erasable) -> None:
        """Entries that a restore has undone are in its safety backup alone, and must not return."""
        strays = {*found.ids} - self._erased
        strays -= {*self._store.entries.get_many(list(strays))}
        entries = backup.entries.get_many(list(strays)).values()
        with self._store.writing():
            self._store.sources.add_tombstones(
                name for entry in entries for name in tombstones_of(entry)
            )

    def _advice(self, reply: Reply) -> Reply:
        warnings = erasure_advice(self._store)
        if not reply["scrubbed"]:
            warnings.append(erasure.TRACES_REMAIN)
        if held := len(reply["backups"]):
            warnings.append(
                f"Backups that still hold this: {held}. A restore leaves it out. To erase it from "
                "their files too, repeat the command with --clean-backups."
            )
        if copies := reply.get("teamCopies"):
            warnings.append(
                f"Copies in the team journal: {copies:,}. Erase them with --source team."
            )
        if named := [*filter(self._selection.holds, self._store.projects.names())]:
            warnings.append(
                f"The text is also in the name of {', '.join(named)}. Erase that with --project."
            )
        hint = None
        if reply["canExclude"] and "excluded" not in reply:
            hint = "New commits and conversations of this project are still read. "
            hint += "`backstory ingest exclude PROJECT` stops that."
        return without_nulls({"warning": " ".join(warnings) or None, "hint": hint})


def _is_same(one: Entry, other: Entry) -> bool:
    return not {*tombstones_of(one)}.isdisjoint(tombstones_of(other))


def _selection(filters: Mapping[str, Any], project: Project | None) -> ForgetFilter:
    start, end, text = (filters.get(name) for name in ("start_date", "end_date", "containing"))
    selection = ForgetFilter(
        projects=project.names if project else (),
        thread=filters.get("thread"),
        since=span_of(start, "start_date")[0] if start else None,
        before=span_of(end, "end_date")[1] if end else None,
        text=folded(text) if text else None,
        entry_id=filters.get("entry_id"),
        version=filters.get("version"),
    )
    if selection.since and selection.before and selection.since >= selection.before:
        raise InvalidInput("start_date is after end_date.", "Swap them.")
    if selection.version and not selection.entry_id:
        raise InvalidInput("version needs entry_id.", "Say whose version it is.")
    if selection == ForgetFilter():
        raise InvalidInput(
            "Nothing says what to forget.",
            "Give a project, thread, start_date, end_date, entry_id or text that it is containing.",
        )
    return selection
