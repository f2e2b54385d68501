import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.journals import add, fill, ids, texts

from backstory import BackstoryError, Journal
from backstory.text.words import stem

# A query, the entry it must find, and a look-alike that it must not.
LITERALS = [
    ("lib/net/retry.go", "Backoff is in lib/net/retry.go.", "The net lib can retry and go"),
    ("4.1.2", "Pinned it to 4.1.2", "Pinned it to 4.1.20"),
    ("--no-cache", "Build with --no-cache once", "There is no cache here"),
    ("-rf", "Never rm -rf there", "The perf-rf board"),
    ("C#", "Ported to C# last year", "Plan C failed"),
    ("io::Error", "Wrapped io::Error", "An io error"),
    ("10.0.0.7:8080", "Bound to 10.0.0.7:8080", "Bound to 10.0.0.7:8081"),
    ("WEB-7", "WEB-7 is closed", "WEB-70 is open"),
    ("#31", "Fixes #31.", "Took 31 minutes, see #310"),
    ('"file or folder"', "No such File or\n folder", "The folder or file"),
    ("“not ready”", "Said it was not ready", "Ready or not"),
    ("read_all", "Calls READ_ALL twice", "We read all of read_all_rows"),
    ("75%", "Disk is 75% full", "Disk has 750 files"),
    ("=>", "Use => for lambdas", "Use = or > there"),
    ('"can\'t bind"', "It can’t bind the port", "It can bind, can't it"),
    ("retry()", "Call retry() first", "Then retry later"),
    (".env", "Keys live in .env now", "The env is clean"),
]
WORDS = [
    ("won't start", "The pump won’t start"),
    ("senor muller", "Met Señor Müller"),
    ("Łodz", "Flew to Łódź"),
    ("队列", "修复了消息队列的问题"),
    ("ログ", "エラーログを確認した"),
    ("배포", "배포를 미뤘다"),
    ("ошибка", "Ошибка в сборке"),
    ("invoice", "Renamed sendInvoiceEmail"),
    ("parser", "Moved json_parser_v2"),
    ("migrat*", "Migrations are manual"),
    ("caching", "The page is cached"),
    ("AND gate", "An and gate"),
    ('NEAR( x "', "Typed NEAR( x by mistake"),
]


def stages(reply):
    return [(hit["content"], hit["match"]) for hit in reply["entries"]]


@pytest.mark.parametrize("mode", ["auto", "fts", "semantic", "hybrid", "blend"])
def test_a_literal_matches_only_as_written(journal, mode):
    fill(journal, [text for _, *pair in LITERALS for text in pair])
    for query, right, _ in LITERALS:
        reply = journal.search(query, mode=mode, similarity_threshold=0)
        assert stages(reply) == [(right, "strict")], query
    assert journal.search("write_all", mode=mode)["count"] == 0


def test_words_match_across_forms_scripts_and_identifiers(journal):
    fill(journal, [text for _, text in WORDS], wait=False)
    for query, right in WORDS:
        assert texts(journal.search(query, mode="fts")) == [right], query


def test_a_literal_is_found_behind_a_crowd_that_has_its_words(journal):
    crowd = [f"Option c costs c{n}" for n in range(700)]
    fill(
        journal,
        ["A long note on how the importer came to be written in C++ at all", *crowd],
        wait=False,
    )
    assert ids(journal.search("c++")) == [1]


def test_relaxed_stages_rank_one_under_another(journal):
    fill(
        journal,
        [
            "The scheduler is slow",
            "The scheduler drops webhooks",
            "The scheduler drops webhooks silently at midnight, and nobody is told for hours",
            "Lunch is at noon",
        ],
        wait=False,
    )
    relaxed = {"mode": "fts", "match": "relaxed"}
    assert journal.search("scheduler drops webhooks sporadically", mode="fts")["count"] == 0
    reply = journal.search("scheduler webhooks midnight", **relaxed)
    assert [match for _, match in stages(reply)] == ["strict", "partial", "partial"]
    assert ids(reply) == [3, 2, 1]
    reply = journal.search("scheduler webhooks sporadically", **relaxed)
    assert [match for _, match in stages(reply)] == ["dropped", "dropped", "partial"]
    assert reply["droppedTerms"] == ["sporadically"]
    reply = journal.search("schedluer midnight", **relaxed)
    assert (reply["entries"][0]["match"], reply["corrections"]) == (
        "typo",
        {"schedluer": "scheduler"},
    )
    assert journal.search("lunch pasta pizza salad soup", **relaxed)["count"] == 0


