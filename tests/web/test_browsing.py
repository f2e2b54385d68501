import re
import sqlite3
import time
from contextlib import closing
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.checkouts import Checkout
from support.journals import add, fill
from support.pages import Page, client_of, follow, headings, notice, press

from backstory import Journal
from backstory.journal.host import Host
from backstory.web.rendering.drawings import chart_of

ROWS = [
    {"content": "Retry uploads twice", "timestamp": "2026-01-05", "tags": ["net"], "project": "a"},
    {"content": "Retry after a timeout", "timestamp": "2026-02-10", "entry_type": "bug_fix"},
    {"content": "Retry with jitter", "timestamp": "2026-03-15", "content_type": "commit"},
]
UPLOADS, TIMEOUT, JITTER = (row["content"] for row in ROWS)


def test_an_empty_journal_explains_how_to_fill_it(web, journal, monkeypatch):
    monkeypatch.setenv("BACKSTORY_DB", Host(journal).store.db.location)
    for path in ("/", "/status"):
        assert "backstory install" in Page(web.get(path)).texts("code")
    assert "No two notes" in web.get("/review").text


@pytest.mark.parametrize("query", ["", "retry"])
def test_filters_narrow_both_the_timeline_and_a_search(web, journal, query):
    fill(journal, ROWS)
    journal.collect("Flaky", [2])
    for filters, expected in [
        ({}, {UPLOADS, TIMEOUT, JITTER}),
        ({"tag": "net"}, {UPLOADS}),
        ({"type": "bug_fix"}, {TIMEOUT}),
        ({"source": "commit"}, {JITTER}),
        ({"collection": "Flaky"}, {TIMEOUT}),
        ({"project": "b"}, {TIMEOUT, JITTER}),
        ({"from": "2026-02-10", "to": "2026-02-10"}, {TIMEOUT}),
    ]:
        response = web.get("/", params={"q": query, **filters})
        assert set(headings(response)) == expected
        assert query or Page(response).texts("h2")[0].startswith(f"{len(expected)} ")


def test_the_timeline_leaves_out_what_is_deleted_superseded_or_tool_output(web, journal):
    fill(journal, [*ROWS, {"content": "exit 0", "content_type": "tool"}])
    journal.delete(1)
    journal.supersede(2, 3)
    assert Page(web.get("/")).texts("h2") == ["1 entry"]
    assert headings(web.get("/?superseded=1")) == [JITTER, TIMEOUT]
    assert headings(web.get("/?source=tool")) == ["exit 0"]


def test_paging_reaches_each_entry_once_even_when_times_are_equal(web, journal):
    rows = [{"content": f"Note {n}", "timestamp": "2026-01-01"} for n in range(45)]
    fill(journal, rows, wait=False)
    first = web.get("/")
    second = follow(web, first, "Older")
    assert headings(first) + headings(second) == [f"Note {n}" for n in reversed(range(45))]
    assert "Older" not in Page(second).texts("a")


def test_a_search_says_what_it_corrected_and_on_request_why_a_hit_ranks(web, journal):
    fill(journal, ROWS)
    page = Page(web.get("/?q=jiter"))
    assert "Read jiter as jitter" in page.texts(".summary")[0]
    assert (page.texts("mark"), page.texts(".match")[0]) == (["jitter"], "Corrected spelling")
    assert not page.all(".why")
    assert "Score" in Page(web.get("/?q=jitter&why=1")).texts(".why")[0]


def test_a_search_says_when_it_has_nothing(web, journal):
    fill(journal, ROWS)
    assert "Nothing fits well" in web.get("/?q=how+to+bake+sourdough+bread").text
    assert Page(web.get("/?q=--no-such-flag")).texts("h2") == ["No matches"]


