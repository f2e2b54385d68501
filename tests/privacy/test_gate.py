"""One gate in: what is excluded or erased stays out, whichever way it comes."""

import json
import os
import shutil

import pytest
from support.checkouts import Checkout
from support.journals import add, exported, texts
from support.running import run_cli
from support.serving import http_server
from support.transcripts import Claude, Codex, VSCode, cursor_chat, specstory_copy, write

from backstory import BackstoryError, Journal
from backstory.checkout import paths
from backstory.entries import importer

SHOP = "example.com/acme/shop"
SECRET = "The quokka earns ninety thousand a year"


@pytest.fixture
def shop(tmp_path):
    checkout = Checkout(tmp_path / "shop", {"README.md": "# Shop\n\nA cart.\n", "src/a.py": ""})
    checkout.write({"hr/pay.md": f"# Pay\n\n{SECRET}\n"}).commit("Raise the quokka")
    checkout.write({"hr/quokka.txt": "", "src/a.py": "a = 1\n"}).commit("Tidy up")
    return checkout


@pytest.fixture
def here(location, shop):
    with Journal(location, folder=shop.root) as journal:
        yield journal


@pytest.fixture
def talks(tmp_path):
    (tmp_path / "talks").mkdir()
    return tmp_path / "talks"


def read_all(journal, talks):
    journal.ingest_git(wait=False)
    journal.ingest_docs(wait=False)
    journal.ingest_transcripts(talks, wait=False)
    return held(journal)


def held(journal):
    rows = map(json.loads, exported(journal).splitlines())
    return json.dumps([row for row in rows if "content" in row]).lower()


@pytest.fixture(params=["marker", "rule"])
def keep_out(request, here):
    """Excludes a folder, and returns what lifts that."""

    def by_marker(folder):
        (folder / ".nobackstory").write_text("")
        return (folder / ".nobackstory").unlink

    def by_rule(folder):
        here.exclude_project(str(folder))
        return lambda: here.include_project(str(folder))

    return by_marker if request.param == "marker" else by_rule


def test_a_subfolder_stays_out_of_every_source_until_it_is_let_in(here, shop, talks, keep_out):
    lift = keep_out(shop.root / "hr")
    (shop.root / "link").symlink_to(shop.root / "hr")
    shop.git("worktree", "add", "-q", "-b", "other", str(tree := shop.root.parent / "tree"))
    calls = [
        ("Read", {"file_path": "hr/pay.md"}, SECRET),
        ("Read", {"file_path": str(shop.root / "link" / "pay.md")}, SECRET),
        ("Read", {"file_path": str(tree / "hr" / "pay.md")}, SECRET),
        ("Bash", {"command": "cat ./src/../hr/pay.md | head"}, SECRET),
        ("Bash", {"command": "cd .. && cat 'shop/hr/pay.md'"}, SECRET),
        ("Bash", {"command": "cat */pay.*"}, SECRET),
        ("Grep", {"pattern": "earns", "path": "hr"}, SECRET),
        ("Bash", {"command": "grep -rn earns ."}, f"./hr/pay.md:3:{SECRET}"),
        ("Bash", {"command": "git show"}, f"diff --git a/hr/pay.md b/hr/pay.md\n+{SECRET}"),
    ]
    for number, call in enumerate(calls):
        talk = Claude(f"s{number}", shop.root).user("Look it up").tool(*call)
        talk.assistant(f"It says: {SECRET}.").assistant("That is all.")
        talk.tool("Bash", {"command": "cat src/a.py"}, "a = 1").save(talks / f"{number}.jsonl")
    for folder in (shop.root / "hr", shop.root / "link", tree / "hr"):
        Claude(str(folder), folder).user("A quokka").save(talks / f"{len(str(folder))}in.jsonl")
    shop.git("worktree", "add", "-q", "--detach", str(gone := shop.root.parent / "gone"))
    shutil.rmtree(gone)
    Claude("gone", gone / "hr").user("A quokka").save(talks / "gone-1.jsonl")
    talk = Claude("gone too", gone).tool("Bash", {"command": "cat hr/pay.md"}, "A quokka")
    talk.tool("Read", {"file_path": "hr/pay.md"}, "Quokka").save(talks / "gone-2.jsonl")
    found = read_all(here, talks)
    assert "quokka" not in found
    assert all(text in found for text in ("a cart", "tidy up", "src/a.py"))
    assert [found.count(one) for one in ("look it up", "that is all", "a = 1")] == [len(calls)] * 3
    lift()
    found = read_all(here, talks)
    assert "raise the quokka" in found
    assert found.count(SECRET.lower()) == 1 + 2 * len(calls)


