"""PostgreSQL's indexes, checked against slow and obvious scans."""

import random
import re
from contextlib import closing

import numpy as np
import pytest

from backstory.entries import records
from backstory.model import Draft, Filter
from backstory.opening import open_store
from backstory.store.database import BM25_LENGTH_SHARE, BM25_SATURATION, WordGroup
from backstory.store.postgres import finder
from backstory.store.postgres.maintenance import scratch_schema
from backstory.store.sqlite import open_in_memory
from backstory.store.vectors import Encoded, Space

ENTRIES = 1_000
# Not the default model's, so that the column is resized.
DIMENSIONS = 16
FILTERS = {
    "none": (Filter(), lambda i: True),
    "most": (Filter(not_thread="0"), lambda i: i % 4),
    "few": (Filter(tags=("rare",)), lambda i: i % 60 == 0),
}


def drafts():
    chance, words = random.Random(5), [f"w{n}x" for n in range(200)]
    weights = [1 / (rank + 1) for rank in range(200)]
    return [
        Draft(
            content=" ".join(chance.choices(words, weights, k=chance.randint(3, 14))),
            thread=str(i % 4),
            tags=("rare",) * (i % 60 == 0),
        )
        for i in range(1, ENTRIES + 1)
    ]


@pytest.fixture(scope="module")
def passages():
    generator = np.random.default_rng(5)
    vectors = {
        i: generator.integers(-127, 128, (1 + i % 2, DIMENSIONS), np.int8)
        for i in range(1, ENTRIES + 1)
    }
    # A long entry, whose passages are all that a short walk would meet.
    vectors[1] = generator.integers(90, 110, (100, DIMENSIONS), np.int8)
    return vectors


@pytest.fixture(scope="module")
def store(postgres_server, passages):
    with scratch_schema(postgres_server) as url, closing(open_store(url)) as opened:
        with opened.writing():
            records.insert(opened, drafts())
            opened.vectors.start_space(Space("model", "print", DIMENSIONS), b"")
            encoded = {i: Encoded(vectors.tobytes(), b"", b"") for i, vectors in passages.items()}
            opened.vectors.save("model", encoded, list(encoded))
        opened.db.tune()
        yield opened


@pytest.fixture(scope="module")
def exact():
    with closing(open_in_memory()) as opened:
        with opened.writing():
            records.insert(opened, drafts())
        yield opened


def bm25(words, asked, mean_length=8.5):
    stretch = 1 - BM25_LENGTH_SHARE + BM25_LENGTH_SHARE * len(words) / mean_length
    counts = [(group.weight, words.count(group.words[0])) for group in asked]
    return sum(weight * count / (count + BM25_SATURATION * stretch) for weight, count in counts)


def groups(store, *ranks):
    counts = store.vocabulary.counts([f"w{rank}x" for rank in ranks])
    return [WordGroup((word,), float(np.log(ENTRIES / n)), n) for word, n in counts.items()]


@pytest.mark.parametrize("name", FILTERS)
def test_the_nearest_entries_fill_the_page_under_any_filter(store, passages, monkeypatch, name):
    monkeypatch.setattr(finder, "_FEW_ENTRIES", 100)
    where, passes = FILTERS[name]
    for query in [np.ones(DIMENSIONS), *np.random.default_rng(1).normal(size=(5, DIMENSIONS))]:
        cosines = {
            i: (vectors @ query / np.linalg.norm(vectors.astype(float), axis=1)).max()
            for i, vectors in passages.items()
            if passes(i)
        }
        found = store.finder.by_vector((query / np.linalg.norm(query)).astype("f4"), where, 10)
        assert len(set(found)) == 10
        assert set(found) <= cosines.keys()
        assert len(set(found) & set(sorted(cosines, key=cosines.get)[-10:])) >= 9


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize(
    ("required", "optional"), [((0,), ()), ((1, 2), (9,)), ((), (0, 3, 40, 150)), ((198, 199), ())]
)
def test_a_page_of_candidates_holds_the_best_by_bm25(
    store, exact, monkeypatch, name, required, optional
):
    # So that the commoner words are only counted for entries with a rarer one.
    monkeypatch.setattr(finder, "_POSTINGS_READ", 150)
    asked = (groups(store, *required), groups(store, *optional), FILTERS[name][0])
    found, best = store.finder.by_words(*asked, 60), exact.finder.by_words(*asked, ENTRIES)
    assert len(set(found)) == min(60, len(best))
    texts = [draft.content.split() for draft in drafts()]
    best.sort(key=lambda i: -bm25(texts[i - 1], [*asked[0], *asked[1]]))
    assert set(best[:10]) <= set(found) <= set(best)


@pytest.mark.parametrize("newest_first", [False, True])
def test_groups_of_many_words_combine_like_any_others(store, exact, newest_first):
    wide = [WordGroup(tuple(f"w{n}x" for n in range(s, s + 60)), 1.0, 300) for s in (80, 140)]
    narrow = groups(store, 2)
    for asked in [(wide[:1], []), (wide, narrow), (wide + narrow, []), ([], wide + narrow)]:
        found, best = (
            one.finder.by_words(*asked, Filter(), ENTRIES, newest_first=newest_first)
            for one in (store, exact)
        )
        assert sorted(found) == sorted(best) != []


@pytest.mark.parametrize("name", FILTERS)
def test_whether_any_entry_has_a_word_under_any_filter(store, exact, monkeypatch, name):
    monkeypatch.setattr(finder, "_FEW_ENTRIES", 100)
    where, passes = FILTERS[name]
    held = {w for i, draft in enumerate(drafts(), 1) if passes(i) for w in draft.content.split()}
    for word in (f"w{rank}x" for rank in range(0, 220, 7)):
        group = WordGroup((word, "unseen"), 1.0, 1)
        assert [one.finder.has_any(group, where) for one in (store, exact)] == [word in held] * 2


def test_the_word_index_is_read_once_however_few_entries_a_filter_seems_to_pass(store, monkeypatch):
    plans, run = [], store.db.column_unprepared

    def explained(sql, parameters):
        plans.extend(run(f"EXPLAIN {sql}", parameters))
        return run(sql, parameters)

    monkeypatch.setattr(store.db, "column_unprepared", explained)
    # A narrow range of times is taken to hold one entry, however many it has.
    week = Filter(since="2020-06-01", before="2020-06-08")
    store.db.run("UPDATE pg_class SET reltuples = 1e6 WHERE oid = 'backstory_words'::regclass")
    store.finder.by_words(groups(store, 0, 1), (), week, 10)
    store.db.tune()
    tables = re.findall(r"Scan .*?on (backstory_words|memory_journal)", "\n".join(plans))
    assert tables == ["backstory_words", "memory_journal"]
