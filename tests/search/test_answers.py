"""One search gives the whole answer, and the later word on it."""

import json

import pytest
from support.journals import fill, ids, talk
from support.running import call, mcp_client

QUESTION = "do the settings in the local file override the shared settings?"
WRONG = "Yes, the settings in the local file override the shared settings completely."
DOUBT = "No, I tried it: do the local settings really override the shared file? Both were applied."
RIGHT = "Actually the local file no longer overrides the shared settings: they are merged instead."
TURNS = ["How do the two settings files combine?", WRONG, DOUBT, RIGHT]
CHORES = ["Draw the logo in teal", "The logo is teal now.", "commit and push", "Pushed."]


def test_a_correction_leads_and_the_earlier_answer_says_so(journal):
    talk(journal, "a", TURNS)
    hits = {hit["content"]: hit for hit in journal.search(QUESTION)["entries"]}
    assert next(iter(hits)) == RIGHT
    assert hits[WRONG]["revisitedBy"]["id"] == hits[RIGHT]["id"]
    assert hits[WRONG]["confidence"] < 0.75
    assert "revisitedBy" not in hits[RIGHT]
    assert RIGHT in journal.brief(task=QUESTION)["text"]


@pytest.mark.parametrize("query", ["what is the API rate limit?", "rate limit"])
@pytest.mark.parametrize("content_type", ["note", "commit"])
def test_a_later_entry_that_changes_a_value_comes_first(sqlite_journal, query, content_type):
    rows = [
        {"content": "The API rate limit is 100 requests per minute.", "timestamp": "2026-01-05"},
        {"content": "We raised the rate limit to 500.", "timestamp": "2026-06-01"},
        {"content": "The rate limit is documented in the API guide.", "timestamp": "2026-07-01"},
    ]
    rows[1]["content_type"] = content_type
    fill(sqlite_journal, rows)
    hits = {hit["id"]: hit for hit in sqlite_journal.search(query)["entries"]}
    assert list(hits).index(2) < list(hits).index(1)
    assert hits[1]["revisitedBy"]["id"] == 2
    assert "revisitedBy" not in hits[2]
    text = sqlite_journal.brief(task=query)["text"]
    assert "100" not in text or 0 <= text.find("500") < text.find("100")


def test_a_false_premise_gets_no_sure_hit(sqlite_journal):
    def best(query):
        return max(hit["confidence"] for hit in sqlite_journal.search(query)["entries"])

    fill(
        sqlite_journal, ["Add a cache for product pages", "Raise the cache size for product pages"]
    )
    assert best("why did we add the cache?") >= 0.75
    assert best("why did we remove the cache?") < 0.75
    assert best("when was the cache size lowered?") < 0.75
    fill(sqlite_journal, ["Drop the cache: it served stale prices"])
    assert best("why did we remove the cache?") >= 0.75


def test_a_clipped_word_in_a_long_query_is_not_a_typo(sqlite_journal):
    fill(
        sqlite_journal,
        ["The repr of a failing order hides its total", "Invoices are sent at night"],
    )
    query = (
        "Invoices for large orders are sent twice at night by the mailer. A failing repro exists."
    )
    assert "corrections" not in sqlite_journal.search(query)
    assert sqlite_journal.search("repro of order total")["corrections"] == {"repro": "repr"}


@pytest.mark.anyio
async def test_an_agent_gets_each_conversation_once_with_its_outcome(sqlite_journal, path):
    talk(sqlite_journal, "a", [*CHORES, *TURNS, *CHORES])
    talk(sqlite_journal, "b", ["Where is the shared settings file?", "It is in the root folder."])
    async with mcp_client("--db", path, "--profile", "agent") as client:
        reply = await call(client, "search_entries", query=QUESTION)
    first, text = reply["entries"][0], json.dumps(reply)
    assert first["content"] == RIGHT
    assert [turn["content"] for turn in first["before"]] == TURNS[:3]
    assert first["before"][1]["revisitedBy"] == {"id": first["id"]}
    assert all(text.count(turn) == 1 for turn in TURNS)
    assert not any(field in text for field in ("teal", "snippet", "exchange"))
    assert len(ids(sqlite_journal.search(QUESTION))) > reply["count"]


def test_the_terminal_groups_hits_and_its_json_does_not(sqlite_journal, cli):
    talk(sqlite_journal, "a", TURNS)
    shown = cli("search", QUESTION).stdout
    assert [shown.count(turn) for turn in TURNS] == [1, 1, 1, 1]
    assert "Revisited later, in #4." in shown
    assert "exchange" in cli("search", QUESTION, "--json").reply["entries"][0]


def test_keywords_that_only_the_earlier_commit_holds_keep_it_first(sqlite_journal):
    messages = {
        "2026-01-05": "Avoid the libtool wrapper on Windows",
        "2026-03-05": "Fix the sanitizer\n\nReplace autotools, to avoid the libtool wrapper.",
    }
    rows = [{"content": t, "timestamp": at, "content_type": "commit"} for at, t in messages.items()]
    fill(sqlite_journal, rows)
    first, second = sqlite_journal.search("windows avoid libtool wrapper")["entries"]
    assert (first["id"], first["revisitedBy"]["id"], second["id"]) == (1, 2, 2)
    assert sqlite_journal.search("avoid libtool wrapper")["entries"][0]["id"] == 2
