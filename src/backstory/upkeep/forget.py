"""Erasing by project, conversation, period or text, from a journal and from its backups."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from backstory.context import Context
from backstory.entries import erasure
from backstory.entries.damaged_files import blank_texts
from backstory.entries.erasure import Remnants
from backstory.entries.exclusions import Exclusions, exclude_project
from backstory.entries.sharing import drop_erased_words, erasure_advice
from backstory.errors import BackstoryError, InvalidInput
from backstory.ingest.off_the_record import mark_threads
from backstory.model import Entry, Progress, Reply, origin_of
from backstory.replies import without_nulls
from backstory.store import Store
from backstory.store.backups import DAMAGED, Backup
from backstory.store.sources import exact_tombstones, project_tombstone, tombstones_of
from backstory.team import read_team
from backstory.upkeep.previews import ListedProject, bind_to_preview, listed_project
from backstory.upkeep.selection import ForgetFilter, folded

_SAMPLE_CHARACTERS = 100
# What is left of a damaged journal, and of a backup that was cut short.
_UNREADABLE = (f"*{DAMAGED}", ".backstory-*.partial")


class Forgetting:
    """Finds what the filters mean once. The preview and the erasure both use that finding.

    With no filter and `clean_backups`, it means what is erased already and still in backups.
    """

    def __init__(
        self,
        context: Context,
        source: str | None,
        filters: Mapping[str, Any],
        progress: Progress,
        *,
        clean_backups: bool,
        previewed: str | None,
    ) -> None:
        if blank := [name for name, value in filters.items() if not str(value).strip()]:
            # Such as a shell variable that was never set. Ignoring it would erase far more.
            raise InvalidInput(f"{blank[0]} is empty.", "Give it a value, or leave it out.")
        if not filters and not clean_backups:
            raise InvalidInput(
                "Nothing says what to forget.",
                "Give a project, thread, start_date, end_date, entry_id or text that it is "
                "containing. clean_backups alone takes what is already erased out of the backups.",
            )
        self._context, self._progress, self._clean_backups = context, progress, clean_backups
        self._store = store = context.embedded_store(source).store
        self._is_own = store is context.personal.store
        self._project: ListedProject | None = None
        if "project" in filters:
            self._project = listed_project(context, filters["project"], store)
        names = tuple(sorted(self._project.names)) if self._project else ()
        self._filter = ForgetFilter.of(store, filters, names)
        self._is_whole_project = bool(names) and self._filter == ForgetFilter(projects=names)
        progress("Looking", 0, None)
        self._found = self._filter.find(store)
        self._held: dict[Backup, Remnants] = {}
        self._unchecked = sorted(
            file for kind in _UNREADABLE for file in store.backups.folder.glob(kind)
        )
        self._look_in_backups()
        in_backups = [
            (backup.path.name, sorted(one.entries | one.outdated), sorted(one.versions))
            for backup, one in self._held.items()
        ]
        shown = (self._is_own, sorted(filters.items()), [*self._found.states], self._found.versions)
        self._preview_id = bind_to_preview([*shown, in_backups], previewed)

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
        reply = self._summary() | {"dryRun": True, "previewId": self._preview_id}
        reply |= {"entries": samples, "unfinished": bool(self._store.erasure.unscrubbed())}
        return reply | self._backups_reply() | self._advice(reply)

    def erase(self, *, exclude: bool) -> Reply:
        store, found, thread = self._store, self._found, self._filter.thread
        if exclude and not (self._project and self._is_own):
            raise InvalidInput(
                "exclude needs a project, and your own journal.", "Pass project, and no source."
            )
        reply = self._summary() | {"dryRun": False}
        # These come first, so that no hook reads more in while the rest is being erased.
        if exclude and self._project:
            reply["excluded"] = exclude_project(store, self._project.name)
        with store.writing():
            if thread and self._filter == ForgetFilter(thread=thread):
                mark_threads(store, {thread, *found.threads})
            if self._project and found.ids:
                store.sources.add_tombstones(map(project_tombstone, self._project.names))
        erased = erasure.erase(store, found.ids, found.versions, self._progress, found.is_unchanged)
        reply["count"] = len(erased)
        self._forget_traces(store)
        # A damaged file may hold it in entries that were lost.
        blank_texts(store, [self._filter.text or ""])
        self._erase_from_backups()
        self._progress("Rewriting the files", 0, None)
        reply["scrubbed"] = erasure.finish(store, found.ids, found.threads, thorough=True)
        return reply | self._backups_reply() | self._advice(reply)

    def _sample(self, text: str) -> str:
        """From just before the text that is looked for."""
        line = " ".join(text.split())
        start = max(0, folded(line).find(self._filter.text or "") - _SAMPLE_CHARACTERS // 4)
        return "…" * bool(start) + line[start : start + _SAMPLE_CHARACTERS]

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
        if not self._context.team or not self._is_own:
            return None
        edited = self._store.entries.get_many([number for number, _ in self._found.versions])
        uuids = [*self._found.uuids, *(entry.uuid for entry in edited.values())]
        copies = read_team(self._context.team, lambda team: team.store.entries.with_uuids(uuids))
        return next(map(len, copies.results), None)

    def _can_exclude(self) -> bool:
        """Whether all of a project is meant, and its history is still being read."""
        if not (self._project and self._is_whole_project and self._is_own):
            return False
        project = self._context.projects.called(self._project.name)
        return not Exclusions(self._store).of_folder(Path(project.name), project)

    def _forget_traces(self, store: Store) -> None:
        """Drop checkpoints that quote the text, and a whole project's names and folders."""
        names = self._filter.projects
        with store.writing():
            if self._filter.text:
                store.erasure.drop_checkpoints_holding(self._filter.holds)
                named = [one for one, *_, files in store.sync.shared() if self._filter.holds(files)]
                for entry in store.entries.get_many(named).values():
                    drop_erased_words(store, entry)
            if self._is_whole_project:
                checkouts = store.projects.checkouts().items()
                origins = [origin_of("branches", key) for key, c in checkouts if c.project in names]
                store.erasure.drop_checkpoints_of(origins + [origin_of("docs", n) for n in names])
                # An exclusion needs the names to know the project again.
                if self._can_exclude() or not self._is_own:
                    store.projects.forget(names)

    def _look_in_backups(self) -> None:
        listed = self._store.backups.listed()
        for done, backup in enumerate(listed):
            self._progress("Checking backups", done, len(listed))
            try:
                with erasure.opened(backup.path) as copy:
                    if remnants := self._remnants_in(copy):
                        self._held[backup] = remnants
            except (BackstoryError, OSError):
                self._unchecked.append(backup.path)

    def _remnants_in(self, backup: Store) -> Remnants:
        wanted, entries = self._filter, self._store.entries
        if wanted == ForgetFilter():
            return erasure.remnants_in(backup, self._store)
        # A number may mean another entry in a backup that is not this journal's.
        if wanted.entry_id and (entry := backup.entries.get(wanted.entry_id)):
            own = entries.get(entry.id)
            if not self._erased_among([entry]) and not (own and _is_same(entry, own)):
                return Remnants()
        found = wanted.find(backup)
        kept = {one.uuid for one in entries.with_uuids(found.uuids)} - {*self._found.uuids}
        staying = {state.id for state in found.states if state.uuid in kept}
        # What passes the filters today may not have then.
        going = {one.id for one in backup.entries.with_uuids(self._found.uuids)}
        going |= {*found.ids, *self._under_forgotten_names(backup)} - staying
        # Only its old text counts against an entry that stays, and not its old project or date.
        outdated = staying if wanted.text or wanted.entry_id else set()
        return Remnants(going, outdated, {*found.versions})

    def _under_forgotten_names(self, backup: Store) -> list[int]:
        """When the command is repeated, the journal no longer knows what a short name stood for."""
        given = self._filter.projects
        endings = tuple(f"/{name.lower()}" for name in given)
        fits = [name for name in backup.projects.names() if name.lower().endswith(endings)]
        names = {*fits, *backup.projects.aliases([*given, *fits])}.difference(given)
        if not names or self._found.ids:
            return []
        ids = replace(self._filter, projects=tuple(names)).find(backup).ids
        return self._erased_among([*backup.entries.get_many(ids).values()])

    def _erased_among(self, entries: list[Entry]) -> list[int]:
        names = {entry.id: exact_tombstones(entry) for entry in entries}
        erased_names = self._store.sources.known_tombstones(
            [name for some in names.values() for name in some]
        )
        return [entry_id for entry_id, some in names.items() if not erased_names.isdisjoint(some)]

    def _erase_from_backups(self) -> None:
        for backup, remnants in [*self._held.items()]:
            try:
                with erasure.opened(backup.path, rewrite=self._cleans(backup)) as copy:
                    if backup.is_own:
                        self._add_tombstones(copy, remnants)
                    if self._cleans(backup):
                        remnants.remove_from(copy)
                        self._forget_traces(copy)
            except (BackstoryError, OSError):
                del self._held[backup]
                self._unchecked.append(backup.path)

    def _add_tombstones(self, backup: Store, remnants: Remnants) -> None:
        """For entries that a restore has undone, which only the backup holds."""
        ids = remnants.entries - {*self._found.ids}
        ids -= self._store.entries.get_many([*ids]).keys()
        entries = backup.entries.get_many([*ids]).values()
        with self._store.writing():
            self._store.sources.renew_tombstones([t for one in entries for t in tombstones_of(one)])

    def _cleans(self, backup: Backup) -> bool:
        return self._clean_backups or backup.is_automatic

    def _backups_reply(self) -> Reply:
        return {
            "backups": [str(one.path) for one in self._held if not self._cleans(one)],
            "cleanedBackups": [str(one.path) for one in self._held if self._cleans(one)],
            "uncheckedBackups": list(map(str, self._unchecked)),
        }

    def _advice(self, reply: Reply) -> Reply:
        """The same before and after, on the command line and on the web page."""
        store, found = self._store, self._found
        warnings = erasure_advice(store) if found.ids or found.versions else []
        if found.shared:
            warnings.append(
                f"Notes that are shared through the repository: {found.shared:,}. `backstory sync` "
                "names them and asks before it erases them for the whole team."
            )
        if copies := reply.get("teamCopies"):
            warnings.append(
                f"Copies in the team journal: {copies:,}. Erase them with --source team."
            )
        if not self._is_own and found.ids:
            warnings.append("This is the team's journal: everyone loses these entries.")
        if held := sum(not self._cleans(one) for one in self._held):
            warnings.append(
                f"Backups of yours that hold this: {held}. `backstory restore --include-erased` "
                "brings it back from them, and `backstory forget --clean-backups` erases it there."
            )
        if self._project and (others := self._project.listed_apart):
            warnings.append(f"These are listed apart, and stay: {', '.join(others)}.")
        if named := [*filter(self._filter.holds, store.projects.names())]:
            warnings.append(
                f"The text is also in the name of {', '.join(named)}. Erase that with --project."
            )
        if reply.get("scrubbed") is False:
            warnings.append(erasure.TRACES_REMAIN)
        hint = None
        if reply["canExclude"] and not reply["dryRun"] and "excluded" not in reply:
            hint = "New commits and conversations of this project are still read. "
            hint += "`backstory ingest exclude PROJECT` stops that."
        return without_nulls({"warning": "\n".join(warnings) or None, "hint": hint})


def _is_same(one: Entry, other: Entry) -> bool:
    return not {*tombstones_of(one)}.isdisjoint(tombstones_of(other))
