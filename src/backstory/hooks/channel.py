"""Connections between one user's processes: Unix sockets, or named pipes on Windows.

Each listener has a file in a folder that only the user can open. That is the socket itself or, on
Windows, a key which both ends must prove that they know. A hook imports this before anything else,
so it uses the modules under `socket` and `threading`, which load in a tenth of the time.
"""

from __future__ import annotations

import _socket
import _thread
import os
import stat
import sys

if sys.platform == "win32":
    from multiprocessing import connection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Protocol, TypeVar

    T = TypeVar("T")

    class Connection(Protocol):
        def send_bytes(self, message: bytes, /) -> None: ...
        def recv_bytes(self) -> bytes: ...
        def close(self) -> None: ...


_PIPES = r"\\.\pipe\backstory-"
_SIZE_BYTES = 4


def within(seconds: float, work: Callable[[], T]) -> T:
    """Raises `TimeoutError` if the work is late, and leaves it running."""
    done = _thread.allocate_lock()
    results: list[T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        done.release()

    done.acquire()
    _thread.start_new_thread(run, ())
    if not done.acquire(timeout=max(0.0, seconds)):
        raise TimeoutError
    if errors:
        raise errors[0]
    return results[0]


def addresses() -> list[str]:
    """Of all listeners. Those that were started in this working folder come first."""
    try:
        folder, here = _private_folder(), _name_of_working_folder()
        names = sorted(os.listdir(folder), key=lambda name: not name.startswith(here))
    except OSError:
        return []
    return [os.path.join(folder, name) for name in names if not name.endswith("~")]


def connect(address: str) -> Connection:
    """The file of a listener that has died is removed."""
    try:
        return _connect(address)
    except (ConnectionRefusedError, FileNotFoundError):
        os.unlink(address)
        raise


class Listener:
    """Raises `OSError` if there is no private place to listen."""

    def __init__(self) -> None:
        folder = _private_folder(make=True)
        self.address = os.path.join(folder, _name_of_working_folder() + os.urandom(8).hex())
        # Named only when it is ready, or it would be taken for one that has died.
        unready = f"{self.address}~"
        if sys.platform == "win32":
            self._pipe = connection.Listener(_PIPES + os.path.basename(self.address))
            self._key = os.urandom(32)
            with open(unready, "wb") as file:
                file.write(self._key)
        else:
            import socket

            self._socket = socket.create_server(unready, family=socket.AF_UNIX)
            os.chmod(unready, 0o600)
        os.rename(unready, self.address)

    def accept(self) -> Connection:
        if sys.platform == "win32":
            return self._pipe.accept()
        else:
            return _Socket(self._socket.accept()[0])

    def close(self) -> None:
        """Connections that are open stay so."""
        try:
            os.unlink(self.address)
            if sys.platform != "win32":
                # This ends a waiting `accept` on Linux, and closing does on macOS.
                self._socket.shutdown(_socket.SHUT_RDWR)
        except OSError:
            pass
        if sys.platform != "win32":
            self._socket.close()

    def check(self, peer: Connection) -> None:
        """Raises unless the peer is this user. It may block, so it is no part of `accept`."""
        if sys.platform == "win32":
            connection.deliver_challenge(peer, self._key)  # type: ignore[arg-type]
            connection.answer_challenge(peer, self._key)  # type: ignore[arg-type]


class _Socket:
    def __init__(self, connected: _socket.socket) -> None:
        self._socket = connected

    def send_bytes(self, message: bytes) -> None:
        self._socket.sendall(len(message).to_bytes(_SIZE_BYTES) + message)

    def recv_bytes(self) -> bytes:
        return self._receive(int.from_bytes(self._receive(_SIZE_BYTES)))

    def close(self) -> None:
        try:
            # Closing alone would not end a read that another thread has begun.
            self._socket.shutdown(_socket.SHUT_RDWR)
        except OSError:
            pass
        self._socket.close()

    def _receive(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := self._socket.recv(size - len(data))):
                raise EOFError
            data += piece
        return bytes(data)


def _connect(address: str) -> Connection:
    if sys.platform == "win32":
        with open(address, "rb") as key:
            return connection.Client(_PIPES + os.path.basename(address), authkey=key.read())
    else:
        client = _socket.socket(_socket.AF_UNIX)
        try:
            # A listener that is stopped takes only so many.
            client.setblocking(False)
            client.connect(address)
            client.setblocking(True)
        except OSError:
            client.close()
            raise
        return _Socket(client)


def _private_folder(*, make: bool = False) -> str:
    if sys.platform == "win32":
        folder = os.path.expanduser(r"~\AppData\Local\backstory\servers")
    else:
        # Not TMPDIR, which agents withhold from servers, nor home: a socket's path must be short.
        folder = f"/tmp/backstory-{os.getuid()}"
    if make:
        os.makedirs(folder, 0o700, exist_ok=True)
    if sys.platform != "win32":
        status = os.lstat(folder)
        is_closed = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        if status.st_uid != os.getuid() or not is_closed:
            raise PermissionError(f"{folder} is open to other users.")
    return folder


def _name_of_working_folder() -> str:
    return f"{os.stat(os.curdir).st_ino:x}-"
