import subprocess

import pytest
from support.checkouts import Checkout
from support.journals import add, fill

from backstory import Journal
from backstory.checkout import removals, worktree
from backstory.checkout.symbols import paths_named, symbols_named
from backstory.journal.host import Host


@pytest.fixture(autouse=True)
def _always_surveying(monkeypatch):
    monkeypatch.setattr(worktree, "_REST_PER_SURVEY", 0)


def remarks(journal, entry_id):
    entry = journal.get(entry_id)["entry"]
    return {name: entry[name] for name in ("stale", "changed") if name in entry}


def reason(journal, entry_id):
    return remarks(journal, entry_id)["stale"]["reason"]


def test_a_running_journal_follows_uncommitted_changes_both_ways(journal, shop):
    add(journal, "Connections are capped in src/db/pool.py.")
    original = (shop.root / "src/db/pool.py").read_text()

    def hit():
        return journal.search("connections capped")["entries"][0]

    assert not {"stale", "changed"} & hit().keys()
    shop.write({"src/db/pool.py": "pass\n"})
    assert hit()["changed"]["reason"] == "src/db/pool.py has changed since."
    assert "stale" not in hit()
    shop.write({"src/db/pool.py": None})
    assert hit()["stale"]["reason"] == "src/db/pool.py no longer exists."
    shop.write({"src/db/pool.py": original})
    assert not {"stale", "changed"} & hit().keys()


@pytest.mark.parametrize("how", ["by hand", "staged", "committed", "twice and rewritten"])
def test_a_renamed_file_gives_its_new_name(notes, shop, how):
    note = add(notes, "See src/db/pool.py:14 for the cap.")
    assert remarks(notes, note) == {}
    if how == "twice and rewritten":
        shop.git("mv", "src/db/pool.py", "src/interim.py")
        shop.commit()
        shop.write({"src/interim.py": "something else entirely\n" * 9}).commit()
        shop.git("mv", "src/interim.py", "src/größe pool.py")
    else:
        (shop.root / "src/db/pool.py").rename(shop.root / "src/größe pool.py")
    if how != "by hand":
        shop.git("add", "-A") if how == "staged" else shop.commit()
    assert remarks(notes, note)["stale"]["renamedTo"] == "src/größe pool.py"


def test_a_symbol_is_gone_only_when_no_code_holds_it(notes, shop):
    note = add(notes, "Totals go through round_half_even.")
    assert remarks(notes, note) == {}
    shop.write({"src/billing.py": "# round_half_even was here\nround_half_even_2 = 1\n"})
    assert reason(notes, note) == "round_half_even is no longer in the code."
    shop.write({"lib/new/money.py": "def round_half_even(x): ...\n"})
    assert remarks(notes, note) == {}


@pytest.mark.parametrize(
    "text", ["Use InvoiceBuilder.", "Call backoff() first", "`backoff` doubles", "The Makefile"]
)
def test_each_way_of_naming_code_is_checked(notes, shop, text):
    note = add(notes, text)
    shop.write({"src/billing.py": "", "src/retry.js": "", "Makefile": None}).commit()
    assert "stale" in remarks(notes, note)


def test_files_may_be_listed_absolute_folders_or_bare_names(notes, shop):
    ids = [
        add(notes, "The cap", files=["src/db/pool.py"]),
        add(notes, f"Look at {shop.root.as_posix()}/src/db/pool.py"),
        add(notes, "All under src/db/ is shared"),
        add(notes, "It is in pool.py"),
    ]
    shop.git("rm", "-rq", "src/db")
    assert all("src/db" in reason(notes, note) for note in ids)


def test_a_bare_name_still_fits_a_file_that_moved(notes, shop):
    note = add(notes, "It is in pool.py")
    shop.git("mv", "src/db/pool.py", "src/pool.py")
    assert remarks(notes, note) == {}


def test_what_did_not_exist_when_written_is_not_stale(notes, shop):
    note = add(notes, "Plan: src/cache.py with get_cached, like Node.js and/or PostgreSQL, ../x.py")
    shop.write({"src/cache.py": "def get_cached(): ...\n"}).commit()
    shop.write({"src/cache.py": None, "src/retry.js": ""}).commit()
    assert remarks(notes, note) == {}