def test_relaxing_never_drops_a_literal(journal):
    fill(journal, ["Deploy the worker with --force", "Deploy the worker gently"], wait=False)
    reply = journal.search("deploy worker tonight --force", mode="fts", match="relaxed")
    assert ids(reply) == [1]


def test_tool_output_stays_strict_unless_relaxed_on_request(journal):
    add(journal, "error: linker exited with status one", content_type="tool")
    asked = {"query": "linker exited abruptly", "content_type": "tool"}
    assert journal.search(**asked)["count"] == 0
    assert journal.search(**asked, match="relaxed")["count"] == 1


def test_a_typo_is_read_by_the_rest_of_the_query(journal):
    fill(journal, ["The batch size is ten"] * 3 + ["The patch fixes the firewall"], wait=False)
    relaxed = {"mode": "fts", "match": "relaxed"}
    assert journal.search("zatch firewall", **relaxed)["corrections"] == {"zatch": "patch"}
    assert journal.search("zatch size", **relaxed)["corrections"] == {"zatch": "batch"}


@pytest.mark.parametrize("mode", ["auto", "fts"])
def test_a_real_word_is_not_a_typo(journal, mode):
    add(journal, "The batch size is ten")
    assert "corrections" not in journal.search("watch size", mode=mode, match="relaxed")


def test_a_commit_is_found_by_the_start_of_its_hash(journal):
    fill(journal, [{"id": "3fa9c1d" + "0" * 33, "content": "Fix it", "content_type": "commit"}])
    assert texts(journal.search("3FA9C1D")) == ["Fix it"]


def test_snippets_mark_the_matches_in_a_long_entry(journal):
    add(
        journal,
        "Nothing much here. " * 60 + "Lazy loading cut startup time. " + "More filler. " * 60,
    )
    (hit,) = journal.search("lazy loads", mode="fts")["entries"]
    assert "**Lazy** **loading** cut startup" in hit["snippet"]
    assert len(hit["snippet"]) < 200
    assert hit["truncated"]
    assert "Lazy loading" in hit["content"]
    assert len(hit["content"]) <= 500
    assert "truncated" not in journal.search("lazy", full=True)["entries"][0]


def test_a_query_must_be_present_and_not_too_long(sqlite_journal):
    for query, named in (("  ", "empty"), ("x" * 2_001, "2,000")):
        with pytest.raises(BackstoryError, match=named):
            sqlite_journal.search(query)


VOCABULARY = [
    "cache",
    "caches",
    "queue",
    "retry",
    "retried",
    "x_y",
    "v1.2",
    "v1.21",
    "--fast",
    "fast",
]


def test_strict_search_equals_a_plain_scan(location):
    generator = random.Random(1)
    entries = [
        " ".join(generator.choices(VOCABULARY, k=generator.randint(1, 5))) for _ in range(150)
    ]

    def scan_finds(term, text):
        if term.isalpha():
            return stem(term) in map(stem, re.findall("[a-z]+", text))
        return term in text.split()

    with Journal(location) as journal:
        fill(journal, entries, wait=False)

        @given(st.lists(st.sampled_from(VOCABULARY), min_size=1, max_size=3))
        def check(terms):
            found = journal.search(" ".join(terms), mode="fts", limit=500)
            expected = [
                n for n, text in enumerate(entries, 1) if all(scan_finds(t, text) for t in terms)
            ]
            assert sorted(ids(found)) == expected

        check()


def test_no_query_raises(journal):
    fill(journal, [text for _, text in WORDS])
    pieces = st.sampled_from(
        [*"\"'`*():^-+{}\\%_ \n“”", "AND", "NEAR", "in may", "9999", "队", "\0"]
    )

    @given(
        st.lists(pieces | st.text(max_size=6), min_size=1, max_size=8)
        .map("".join)
        .filter(str.strip),
        st.sampled_from(["auto", "fts", "semantic", "hybrid", "blend"]),
        st.sampled_from([None, "strict", "relaxed"]),
    )
    def check(query, mode, match):
        assert journal.search(query, mode=mode, match=match)["success"]

    check()
