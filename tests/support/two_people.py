"""Two people who work at random on two projects, and a model of what may be where.

Every text holds a word of its own, so a search of the bytes shows where the text has got to.
"""

import json
import os
import random
import re
import subprocess
import time
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

from backstory import BackstoryError, Journal
from backstory.agents.catalogue import hook_input
from backstory.hooks.hooks import Hook
from backstory.journal.host import Host
from support.journals import contents_of, exported
from support.transcripts import Claude, VSCode, write

PROJECTS = ("shop", "bank")
_WORD = re.compile(r"zq[bcdfghjkmnp]{6}")
_AUTOMATIC = "*-before-*"
# How often each step is taken.
STEPS = {
    "add": 7, "edit": 5, "make_private": 2, "share": 1, "exclude": 1, "forget": 3,
    "purge": 1, "forget_project": 1, "back_up": 2, "restore": 2, "sync": 4, "talk": 3, "ingest": 3,
    "commit": 2, "exchange": 6, "merge": 1, "revert": 1, "clean": 2,
}  # fmt: skip


def words_in(data):
    return set(_WORD.findall((data.decode("latin-1") if isinstance(data, bytes) else data).lower()))


def git(folder, *arguments):
    """Whether it worked."""
    identity = ("-c", "user.name=Developer", "-c", "user.email=developer@example.com")
    command = ["git", "-C", str(folder), *identity, *arguments]
    return not subprocess.run(command, capture_output=True).returncode


@dataclass
class Place:
    """A clone on its default branch, or a worktree on a branch of its own."""

    project: str
    root: Path
    journal: Journal
    branch: str | None = None
    # What was written on this branch.
    words: set = field(default_factory=set)

    def shared(self):
        files = (one for one in (self.root / ".backstory").rglob("*") if one.is_file())
        return words_in(" ".join(file.name + file.read_text("utf-8") for file in files))

    def notes(self):
        return [one for one in self.journal.recent(200)["entries"] if words_in(one["content"])]


@dataclass
class Person:
    name: str
    home: Path
    journal: Journal
    places: dict = field(default_factory=dict)
    # What the journal or a backup has held, and the person has not asked to erase.
    kept: set = field(default_factory=set)
    # What a restore took back, which may be in a backup alone.
    undone: set = field(default_factory=set)
    # What they erased, and what may never be stored.
    erased: set = field(default_factory=set)
    # Of those, what was only in earlier versions.
    edited_out: set = field(default_factory=set)
    # The projects that they keep out.
    excluded: set = field(default_factory=set)
    # What each of their own backups holds.
    backups: dict = field(default_factory=dict)

    def held(self):
        return words_in(exported(self.journal))

    def in_backups(self, pattern):
        return {
            word
            for file in self.home.glob(f"backups/{pattern}")
            for word in words_in(contents_of(file))
        }


