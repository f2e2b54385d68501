"""Names, tags and days, as people type and read them."""

import time
from unicodedata import normalize

import pytest
from support.journals import fill, texts

NAMES = ["Élodie", "Ольга Петрова", "Οδυσσέας", "Nguyễn", "Jürgen Weiß", "Sam"]


def test_an_author_is_found_in_any_case_and_normal_form(journal):
    stored = [*NAMES, *(normalize("NFD", name.lower()) for name in NAMES), "Elodie"]
    fill(journal, [{"content": name, "author": name} for name in stored], wait=False)
    for name, twin in zip(NAMES, stored[len(NAMES) :], strict=False):
        for typed in (
            name,
            name.lower(),
            normalize("NFD", name),
            name.swapcase().replace("SS", "ß"),
        ):
            assert sorted(texts(journal.recent(author=typed))) == sorted([name, twin]), typed


def test_a_tag_is_found_with_or_without_its_hash(journal):
    fill(
        journal, [{"content": tag, "tags": [tag]} for tag in ("#cache", "cache", "c#")], wait=False
    )
    for typed in ("cache", "#cache"):
        assert sorted(texts(journal.recent(tags=[typed]))) == ["#cache", "cache"]
    assert journal.merge_tags("#cache", "cache")["entriesUpdated"] == 1


def test_a_list_may_be_given_as_json(cli):
    entry = cli("add", "x", "--tags", '["ops","ci"]', "--files", "[id]/page.tsx,[a]", "--json")
    assert entry.reply["entry"]["tags"] == ["ops", "ci"]
    assert entry.reply["entry"]["files"] == ["[id]/page.tsx", "[a]"]
    refused = cli("add", "x", "--tags", "['ops','ci']")
    assert (refused.exit_code, "a,b" in refused.stderr) == (2, True)


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set here")
@pytest.mark.parametrize(
    ("moment", "shown"),
    [
        ("2026-03-14T18:30-08:00", "2026-03-15 UTC "),
        ("2026-03-14T09:30-08:00", "2026-03-14  "),
        ("2026-03-14", "2026-03-14  "),
    ],
)
def test_a_day_says_utc_where_the_local_day_differs(cli, moment, shown):
    cli("add", "An evening's note.", "--timestamp", moment)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "PST8")
            time.tzset()
            for command in (["recent"], ["show", 1], ["search", "note", "--mode", "fts"]):
                assert shown in cli(*command).stdout
    finally:
        time.tzset()


def test_every_date_option_takes_a_phrase(sqlite_journal, cli):
    cli("add", "Old", "--timestamp", "10 days ago")
    cli("add", "New")
    for command in (["recent"], ["search"]):
        for option, found in (("--since", "New"), ("--until", "Old")):
            assert texts(cli(*command, option, "3 days ago", "--json").reply) == [found]
    assert cli("stats", "--since", "yesterday", "--json").reply["totalEntries"] == 1
    assert cli("forget", "--until", "yesterday", "--dry-run", "--json").reply["count"] == 1
    assert texts(sqlite_journal.search(as_of="yesterday")) == ["Old"]
    assert "last week" in cli("recent", "--since", "the other day").stderr


@pytest.mark.parametrize("query", ["", "floats", "should money be a float"])
def test_a_role_finds_only_what_that_speaker_said(journal, query):
    turn = {"content_type": "message", "thread": "t", "role": "user"}
    rows = [
        turn | {"content": "Never keep money in floats."},
        turn | {"content": "Understood: no floats for money.", "role": "assistant"},
        turn | {"content": "grep floats money.py", "role": "tool", "content_type": "tool"},
        turn | {"content": "Find money floats", "thread": "s", "metadata": {"parent_thread": "t"}},
        "Money is not kept in floats.",
    ]
    fill(journal, rows)
    assert texts(journal.search(query, role="User")) == ["Never keep money in floats."]
    assert texts(journal.search(query, role="assistant")) == ["Understood: no floats for money."]
