"""Windows' own Python under Wine, with Backstory's wheel installed by Windows' pip."""

import json
import os
import re
import secrets
import shutil
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from mcp import Client, StdioServerParameters

from support.project import ROOT

# A name that needs quoting in every shell, and is not ASCII.
USER = "Zoë O'Neil"
# Debian keeps the programs of its `wine64` package off PATH.
_PATH = f"/usr/lib/wine{os.pathsep}{os.environ['PATH']}"


class Windows:
    def __init__(self, folder):
        """`folder` is a Wine prefix in which `make` has put Python and the dependencies."""
        self.drive = folder / "drive_c"
        self.home = self.drive / "users" / USER
        self.python = self.drive / "Python" / "python.exe"
        self.program = self.drive / "Python" / "Scripts" / "backstory.exe"
        self._wine = shutil.which("wine64", path=_PATH) or shutil.which("wine")
        assert self._wine, "Wine is not installed. Debian's package is wine64."
        self.environment = {
            "HOME": str(folder),
            "USER": USER,
            "PATH": _PATH,
            "LC_ALL": "C.UTF-8",
            "WINEPREFIX": str(folder),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=;ucrtbase=n,b",
            "WINEPATH": r"C:\Git;C:\Python\Library\bin",
            "BACKSTORY_HOOK_SECONDS": "60",
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_CACHE": f"Z:{Path(os.environ.get('HF_HOME', ''), 'hub')}",
        }

    def spelled(self, path):
        return "C:\\" + str(path.relative_to(self.drive)).replace("/", "\\")

    def run(self, *command, cwd=None, stdin=b""):
        """What it prints. It must succeed."""
        words = [self.spelled(one) if isinstance(one, Path) else str(one) for one in command]
        finished = subprocess.run(
            [self._wine, *words],
            input=stdin,
            capture_output=True,
            cwd=cwd or self.drive,
            env=self.environment,
            timeout=180,
        )
        assert finished.returncode == 0, (finished.stdout + finished.stderr).decode(
            errors="replace"
        )
        return finished.stdout.decode()

    def backstory(self, *arguments, **options):
        return json.loads(self.run(self.program, "--json", *arguments, **options))

    def client(self, command, **options):
        # Wine gives a program no handle for a standard error that is a file, as pytest's is.
        piped = ["-c", 'exec "$@" 2> >(cat >&2)', "bash", self._wine, *command]
        server = StdioServerParameters(
            command="bash", args=piped, env=self.environment, cwd=self.drive
        )
        return Client(server, read_timeout_seconds=120, **options)

    @contextmanager
    def booted(self):
        """Wine's services would otherwise start with each program, and hold its pipes open."""
        quiet = {
            "env": self.environment,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        subprocess.run(["wineserver", "--persistent"], **quiet)
        try:
            subprocess.run([self._wine, "wineboot"], check=True, timeout=600, **quiet)
            yield self
        finally:
            subprocess.run(["wineserver", "--kill"], **quiet)

    def install(self, scratch):
        """The wheel, for a user who has nothing yet."""
        shutil.rmtree(self.home)
        for name in ("Temp", "AppData/Local/Temp", "AppData/Roaming"):
            (self.home / name).mkdir(parents=True)
        shutil.copy(ROOT / "tests/windows/sitecustomize.py", self.python.parent / "Lib")
        build = ("build", "--quiet", "--wheel", "--python", sys.executable, "-o", scratch, ROOT)
        subprocess.run([sys.executable, "-m", "uv", *build], check=True)
        options = ("--no-deps", "--no-index", "--force-reinstall", "--no-compile")
        self.run(self.python, "-m", "pip", "install", *options, f"Z:{next(scratch.glob('*.whl'))}")

    @contextmanager
    def relaying_git(self):
        """The other end of the stand-in in `sitecustomize.py`."""
        token, run_git = secrets.token_hex(), self._run_git

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                given, *request = json.loads(self.rfile.readline())
                if secrets.compare_digest(given, token):
                    self.wfile.write(json.dumps(run_git(*request)).encode() + b"\n")

        (self.drive / "Git").mkdir(exist_ok=True)
        (self.drive / "Git" / "git.exe").touch()
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self.environment["GIT_RELAY"] = f"{server.server_address[1]} {token}"
            yield
            server.shutdown()

    def _run_git(self, arguments, stdin, variables):
        finished = subprocess.run(
            ["git", *map(self._on_linux, arguments)],
            input=stdin.encode("latin-1"),
            capture_output=True,
            env={"PATH": _PATH, "HOME": str(self.home)} | variables,
        )
        printed = (finished.stdout, finished.stderr)
        on_windows = (one.replace(os.fsencode(self.drive), b"C:") for one in printed)
        return [finished.returncode, *(one.decode("latin-1") for one in on_windows)]

    def _on_linux(self, word):
        if not re.match(r"[Cc]:[\\/]|\\$", word):
            return word
        found = self.drive
        for name in re.findall(r"[^\\/]+", word[2:]):
            found = next(
                (p for p in found.glob("*") if p.name.lower() == name.lower()), found / name
            )
        return str(found)


if __name__ == "__main__":
    # The first start fills the prefix, which takes a while.
    with Windows(Path(sys.argv[1])).booted():
        pass
