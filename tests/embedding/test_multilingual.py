"""The multilingual model: preparing it, switching to it, and finding things with it."""

import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.journals import add, fill, texts
from support.running import run_cli
from tokenizers import Tokenizer

from backstory import Journal
from backstory.embedding import model_files
from backstory.embedding.embedder import load_embedder
from backstory.embedding.model_files import find_model
from backstory.embedding.models import ENGLISH, MULTILINGUAL
from backstory.errors import BackstoryError, ModelUnavailable

NOTES = [
    "Неудачные платежи повторяем три раза",
    "Возврат денег требует согласия менеджера",
    "为了避免重复扣款，每个订单都带有幂等键",
    "日志文件每天夜里压缩一次",
    "Die Vorschaubilder werden beim Hochladen verkleinert",
    "パスワードは九十日ごとに変更する必要がある",
]


@pytest.fixture(scope="module", autouse=True)
def embedder():
    return load_embedder(find_model(MULTILINGUAL.name, timeout=600))


@pytest.fixture(scope="module")
def published():
    """The model's files as the hub gave them."""
    folders = model_files.snapshots(MULTILINGUAL)
    return next(folder for folder in folders if (folder / "model.safetensors").exists())


@pytest.fixture
def assets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets" / "backstory"


def test_the_network_gives_the_cosines_on_the_model_card(embedder):
    from huggingface_hub import hf_hub_download

    with open(hf_hub_download(MULTILINGUAL.name, "README.md", token=False), "rb") as file:  # noqa: PTH123
        card = file.read().decode()
    example = card[card.index("input_queries = [") :]
    listed = [line.strip() for line in example[: example.index("# Cross")].splitlines()]
    sentences = [line[1 : line.rindex(f"{line[0]},")] for line in listed if line[:1] in ("'", '"')]
    printed = example[example.index("tensor([[") : example.index("]])")]
    expected = np.array(re.findall(r"0\.\d+", printed), float).reshape(3, 3)
    vectors = np.array([embedder.uncentred(embedder.tokenize(text))[0] for text in sentences])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    assert np.abs(vectors[:3] @ vectors[3:].T - expected).max() < 0.006


def test_the_prepared_tokenizer_splits_text_as_the_published_one_does(embedder, published):
    original = Tokenizer.from_file(str(published / "tokenizer.json")).compile()
    chance = random.Random(0)
    # Tokens run together make words that are not in the vocabulary, and so must be merged.
    babble = [
        original.decode(chance.sample(range(embedder.ordinary_tokens), 6)) for _ in range(3000)
    ]
    for text in (*NOTES, *babble, *(text.replace(" ", "") for text in babble)):
        assert embedder.tokenize(text) == list(original.encode(text).ids[1:-1]), text


def test_unrelated_texts_are_far_apart_and_their_sign_bits_differ(embedder):
    one, other = (embedder.read(text)[0] for text in (NOTES[0], "как обрезать розы весной"))
    assert one.vector @ other.vector < 0.25
    assert ((one.tokens[:, None] > 0) == (other.tokens > 0)).mean() < 0.58


@pytest.mark.parametrize(
    "pieces",
    [["why", " foo", "_", "bar", ".", "py"], [*"为什么鑫"], ["ह", "ि", "न", "्", "द", "ी"], []],
)
def test_a_query_in_pieces_is_read_as_the_whole_would_be(embedder, pieces):
    tokens = embedder.tokenize_pieces(pieces)
    assert len(tokens) == len(pieces)
    assert [one for piece in tokens for one in piece] == embedder.tokenize("".join(pieces))


def test_one_command_switches_and_the_journal_remembers(location):
    with Journal(location) as journal:
        fill(journal, NOTES)
        assert run_cli("--db", location, "reindex", "--model", "multilingual").exit_code == 0
        assert journal.index_stats()["modelName"] == MULTILINGUAL.name
        questions = {
            "что делаем, если оплата не прошла?": 0,
            "怎么防止用户被收两次钱？": 2,
            "when are thumbnails resized?": 4,
            "パスワードの有効期限はどのくらいですか": 5,
        }
        for question, answer in questions.items():
            found = journal.search(question)
            assert (texts(found)[0], found.get("degraded")) == (NOTES[answer], None)
        assert run_cli("--db", location, "reindex", "--model", "English").exit_code == 0
        assert journal.index_stats()["modelName"] == ENGLISH.name


def test_an_empty_journal_remembers_the_model_too(path, home):
    (home / "multilingual").mkdir()  # which holds no model
    run_cli("--db", path, "reindex", "--model", "multilingual")
    with Journal(path) as journal:
        assert journal.index_stats()["modelName"] == MULTILINGUAL.name


def test_a_restatement_conflicts_a_rival_is_similar_and_another_subject_is_neither(path):
    with Journal(path, model="multilingual") as journal:
        first = add(journal, "账本数据库选用 PostgreSQL", entry_type="project_decision")
        add(journal, "支付失败后重试三次", entry_type="project_decision")
        with pytest.raises(BackstoryError) as refused:
            journal.add("失败的支付最多重试3次", entry_type="project_decision")
        assert refused.value.code == "MEMORY_CONFLICT"
        rival = journal.add("账本数据库选用 MySQL", entry_type="project_decision")
        assert [like["id"] for like in rival["similar"]] == [first]
        assert not journal.add("退款需要经理批准", entry_type="project_decision").get("similar")


def test_two_at_once_prepare_a_folder_once_after_one_was_killed(embedder, published, assets):
    (assets / f"{embedder.fingerprint}.partial").mkdir(parents=True)
    (assets / f"{embedder.fingerprint}.partial" / "network.onnx").write_text("half")
    steps = []

    def find(_):
        return find_model(str(published), None, lambda *step: steps.append(step))

    with ThreadPoolExecutor() as pool:
        one, other = pool.map(find, range(2))
    assert (one, one.fingerprint) == (other, embedder.fingerprint)
    assert steps.count(("Preparing the model", 64, 64)) == 1
    assert [path.name for path in assets.iterdir() if path.is_dir()] == [embedder.fingerprint]
    assert np.allclose(np.load(one.centres), embedder._centres, atol=0.02)


def test_a_full_disk_leaves_nothing_half_made(assets, monkeypatch):
    def fail(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("backstory.embedding.modernbert.write_network", fail)
    with pytest.raises(ModelUnavailable, match=r"No space left.*HF_ASSETS_CACHE"):
        find_model(MULTILINGUAL.name, None)
    assert not any(path.is_dir() for path in assets.iterdir())


@pytest.mark.usefixtures("assets")
def test_other_weights_are_refused_and_the_journal_keeps_its_vectors(published, path, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(published / name, folder / name)
    with (folder / "model.safetensors").open("wb") as weights:
        weights.truncate(MULTILINGUAL.weights_bytes)
    run_cli("--db", path, "add", NOTES[0])
    refused = run_cli("--db", path, "reindex", "--model", folder)
    assert (refused.exit_code, "is damaged" in refused.stderr) == (1, True)
    with Journal(path) as journal:
        assert journal.index_stats()["modelName"] == ENGLISH.name
