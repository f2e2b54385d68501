"""What is asked of the hub, played by a server on loopback."""

import hashlib
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from support.running import run_process

from backstory.embedding.model_files import find_model
from backstory.embedding.models import ENGLISH

NEWER = "a" * 40
TOKEN = "hf_made_up"


@pytest.fixture
def hub(tmp_path, path):
    """Serves the default model's files under any name. `reindex` runs against it."""
    model = find_model(ENGLISH.name, None)
    files = {"tokenizer.json": model.tokenizer, "onnx/model_quantized.onnx": model.network}
    hub = SimpleNamespace(asked=[], revisions={"main": NEWER, NEWER: NEWER}, is_private=False)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            revision, _, name = self.path.partition("/resolve/")[2].partition("/")
            token = self.headers["Authorization"]
            hub.asked += [(revision, token)] if name else []
            if hub.is_private and not token:
                return self.answer(401, {"X-Error-Code": "RepoNotFound"})
            if revision not in hub.revisions:
                return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
            body = files[name].read_bytes()
            etag = hashlib.sha256(body).hexdigest()
            return self.answer(200, {"X-Repo-Commit": hub.revisions[revision], "ETag": etag}, body)

        do_GET = do_HEAD

        def answer(self, status, headers, body=b""):
            self.send_response(status)
            for header in (headers | {"Content-Length": len(body)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *arguments):
            pass

    def reindex(*options):
        result = run_process("--db", path, "reindex", *options, env=environment)
        assert result.returncode == 0, result.stderr

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        own = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
        environment = {name: value for name, value in own.items() if not name.startswith("HF_")} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_TOKEN": TOKEN,
        }
        hub.reindex, hub.files = reindex, files
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield hub
        server.shutdown()


def test_the_default_model_is_fetched_once_at_its_commit_without_a_token(hub):
    hub.revisions[ENGLISH.revision] = ENGLISH.revision
    hub.reindex()
    assert set(hub.asked) == {(ENGLISH.revision, None)}
    hub.asked.clear()
    hub.reindex()
    assert hub.asked == []


def test_a_mirror_with_only_the_main_branch_will_do(hub):
    hub.reindex()
    assert hub.asked[0] == (ENGLISH.revision, None)
    assert {token for _, token in hub.asked} == {None}


def test_a_download_of_the_main_branch_by_an_earlier_version_is_used(hub, tmp_path):
    cached = tmp_path / "hf" / "hub" / f"models--{ENGLISH.name.replace('/', '--')}"
    for folder in ("refs", f"snapshots/{NEWER}/onnx"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs" / "main").write_text(NEWER)
    for name, file in hub.files.items():
        shutil.copyfile(file, cached / "snapshots" / NEWER / name)
    hub.reindex()
    assert hub.asked == []


@pytest.mark.parametrize("is_private", [False, True])
def test_another_model_gets_the_token_only_if_it_needs_it(hub, is_private):
    hub.is_private = is_private
    hub.reindex("--model", "acme/embeddings")
    assert hub.asked[0] == ("main", None)
    assert {token for _, token in hub.asked} - {None} == (
        {f"Bearer {TOKEN}"} if is_private else set()
    )