def test_a_neighbours_file_and_the_replies_to_it_stay_out(here, shop, talks, keep_out):
    payroll = Checkout(shop.root.parent / "payroll")
    keep_out(payroll.root)
    talk = Codex(folder=shop.root).user("Compare them")
    talk.tool("read", {"file_path": "../payroll/pay.md"}, f"{SECRET}\n" * 50)
    talk.assistant("One quokka is overpaid.").user("Thanks").assistant("Gladly.")
    talk.save(talks / "a.jsonl")
    found = read_all(here, talks)
    assert ("overpaid" in found, "payroll" in found, "gladly" in found) == (False, False, True)


@pytest.mark.parametrize("passes", [1, 2])
def test_a_fork_in_another_folder_does_not_bring_excluded_turns(
    passes, here, shop, talks, keep_out
):
    lift = keep_out(shop.root / "hr")
    talk = Claude(folder=shop.root / "hr").user("A quokka")
    os.utime(talk.save(talks / "a.jsonl"), (0, 1_700_000_000))
    if passes == 2:
        here.ingest_transcripts(talks, wait=False)
    fork = Claude("fork", shop.root)
    fork.records = [one | {"sessionId": "fork", "cwd": fork.folder} for one in talk.records]
    fork.user("An okapi").save(talks / "fork.jsonl")
    here.ingest_transcripts(talks, wait=False)
    assert ("quokka" in held(here), "okapi" in held(here)) == (False, True)
    lift()
    assert here.ingest_transcripts(talks, wait=False)["created"] == 1


def test_a_reply_stays_out_though_its_excluded_read_came_in_an_earlier_pass(here, shop, talks):
    here.exclude_project("./hr")
    talk = Claude(folder=shop.root).user("Look").tool("Read", {"file_path": "hr/pay.md"}, SECRET)
    here.ingest_transcripts(talk.save(talks / "a.jsonl"), wait=False)
    talk.assistant(SECRET).save(talks / "a.jsonl")
    assert "quokka" not in read_all(here, talks)


def test_a_rule_by_name_covers_that_repositorys_files(here, shop, talks):
    payroll = Checkout(shop.root.parent / "payroll")
    here.exclude_project("acme/payroll")
    talk = Claude(folder=shop.root).tool("Read", {"file_path": str(payroll.root / "a.md")}, "Okapi")
    talk.save(talks / "a.jsonl")
    assert "okapi" not in read_all(here, talks)


def test_a_rule_for_a_subfolder_covers_other_clones(here, shop, location, talks):
    here.exclude_project("./hr")
    other = shutil.copytree(shop.root, shop.root.parent / "other")
    with Journal(location, folder=other) as journal:
        assert "quokka" not in read_all(journal, talks)


@pytest.mark.parametrize("way", ["forget", "marker", "thread"])
def test_what_is_asked_for_while_an_ingest_runs_is_heeded(
    way, location, here, shop, talks, monkeypatch
):
    monkeypatch.setattr(importer, "_BATCH_DRAFTS", 2)
    talk = Claude(folder=shop.root)
    for number in range(9):
        talk.user(f"Turn {number}")
    asked = []

    def meanwhile(*_):
        if not asked:
            asked.append(way)
            if way == "marker":
                (shop.root / ".nobackstory").write_text("")
            options = ["--thread", talk.session] if way == "thread" else ["--project", SHOP]
            options += ["--exclude"] * (way == "forget")
            assert not run_cli("--db", location, "forget", *options, "--yes").exit_code

    here.ingest_transcripts(talk.save(talks / "a.jsonl"), wait=False, progress=meanwhile)
    assert (asked, held(here)) == ([way], "[]")


