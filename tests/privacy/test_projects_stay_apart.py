"""Random histories of clones, forks, renames, remotes and worktrees leak and lose nothing."""

import json
import os
import random
import re
import shutil
from dataclasses import dataclass, field
from itertools import count

import pytest
from support.projects import git, make_repository, point
from support.running import run_cli

from backstory import Journal
from backstory.journal.host import Host

HISTORIES = int(os.environ.get("BACKSTORY_TEST_HISTORIES", "6"))
STEPS = 22


@dataclass(eq=False)
class Clone:
    folder: object
    # A remote's name, the clone that it was cloned from, or None for one that stands alone.
    origin: object
    worktrees: list = field(default_factory=list)

    @property
    def home(self):
        """The same for exactly the clones that are one project."""
        return self.origin.home if isinstance(self.origin, Clone) else self.origin or self


class World:
    """Changes checkouts as people do. The journal learns of a change only when it is next used."""

    def __init__(self, folder, journal, chance):
        self.folder, self.journal, self.chance = folder, journal, chance
        self.names, self.free_folders = count(), []
        self.clones, self.writers, self.log = [], {}, []
        self.start()

    def step(self):
        actions = [self.write] * 5 + [self.fetch, self.fork] * 3 + [self.start, self.clone_locally]
        actions += [self.rename, self.copy, self.detach, self.branch_out, self.move, self.delete]
        actions += [self.rewrite, self.look, self.look, self.visit_another_remote]
        action, clone = self.chance.choice(actions), self.chance.choice(self.clones)
        self.log.append(f"{action.__name__} {clone.folder.name}")
        action(clone)

    def _new_folder(self):
        return (
            self.free_folders.pop() if self.free_folders else self.folder / f"f{next(self.names)}"
        )

    def _add(self, folder, origin):
        self.clones.append(clone := Clone(folder, origin))
        self.write(clone)

    def start(self, _=None):
        remote = self.chance.choice([None, f"r{next(self.names)}"])
        url = remote and f"git@example.com:acme/{remote}.git"
        self._add(make_repository(self._new_folder(), url), remote)

    def fetch(self, clone):
        """A clone of its remote."""
        if isinstance(clone.home, str):
            git(self.folder, "clone", clone.folder, folder := self._new_folder())
            point(folder, clone.home)
            self._add(folder, clone.home)

    def clone_locally(self, clone):
        git(self.folder, "clone", clone.folder, folder := self._new_folder())
        self._add(folder, clone)

    def copy(self, clone):
        if not clone.worktrees:
            self._add(shutil.copytree(clone.folder, self._new_folder()), clone.origin)

    def fork(self, clone):
        clone.origin = f"r{next(self.names)}"
        point(clone.folder, clone.origin)

    def rename(self, clone):
        old, new = clone.origin, f"r{next(self.names)}"
        for other in self.clones:
            if isinstance(old, str) and other.origin == old:
                other.origin = new
                point(other.folder, new)

    def visit_another_remote(self, clone):
        """As when pulling from the kit by pointing at it for a moment."""
        other = self.chance.choice(self.clones)
        if isinstance(clone.origin, str) and isinstance(other.origin, str):
            point(clone.folder, other.origin)
            self._at(clone.folder).recent()
            point(clone.folder, clone.origin)

    def detach(self, clone):
        if clone.origin:
            git(clone.folder, "config", "--remove-section", "remote.origin")
            clone.origin = None

    def branch_out(self, clone):
        git(
            clone.folder,
            "worktree",
            "add",
            "--detach",
            tree := self.folder / f"t{next(self.names)}",
        )
        clone.worktrees.append(tree)

    def rewrite(self, clone):
        if self._stands_alone(clone):
            git(clone.folder, "commit", "--amend", "--allow-empty", "-m", f"{next(self.names)}")

    def move(self, clone):
        if self._stands_alone(clone):
            old, clone.folder = clone.folder, clone.folder.rename(self._new_folder())
            self.free_folders.append(old)
            self.look(clone)

    def delete(self, clone):
        if self._stands_alone(clone) and len(self.clones) > 1:
            self.look(clone)
            shutil.rmtree(clone.folder)
            clone.origin = clone.home if isinstance(clone.home, str) or clone.origin else None
            self.clones.remove(clone)
            self.free_folders.append(clone.folder)

    def _stands_alone(self, clone):
        return not clone.worktrees and all(other.origin is not clone for other in self.clones)

    def _at(self, folder):
        return Host(self.journal).working_in(folder, own_project=True)

    def write(self, clone):
        number = next(self.names)
        there = self._at(self.chance.choice([clone.folder, *clone.worktrees]))
        there.add(f"Decision no{number}x.", entry_type="project_decision", on_conflict="keep")
        self.writers[number] = clone

    def look(self, clone):
        there = self._at(self.chance.choice([clone.folder, *clone.worktrees]))
        seen = self.check(clone, json.dumps([there.recent(limit=100), there.brief()]))
        due = {
            n for n, one in self.writers.items() if one in self.clones and one.home == clone.home
        }
        assert due <= seen, ", ".join(self.log)

    def check(self, clone, given):
        seen = set(map(int, re.findall(r"no(\d+)x", given)))
        assert {n for n in seen if self.writers[n].home != clone.home} == set(), ", ".join(self.log)
        return seen


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_no_hook_or_brief_gives_another_projects_entry(sqlite_journal, path, tmp_path, seed):
    world = World(tmp_path, sqlite_journal, random.Random(seed))
    for _ in range(STEPS):
        world.step()
    # A prompt's hook may not write, so it must be right before any change is recorded.
    for clone in world.clones:
        with Journal(path, folder=clone.folder, read_only=True) as journal:
            world.check(clone, json.dumps(journal.brief()))
    for clone in world.clones[:3]:
        event = json.dumps({"cwd": str(clone.folder)})
        world.check(clone, run_cli("--db", path, "hook", "SessionStart", stdin=event).stdout)
    for clone in world.clones:
        world.look(clone)
