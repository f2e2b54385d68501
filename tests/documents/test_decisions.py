"""Decision records, in the templates that people use."""

import pytest
from support.documents import edit, hit, hits, ingest, record

from backstory.sources.decisions import decision_in
from backstory.sources.documents import parts_of

BODY = "\n\n## Context\n\nOrders are lost.\n\n## Decision\n\nWe will keep orders in a queue.\n"
TITLE = "# Queue orders\n\n"
DAY = "2021-03-04"


def read(text, path="docs/adr/0003-queue.md"):
    (part,) = parts_of(path, text)
    return part


@pytest.mark.parametrize(
    "head",
    [
        f"{TITLE}Date: {DAY}\n\n## Status\n\nRejected",
        f"---\nstatus: rejected\ndate: {DAY}\n---\n{TITLE}",
        f'---\ntitle: Queue orders\nStatus: "Rejected"\ncreated: {DAY}\n---\n',
        f"{TITLE}* Status:\xa0rejected <!-- optional -->\n* Deciders: us\n* Date: {DAY}",
        f"{TITLE}- **Status:** Declined (too costly)\n- **Date:** 4 March 2021",
        f"{TITLE}**Date**: March 4th, 2021 · **Status**: ❌ REJECTED",
        f"{TITLE}> Status: ~~Accepted~~ Rejected. Date: 2021/03/04",
        f"{TITLE}| | |\n|---|---|\n| **Status** | Rejected |\n| Date | {DAY} |",
        f"{TITLE}| Status | Date | Author |\n|:--|:--|:--|\n| `rejected` | {DAY} | us |",
        f"{TITLE}| Status | Date |\n|---|---|\n| Withdrawn | {DAY} |",
        f"{TITLE}## 1. Status\n\n- {DAY}: Proposed\n- 2021-04-01: Rejected",
        f"{TITLE}**Statut** : Rejetée\n\n日期：{DAY}",
        f"{TITLE}## Status: Rejected\n\n## Date\n\n{DAY}",
        f"{TITLE}## Status\n\nProposed → Rejected, {DAY}\n\nOpen questions are listed below.",
    ],
)
def test_status_and_date_in_markdown(head):
    part = read(head + BODY)
    assert (part.record.status, part.date[:10], part.title) == ("rejected", DAY, "Queue orders")
    assert decision_in(part.text) == "We will keep orders in a queue."


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("rst", f"Queue\n=====\n\n:Status: Accepted\n:Date: {DAY}\n\nDecision\n--------\n\nDo so."),
        ("rst", f"Queue\n#####\n\nStatus\n******\n\nAccepted {DAY}\n\nDecision\n********\nDo so."),
        ("adoc", f"= Queue\n:status: accepted\n:revdate: {DAY}\n\n== Decision\n\nDo so."),
        ("adoc", f"= Queue\n\nDate: {DAY}\n\n== Status\n\n*Accepted*\n\n== Decision\n\nDo so."),
        ("md", f"# Queue\n\nDate: {DAY}\n\n## Decision Outcome\n\nDo so."),
    ],
)
def test_other_markup_and_a_status_left_out(suffix, text):
    part = read(text, f"docs/decisions/0003-queue.{suffix}")
    assert (part.record.status, part.date[:10], part.title) == ("accepted", DAY, "Queue")
    assert decision_in(part.text) == "Do so."


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("Superseded by [4. Use a log](0004-log.md)", ("superseded", ("0004-log",), ())),
        ("Accepted\n\nSuperceded by [ADR 4](./0004-log.html)", ("superseded", ("0004-log",), ())),
        ("superseded by ADR-0004 on 2022-01-01", ("superseded", ("4",), ())),
        ("Superseded", ("superseded", (), ())),
        ("Accepted\n\nSupersedes [2. Poll](0002-poll.md)", ("accepted", (), ("0002-poll",))),
        ("Accepted (supersedes ADR 1 and ADR 2)", ("accepted", (), ("1", "2"))),
        ("Accepted — §2 superseded by [4](0004-log.md)", ("accepted", (), ())),
        ("Partially superseded by [4](0004-log.md)", ("accepted", (), ())),
        ("Accepted\n\nSupersedes the retry part of ADR 2", ("accepted", (), ())),
        ("Accepted\n\nAmended by [4](0004-log.md)", ("accepted", (), ())),
        ("In review", ("proposed", (), ())),
        ("Not accepted", ("not accepted", (), ())),
        ("Hyväksytty", ("hyväksytty", (), ())),
    ],
)
def test_what_replaces_what(status, expected):
    found = read(f"{TITLE}## Status\n\n{status}{BODY}").record
    assert (found.status, found.superseded_by, found.supersedes) == expected


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("blog/hello.md", "---\nstatus: draft\n---\n# Hello\n\nWords."),
        ("README.md", "# Shop\n\n## Status\n\nActive\n\n## Use\n\nRun it."),
        ("docs/adr.md", "# Why we keep records\n\n## Decision\n\nEach has such a part."),
        ("docs/tour.md", "# Tour\n\n## An example\n\n### Status\n\nAccepted"),
        ("docs/api.md", "# Orders\n\n```yaml\nstatus: accepted\n```"),
        ("docs/adr/README.md", "# Log\n\n| ADR | Status |\n|-|-|\n| 1 | Accepted |\n| 2 | Done |"),
        ("docs/adr/0000-blank.md", f"{TITLE}## Status\n\nProposed | Accepted | Rejected{BODY}"),
        ("docs/adr/README.md", "# How we decide\n\n## Decision\n\nThis part says what was chosen."),
    ],
)
def test_what_only_looks_like_a_record(path, text):
    assert {part.record for part in parts_of(path, text)} == {None}


