import os
import runpy

import pytest
from support.checkouts import Checkout
from support.journals import add
from support.project import ROOT
from support.running import call, mcp_client
from support.transcripts import Claude

from backstory import BackstoryError, Journal, limits
from backstory.checkout import precedents
from backstory.checkout.deadline import Overdue

PAY = """\
import gateway

MAX_ATTEMPTS = 3


def charge_card(card, amount):
    for attempt in range(MAX_ATTEMPTS):
        reply = gateway.post('/charge', card=card, amount=amount)
        if reply.status != 503:
            return reply


def refund(order):
    total = Decimal(order.total)
    return gateway.post('/refund', order=order.id, total=total)
"""
LOOP = "    for attempt in"
CACHE = """\
    known = recent_charges.get((card.number, amount))
    if known is not None and known.age() < 60:
        return known.reply
"""
REWORDED = """\
    # Spare the gateway.
    seen = last_payments.get(
        (card.number, amount),
    )
    if seen is not None and seen.age()<60: return seen.reply  # still fresh
"""
CACHED = PAY.replace(LOOP, CACHE + LOOP)
GUARD = "    if order.is_refunded:\n        raise AlreadyRefunded(order.id)\n"
GUARDED = PAY.replace("    total =", GUARD + "    total =")
WHY_NOT = "Two real purchases of one amount were charged once."


@pytest.fixture
def pay(shop):
    return shop.write({"src/pay.py": PAY}).commit("Take payments", "2025-02-01T12:00:00Z")


@pytest.fixture
def attempt(shop, pay):
    return shop.write({"src/pay.py": CACHED}).commit("Cache charges")


@pytest.fixture
def revert(shop, attempt):
    message = f'Revert "Cache charges"\n\nThis reverts commit {attempt}.\n\n{WHY_NOT}'
    return shop.write({"src/pay.py": PAY}).commit(f"{message}\n\nReviewed-by: Someone")


def found(journal, diff=True, **options):
    entries = journal.why(diff=diff, **options)["entries"]
    return [
        (one["relation"], one.get("sourceId") if one["contentType"] == "commit" else one["id"])
        for one in entries
    ]


def read(journal, home, agent):
    agent.save(home / "transcripts" / f"{agent.session}.jsonl")
    journal.ingest_transcripts(home / "transcripts", wait=False)


def caching(shop):
    edit = {"file_path": f"{shop.root}/src/pay.py", "old_string": LOOP, "new_string": CACHE + LOOP}
    agent = Claude(folder=shop.root).user("Make charging quicker")
    return agent.tool("Edit", edit, "Edited.").assistant("Charges are cached now.")


def test_each_finding_has_its_change_reason_and_id_the_gravest_first(
    journal, shop, attempt, revert
):
    fix = shop.write({"src/pay.py": GUARDED}).commit("Fix double refunds\n\nA click paid twice.")
    note = add(journal, "`refund` posts only once.", entry_type="decision", files=["src/pay.py"])
    journal.ingest_git(wait=False)
    shop.write({"src/pay.py": CACHED})
    assert found(journal) == [("reverted", revert), ("fix", fix), ("decision", note)]
    first, second, _ = journal.why(diff="HEAD")["entries"]
    assert first["reason"] == f'Revert "Cache charges": {WHY_NOT}'
    assert first["change"] == {
        "path": "src/pay.py",
        "line": 7,
        "added": CACHE.split("\n")[0].strip(),
    }
    assert (journal.get(first["id"])["entry"]["sourceId"], first["reverts"]) == (revert, [attempt])
    assert second["change"] == {
        "path": "src/pay.py",
        "line": 17,
        "removed": "if order.is_refunded:",
    }
    assert "2 more findings" in journal.why(diff=True, limit=1)["hint"]
    assert shop.git("status", "--porcelain") == "M src/pay.py"


