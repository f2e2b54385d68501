"""A loopback proxy in front of the test database, which can stall or cut its connections."""

import select
import socket
import threading
from contextlib import suppress
from urllib.parse import quote, urlencode

from psycopg.conninfo import conninfo_to_dict


class Proxy:
    def __init__(self, url):
        settings = conninfo_to_dict(url)
        self._target = (settings["host"], int(settings.get("port", 5432)))
        self._listener = socket.create_server(("127.0.0.1", 0))
        here = {"host": "127.0.0.1", "port": self._listener.getsockname()[1]}
        self.url = f"postgresql://?{urlencode(settings | here, quote_via=quote)}"
        self._state = "open"
        self._relays = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def stall(self):
        self._state = "stalled"

    def cut(self):
        self._state = "cut"
        for relay in self._relays:
            relay.join()

    def mend(self):
        self._state = "open"

    def close(self):
        self._state = "closed"
        self._acceptor.join()
        for relay in self._relays:
            relay.join()
        self._listener.close()

    def _accept(self):
        while self._state != "closed":
            if select.select([self._listener], [], [], 0.02)[0]:
                client = self._listener.accept()[0]
                relay = threading.Thread(target=self._relay, args=(client,), daemon=True)
                relay.start()
                self._relays.append(relay)

    def _relay(self, client):
        with client, socket.create_connection(self._target) as server, suppress(OSError):
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self._state in ("open", "stalled"):
                for end in select.select(list(other), [], [], 0.02)[0]:
                    while self._state == "stalled":
                        threading.Event().wait(0.02)
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)
