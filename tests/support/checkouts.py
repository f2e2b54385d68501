"""A git checkout whose files and history a test can change."""

import os
import subprocess
import time


class Checkout:
    def __init__(self, root, files=None, date=None):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("remote", "add", "origin", f"https://example.com/acme/{root.name}.git")
        self.write(files or {"README.md": "A shop.\n"}).commit("Start", date)

    def git(self, *arguments, date=None):
        identity = ("-c", "user.name=Developer", "-c", "user.email=developer@example.com")
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}
        command = ["git", "-C", str(self.root), *identity, *arguments]
        return subprocess.check_output(command, env=os.environ | dates, encoding="utf-8").strip()

    def write(self, files):
        """None deletes a file."""
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_bytes(text.encode())
        # File times advance in ticks, and what follows must be seen to come later.
        time.sleep(0.02)
        return self

    def commit(self, message="Change", date=None):
        self.git("add", "-A")
        self.git("commit", "-q", "-m", message, date=date)
        return self.git("rev-parse", "HEAD")