def test_one_file_may_hold_many_records(sqlite_journal, shop):
    log = "# Decisions\n\n## D-1: Poll\n\n- Status: superseded by [D-2](#d-2)\n\nAsk hourly.\n\n"
    log += "## D-2: Push\n\n- Status: accepted\n\n### Decision\n\nSend at once, not hourly.\n"
    shop.write({"DECISIONS.md": log}).commit()
    ingest(sqlite_journal)
    found = hit(sqlite_journal, "hourly")
    assert (found["title"], found["status"], found["metadata"]["line"]) == (
        "D-2: Push",
        "accepted",
        9,
    )
    assert sqlite_journal.get(found["supersedes"])["entry"]["title"] == "D-1: Poll"


RECORDS = {
    "doc/adr/0001-mysql.md": record(
        1, "Use MySQL", "Superseded by [2](0002-pg.md)", "Ledger: MySQL."
    ),
    "doc/adr/0002-pg.md": record(2, "Use PostgreSQL", "Accepted", "Ledger: PostgreSQL."),
    "doc/adr/0003-mongo.md": record(3, "Use MongoDB", "Rejected", "Ledger: MongoDB."),
    "doc/adr/0004-redis.md": record(
        4, "Use Redis", "Proposed\n\nSupersedes ADR 2", "Ledger: Redis."
    ),
}


def statuses(journal, **options):
    return {one["title"][7:]: one["status"] for one in hits(journal, "ledger", **options)}


def test_records_say_how_they_stand_and_follow_their_files(journal, shop):
    shop.write(RECORDS).commit()
    ingest(journal)
    assert statuses(journal) == {
        "PostgreSQL": "accepted",
        "MongoDB": "rejected",
        "Redis": "proposed",
    }
    old = hit(journal, "mysql", include_superseded=True)
    assert (old["status"], old["timestamp"][:10]) == ("superseded", "2017-07-11")
    assert old["supersededBy"] == hit(journal, "postgresql")["id"]
    assert list(statuses(journal, as_of="2017-07-11")) == ["MySQL"]
    edit(shop, "doc/adr/0004-redis.md", "Proposed", "Accepted")
    ingest(journal)
    assert statuses(journal) == {"Redis": "accepted", "MongoDB": "rejected"}
    shop.write({"doc/adr/0004-redis.md": None, "doc/adr/0002-pg.md": None})
    ingest(journal)
    assert statuses(journal) == {"MongoDB": "rejected"}
    edit(shop, "doc/adr/0001-mysql.md", "Superseded by [2](0002-pg.md)", "Accepted")
    ingest(journal)
    assert statuses(journal) == {"MySQL": "accepted", "MongoDB": "rejected"}


def test_every_section_of_a_long_record_shares_its_fate(sqlite_journal, shop):
    name = "doc/adr/0002-pg.md"
    shop.write({name: RECORDS[name] + "\n## Trials\n\n" + "A slow benchmark. " * 800}).commit()
    ingest(sqlite_journal)
    assert hit(sqlite_journal, "benchmark")["status"] == "accepted"
    assert len(sqlite_journal.brief()["decisions"]) == 1
    shop.write({"doc/adr/0005-x.md": record(5, "Use files", "Accepted. Replaces ADR-2.")}).commit()
    ingest(sqlite_journal)
    assert hits(sqlite_journal, "benchmark") == []


def test_a_note_that_supersedes_a_record_is_respected(sqlite_journal, shop):
    shop.write(RECORDS).commit()
    ingest(sqlite_journal)
    sqlite_journal.add("Files will do.", supersedes=hit(sqlite_journal, "postgresql")["id"])
    edit(shop, "doc/adr/0002-pg.md", "Something", "A database")
    ingest(sqlite_journal)
    assert hits(sqlite_journal, "postgresql") == []


def test_a_fresh_projects_brief_says_what_it_is_and_has_decided(journal, shop):
    shop.write(RECORDS).commit()
    ingest(journal)
    shop.git("checkout", "-q", "-b", "trial")
    shop.write({"doc/adr/0005-x.md": record(5, "Use Kafka", "Accepted")}).commit()
    ingest(journal)
    assert "Kafka" in journal.brief()["text"]
    shop.git("checkout", "-q", "main")
    text = journal.brief()["text"]
    assert "Shop sells spare parts for bicycles to workshops." in text
    assert "Use PostgreSQL: Ledger: PostgreSQL." in text.partition("Standing decisions")[2]
    assert "doc/adr/0002-pg.md" in text
    assert not any(word in text for word in ("MySQL", "MongoDB", "Redis", "Kafka", "ci.svg"))


def test_the_command_line_shows_the_place_and_the_status(cli, shop, monkeypatch):
    monkeypatch.chdir(shop.write(RECORDS).root)
    shop.commit()
    cli("ingest", "docs", "--no-wait")
    assert "doc/adr/0003-mongo.md:1  rejected" in cli("search", "mongodb", "--mode", "fts").output