@pytest.mark.parametrize(
    "how", ["reworded", "crlf", "staged only", "moved", "renamed earlier", "in a new file"]
)
def test_a_reverted_change_is_known_however_it_is_made(notes, shop, revert, how):
    text = PAY.replace(LOOP, REWORDED + LOOP)
    if how == "renamed earlier":
        shop.write({"src/pay.py": None, "lib/cards.py": PAY}).commit("Move")
    shop.write(
        {
            "crlf": {"src/pay.py": CACHED.replace("\n", "\r\n")},
            "moved": {"src/pay.py": None, "lib/größe x.py": text},
            "renamed earlier": {"lib/cards.py": text},
            "in a new file": {"src/wallet.py": f"def pay(card, amount):\n{CACHE}"},
        }.get(how, {"src/pay.py": text})
    )
    if how == "staged only":
        shop.git("add", "-A")
        shop.write({"src/pay.py": PAY})
    assert found(notes) == [("reverted", revert)]


def test_a_fix_is_known_after_the_code_around_it_has_changed(notes, shop, pay):
    fix = shop.write({"src/pay.py": GUARDED}).commit("Fix double refunds")
    later = GUARDED.replace(GUARD, f"    audit(order)\n{GUARD}    lock(order)\n")
    shop.write({"src/pay.py": later}).commit("Audit refunds")
    shop.write({"src/pay.py": later.replace(GUARD, "")})
    assert found(notes) == [("fix", fix)]


def test_a_shared_file_or_moved_code_is_no_finding(notes, shop, revert):
    shop.write({"src/pay.py": GUARDED}).commit("Fix double refunds")
    add(notes, "Payments go through one gateway.", entry_type="decision", files=["src/pay.py"])
    head, _, refund = GUARDED.partition("def refund")
    for files in (
        {"src/pay.py": GUARDED.replace(LOOP, f"    log.info('charging %s', amount)\n{LOOP}")},
        {"src/pay.py": GUARDED.replace("'", '"').replace("    ", "\t")},
        {"src/pay.py": head, "src/refunds.py": f"def refund{refund}"},
        {"src/pay.py": head, "src/refunds.py": None},
    ):
        shop.write(files)
        reply = notes.why(diff=True)
        assert reply["entries"] == []
        assert reply["hint"].startswith("History holds nothing against the changes to ")


def test_a_revert_inside_a_merged_branch_counts(notes, shop, pay, revert):
    shop.git("checkout", "-qB", "main", pay)
    shop.git("merge", "-q", "--no-ff", "--no-edit", revert)
    shop.write({"src/pay.py": CACHED})
    assert found(notes) == [("reverted", revert)]


def test_a_fix_or_revert_that_was_reverted_no_longer_stands(notes, shop, revert):
    shop.git("revert", "--no-edit", revert)
    shop.write({"src/pay.py": PAY}).commit("Tidy up")
    shop.write({"src/pay.py": CACHED})
    assert found(notes) == []


def test_a_range_is_checked_against_what_came_before_it(notes, shop, attempt, revert):
    shop.git("checkout", "-qb", "again")
    shop.write({"src/pay.py": CACHED}).commit("Speed up")
    shop.git("checkout", "-q", "main")
    shop.write({"src/pay.py": GUARDED}).commit("Fix double refunds")
    for given in ("main..again", "main...again", "again^!", " main..again\n"):
        assert found(notes, given) == [("reverted", revert)]
    assert found(notes, f"{attempt}^!") == found(notes, "main..again", target="src/db") == []
    assert found(notes, shop.git("rev-list", "--max-parents=0", "HEAD") + "^!") == []
    assert "no changed lines" in notes.why(diff="")["hint"]


def test_abandoned_work_is_a_finding_but_a_reset_or_an_open_branch_is_not(journal, shop, pay):
    shop.write({"src/pay.py": CACHED}).commit("Cache charges")
    shop.git("reset", "-q", "HEAD~")
    assert found(journal) == []
    shop.git("checkout", "-qb", "try")
    tried = shop.commit("Try a cache")
    shop.git("checkout", "-q", "main")
    shop.write({"src/pay.py": PAY.replace(LOOP, REWORDED + LOOP)})
    assert found(journal) == []
    shop.git("branch", "-qD", "try")
    assert found(journal) == [("abandoned", tried)]