def test_uncommitted_work_from_before_a_note_is_no_news_to_it(notes, shop):
    shop.write({"src/db/pool.py": None, "src/billing.py": "pass\n"})
    note = add(notes, "Removed src/db/pool.py, and round_half_even from src/billing.py.")
    assert remarks(notes, note) == {}


def test_line_endings_that_git_ignores_are_no_change(notes, shop):
    shop.git("config", "core.autocrlf", "true")
    note = add(notes, "See the Makefile")
    shop.write({"Makefile": "all:\r\n"})
    assert remarks(notes, note) == {}


def test_a_sparse_checkout_has_lost_nothing(notes, shop):
    note = add(notes, "src/billing.py has round_half_even, and src/db/ the rest")
    shop.git("sparse-checkout", "set", "docs")
    assert not (shop.root / "src").exists()
    assert remarks(notes, note) == {}


def test_time_stands_in_for_a_commit_that_is_unknown(notes, shop):
    shop.write({"src/db/pool.py": None}).commit(date="2025-06-01T12:00:00Z")
    days = ["2024-12-01", "2025-03-01", "2025-07-01"]
    rows = [{"content": f"src/db/pool.py on {day}", "timestamp": day} for day in days]
    odd = ['{"commit": "' + "a" * 40 + '"}', '{"commit": "--output=x"}', "[1]", "not JSON"]
    rows += [{**rows[1], "content": f"src/db/pool.py {c}", "auto_context": c} for c in odd]
    fill(notes, rows, wait=False)
    assert [n for n in range(1, 8) if remarks(notes, n)] == [2, 4, 5, 6, 7]


def test_a_commit_is_compared_with_its_own_tree(notes, shop):
    shop.write({"src/tax.py": "rate = 1\n"}).commit("Add tax")
    shop.write({"src/tax.py": None}).commit("Drop tax")
    notes.ingest_git(wait=False)
    hits = notes.search("tax", mode="fts")["entries"]
    assert {hit["content"]: "gone" in hit for hit in hits} == {"Add tax": True, "Drop tax": False}
    assert not any("stale" in hit for hit in hits)


def test_other_projects_and_other_folders_are_not_judged(notes, shop, path, tmp_path, monkeypatch):
    ours = add(notes, "See src/db/pool.py")
    theirs = add(notes, "See src/db/pool.py", project="example.com/acme/other")
    shop.write({"src/db/pool.py": None})
    assert remarks(notes, ours)
    assert remarks(notes, theirs) == {}
    with Journal(path, folder=Checkout(tmp_path / "blog").root) as elsewhere:
        assert remarks(elsewhere, ours) == {}
    with Journal(path) as outside:
        outside.recent()
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("ran a command"))
        assert remarks(outside, ours) == {}


def test_a_second_look_runs_no_command(notes, shop, monkeypatch):
    texts = ["src/db/pool.py", "the Makefile and backoff()", "round_half_even", "never_there"]
    ids = [add(notes, text) for text in texts]
    shop.git("mv", "src/db/pool.py", "src/db/lending.py")
    shop.write({"Makefile": "test:\n", "src/billing.py": ""})
    first = [remarks(notes, note) for note in ids]
    assert [[*one] for one in first] == [["stale"], ["changed"], ["stale"], []]
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("ran a command"))
    assert [remarks(notes, note) for note in ids] == first


def test_a_check_that_cannot_finish_says_nothing_and_is_not_remembered(notes, shop):
    note = add(notes, "src/db/pool.py")
    shop.write({"src/db/pool.py": None})
    assert remarks(Host(notes).marking_within(0), note) == {}
    assert reason(notes, note)


def test_a_damaged_repository_does_not_fail_a_search(notes, shop):
    add(notes, "Totals go through round_half_even.")
    (shop.root / ".git/index").write_bytes(b"junk")
    (hit,) = notes.search("totals")["entries"]
    assert "stale" not in hit