@pytest.mark.parametrize("loss", ["folder", "branch", "worktree"])
def test_a_marker_holds_when_it_goes_with_its_folder_or_branch(loss, here, shop, talks):
    shop.git("branch", "older")
    shop.write({".nobackstory": ""}).commit("Keep out")
    shop.git("worktree", "add", "-q", "-b", "side", str(tree := shop.root.parent / "tree"))
    here.ingest_git(wait=False)
    Claude(folder=tree if loss == "worktree" else shop.root).user("Quokka").save(talks / "a.jsonl")
    if loss == "branch":
        shop.git("checkout", "-q", "older")
    else:
        shutil.rmtree(tree if loss == "worktree" else shop.root)
    assert here.ingest_transcripts(talks, wait=False)["excludedTurns"] == 1


def test_a_marker_is_not_lifted_by_another_repository_taking_its_place(here, shop, talks):
    shop.write({".nobackstory": ""})
    Claude("old", shop.root).user("A quokka").save(talks / "old.jsonl")
    read_all(here, talks)
    shutil.rmtree(shop.root)
    Checkout(shop.root)
    Claude("new", shop.root).user("An okapi").save(talks / "new.jsonl")
    found = read_all(here, talks)
    assert ("quokka" in found, "okapi" in found) == (False, True)


def test_a_marker_on_the_default_branch_covers_its_documents_from_another(here, shop, talks):
    shop.git("branch", "older")
    shop.write({"hr/.nobackstory": ""}).commit("Keep out")
    shop.git("checkout", "-q", "older")
    here.ingest_docs(wait=False)
    assert "quokka" not in held(here)


@pytest.mark.parametrize("name", ["my.clients/gone", "my.clients/a_b", "my.clients"])
def test_a_folder_whose_name_an_agent_mangles_stays_out(name, here, home, tmp_path, keep_out):
    for folder in ("my.clients/a_b", "my-clients/a-b"):
        (tmp_path / folder).mkdir(parents=True)
    keep_out(tmp_path / "my.clients")
    cursor_chat(home, tmp_path / name, "A quokka")
    assert here.ingest_transcripts(wait=False)["excludedTurns"] == 1


def test_letter_case_counts_only_where_the_file_system_tells_it_apart(tmp_path, monkeypatch):
    (tmp_path / "Clients").mkdir()
    asked = str(tmp_path / "clients" / "a"), str(tmp_path / "Clients")
    is_ignored = (tmp_path / "clients").exists()
    assert paths.path_inside(*asked) == ("a" if is_ignored else None)
    assert paths.path_inside(str(tmp_path / "Clients2"), asked[1]) is None
    monkeypatch.setattr(paths, "ignores_case", lambda path: True)
    with Journal(tmp_path / "journal.db") as journal:
        journal.exclude_project(asked[1])
        file = Claude(folder=asked[0]).user("A quokka").save(tmp_path / "a.jsonl")
        assert journal.ingest_transcripts(file, wait=False)["excludedTurns"] == 1


def test_saved_chats_are_neither_documents_nor_notes(here, shop):
    copy = specstory_copy("s", "Off the record: the okapi.", "Understood, okapi.")
    aider = "\n# aider chat started at 2026-03-02 09:00:00\n\n#### the okapi  \n\nAn okapi.\n"
    chats = {".specstory/history/a.md": copy, ".aider.chat.history.md": aider, "docs/b.md": copy}
    shop.write(chats).commit()
    assert here.ingest_docs(wait=False)["success"]
    for given in ("docs", ".specstory/history", ".aider.chat.history.md"):
        reply = here.import_path(shop.root / given, wait=False)
        assert "ingest transcripts" in reply["errors"][0]["error"]
    assert "okapi" not in held(here)


