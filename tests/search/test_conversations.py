"""A hit in an agent's conversation knows its exchange, and a pasted error finds its sightings."""

import json

import pytest
from support.journals import fill, ids

BIND = (
    "OSError: [Errno 98] error while attempting to bind on address ('127.0.0.1', {}): "
    "address already in use"
)
TRACEBACK = """Traceback (most recent call last):
  File "{}/cart/totals.py", line {}, in total
    return sum(line[{name!r}] for line in lines)
KeyError: {name!r}"""
TURNS = [
    ("user", "The dev server won't start."),
    ("assistant", "Let me start it and see."),
    ("tool", f"$ uvicorn shop:app\n\nINFO: Started server process [4410]\n{BIND.format(8000)}"),
    ("assistant", "Something else is listening there."),
    ("tool", "$ lsof -i :8000\n\npython 4122 dev"),
    ("assistant", "A forgotten worker held the port. I stopped it, and the server starts."),
    ("user", "Now the basket page crashes."),
    ("tool", "$ pytest\n\n" + TRACEBACK.format("/srv/shop", 41, name="unit_price")),
    ("assistant", "Old baskets lack that field, so I added a migration that fills it in."),
    ("user", "Thanks. Add a changelog entry."),
]


@pytest.fixture
def talk(journal, tmp_path):
    rows = [
        {
            "content": text,
            "role": role,
            "content_type": "tool" if role == "tool" else "message",
            "thread": "talk",
            # Turns often share a moment, and then their order is that of their ids.
            "timestamp": f"2026-03-01T10:0{number // 3}:00Z",
        }
        for number, (role, text) in enumerate(TURNS)
    ]
    other = rows[5] | {"thread": "other", "content": "An unrelated reply in another session."}
    file = tmp_path / "talk.jsonl"
    file.write_text("\n".join(map(json.dumps, [*rows, other])))
    journal.import_path(file)
    return journal


def ids_in(hit):
    return {part: turn["id"] for part, turn in hit.get("exchange", {}).items()}


@pytest.mark.parametrize("mode", ["auto", "fts"])
@pytest.mark.parametrize(
    ("query", "turn", "exchange"),
    [
        ("dev server won't start", "prompt", {"ended": 6}),
        ("something else is listening", "narration", {"asked": 1, "ended": 6}),
        ("forgotten worker", "closing", {"asked": 1}),
        ("lsof", None, {"asked": 1, "ended": 6}),
        ("uvicorn", None, {"asked": 1, "then": 4, "ended": 6}),
        ("old baskets migration", "closing", {"asked": 7}),
        ("changelog", "prompt", {}),
    ],
)
def test_a_turn_carries_what_was_asked_and_how_it_ended(talk, mode, query, turn, exchange):
    hit = talk.search(query, mode=mode)["entries"][0]
    assert (hit.get("turn"), ids_in(hit)) == (turn, exchange)


def test_a_deleted_reply_no_longer_closes_its_exchange(talk):
    talk.delete(6)
    assert ids_in(talk.search("dev server won't start")["entries"][0]) == {"ended": 4}


@pytest.mark.parametrize(
    ("error", "sighting", "fix"),
    [
        (BIND.format(8001), 3, "forgotten worker"),
        ("OSError: [Errno 48] address already in use", 3, "forgotten worker"),
        (f"2026-05-02 09:14:07,113 {BIND.format(9000)}", 3, "forgotten worker"),
        (TRACEBACK.format(r"C:\Users\me\shop", 57, name="unit_price"), 8, "migration"),
        (TRACEBACK.format("/app", 7, name="unit_price").replace("\n", "\r\n"), 8, "migration"),
    ],
)
def test_an_error_finds_its_sighting_and_its_fix(talk, error, sighting, fix):
    hit = talk.search(error)["entries"][0]
    assert hit["id"] == sighting
    assert hit["confidence"] >= 0.75
    assert fix in hit["exchange"]["ended"]["content"]


@pytest.mark.parametrize(
    "error",
    [
        "KeyError: 'coupon'",
        TRACEBACK.format("/srv/shop", 41, name="unit_weight"),
        "OSError: [Errno 28] No space left on device",
        BIND.format(80).replace("address already in use", "permission denied"),
    ],
)
def test_another_error_of_the_same_class_is_not_that_error(talk, error):
    assert all(hit["confidence"] < 0.75 for hit in talk.search(error)["entries"])


def test_a_strict_search_still_needs_every_term(talk):
    assert talk.search(BIND.format(8001), match="strict")["entries"] == []


def exchanges(thread, *turns):
    return [
        {
            "content": text,
            "role": role,
            "content_type": "message",
            "thread": thread,
            "timestamp": f"2026-03-01T10:{minute:02}:00Z",
        }
        for minute, (role, text) in enumerate(turns)
    ]


def test_the_closing_reply_outranks_narration_that_echoes_the_question(journal):
    talk = exchanges(
        "a",
        ("user", "Checkout takes nine seconds. Have a look."),
        ("assistant", "Let me check why checkout is slow."),
        ("assistant", "Now profiling the slow checkout:"),
        (
            "assistant",
            "The basket loaded each price with a query of its own, so checkout made four hundred "
            "round trips. I replaced them with one join, added a test that counts the queries, and "
            "the page now comes back in under half a second on the staging data.",
        ),
    )
    fill(journal, talk)
    assert ids(journal.search("why was checkout slow?"))[0] == 4


def test_turns_of_one_exchange_that_say_the_same_leave_room_for_another(journal):
    echoes = [("assistant", f"The webhook signature check fails, attempt {n}.") for n in range(6)]
    other = ("assistant", "Stripe signs the raw body, so the webhook must not be parsed first.")
    fill(journal, exchanges("a", ("user", "Go on."), *echoes) + exchanges("b", other))
    assert 8 in ids(journal.search("webhook signature failure", limit=5))


def test_a_later_reply_that_reverses_an_earlier_one_comes_first(journal):
    talk = exchanges(
        "a",
        ("user", "Pick something for the export."),
        ("assistant", "The nightly export is written as CSV, so that spreadsheets can open it."),
        ("user", "Finance can't load that."),
        ("assistant", "Changed: the nightly export is written as Parquet, which keeps the types."),
    )
    fill(journal, talk)
    assert ids(journal.search("what format is the nightly export written in?"))[0] == 4


def test_an_error_finds_the_note_that_quotes_its_telling_part(journal):
    fill(
        journal,
        [
            "The server could not bind because a worker kept the socket.",
            "If you see `address already in use`, stop the worker that the reloader left behind.",
            'An "invalid address" from the courier means that the postcode is missing.',
        ],
    )
    first, *others = journal.search(BIND.format(8001))["entries"]
    assert first["id"] == 2
    assert all(hit["confidence"] < 0.75 for hit in others)


def test_a_sighting_in_tool_output_stays_out_of_a_search_for_messages(talk):
    hits = talk.search(BIND.format(8001), content_type="message")["entries"]
    assert hits
    assert {hit["contentType"] for hit in hits} == {"message"}