def test_lists_are_marked_too_and_have_no_score(notes, shop, cli, monkeypatch):
    add(notes, "Connections are capped in src/db/pool.py.")
    shop.git("rm", "-q", "src/db/pool.py")
    (hit,) = notes.search(file="src/db/pool.py")["entries"]
    assert "score" not in hit
    for listed in (
        hit,
        *notes.recent()["entries"],
        *notes.between("2020-01-01", "2999-01-01")["entries"],
    ):
        assert listed["stale"]["files"] == ["src/db/pool.py"]
    monkeypatch.chdir(shop.root)
    printed = cli("search", "--file", "src/db/pool.py").stdout
    assert "stale: src/db/pool.py no longer exists." in printed
    assert "1.00" not in printed


@pytest.mark.parametrize("how", ["uncommitted", "committed", "edited elsewhere"])
def test_an_edit_is_compared_from_when_it_was_made(journal, location, shop, how):
    note = add(journal, "Tax is worked out somewhere.")
    shop.write({"src/tax.py": "vat_rate = 1\n"})
    if how != "uncommitted":
        shop.commit()
    with Journal(location, folder=None if how == "edited elsewhere" else shop.root) as editor:
        editor.update(note, content="Tax is worked out in src/tax.py, from vat_rate.")
    assert remarks(journal, note) == {}
    shop.write({"src/tax.py": None})
    assert (
        reason(journal, note) == "src/tax.py no longer exists; vat_rate is no longer in the code."
    )
    assert journal.stale(time_limit=60)["count"] == 1


def test_rewording_a_stale_note_renews_it_but_tagging_it_does_not(notes, shop):
    note = add(notes, "The cap is in src/db/pool.py.")
    shop.write({"src/db/pool.py": None}).commit()
    notes.update(note, tags=["db"])
    assert reason(notes, note)
    notes.update(note, content="The cap went with src/db/pool.py.")
    assert remarks(notes, note) == {}


def test_prose_names_no_code():
    text = "We chose SQLite. It's simple (and fast), e.g. at https://example.com/a_b/c.py today."
    assert paths_named(text, (), "/shop") == ()
    assert symbols_named(text, ()) == ("SQLite",)
    assert symbols_named("user_store.py calls load_user", ["user_store.py"]) == ("load_user",)


def test_a_warm_journal_runs_no_git_for_names_that_were_never_removed(path, shop, monkeypatch):
    for day in range(11, 23):
        shop.write({"src/version.py": f"VERSION = {day}\n"}).commit(date=f"2025-01-{day}T12:00:00Z")
    shop.write({"src/retry.js": "function pause(n) { return n }\n"})
    shop.commit(date="2025-02-01T12:00:00Z")
    commands, run = [], subprocess.run
    monkeypatch.setattr(removals, "in_background", lambda work, *_, **__: work())
    monkeypatch.setattr(removals, "lower_thread_priority", lambda: None)
    with Journal(path, folder=shop.root) as journal:

        def marks_of(text, day):
            fill(journal, [{"content": text, "timestamp": f"2025-01-{day}T13:00:00Z"}], wait=False)
            commands.clear()
            return remarks(journal, journal.recent(1)["entries"][0]["id"])

        def foreign(day):
            return marks_of(f"Use parse_{day} of vendor/lib{day}.py, and InvoiceBuilder.", day)

        monkeypatch.setattr(subprocess, "run", lambda *a, **k: commands.append(a) or run(*a, **k))
        assert foreign(10) == {}
        assert commands
        for day in range(11, 15):
            foreign(day)
        assert (foreign(15), commands) == ({}, [])
        # What did go is still noticed, whether that is committed or not.
        assert "backoff is no longer" in marks_of("Call backoff() first.", 16)["stale"]["reason"]
        assert "src/version.py" in marks_of("See version.py for it.", 17)["changed"]["reason"]
        shop.write({"src/billing.py": "pass\n", "src/db/pool.py": None})
        assert "InvoiceBuilder is no longer" in foreign(18)["stale"]["reason"]
        assert "no longer exists" in marks_of("All is in src/db/pool.py.", 19)["stale"]["reason"]
