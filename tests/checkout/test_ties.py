from functools import partial

import pytest
from support.journals import talk
from support.transcripts import Claude, Codex

from backstory.journal.host import Host

CAP = "POOL_SIZE = 12\n"
# Transcripts begin at nine.
SOON, MUCH_LATER = "2026-03-02T09:00:30Z", "2026-04-02T09:00:00Z"


def editing(shop, session="session-1", reason="Twelve is what the database allows."):
    agent = Claude(session, shop.root).user("Why do we run out of connections?")
    edit = {"file_path": f"{shop.root}/src/cap.py", "content": CAP}
    return agent.tool("Write", edit, "Written.").assistant(reason)


def committing(agent, commit, subject="Cap the pool", command="git commit -am x"):
    output = f"[main {commit[:7]}] {subject}\n 1 file changed"
    return agent.user("commit").tool("Bash", {"command": command}, output).assistant("Committed.")


def read(journal, home, *agents):
    for agent in agents:
        agent.save(home / "transcripts" / f"{agent.session}.jsonl")
    journal.ingest_transcripts(home / "transcripts", wait=False)
    journal.ingest_git(wait=False)


def ties(journal):
    entries = journal.why("src/cap.py:1")["entries"]
    return [(one["thread"], one["evidence"]) for one in entries if one["relation"] == "produced"]


def produced(journal, thread="session-1"):
    return [(one["sourceId"], one["evidence"]) for one in Host(journal).commits_of(thread)]


def test_a_hash_in_the_output_ties_a_commit_to_the_exchange_that_made_the_edit(journal, shop, home):
    commit = shop.write({"src/cap.py": CAP}).commit("Cap the pool", MUCH_LATER)
    reader = Claude("reader", shop.root).user("What is new?")
    reader.tool("Bash", {"command": "git log --oneline"}, f"{commit[:7]} Cap the pool")
    read(journal, home, committing(editing(shop), commit), reader)
    _, turn = journal.why("src/cap.py:1")["entries"]
    assert turn["content"] == "Twelve is what the database allows."
    assert turn["exchange"]["asked"]["content"] == "Why do we run out of connections?"
    assert (turn["commit"], turn["evidence"]) == (commit, "hash")
    assert (produced(journal), produced(journal, "reader")) == ([(commit, "hash")], [])


def test_a_reason_that_a_later_conversation_took_up_is_marked(notes, shop, home):
    commit = shop.write({"src/cap.py": CAP}).commit("Cap the pool", MUCH_LATER)
    reason = "POOL_SIZE is twelve, which is all the connections that the database allows."
    read(notes, home, committing(editing(shop, reason=reason), commit))
    later = partial(talk, notes, project="example.com/acme/shop", day="2026-06-01")
    later("logo", ["Draw the logo in teal", "The logo is teal now, as an SVG."])
    assert "revisitedBy" not in notes.why("src/cap.py:1")["entries"][1]
    changed = "The database allows forty connections now, so POOL_SIZE need not stay at twelve."
    later("upgrade", ["We moved to the larger plan.", changed])
    marked = notes.why("src/cap.py:1")["entries"][1]["revisitedBy"]
    assert notes.get(marked["id"])["entry"]["content"] == changed


def test_a_quiet_commit_is_known_by_the_first_hash_printed(notes, shop, home):
    commit = shop.write({"src/cap.py": CAP}).commit("Cap the pool", MUCH_LATER)
    agent = Claude(folder=shop.root).user("Commit it")
    command = {"command": "git commit -qam x && git log --oneline -2"}
    read(notes, home, agent.tool("Bash", command, shop.git("log", "--oneline", "-2")))
    assert produced(notes) == [(commit, "hash")]


def test_without_a_hash_files_and_time_tie_them(journal, shop, home):
    commit = shop.write({"src/cap.py": CAP}).commit("Cap the pool", SOON)
    reader = Claude("reader", shop.root).user("Show me")
    reader.tool("Read", {"file_path": f"{shop.root}/src/cap.py"}, CAP)
    patch = "*** Begin Patch\n*** Update File: src/cap.py\n+# a remark\n*** End Patch"
    other = (
        Codex("codex", shop.root).user("Add a remark").tool("apply_patch", {"input": patch}, "ok")
    )
    read(journal, home, editing(shop), reader, other)
    assert ties(journal) == [("session-1", "files and time"), ("codex", "files and time")]
    assert produced(journal) == [(commit, "files and time")]


@pytest.mark.parametrize("date", ["2026-03-02T08:00:00Z", "2026-03-02T10:00:00Z", MUCH_LATER])
def test_an_edit_is_not_tied_to_a_commit_before_it_or_beyond_the_next(notes, shop, home, date):
    if "T10" in date:
        shop.write({"src/cap.py": "import os\n"}).commit("Something else", SOON)
    shop.write({"src/cap.py": CAP}).commit("Cap the pool", date)
    read(notes, home, editing(shop))
    assert ties(notes) == []


def test_an_uncommitted_line_has_its_conversation(notes, shop, home):
    shop.write({"src/cap.py": CAP})
    agent = editing(shop)
    for record in agent.records:
        del record["timestamp"]
    read(notes, home, agent)
    assert ties(notes) == [("session-1", "files and time")]


@pytest.mark.parametrize("how", ["rebase", "squash", "squash by a host"])
def test_the_tie_survives_a_new_hash(notes, shop, home, how):
    shop.git("switch", "-qc", "cap")
    old = shop.write({"src/cap.py": CAP}).commit("Cap the pool", SOON)
    shop.git("switch", "-q", "main")
    shop.write({"Makefile": "x:\n"}).commit("Meanwhile")
    if how == "rebase":
        shop.git("cherry-pick", old)
    else:
        shop.git("merge", "--squash", "cap")
        shop.commit("Connections" if how == "squash" else "Tune (#7)\n\n* Cap the pool", MUCH_LATER)
    shop.git("branch", "-D", "cap")
    if how != "squash":
        shop.git("reflog", "expire", "--expire=now", "--all")
        shop.git("gc", "-q", "--prune=now")
    read(notes, home, committing(editing(shop), old))
    assert ties(notes) == [("session-1", "hash before a rebase or squash")]
    assert produced(notes) == [(shop.git("rev-parse", "HEAD"), "hash before a rebase or squash")]
