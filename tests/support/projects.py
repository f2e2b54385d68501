"""Repositories, clones of them, and a journal used from each."""

import subprocess
from itertools import count

from backstory import Journal
from support.journals import add, ids

KIT = "https://example.com/acme/kit"
_NUMBERS = count()


def git(folder, *arguments):
    # The address differs each time, or two first commits of one second would be the same commit.
    identity = ["-c", "user.name=Tester", "-c", f"user.email={next(_NUMBERS)}@example.com"]
    command = ["git", "-C", str(folder), *identity, *map(str, arguments)]
    finished = subprocess.run(command, check=True, capture_output=True)
    return finished.stdout.decode(errors="replace").strip()


def make_repository(folder, remote=None, commit=True):
    git(folder.parent, "init", "-b", "main", folder.name)
    if commit:
        git(folder, "commit", "--allow-empty", "-m", f"Start {ascii(folder.name)[1:-1]}")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def clone(source, name, remote=None):
    git(source.parent, "clone", source, name)
    if remote:
        git(source.parent / name, "remote", "set-url", "origin", remote)
    return source.parent / name


def point(folder, name):
    git(folder, "config", "remote.origin.url", f"https://example.com/acme/{name}")


def visitor(location, **options):
    """A function that adds a note in a folder or, given none, finds the notes seen from there."""

    def visit(folder, note=None, **search):
        with Journal(location, folder=folder, **options) as journal:
            if note:
                return add(journal, note)
            return set(ids(journal.search("note", mode="fts", limit=500, **search)))

    return visit
