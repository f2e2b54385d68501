"""The packed copy of a model is only ever a quicker way to the same numbers."""

import os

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
    plain = reading(is_lasting=False)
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
    assert reading() == reading(is_lasting=False)
