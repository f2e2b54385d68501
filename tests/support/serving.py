"""`backstory serve --transport http` in a process of its own, on a free loopback port."""

import http.client
import json
import os
import re
import socket
import subprocess
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from support.running import COMMAND


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: Any


class HttpServer:
    def __init__(self, process):
        self.process = process
        self.said = ""
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)/mcp", self.said)):
            line = process.stderr.readline()
            assert line, self.said
            self.said += line
        self.url, self.port = found[0], int(found[1])

    def request(self, method, path, body=None, meanwhile=lambda: None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path, body, named)
            meanwhile()
            response = connection.getresponse()
            data = response.read()
        is_json = "json" in response.headers.get("content-type", "")
        return Answer(response.status, response.headers, json.loads(data) if is_json else data)

    def send(self, method="ping", params=None, token=None, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        headers |= {"authorization": f"Bearer {token}"} if token else {}
        accept = "application/json, text/event-stream"
        headers |= {"content_type": "application/json", "accept": accept}
        return self.request("POST", "/mcp", json.dumps(message), **headers)

    def is_listening(self):
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def call(self, token, tool, **arguments):
        answer = self.send("tools/call", {"name": tool, "arguments": arguments}, token)
        assert answer.status == 200, answer
        return answer.body["result"]["structuredContent"]


@contextmanager
def http_server(location, *options, **environment):
    command = [*COMMAND, "serve", "--transport", "http", "--port", "0", "--db", location, *options]
    with subprocess.Popen(
        list(map(str, command)), env=os.environ | environment, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield HttpServer(process)
        finally:
            process.kill()
