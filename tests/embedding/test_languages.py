"""Other languages under the default model: the advice to switch, and keyword search."""

import gzip
import subprocess

import apsw
import pytest
from support.checkouts import Checkout
from support.journals import fill, texts
from support.project import ROOT
from support.running import run_cli

from backstory import Journal
from backstory.text.words import fold, stem

COMMAND = "`backstory reindex --model multilingual`"
SUBJECTS = {
    "de": "Fehler beim Speichern der Bestellung behoben",
    "es": "Corrige el cálculo del impuesto cuando falta la dirección",
    "fr": "Corrige le calcul des frais lorsque le panier est vide",
    "ru": "Исправлена ошибка при сохранении заказа в OrderService",
    "zh": "修复 OrderService 保存订单时的空指针",
    "hi": "ऑर्डर सहेजते समय होने वाली त्रुटि ठीक की",
}
ENGLISH = [
    "urlapi: avoid mbedtls realloc when parsing punycode hostnames",
    "Bump eslint, webpack and vitest to their latest versions",
    "Show `Заказ сохранён успешно` after saving an order",
    "Thanks to José Müller for reporting this crash",
]


def advice(journal):
    return [check for check in journal.doctor()["checks"] if check["name"] == "language"]


@pytest.mark.parametrize("language", SUBJECTS)
def test_doctor_notices_another_language(sqlite_journal, language):
    fill(sqlite_journal, [f"{SUBJECTS[language]} {n}" for n in range(5)] + ENGLISH, wait=False)
    [check] = advice(sqlite_journal)
    assert (check["status"], COMMAND in check["suggestion"]) == ("warning", True)


def test_jargon_names_and_a_stray_entry_are_still_english(journal):
    rows = [f"{text} {n}" for text in ENGLISH for n in range(2)]
    fill(journal, [*rows, SUBJECTS["de"]], wait=False)
    assert advice(journal) == []


def test_ingest_and_install_give_the_command(path, tmp_path, monkeypatch):
    monkeypatch.chdir(Checkout(tmp_path / "shop").root)
    for number in range(6):
        subject = f"{SUBJECTS['de']} {number}"
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        subprocess.run(["git", *author, "commit", "--allow-empty", "-qm", subject], check=True)
    assert COMMAND not in run_cli("--db", path, "install", "cursor", "--no-ingest").stderr
    assert not path.exists()
    assert run_cli("ingest", "git", "--no-wait").stderr.count(COMMAND) == 1
    for command in ("install cursor --yes", "install cursor --no-ingest"):
        assert run_cli("--db", path, *command.split()).stderr.count(COMMAND) == 1, command


@pytest.mark.parametrize(
    "forms",
    [
        "новый новая новую новой новые",
        "настройка настройки настройкой",
        "функция функции функций",
        "Удалённый удаленные",
        "запускайте запускать",
    ],
)
def test_forms_of_a_russian_word_share_a_stem(forms):
    assert len({stem(fold(word)) for word in forms.split()}) == 1


@pytest.mark.parametrize("mode", ["auto", "fts"])
@pytest.mark.parametrize("query", ["новая схема", "почему мы выбрали новый вариант схемы?"])
def test_russian_is_found_in_another_form(journal, mode, query):
    fill(journal, ["Выбрали новую схему", "Почему мы это не удалили"], wait=False)
    found = journal.search(query, mode=mode, match="relaxed")
    assert texts(found) == ["Выбрали новую схему"]
    assert found["entries"][0]["match"] != "weak"


def test_words_indexed_in_format_1_get_their_stems(path):
    path.write_bytes(gzip.decompress((ROOT / "tests/formats/format-1.db.gz").read_bytes()))
    old = apsw.Connection(str(path))
    old.execute("INSERT INTO backstory_words VALUES (9999, 1, 'схему')")
    old.execute("INSERT INTO backstory_vocabulary VALUES ('схему', NULL, 1)")
    old.close()
    with Journal(path) as journal:
        vocabulary = journal._context.personal.store.vocabulary
        assert vocabulary.with_stems([stem("схема")]) == [("схем", "схему", 1)]
        assert journal.index_stats()["pending"] == 0


@pytest.mark.parametrize(
    ("question", "answers", "others"),
    [
        (
            "なぜキャッシュの有効期限を短くすることにしたのですか",
            ["キャッシュの有効期限は五分", "キャッシュを無効化"],
            ["ログは毎晩まとめることにしたのです"],
        ),
        (
            "我们当时为什么要把数据库的连接池改小了呢？",
            ["数据库连接池改为十个", "连接池泄漏已修复"],
            ["我们为什么没有发布呢"],
        ),
        ("その鍵はどこにありますか", ["鍵を金庫に移した"], ["ログはどこにもありません"]),
    ],
)
@pytest.mark.parametrize("mode", ["auto", "fts"])
def test_a_whole_sentence_is_ranked_by_its_telling_words(journal, mode, question, answers, others):
    fill(journal, [*others, *answers], wait=False)
    assert texts(journal.search(question, mode=mode, match="relaxed")) == answers


def test_a_strict_search_still_needs_every_pair(journal):
    fill(journal, ["数据库的连接", "数据库连接", "さくらのサーバー"], wait=False)
    assert texts(journal.search("数据库的连接", mode="fts")) == ["数据库的连接"]
    assert texts(journal.search("さくら")) == ["さくらのサーバー"]