class TwoPeople(ExitStack):
    def __init__(self, folder, seed):
        super().__init__()
        self.chance, self.log = random.Random(seed), []
        self.project_of, self.private, self.unlanded = {}, {}, set()
        self.team = folder / "team" / "journal.db"
        self.people = []
        for project in PROJECTS:
            git(folder, "init", "-q", "--bare", "-b", "main", project)
        for name in ("ann", "bob"):
            (home := folder / name).mkdir()
            journal = Journal(home / "journal.db", folder=home, author=name, team_db=self.team)
            self.people.append(person := Person(name, home, self.enter_context(journal)))
            for project in PROJECTS:
                git(home, "clone", "-q", str(folder / project))
                root = home / project
                if name == "ann":
                    self._commit_work(root, project)
                    git(root, "push", "-q", "origin", "HEAD:main")
                person.places[project] = Place(project, root, Host(journal).working_in(root))

    def run(self, count, steps=STEPS):
        # So that the random steps have shared notes and a backup to work on.
        for person in self.people:
            for step in ("add", "add", "exchange", "back_up"):
                self._take(step, person, person.places["shop"])
        for _ in range(count):
            (step,) = self.chance.choices([*steps], [STEPS[name] for name in steps])
            # Most work is one person's on one project, so that the steps meet.
            person = self.people[self.chance.random() < 0.35]
            project = PROJECTS[self.chance.random() < 0.15]
            is_on_branch = self.chance.random() < 0.3
            self._take(
                step,
                person,
                self._worktree(person, project) if is_on_branch else person.places[project],
            )

    def _take(self, step, person, place):
        self.log.append(f"{person.name} in {place.root.name}: {step}")
        homes = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA")
        with patch.dict(os.environ, dict.fromkeys(homes, str(person.home))):
            try:
                getattr(self, step)(person, place)
                self.check(person, place)
            except Exception as error:
                error.add_note("\n".join(self.log))
                raise

    def check(self, person, place):
        held = person.held()
        self._none(person.kept - held - person.undone, "lost from the journal")
        lost = person.kept - held
        self._none(lost and lost - person.in_backups("*.db"), "beyond recovery")
        person.kept |= held
        managed = [*person.home.glob("journal.db*"), *person.home.rglob("hooks/*/*")]
        stored = words_in(b" ".join(file.read_bytes() for file in managed if file.is_file()))
        self._none(person.erased & stored, "erased, but in the journal's files")
        self._none(person.erased & person.in_backups(_AUTOMATIC), "erased, but in a backup")
        shared = place.shared()
        self._none(self._foreign(shared, place), "of another project, but in the team's folder")
        self._none((shared | self._in_team()) & self.private.keys(), "private, but with the team")
        if not place.branch:
            self._none(shared & self.unlanded, "not landed, but in the default branch's folder")
        self._check_reply(person, place, json.dumps(place.journal.brief()))

    def _check_reply(self, person, place, reply):
        said = words_in(reply)
        self._none(self._foreign(said, place), "of another project or none, but in a reply")
        self._none({w for w in said if self.private.get(w, person) is not person}, "another's")
        # An erasure does not reach the team's journal unless it is asked to.
        self._none(said & person.erased - self._in_team(), "erased, but in a reply")

    def _in_team(self):
        return words_in(b" ".join(file.read_bytes() for file in self.team.parent.glob("*.db*")))

    def _foreign(self, words, place):
        return {word for word in words if self.project_of[word] != place.project}

    def _none(self, words, fault):
        assert not words, f"{fault}: {sorted(words)}"

    def _new_word(self, project):
        word = "zq" + "".join(self.chance.choices("bcdfghjkmnp", k=6))
        self.project_of[word] = project
        self.log[-1] += f" {word}"
        return word

    def _new_text(self, person, place, *, is_private):
        word = self._new_word(place.project)
        person.kept.add(word)
        if is_private:
            self.private[word] = person
            self.log[-1] += " (private)"
        if place.branch:
            place.words.add(word)
            self.unlanded.add(word)
        return f"Use {word} for the ledger."

    def _some_note(self, place):
        notes = sorted(place.notes(), key=lambda note: note["content"])
        note = notes[int(self.chance.random() * len(notes))] if notes else None
        self.log[-1] += f" of #{note['id']} {note['content'].split()[1]}" if note else ""
        return note

    def _commit_work(self, root, name):
        (root / f"{name}.py").write_text(f"# {name}\n")
        git(root, "add", f"{name}.py")
        git(root, "commit", "-q", "-m", "Work")

    def _worktree(self, person, project):
        if (key := f"{project}-tree") not in person.places:
            branch, root = f"work-{len(self.log)}", person.home / f"{project}-{len(self.log)}"
            git(person.places[project].root, "worktree", "add", "-q", "-b", branch, str(root))
            self._commit_work(root, branch)
            person.places[key] = Place(project, root, Host(person.journal).working_in(root), branch)
        return person.places[key]

    def add(self, person, place):
        is_private = self.chance.random() < 0.2
        text, tags = self._new_text(person, place, is_private=is_private), ["private"] * is_private
        place.journal.add(text, entry_type="project_decision", on_conflict="keep", tags=tags)

    def edit(self, person, place):
        if note := self._some_note(place):
            is_private = "private" in note["tags"]
            text = self._new_text(person, place, is_private=is_private)
            place.journal.update(note["id"], content=text)

    def make_private(self, person, place):
        if note := self._some_note(place):
            text = f"{self._new_text(person, place, is_private=True)} {note['content']}"
            place.journal.update(note["id"], content=text, tags=["private"])

    def share(self, person, place):
        if note := self._some_note(place):
            place.journal.update(note["id"], share_with_team=True)

    def exclude(self, person, place):
        root = str(person.places[place.project].root)
        if place.project in person.excluded:
            return
        place.journal.exclude_project(root)
        person.excluded.add(place.project)

    def forget(self, person, place):
        if candidates := sorted(person.held()):
            word = candidates[int(self.chance.random() * len(candidates))]
            self.log[-1] += f" {word}"
            self._release(person, word)
            if person.journal.forget(containing=word, confirm=True)["versionsAlone"]:
                person.edited_out.add(word)
            person.erased.add(word)

    def purge(self, person, place):
        if note := self._some_note(place):
            for word in (words := words_in(note["content"])):
                self._release(person, word)
            place.journal.delete(note["id"], permanent=True)
            person.erased |= words

    def _release(self, person, word):
        """An entry goes with all its versions, and with its branches' copies."""
        kin = self._kin(person, {word})
        kin = kin.union(
            *(r for r in map(words_in, exported(person.journal).splitlines()) if r & kin)
        )
        person.kept -= kin

    def _kin(self, person, words):
        """All that the entries with these words have said, in the journal or in a backup."""
        lines, by_uuid = exported(person.journal).splitlines(), {}
        for file in person.home.glob("backups/*.db"):
            with Journal(file, read_only=True) as backup:
                lines += exported(backup).splitlines()
        for line in lines:
            by_uuid.setdefault(json.loads(line).get("uuid"), set()).update(words_in(line))
        return set().union(*(said for said in by_uuid.values() if said & words))

    def forget_project(self, person, place):
        """With a note added, perhaps, between the preview and the consent."""
        shown = {word for word in person.kept if self.project_of[word] == place.project}
        preview = place.journal.forget(project=".", dry_run=True)
        if self.chance.random() < 0.5:
            self.add(person, place)
        with suppress(BackstoryError):
            held = person.held()
            place.journal.forget(project=".", confirm=True, previewed=preview["previewId"])
            person.kept -= shown
            person.erased |= shown & held

    def back_up(self, person, place):
        person.backups[place.journal.backup(f"mine-{len(self.log)}")["filename"]] = person.held()

    def restore(self, person, place):
        if person.backups:
            name = self.chance.choice(sorted(person.backups))
            include_erased = self.chance.random() < 0.3
            self.log[-1] += f" {name} {include_erased=}"
            person.undone |= person.kept - person.backups[name]
            place.journal.restore(name, confirm=True, include_erased=include_erased)
            # For a note that it undid or brought back, a team's file is the truth again.
            filed = set().union(*(one.shared() for one in person.places.values()))
            person.erased -= filed if include_erased else filed & person.edited_out
            if include_erased:
                self._none(person.backups[name] - person.held(), "in a backup, but not restored")
                person.erased -= person.backups[name] | self._kin(person, person.backups[name])

    def sync(self, person, place):
        reply = place.journal.sync(confirm=True, wait=False)
        if not reply.get("waiting"):
            self._none(place.shared() & person.erased, "erased, but still in the folder")

    def talk(self, person, place):
        kind = self.chance.choice(("plain", "mention", "request", "no folder", "imported"))
        self.log[-1] += f" ({kind})"
        is_placed = kind in ("plain", "mention", "request")
        word = self._new_word(place.project if is_placed else None)
        talk = Claude(word[2:], place.root) if is_placed else VSCode(word[2:])
        talk.user(f"Why does the ledger need {word}?").assistant(f"The ledger needs {word}.")
        file = person.home / ".claude" / "projects" / "any" / f"{word[2:]}.jsonl"
        if kind == "imported":
            # As release 0.2 exported a turn that it could not place.
            with Journal(person.home / f"other-{word[2:]}.db") as other:
                other.ingest_transcripts(talk.save(person.home / "other.jsonl"), wait=False)
                rows = [json.loads(row) for row in exported(other).splitlines()]
            rows = [row | {"project": None} for row in rows if "content" in row]
            place.journal.import_path(write(person.home / "other.jsonl", rows), wait=False)
        else:
            place.journal.ingest_transcripts(talk.save(file), wait=False)
        if kind == "mention":
            talk.user("Add a badge to quotes that are off the record.").save(file)
        elif kind == "request":
            talk.user("This is off the record.").save(file)
        if kind in ("mention", "request"):
            place.journal.ingest_transcripts(file, wait=False)
        is_out = kind == "request" or (is_placed and place.project in person.excluded)
        (person.erased if is_out else person.kept).add(word)
        if not is_placed:
            hits = place.journal.search(f'"{word}"', project="all")["entries"]
            self._none([hit["id"] for hit in hits if "project" not in hit], "under no name")
            self._none(
                words_in(json.dumps(place.journal.search(f'"{word}"')["entries"])),
                "unplaced, but found",
            )

    def ingest(self, person, place):
        """A session starts, which reads everything, and asks a question."""
        said, session = [], {"session_id": f"s{len(self.log)}", "cwd": str(place.root)}
        prompt = {"prompt": "What did we decide to use for the ledger, and why does it need that?"}
        for event, more in (("SessionStart", {}), ("UserPromptSubmit", prompt)):
            given = hook_input(event, session | more)
            hook = Hook(given, str(person.home / "journal.db"), time.time() + 600)
            hook.run(said.append, lambda read_only: nullcontext(place.journal))
        self._check_reply(person, place, " ".join(said))

    def commit(self, person, place):
        git(place.root, "add", "-A")
        git(place.root, "commit", "-q", "-m", "Share notes")

    def exchange(self, person, place):
        """Sync, commit, pull and push. A branch takes in the default one instead."""
        self.sync(person, place)
        self.commit(person, place)
        if place.branch:
            self._merge(place, "main")
        elif git(place.root, "fetch", "-q") and self._merge(place, "origin/main"):
            git(place.root, "push", "-q", "origin", "HEAD:main")
        place.journal.ingest_git(wait=False)

    def _merge(self, place, other):
        is_merged = git(place.root, "merge", "-q", "--no-edit", "-X", "theirs", other)
        return is_merged or (git(place.root, "merge", "--abort") and False)

    def merge(self, person, place):
        """Merge the branch or abandon it, and remove its worktree."""
        if tree := person.places.pop(f"{place.project}-tree", None):
            main = person.places[place.project]
            self.commit(person, main)
            self.commit(person, tree)
            if self.chance.random() < 0.7 and self._merge(main, tree.branch):
                self.unlanded -= tree.words
                self.log[-1] += " (merged)"
            git(main.root, "worktree", "remove", "--force", str(tree.root))
            git(main.root, "branch", "-D", tree.branch)
            place.root, place.journal, place.branch = main.root, main.journal, None

    def revert(self, person, place):
        self.commit(person, place)
        if not git(place.root, "revert", "--no-edit", "HEAD^{/Share notes}"):
            git(place.root, "revert", "--abort")

    def clean(self, person, place):
        """What was never committed is written again."""
        self.sync(person, place)
        before = {note["id"] for note in place.notes()}
        git(place.root, "clean", "-q", "-f", "-d", "--exclude", "erased")
        place.journal.ingest_git(wait=False)
        # A branch's copy may give way to the note itself.
        after = {note["id"] for note in place.notes()}
        self._none(len(after) < len(before) and before - after, "hidden by git clean")