def test_an_erased_turn_does_not_return_in_another_agents_copy(here, shop, talks):
    files = {
        "a.jsonl": lambda file: Claude("a", shop.root).user("Okapi?").assistant("No.").save(file),
        "a.md": lambda file: file.write_text(specstory_copy("a", "Okapi?", "No.")),
        "b.md": lambda file: file.write_text(specstory_copy("b", "Okapi!", "Yes.")),
        "b.jsonl": lambda file: Claude("b", shop.root).user("Okapi!").assistant("Yes.").save(file),
    }
    for name, save in files.items():
        save(talks / name)
        is_first = name in ("a.jsonl", "b.md")
        here.ingest_transcripts(talks / name, wait=False)
        assert ("okapi" in held(here)) == is_first
        if is_first:
            # Neither reading is remembered, as on a second machine.
            here.forget(start_date="2026-03-02", end_date="2026-03-02", confirm=True)


def test_an_exclusion_outlasts_undoing_a_rename(here, shop, talks):
    read_all(here, talks)
    here.move_project(SHOP, "renamed")
    here.forget(project="renamed", exclude=True, confirm=True)
    here.undo_project_change()
    shop.write({"b.md": "More.\n"}).commit("More")
    assert read_all(here, talks) == "[]"


def test_an_excluded_projects_old_conversation_opens_no_session(here, shop, talks, location):
    Claude(folder=shop.root).user("Fix the okapi").assistant("Fixed.").save(talks / "a.jsonl")
    add(here, "We round last.", entry_type="project_decision")
    read_all(here, talks)

    def said(event, session, **more):
        payload = json.dumps({"session_id": session, "cwd": str(shop.root), **more})
        return run_cli("--db", location, "hook", event, stdin=payload).stdout

    assert "okapi" in said("SessionStart", "before")
    here.exclude_project(SHOP)
    after = said("SessionStart", "after") + said("UserPromptSubmit", "b", prompt="Where were we?")
    assert ("okapi" in after, "We round last" in after) == (False, True)


@pytest.mark.parametrize("way", ["import", "sync"])
@pytest.mark.parametrize("rule", [SHOP, "./hr"])
def test_another_machines_history_passes_the_gate(way, rule, here, shop, talks, tmp_path):
    there = shutil.copytree(shop.root, tmp_path / "there")
    with Journal(tmp_path / "other.db", folder=there) as other:
        read_all(other, talks)
        (tmp_path / "all.jsonl").write_text(exported(other), "utf-8")
        other.sync(tmp_path / "carried", everything=True, confirm=True, wait=False)

    def take():
        if way == "import":
            here.import_path(tmp_path / "all.jsonl", wait=False)
        else:
            here.sync(tmp_path / "carried", everything=True, confirm=True, wait=False)
        return held(here)

    here.exclude_project(rule)
    found = take()
    assert ("quokka" in found, "tidy up" in found) == (False, rule != SHOP)
    here.include_project(rule)
    assert "raise the quokka" in take()


def test_a_teams_new_notes_wait_while_the_project_is_excluded(here, shop, tmp_path, keep_out):
    with Journal(tmp_path / "teammate.db", folder=shop.root) as teammate:
        add(teammate, "We keep a quokka.", entry_type="project_decision")
        teammate.sync(confirm=True, wait=False)
    lift = keep_out(shop.root)
    assert "kept out" in here.sync(confirm=True, wait=False)["errors"][0]["error"]
    assert held(here) == "[]"
    lift()
    assert here.ingest_git(wait=False)["sharedNotes"]["created"] == 1


def test_an_import_goes_by_where_each_file_lies(here, shop, location, keep_out):
    keep_out(shop.root / "hr")
    result = run_cli("--db", location, "import", shop.root, "--no-wait")
    assert f"1 added, 1 excluded.\nKept out by: {shop.root / 'hr'}" in result.stdout
    assert here.import_path(shop.root / "hr" / "pay.md", wait=False)["excluded"] == 1
    assert "quokka" not in held(here)