FLOAT = PAY.replace("Decimal(", "float(")
REDIS = PAY.replace("import gateway", "import gateway\nimport redis")
FIVE = PAY.replace("= 3", "= 5")
ON_500 = PAY.replace("!= 503", "not in (500, 503)")


@pytest.mark.parametrize(
    ("text", "files", "code", "is_finding"),
    [
        ("Money is exact, never a float.", ["src/pay.py"], FLOAT, True),
        ("Amounts are Decimal throughout.", ["src/pay.py"], FLOAT, True),
        ("MAX_ATTEMPTS stays low: the bank locks the card.", [], FIVE, True),
        ("A 500 may mean that the card was charged.", ["src"], ON_500, True),
        ("charge_card retries one status.", [], ON_500, True),
        ("Do not use Redis here, since ops will not run it.", [], REDIS, True),
        ("Do not use Redis.", ["src/db/pool.py"], REDIS, False),
        ("Use Redis, never Memcached.", [], REDIS, False),
        ("MAX_ATTEMPTS stays low.", ["src/pay.py"], FLOAT, False),
        ("Money is exact, never a float.", ["src/pay.py"], FIVE, False),
        ("Never import anything lazily.", ["src/pay.py"], REDIS, False),
    ],
)
def test_a_decision_must_be_about_the_change(notes, shop, pay, text, files, code, is_finding):
    note = add(notes, text, entry_type="decision", files=files)
    shop.write({"src/pay.py": code})
    assert found(notes) == [("decision", note)] * is_finding
    add(notes, "That is open again.", supersedes=note)
    assert found(notes) == []


@pytest.mark.parametrize(
    ("answer", "is_finding"),
    [
        ("No, undo that. Two purchases can have one amount.", True),
        ("Don't keep recent_charges, they go stale.", True),
        ("Good. Don't forget the changelog.", False),
        ("The build doesn't start, look into it.", False),
    ],
)
def test_the_persons_objection_to_a_like_edit(journal, shop, pay, home, answer, is_finding):
    read(journal, home, caching(shop).user(answer).assistant("Done."))
    shop.write({"src/pay.py": CACHED})
    entries = journal.why(diff=True)["entries"]
    assert [(one["relation"], one["reason"]) for one in entries] == [
        ("objection", answer)
    ] * is_finding
    shop.write({"src/pay.py": FIVE})
    assert found(journal) == []


def test_a_ban_holds_without_an_edit_and_only_if_the_person_said_it(notes, shop, pay, home):
    agent = Claude(folder=shop.root).user("Don't use redis, use the gateway's own queue.")
    read(notes, home, agent.assistant("I will never use float for it."))
    shop.write({"src/pay.py": REDIS})
    assert [relation for relation, _ in found(notes)] == ["objection"]
    shop.write({"src/pay.py": FLOAT + "queue = gateway.queue()\n"})
    assert found(notes) == []


def test_a_revert_brings_the_conversation_that_made_it(notes, shop, revert, home):
    output = f'[main {revert[:7]}] Revert "Cache charges"'
    agent = Claude(folder=shop.root).user("Customers were undercharged")
    read(
        notes, home, agent.tool("Bash", {"command": "git revert HEAD"}, output).assistant("Undone.")
    )
    shop.write({"src/pay.py": CACHED})
    turn = notes.why(diff=True)["entries"][0]["conversation"]
    assert turn["exchange"]["asked"]["content"] == "Customers were undercharged"


def test_an_erased_commit_gives_no_reason(notes, shop, revert):
    notes.ingest_git(wait=False)
    shop.write({"src/pay.py": CACHED})
    notes.delete(notes.why(diff=True)["entries"][0]["id"], permanent=True)
    assert found(notes) == [("reverted", revert)]
    assert "purchases" not in str(notes.why(diff=True))


