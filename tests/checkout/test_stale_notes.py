import pytest
from support.journals import add, fill, ids
from support.running import call, mcp_client

from backstory import BackstoryError, Journal
from backstory.checkout import worktree
from backstory.status import review


@pytest.fixture(autouse=True)
def _always_surveying(monkeypatch):
    monkeypatch.setattr(worktree, "_REST_PER_SURVEY", 0)


def listed(journal, **options):
    return ids(journal.stale(time_limit=60, **options))


def test_the_list_follows_the_checkout_and_the_journal(journal, shop):
    texts = ["src/db/pool.py caps", "round_half_even rounds", "the Makefile builds", "tea"]
    pool, rounding, _, tea = (add(journal, text) for text in texts)
    assert listed(journal) == []
    shop.write({"src/db/pool.py": None, "src/billing.py": "", "Makefile": "x:\n"})
    assert listed(journal) == [rounding, pool]
    assert journal.stale(limit=1, time_limit=60)["more"]
    journal.update(tea, content="tea, and backoff()")
    shop.write({"src/retry.js": ""})
    journal.update(pool, content="the pool is capped")
    assert listed(journal) == [tea, rounding]
    journal.supersede(rounding, pool)
    journal.delete(tea)
    assert listed(journal) == []
    journal.reinstate(rounding)
    journal.undelete(tea)
    assert listed(journal) == [tea, rounding]


def test_a_confirmed_note_stays_off_the_list_until_something_else_goes(journal, location, shop):
    note = add(journal, "src/db/pool.py, the Makefile and round_half_even")
    shop.write({"src/db/pool.py": None, "Makefile": "x:\n"})
    assert listed(journal) == [note]
    with Journal(location, folder=shop.root) as another:
        another.confirm(note)
    assert listed(journal) == []
    assert not {"stale", "changed"} & journal.get(note)["entry"].keys()
    shop.write({"Makefile": "y:\n"}).commit()
    assert journal.get(note)["entry"]["changed"]["files"] == ["Makefile"]
    shop.write({"src/billing.py": ""})
    (entry,) = journal.stale(time_limit=60)["entries"]
    assert entry["stale"]["reason"] == "round_half_even is no longer in the code."


def test_confirming_starts_watching_what_was_never_committed(notes, shop):
    shop.write({"src/tax.py": "vat_rate = 1\n"})
    note = add(notes, "src/tax.py holds vat_rate")
    notes.confirm(note)
    shop.write({"src/tax.py": None})
    stale = notes.get(note)["entry"]["stale"]
    assert (stale["files"], stale["symbols"]) == (["src/tax.py"], ["vat_rate"])


def test_a_review_cut_short_says_so_and_goes_on_next_time(notes, shop, monkeypatch):
    monkeypatch.setattr(review, "_PAGE", 7)
    fill(notes, [f"src/db/pool.py, note {n}" for n in range(30)], wait=False)
    shop.write({"src/db/pool.py": None})
    assert notes.stale(time_limit=0.001)["degraded"]
    assert listed(notes) == list(range(30, 0, -1))


def test_outside_the_checkout_the_list_says_why_it_is_empty(notes, path):
    note = add(notes, "src/db/pool.py")
    assert "repository" in notes.stale(project="example.com/acme/other")["hint"]
    with Journal(path) as outside:
        assert "repository" in outside.stale()["hint"]
        with pytest.raises(BackstoryError, match=r"inside example\.com/acme/shop"):
            outside.confirm(note)


def test_the_command_lists_and_confirms(notes, shop, cli, monkeypatch):
    note = add(notes, "src/db/pool.py caps connections")
    shop.git("mv", "src/db/pool.py", "src/db/lending.py")
    monkeypatch.chdir(shop.root)
    assert "stale: src/db/pool.py was renamed to src/db/lending.py." in cli("stale").stdout
    assert cli("stale", "--confirm", note).exit_code == 0
    assert cli("stale").stdout == "No note is stale.\n"
    assert cli("stale", "--confirm", 99).exit_code == 1


@pytest.mark.anyio
async def test_agents_have_the_same_as_tools(notes, shop, path):
    note = add(notes, "Cap connections in src/db/pool.py", entry_type="project_decision")
    shop.write({"src/db/pool.py": None})
    async with mcp_client("--db", path, CLAUDE_PROJECT_DIR=str(shop.root)) as client:
        assert f"#{note}" in (await call(client, "get_briefing", budget=200))["text"]
        assert ids(await call(client, "list_stale_entries")) == [note]
        assert (await call(client, "confirm_entry", entry_id=note))["confirmed"]
        assert ids(await call(client, "list_stale_entries")) == []
