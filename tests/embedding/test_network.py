"""The packed copy of a model is only ever a quicker way to the same numbers."""

import os
import time

import pytest

from backstory.embedding.embedder import Embedder
from backstory.embedding.model_files import find_model
from backstory.settings import DEFAULT_MODEL


@pytest.fixture
def assets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


def reading(**changes):
    embedder = Embedder(find_model(DEFAULT_MODEL, 600)._replace(**changes))
    return embedder.fingerprint, embedder.vector_of("why did we drop Redis?").tolist()


def test_it_gives_the_same_vectors_and_fingerprint(assets):
    plain = reading(use_packed_copy=False)
    assert not assets.exists()
    assert [reading(), reading()] == [plain, plain]
    assert len([*assets.rglob("weights.bin")]) == 1


@pytest.mark.parametrize("name", ["weights.bin", "network.onnx"])
def test_a_copy_that_is_cut_short_is_made_again(assets, name):
    expected = reading()
    (file,) = assets.rglob(name)
    size = file.stat().st_size
    os.truncate(file, size // 2)
    assert [reading(), reading()] == [expected, expected]
    assert file.stat().st_size == size


def test_the_model_runs_where_no_copy_can_be_written(assets):
    assets.write_text("A file is in the way.")
    assert reading() == reading(use_packed_copy=False)


def test_copies_that_nothing_has_opened_for_a_week_are_deleted(assets, monkeypatch):
    def opened_with(version):
        monkeypatch.setattr("onnxruntime.__version__", version)
        return Embedder(find_model(DEFAULT_MODEL, 600))

    def versions():
        return {path.name.split("-")[1] for path in assets.glob("backstory/packed-*")}

    expected = reading(use_packed_copy=False)[1]
    still_open = opened_with("1.0")
    opened_with("2.0")
    assert versions() == {"1.0", "2.0"}
    for path in assets.glob("backstory/*"):
        os.utime(path, (time.time() - 8 * 24 * 3600,) * 2)
    other = assets / "backstory" / "a-prepared-model"
    other.mkdir()
    os.utime(other, (0, 0))
    opened_with("2.0")
    opened_with("3.0")
    assert versions() - ({"1.0"} if os.name == "nt" else set()) == {"2.0", "3.0"}
    assert other.is_dir()
    assert still_open.vector_of("why did we drop Redis?").tolist() == expected
