"""A model that is missing, broken, changed or out of reach never costs an entry or an answer."""

import os
import shutil
import socket
import sys

import pytest
from support.children import restricted
from support.journals import add, texts

from backstory import Journal
from backstory.embedding.model_files import find_model
from backstory.errors import ModelUnavailable
from backstory.settings import DEFAULT_MODEL

NOTE = "The walrus importer dropped rows"


@pytest.fixture
def model_copy(tmp_path):
    files, folder = find_model(DEFAULT_MODEL, None), tmp_path / "model"
    folder.mkdir()
    shutil.copyfile(files.network, folder / "model.onnx")
    shutil.copyfile(files.tokenizer, folder / "tokenizer.json")
    return folder


def assert_degraded(added, found, cause):
    assert (added["success"], added["indexStatus"], added["degraded"]) == (True, "pending", True)
    assert (texts(found), found["degraded"]) == ([NOTE], True)
    assert cause in found["hint"]


def assert_recovers(path):
    with Journal(path) as journal:
        found = journal.search("sea mammal loader losing records", mode="semantic")
        assert (texts(found), found.get("degraded", False)) == ([NOTE], False)


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json"])
def test_a_model_file_cut_short_leaves_keywords(path, model_copy, name):
    os.truncate(model_copy / name, (model_copy / name).stat().st_size // 2)
    with Journal(path, model=model_copy) as journal:
        assert_degraded(journal.add(NOTE), journal.search("walrus"), "incomplete")
    assert_recovers(path)


def test_a_download_that_stopped_half_way_counts_as_no_model(path, tmp_path, model_copy):
    cached = tmp_path / "hub" / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    for folder in ("refs", "blobs", "snapshots/abc"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs" / "main").write_text("abc")
    (model_copy / "tokenizer.json").rename(cached / "snapshots" / "abc" / "tokenizer.json")
    (model_copy / "model.onnx").rename(cached / "blobs" / "def.incomplete")
    with pytest.MonkeyPatch.context() as patch, Journal(path, download=False) as journal:
        patch.setenv("HF_HUB_CACHE", str(cached.parent))
        assert_degraded(journal.add(NOTE), journal.search("walrus"), "has not been downloaded")
    assert_recovers(path)


def test_without_onnxruntime_search_uses_keywords(path, model_copy, monkeypatch):
    with monkeypatch.context() as patch, Journal(path, model=model_copy) as journal:
        patch.setitem(sys.modules, "onnxruntime", None)
        assert_degraded(journal.add(NOTE), journal.search("walrus"), "cannot run here")
        check = next(one for one in journal.doctor()["checks"] if one["name"] == "model")
        assert "onnxruntime" in check["detail"]
        assert "Intel Mac" in check["suggestion"]
        with pytest.raises(ModelUnavailable):
            journal.reindex(start_over=True)
    assert_recovers(path)


def test_a_changed_model_is_never_mixed_in_and_reindex_switches_to_it(path, model_copy):
    with Journal(path) as journal:
        add(journal, "Compared two queue brokers")
    with (model_copy / "model.onnx").open("ab") as network:
        network.write(b"\x32\x03new")  # ONNX's doc_string field
    with Journal(path, model=model_copy) as journal:
        assert_degraded(journal.add(NOTE), journal.search("walrus"), "`backstory reindex`")
        assert journal.index_stats()["itemCount"] == 1
        switched = journal.reindex()
        assert (switched["startedOver"], switched["entriesIndexed"]) == (True, 2)
    with Journal(path) as journal:
        assert journal.index_stats()["modelName"] == str(model_copy.resolve())
    assert_recovers(path)


@pytest.fixture
def hub(tmp_path):
    """A loopback port that refuses connections or, once it listens, never answers them."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        own = {k: v for k, v in os.environ.items() if not k.upper().endswith("_PROXY")}
        own = {name: value for name, value in own.items() if not name.startswith("HF_")}
        address = f"http://127.0.0.1:{port.getsockname()[1]}"
        yield port, own | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "empty")}


def test_with_no_network_entries_are_kept_and_found(path, hub):
    commands = [("--db", path, "add", NOTE), ("--db", path, "search", "walrus")]
    assert_degraded(*restricted("", commands, env=hub[1]), "download")
    assert_recovers(path)


def test_a_hub_that_never_answers_holds_up_neither_the_reply_nor_the_exit(path, hub):
    port, environment = hub
    port.listen()
    # Longer than the test waits for the process.
    environment |= {"HF_HUB_ETAG_TIMEOUT": "900", "HF_HUB_DOWNLOAD_TIMEOUT": "900"}
    (path.parent / "rows.jsonl").write_text('{"content": "Compared two queue brokers"}')
    commands = [("add", NOTE), ("search", "walrus"), ("import", path.parent / "rows.jsonl")]
    added, found, imported = restricted(
        "from backstory.embedding import model_files; model_files._SILENT_SECONDS = 4",
        [("--db", path, *command) for command in commands],
        env=environment,
    )
    assert_degraded(added, found, "still downloading")
    assert (imported["created"], "does not answer" in imported["hint"]) == (1, True)
    assert_recovers(path)
