"""A throwaway PostgreSQL server on a free loopback port, from the programs on PATH.

As a script, it runs a command with BACKSTORY_TEST_POSTGRES naming that server:

    python benchmarks/scratch_postgres.py make test
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class ScratchPostgres:
    def __init__(self, folder, settings):
        self._folder = folder
        self._data = folder / "data"
        port, password = free_port(), secrets.token_hex(12)
        self.url = f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if hasattr(os, "geteuid") and os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        (folder / "password").write_text(password)
        self._run(
            *("initdb", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256"),
            *("--encoding=UTF8", "--no-locale", "--no-sync"),
        )
        local = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": ""}
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (local | settings).items())

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=server.log")

    def stop(self):
        """As in a crash: the next start recovers from the write-ahead log."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def _run(self, program, *arguments):
        if not (found := shutil.which(program)):
            sys.exit(f"{program} is not on PATH. Install PostgreSQL and pgvector.")
        subprocess.run(
            [found, *arguments, f"--pgdata={self._data}"],
            check=True,
            cwd=self._folder,
            user=self._user,
            stdout=subprocess.DEVNULL,
        )


@contextmanager
def scratch_postgres(**settings):
    with tempfile.TemporaryDirectory(prefix="backstory-postgres-") as folder:
        server = ScratchPostgres(Path(folder), settings)
        try:
            server.start()
            yield server
        finally:
            server.stop()


def main(command):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with scratch_postgres(fsync="off", max_connections=300) as server:
        return subprocess.call(command, env=os.environ | {"BACKSTORY_TEST_POSTGRES": server.url})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
