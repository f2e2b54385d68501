import pytest
from support.journals import add, fill
from support.transcripts import Claude

from backstory import Journal
from backstory.text.tokens import estimate_tokens


def section(journal, name, **options):
    return [entry["id"] for entry in journal.brief(**options)[name]]


def decide(journal, text, **fields):
    return add(journal, text, entry_type="project_decision", on_conflict="keep", **fields)


def test_it_holds_this_projects_standing_entries_with_ids(journal):
    old = decide(journal, "Store money as floats")
    new = decide(journal, "Store money as integers", supersedes=old)
    decide(journal, "Write the blog in Markdown", project="example.com/acme/blog")
    journal.delete(decide(journal, "Ship on Fridays"))
    mistake = add(journal, "Never retry a charge", entry_type="mistake")
    work = add(journal, "Finished the refund form")
    brief = journal.brief()
    lists = [[e["id"] for e in brief[name]] for name in ("decisions", "facts", "latest")]
    assert lists == [[new], [mistake], [work]]
    assert f"#{new} (" in brief["text"]
    assert not any(word in brief["text"] for word in ("floats", "Markdown", "Fridays"))
    assert "Markdown" in journal.brief(project="acme/blog")["text"]


def test_a_blocker_is_open_until_it_is_resolved(journal):
    flag = add(journal, "Staging is down", entry_type="flag")
    tagged = add(journal, "Waiting for the tax tables", tags=["blocker"])
    waiting, cause = add(journal, "Release 2.0"), add(journal, "The signing key expired")
    journal.link(waiting, cause, "blocked_by")
    assert section(journal, "blockers") == [waiting, tagged, flag]
    assert f"blocked by #{cause}" in journal.brief()["text"]
    fix = add(journal, "Renewed the key and restarted staging")
    journal.link(fix, cause, "resolved")
    journal.link(flag, fix, "resolved")
    journal.update(tagged, significance_type="blocker_resolved")
    assert section(journal, "blockers") == []
    journal.delete(fix)
    assert section(journal, "blockers") == [waiting, flag]


def test_a_flag_resolved_elsewhere_is_not_open(notes):
    fill(notes, [{"content": "Down", "entry_type": "flag", "auto_context": '{"resolved": true}'}])
    assert section(notes, "blockers") == []


def test_latest_work_leaves_out_what_git_log_shows(journal, shop, tmp_path):
    talk = Claude("earlier", shop.root).user("Speed up checkout").assistant("Done").user("Thanks")
    journal.ingest_transcripts(talk.save(tmp_path / "earlier.jsonl"), wait=False)
    journal.ingest_git(wait=False)
    assert [e["content"] for e in journal.brief()["latest"]] == ["Speed up checkout"]
    assert journal.brief(not_thread="earlier")["latest"] == []
    merge = {"content": "Merge pull request #1 from acme/logo", "content_type": "commit"}
    fill(journal, [merge], wait=False)
    assert [e["content"] for e in journal.brief(project="all")["latest"]].count("Start") == 1
    assert "Merge" not in journal.brief(project="all")["text"]


@pytest.mark.parametrize("words", ["plain words about it ", "决定使用队列", "a_b(1,2);"])
def test_it_keeps_to_its_budget_and_shares_it_out(notes, words):
    kinds = ("project_decision", "flag", "pattern", "bug_fix")
    rows = [{"content": f"{n} {words * 4}", "entry_type": kinds[n % 4]} for n in range(400)]
    fill(notes, rows, wait=False)
    for budget in (50, 120, 400, 1000):
        brief = notes.brief(budget=budget)
        assert len(brief["text"]) / 4 <= estimate_tokens(brief["text"]) <= budget
    assert brief["tokens"] > 800
    assert all(brief[name] for name in ("decisions", "blockers", "facts", "latest"))


def test_a_stale_decision_says_so(notes, shop):
    decide(notes, "Cap connections in src/db/pool.py")
    shop.write({"src/db/pool.py": None})
    assert "[stale: src/db/pool.py no longer exists.]" in notes.brief()["text"]


def test_the_teams_decisions_are_in_it_once(path, shop, tmp_path):
    team = tmp_path / "team.db"
    with Journal(tmp_path / "other.db", team_db=team, folder=shop.root) as colleague:
        decide(colleague, "Deploy from main", share_with_team=True)
    with Journal(path, team_db=team, folder=shop.root) as own:
        decide(own, "Review within a day", share_with_team=True)
        assert [e["source"] for e in own.brief()["decisions"]] == ["personal", "team"]


def test_the_command_prints_the_text(cli):
    assert "Nothing is recorded yet." in cli("brief").stdout
    cli("add", "Use queues", "--type", "project_decision")
    assert cli("brief").stdout == cli("brief", "--json").reply["text"] + "\n"
    assert cli("brief", "--budget", "3").exit_code == 1


def left_by(journal, talk, folder):
    journal.ingest_transcripts(talk.save(folder / f"{talk.session}.jsonl"), wait=False)
    return journal.brief()["lastConversation"]["leftToDo"]


@pytest.mark.parametrize(
    ("reply", "left"),
    [
        ("Done. All tests pass, and no lint errors remain.", []),
        (
            "Done.\n\n**Next steps:**\n1. Index orders\n2. Ship\n\nBye.\n- x",
            ["Index orders", "Ship"],
        ),
        ("- [x] Cache\n- [ ] Index orders", ["Index orders"]),
        ("It is cached. The orders still need an index.", ["The orders still need an index."]),
        ("```\n# TODO: x\n```\nCached. Shall I push?", ["an answer to “Shall I push?”"]),
        (None, ["the last request, which got no answer"]),
    ],
)
def test_it_says_what_the_last_reply_left_to_do(notes, shop, tmp_path, reply, left):
    talk = Claude("earlier", shop.root).user("Speed up checkout")
    assert left_by(notes, talk.assistant(reply) if reply else talk, tmp_path) == left


def test_it_reads_the_agents_own_list_of_tasks(journal, shop, tmp_path):
    talk = Claude("earlier", shop.root).user("Speed up checkout", gitBranch="main")
    for number, task in enumerate(["Cache", "Index"], 1):
        talk.tool("TaskCreate", {"subject": task}, f"Task #{number} created successfully: {task}")
    talk.tool("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated task #1 status")
    assert left_by(journal, talk.assistant("Cached."), tmp_path) == ["Index"]
    todos = [{"content": "Index", "status": "completed"}, {"content": "Ship", "status": "pending"}]
    talk.tool("TodoWrite", {"todos": todos}, "Todos have been modified")
    assert left_by(journal, talk.assistant("Indexed."), tmp_path) == ["Ship"]
    assert "lastConversation" not in journal.brief(not_thread="earlier")