def test_bad_input_gets_a_clear_message(notes, shop, pay, path, home, monkeypatch):
    for given, message in (
        ("nope..HEAD", "'nope' is no commit"),
        ("src/pay.py", "is no commit"),
        (f"--output={home}/written", "is not a range"),
        ("HEAD..--cached", "is not a range"),
        ("HEAD\nHEAD", "is not a range"),
    ):
        with pytest.raises(BackstoryError, match=message):
            notes.why(diff=given)
    with pytest.raises(BackstoryError, match="no file or folder"):
        notes.why("../elsewhere", diff=True)
    with pytest.raises(BackstoryError, match="target or diff is required"):
        notes.why()
    with Journal(path, folder=home) as outside, pytest.raises(BackstoryError, match="not in a git"):
        outside.why(diff=True)
    shop.write({"logo.png": "\0\1", "Makefile": "\0", "src/db/pool.py": "x = 1\n" * 10_001})
    reply = notes.why(diff=True)
    assert "not checked: Makefile, logo.png." in reply["hint"]
    assert (reply["degraded"], "Too large to check: src/db/pool.py" in reply["hint"]) == (
        True,
        True,
    )
    monkeypatch.setattr(limits, "DIFF_LINES", 2)
    with pytest.raises(BackstoryError, match="too large to check: 15 lines"):
        notes.why(diff=f"{pay}^!")


def test_running_out_of_time_is_not_a_clean_bill(notes, shop, revert, monkeypatch):
    def late(*_):
        raise Overdue

    monkeypatch.setattr(precedents, "read_patches", late)
    shop.write({"src/pay.py": CACHED})
    reply = notes.why(diff=True)
    assert reply["degraded"]
    assert "may be missing" in reply["hint"]
    assert "holds nothing" not in reply["hint"]


def test_before_the_first_commit(path, tmp_path):
    empty = Checkout(tmp_path / "new")
    empty.git("update-ref", "-d", "HEAD")
    with Journal(path, folder=empty.root) as journal:
        assert journal.why(diff=True)["filesChecked"] == 1


@pytest.mark.anyio
async def test_the_command_and_the_agents_tool(shop, revert, path, cli, monkeypatch):
    monkeypatch.chdir(shop.root)
    assert "no changed lines" in cli("why", "--diff").stdout
    shop.write({"src/pay.py": CACHED})
    result = cli("why", "--diff")
    assert result.exit_code == 0
    assert "src/pay.py:7  Repeats a change that was reverted" in result.stdout
    assert WHY_NOT in result.stdout
    assert cli("why", "--diff", "--json").reply["entries"][0]["sourceId"] == revert
    assert cli("why", "--diff", "nope").exit_code == 1
    async with mcp_client(
        "--db", path, "--profile", "agent", CLAUDE_PROJECT_DIR=str(shop.root)
    ) as client:
        for diff in ("HEAD", "", True):
            (entry,) = (await call(client, "why", diff=diff))["entries"]
            assert (entry["change"]["path"], WHY_NOT in entry["reason"]) == ("src/pay.py", True)


def test_a_sample_of_a_real_history(shared, tmp_path):
    measure = runpy.run_path(os.fspath(ROOT / "benchmarks" / "why_diff.py"))["measure"]
    counts = measure(shared / "data" / "diffs", tmp_path, half=1, step=5)
    assert all(tried >= 4 and right >= tried - 1 for right, tried in counts.values()), counts


def told(journal, target):
    return [(one["relation"], one.get("sourceId")) for one in journal.why(target)["entries"]]


def test_why_shows_an_attempt_of_which_nothing_remains(notes, shop, pay, attempt, revert):
    story = [("introduced", pay), ("attempted", attempt), ("reverted", revert)]
    shop.write({"src/pay.py": "# Payments.\n" * 9 + PAY})
    for target in ("charge_card", "src/pay.py", "src/pay.py:15-17"):
        assert told(notes, target) == story
    assert told(notes, "refund") == story[:1]


def test_why_sees_through_a_revert_and_its_undoing(notes, shop, attempt, revert):
    shop.git("revert", "--no-edit", revert)
    restored = shop.git("rev-parse", "HEAD")
    story = [("introduced", attempt), ("reverted", revert), ("restored", restored)]
    assert told(notes, "src/pay.py:8") == story