def test_a_note_for_a_marked_repository_is_refused_from_anywhere(here, shop, location):
    add(here, "Before.")
    (shop.root / ".nobackstory").write_text("")
    with Journal(location) as elsewhere, pytest.raises(BackstoryError, match="nobackstory"):
        elsewhere.add("A quokka.", project="acme/shop")


def test_a_team_journal_has_the_same_gate(postgres_location, shop, talks, monkeypatch):
    def team(*arguments):
        return run_cli("--db", postgres_location, *arguments, "--json").reply

    token = team("token", "create", "member")["token"]
    team("ingest", "exclude", shop.root / "hr")
    VSCode().user("The okapi is late").save(talks / "a.jsonl")
    monkeypatch.chdir(shop.root)
    for source in (
        ["git"],
        ["docs"],
        ["transcripts", talks],
    ):
        assert team("ingest", *source, "--no-wait")["created"]
    with http_server(postgres_location) as server:

        def found(query, project):
            return texts(
                server.call(token, "search_entries", query=query, mode="fts", project=project)
            )

        assert (found("cart", SHOP), found("quokka", "all")) == (["A cart."], [])
        assert (found("okapi", SHOP), found("okapi", "all")) == ([], ["The okapi is late"])


def delegating(folder, talks, agent):
    """A parent's transcript, and that of its subagent, which reads the secret."""
    if agent is Claude:
        talk = Claude("parent", folder).user("Look it up").assistant("I will ask.")
        report = f"It says: {SECRET}.\nagentId: a1 (for resuming)"
        talk.tool("Task", {"prompt": "Find the pay"}, report)
        helper, file = Claude("parent", folder), talks / "parent" / "subagents" / "agent-a1.jsonl"
    else:
        talk = Codex("parent", folder).user("Look it up").assistant("I will ask.")
        talk.tool("wait_agent", {"ids": ["helper"]}, f"It says: {SECRET}.")
        helper, file = Codex("helper", folder, parent_thread_id="parent"), talks / "helper.jsonl"
    helper.user("Find the pay").tool("Read", {"file_path": "hr/pay.md"}, SECRET)
    helper.assistant(f"It says: {SECRET}.")
    for number, record in enumerate(helper.records):
        record["timestamp"] = talk.records[-1]["timestamp"]
        if agent is Claude:
            record |= {"agentId": "a1", "isSidechain": True, "uuid": f"helper-{number}"}
    talk.assistant("One quokka is overpaid.").user("Thanks").assistant("Gladly.")
    return talk.save(talks / "parent.jsonl"), helper.save(file)


@pytest.mark.parametrize(("agent", "first"), [(Claude, 0), (Claude, 1), (Codex, 0), (Codex, 1)])
def test_a_subagents_report_of_an_excluded_file_stays_out_of_its_parent(
    agent, first, here, shop, talks
):
    (shop.root / "hr" / ".nobackstory").write_text("")
    here.ingest_transcripts(delegating(shop.root, talks, agent)[first], wait=False)
    here.ingest_transcripts(talks, wait=False)
    assert here.search('"quokka"')["count"] == 0
    # Nothing in Codex's parent leads to its subagent's file, so what was stored first is hidden.
    assert ("quokka" in held(here)) == ((agent, first) == (Codex, 0))
    assert all(here.search(f'"{text}"')["count"] for text in ("I will ask", "Gladly"))


@pytest.mark.parametrize("project", [["a"], {"a": 1}, 1.5, True])
def test_a_row_whose_project_is_not_text_does_not_stop_an_import(project, here, tmp_path):
    here.exclude_project("elsewhere")
    rows = [{"content": "Odd", "project": project, "files": ["a"]}, {"content": "Plain"}]
    here.import_path(write(tmp_path / "rows.jsonl", rows), wait=False)
    assert "plain" in held(here)