def test_a_search_without_the_model_says_so_in_the_pages_own_words(tmp_path):
    with Journal(tmp_path / "bare.db", model=str(tmp_path)) as journal:
        fill(journal, ROWS)
        page = client_of(journal).get("/?q=sourdough+bread").text
    assert "keyword" in page
    assert "Nothing matches" not in page


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/?from=yesteryear", 400, "not a real date"),
        ("/?from=2026-02-01&to=2026-01-01", 400, "The From date is after the To date"),
        ("/?type=poem", 400, "must be one of"),
        ("/?q=a&limit=9999", 400, "limit"),
        ("/?older=x", 400, "number"),
        ("/?source=team", 503, "No team journal"),
        ("/entries/7", 404, "not found"),
        (f"/entries/{'9' * 5000}", 400, "number"),
        ("/nowhere", 404, "no such page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_is_explained(web, address, status, words):
    response = web.get(address)
    assert (response.status_code, words in response.text) == (status, True)
    assert not re.search(r"_(date|id|type)\b", Page(response).texts("main")[0])


def test_a_time_that_another_program_wrote_badly_breaks_no_page(sqlite_journal):
    fill(sqlite_journal, ROWS)
    db = sqlite_journal._context.personal.store.db
    db.run("UPDATE memory_journal SET timestamp = CASE id WHEN 1 THEN 'soon' END WHERE id < 3")
    web = client_of(sqlite_journal)
    assert len(headings(web.get("/"))) == 3
    assert {web.get(p).status_code for p in ("/entries/1", "/entries/2", "/status")} == {200}


def test_a_team_entry_is_never_taken_for_the_personal_one_of_the_same_number(path, tmp_path):
    with Journal(tmp_path / "team.db") as team:
        add(team, "Deploys freeze on Fridays")
    with Journal(path, team_db=tmp_path / "team.db") as journal:
        add(journal, "My deploys need coffee")
        web = client_of(journal)
        assert headings(web.get("/?source=team&q=deploys")) == ["Deploys freeze on Fridays"]
        for listing in ("/?q=deploys", "/?source=team"):
            entry = follow(web, web.get(listing), "Deploys freeze on Fridays")
            assert entry.url.path.endswith("/team/1")
        press(web, entry, "Add the tag", add="ops")
        assert journal.get(1, source="team")["entry"]["tags"] == ["ops"]
        assert journal.get(1)["entry"]["tags"] == []


def test_status_counts_sources_and_makes_a_backup(sqlite_journal):
    fill(sqlite_journal, ROWS)
    web = client_of(sqlite_journal)
    status = web.get("/status")
    assert "Notes 2 5 Jan 2026 to 10 Feb 2026" in Page(status).texts("tr")
    assert "3 of 3 entries embedded" in Page(status).texts(".panel")[0]
    after = press(web, status, "Back up now")
    (backup,) = sqlite_journal.backups()["backups"]
    assert backup["filename"] in notice(after)
    assert backup["filename"] in Page(after).texts("td")


@given(
    st.dictionaries(
        st.dates() | st.dates(date(2025, 1, 1), date(2026, 1, 1)), st.integers(1, 999), min_size=1
    )
)
def test_each_bar_counts_exactly_the_days_it_links_to(days):
    bars = chart_of({day.isoformat(): count for day, count in days.items()}).bars
    assert len(bars) <= 110
    assert sum(bar.entries for bar in bars) == sum(days.values())
    for bar in bars:
        assert bar.entries == sum(n for day, n in days.items() if bar.first <= day <= bar.last)


def test_a_bar_never_widens_the_chosen_dates():
    bars = chart_of({"2026-03-04": 1}, "2026-01-01", "2026-12-31").bars
    assert (bars[0].first, bars[-1].last) == (date(2026, 1, 1), date(2026, 12, 31))


def test_a_successor_and_a_newer_twin_are_pointed_out(web, journal):
    old = add(journal, "Queue jobs with --use-beanstalk")
    add(journal, "Jobs are queued in the database", supersedes=old)
    assert Page(web.get("/?q=--use-beanstalk")).texts(".beside") == [
        "Replaced Queue jobs with --use-beanstalk"
    ]
    add(journal, "CI runs Node 18", timestamp="2026-03-01")
    add(journal, "CI now runs Node 22")
    assert "#4 is newer" in Page(web.get("/?q=which+Node+does+CI+run")).texts(".badge")


def test_a_tag_or_collection_leads_at_least_to_its_own_entry(path, home, tmp_path):
    with Journal(tmp_path / "team.db") as team:
        add(team, "The team's", tags=["t"], project="far")
    with Journal(path, team_db=tmp_path / "team.db", folder=Checkout(home / "a").root) as journal:
        kinds = [{"project": "far"}, {"content_type": "tool"}, {}, {}]
        kinds += [{"content_type": "message", "thread": "one"}] * 2
        for n, fields in enumerate(kinds, 1):
            journal.collect("c", [add(journal, f"Entry {n}", tags=["t"], **fields)])
        journal.supersede(3, 4)
        web = client_of(journal)
        assert headings(follow(web, web.get("/team/1"), "t")) == ["The team's"]
        for n in range(1, len(kinds) + 1):
            for link in ("t", "c"):
                assert f"Entry {n}" in headings(follow(web, web.get(f"/entries/{n}"), link))


def test_a_repository_made_after_the_start_goes_by_its_folders_name(path, home):
    (home / "tide").mkdir()
    with Journal(path, folder=home / "tide") as journal:
        web = client_of(journal)
        Checkout(home / "tide").git("remote", "remove", "origin")
        journal.ingest_git(wait=False)
        assert headings(web.get("/")) == ["Start"]
        assert Page(web.get("/")).texts("option")[0] == "tide"
        form = web.get("/new")
        press(web, form, "Save", content="A note", entry_type="other")
        assert journal.get(2)["entry"]["project"] == journal.get(1)["entry"]["project"]
        project = journal.get(1)["entry"]["project"]
        for view in ("/?project=all", "/new", "/entries/2", "/entries/2/edit", "/forget"):
            page = Page(web.get(view))
            typed = [field.get("value") for field in page.all("input")]
            assert project not in [*typed, *page.texts("main")[0].split()], view


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the time zone cannot be set")
def test_a_day_says_utc_where_the_local_day_was_another(web, journal):
    fill(journal, [{"content": "Evening", "timestamp": "2026-03-05T02:30:00Z"}], wait=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "PST8")
        time.tzset()
        days = Page(web.get("/")).texts("h3")
    time.tzset()
    assert days == ["5 Mar 2026 UTC"]


@pytest.mark.parametrize("query", ["", "retry"])
def test_reading_the_teams_journal_leaves_no_local_branch_in_it(path, home, tmp_path, query):
    shop = Checkout(home / "shop", {"pay.py": "TRIES = 1\n"})
    with Journal(tmp_path / "team.db", folder=shop.root) as team:
        add(team, "Retry twice", metadata={"branch": "main"})
    shop.git("checkout", "-b", "private-plan")
    shop.write({"pay.py": "TRIES = 2\n"}).commit()
    with Journal(path, team_db=tmp_path / "team.db", folder=shop.root) as own:
        assert headings(client_of(own).get(f"/?source=team&q={query}")) == ["Retry twice"]
    for file, holds_it in ((path, True), (tmp_path / "team.db", False)):
        with closing(sqlite3.connect(file)) as db:
            assert any("private-plan" in line for line in db.iterdump()) == holds_it


def test_the_tag_filter_takes_several_tags_or_one_with_a_comma(web, journal):
    for tag in ("perf", "ops", "a,b", "other"):
        add(journal, tag, tags=[tag])
    assert headings(web.get("/?tag=perf, ops")) == ["ops", "perf"]
    assert headings(web.get("/?tag=a,b")) == ["a,b"]


def test_links_lead_only_to_what_is_of_the_same_project(path, home):
    files = {
        "docs/guide.md": "# Guide\n\n[the `why`](../NOTES.md#the-reason) and [code](../pay.py).",
        "NOTES.md": "# Notes\n\n"
        + "Words. " * 90
        + "\n\n## The reason\n\n"
        + "Cents add up. " * 60,
        "pay.py": "TRIES = 1\n",
    }
    with Journal(path, folder=Checkout(home / "shop", files).root) as journal:
        web = client_of(journal)
        theirs = add(journal, "Theirs", files=["pay.py"], project="elsewhere")
        assert "pay.py" not in Page(web.get(f"/entries/{theirs}")).texts("a")
        empty = Page(web.get("/"))
        assert "Nothing of this project is remembered yet" in empty.texts("h2")
        assert f"backstory --db {path} ingest git" in [
            t.replace("'", "") for t in empty.texts("code")
        ]
        journal.ingest_docs(wait=False)
        assert not Page(web.get("/")).all(".ways")
        (guide,) = journal.recent(content_type="doc", file="docs/guide.md")["entries"][-1:]
        page = web.get(f"/entries/{guide['id']}")
        assert "Cents add up." in Page(follow(web, page, "the `why`")).texts(".prose")[0]
        assert follow(web, page, "code").url.params["target"] == "pay.py"
        assert "](" not in web.get("/").text
