"""One row for each conversation."""

import json

import pytest
from support.journals import fill
from support.running import run_cli
from support.transcripts import Claude

from backstory.mcp import prompts
from backstory.mcp.profile import AGENT_TOOLS
from backstory.mcp.service import Caller, Service

ASKED, DONE = "Why do we run out of connections?", "The pool is capped at twelve connections."
REVIEW = "Now I have the picture.\n\n## Review of the invoice rounding change\n\nHalves round down."
SOON = "2026-03-02T09:00:30Z"


def talk(thread, *said, day=2, **metadata):
    """Prompts and replies in turn. One that starts with ~ was taken back."""
    return [
        {
            "content": text.removeprefix("~"),
            "timestamp": f"2026-03-{day:02}T09:{n:02}:00Z",
            "content_type": "message",
            "role": "assistant" if n % 2 else "user",
            "thread": thread,
            "metadata": metadata | ({"withdrawn": True} if text.startswith("~") else {}),
        }
        for n, text in enumerate(said)
    ]


def threads(journal, *query, **options):
    return [row["thread"] for row in journal.conversations(*query, **options)["conversations"]]


def read(journal, home, agent):
    journal.ingest_transcripts(agent.save(home / f"{agent.session}.jsonl"), wait=False)
    journal.ingest_git(wait=False)


def capping(shop, commit=None, **fields):
    agent = Claude("cap", shop.root).user(ASKED, **fields)
    agent.tool("Read", {"file_path": f"{shop.root}/Makefile"}, "all:")
    agent.tool("Write", {"file_path": f"{shop.root}/src/cap.py", "content": "CAP = 12"}, "Written.")
    if commit:
        agent.tool("Bash", {"command": "git commit -am x"}, f"[cap {commit[:7]}] Cap the pool")
    return agent.assistant(f"{DONE}\n\nNext steps:\n- Load test it")


STORIES = [
    (["hi", "Hello! How can I help?", f"Hi Claude, {ASKED}", DONE], ASKED, DONE),
    (["/clear", "Cleared.", ASKED, DONE, "commit and push", "Pushed to origin."], ASKED, DONE),
    (["/fix the login redirect loop", DONE], "the login redirect loop", DONE),
    (
        ["/review 158", REVIEW + "\n```\n" + "x\n" * 300],
        REVIEW.split("\n")[2][3:],
        "Halves round down.",
    ),
    ([ASKED, f"All tests pass. Here's a summary:\n\n## Changes\n\n{DONE}"], ASKED, DONE),
    ([ASKED, "I could add Redis as a queue.", "No, cap the pool instead.", DONE], ASKED, DONE),
    ([ASKED, "Shall I cap the pool at twelve?", "yes", DONE, "thanks", "Any time."], ASKED, DONE),
    (
        ["~Drop the orders table", "~Dropped orders.", ASKED, DONE, "~Use Redis", "~Redis is in."],
        ASKED,
        DONE,
    ),
    ([ASKED, "Let me look at the pool."], ASKED, None),
    (
        ["为什么连接池会耗尽？", "连接池上限改为十二。"],
        "为什么连接池会耗尽？",
        "连接池上限改为十二。",
    ),
    (
        [
            ASKED,
            DONE,
            *["Rename another helper", "Renamed a helper."] * 9,
            "Speed up invoices",
            "Invoices are cached.",
        ],
        ASKED,
        f"{DONE} Later: Invoices are cached.",
    ),
]


def test_the_goal_and_the_outcome_say_what_it_was(journal):
    fill(
        journal, [row for n, one in enumerate(STORIES) for row in talk(str(n), *one[0])], wait=False
    )
    rows = {row["thread"]: row for row in journal.conversations(limit=50)["conversations"]}
    told = [(rows[str(n)]["goal"], rows[str(n)].get("outcome")) for n in range(len(STORIES))]
    assert told == [story[1:] for story in STORIES]
    left = {thread: row["leftToDo"] for thread, row in rows.items() if row["leftToDo"]}
    assert left == {"8": ["the last request, which was not finished"]}


def test_rows_are_ordered_filtered_and_paged_with_subagents_in_their_parents(journal):
    rows = talk("old", "Round invoices to cents", "They round half even.", branch="main")
    rows += talk("new", ASKED, DONE, day=5, branch="pool")
    rows += talk("sub", "Look for leaks", "A walrus_leak is in it.", day=6, parent_thread="new")
    rows[-1]["files"] = ["src/leak.py"]
    rows += talk("bot", "Summarise the nightly run", "Nightly is fine.", day=9, scripted=True)
    rows += talk("stray", "Count the mascots", "Seven mascots.", day=1, parent_thread="gone")
    rows += talk("undone", "~Add a walrus_leak", "~Added walrus_leak.", day=8)
    fill(journal, rows)
    fill(journal, talk("theirs", ASKED, DONE, day=7), project="elsewhere")
    assert threads(journal) == ["new", "old", "stray", "bot"]
    assert threads(journal, project="all")[0] == "theirs"
    assert threads(journal, start_date="2026-03-06") == ["new", "bot"]
    assert threads(journal, start_date="2026-03-02", end_date="2026-03-04") == ["old"]
    assert (threads(journal, branch="main"), threads(journal, branch="mai")) == (["old"], [])
    assert threads(journal, file="src/leak.py") == threads(journal, "walrus_leak") == ["new"]
    assert threads(journal, "how are invoices rounded?")[0] == "old"
    assert threads(journal, "walrus_leak", branch="main") == []
    first = journal.conversations(limit=3)
    assert (first["total"], threads(journal, offset=first["nextOffset"])) == (4, ["bot"])


def test_a_row_has_its_files_commits_and_landing(journal, shop, home):
    shop.git("checkout", "-b", "cap")
    commit = shop.write({"src/cap.py": "CAP = 12"}).commit("Cap the pool", SOON)
    read(journal, home, capping(shop, commit, gitBranch="cap"))
    assert "landing" not in journal.conversations()["conversations"][0]
    shop.git("checkout", "main")
    (row,) = journal.conversations()["conversations"]
    assert (row["agent"], row["branch"], row["landing"]) == ("claude-code", "cap", "unmerged")
    assert (row["files"], row["leftToDo"]) == (["src/cap.py"], ["Load test it"])
    assert [(one["sourceId"], one["subject"]) for one in row["commits"]] == [
        (commit, "Cap the pool")
    ]
    assert journal.get(row["id"])["entry"]["content"] == ASKED


def test_a_subagents_work_is_its_parents_and_the_command_reports_it(notes, path, shop, home):
    commit = shop.write({"src/cap.py": "CAP = 12"}).commit("Cap the pool", SOON)
    agent = Claude("cap", shop.root).user(ASKED).user("Cap it", isSidechain=True)
    agent.tool("Write", {"file_path": f"{shop.root}/src/cap.py"}, "Written.")
    for record in agent.records[-2:]:
        record["isSidechain"] = True
    read(notes, home, agent.assistant(DONE))
    assert "No conversation" in run_cli("--db", path, "conversations", "--branch", "cap").stdout
    report = run_cli("--db", path, "conversations", "--since", "March 2026", "--project", shop.root)
    assert report.stdout.strip().splitlines() == [
        *("2026-03-02", "", f"#1 {ASKED}", "  claude-code", f"  Outcome: {DONE}"),
        *(f"  Commit: {commit[:10]} Cap the pool", "  Files: src/cap.py"),
    ]


def test_an_agent_opens_a_row_and_reads_it_without_tool_output(notes, shop, home):
    read(notes, home, capping(shop))
    service = Service(notes, AGENT_TOOLS, for_agent=True)
    (row,) = service.call("list_conversations", {}, Caller())["conversations"]
    for full, roles in ((False, "user assistant"), (True, "user tool tool assistant")):
        page = service.call("read_conversation", {"entry_id": row["id"], "full": full}, Caller())
        assert (page["thread"], [t["role"] for t in page["turns"]]) == (
            row["thread"],
            roles.split(),
        )


def material(journal, name, **arguments):
    service = Service(journal, AGENT_TOOLS, for_agent=True)
    text = prompts.render(service, name, arguments, Caller())
    assert len(text) <= 40_000
    assert len(prompts.offered(service, Caller())) <= 5
    return json.loads(text.splitlines()[-1])


def test_a_period_is_summed_up_from_commits_and_conversations_that_fit(notes):
    commit = {"content_type": "commit", "timestamp": "2026-03-03"}
    rows = [commit | {"content": f"Change {n} " + "at length " * 20} for n in range(250)]
    fill(notes, rows + talk("new", ASKED, DONE), wait=False)
    found = material(notes, "analyze-period", start_date="2026-03-01", end_date="March 2026")
    assert (found["totalCommits"], found["conversations"][0]["outcome"]) == (250, DONE)
    assert found["commits"][0]["content"].startswith("Change 249")


@pytest.mark.parametrize("is_squashed", [False, True])
def test_a_pull_request_is_summed_up_from_what_made_it(journal, shop, home, is_squashed):
    shop.git("checkout", "-b", "cap")
    commit = shop.write({"src/cap.py": "CAP = 12"}).commit("Cap the pool", SOON)
    shop.git("checkout", "main")
    if is_squashed:
        shop.write({"src/cap.py": "CAP = 12"}).commit("Cap the pool (#41)", "2026-03-02T10:00:00Z")
    else:
        shop.git("merge", "--no-ff", "cap", "-m", "Merge pull request #41 from me/cap")
    read(journal, home, capping(shop, commit))
    rows = talk("review", "Please review PR 41 for leaks", "It leaks nothing.")
    fill(journal, rows + talk("other", "Look into #410 now", "That was a typo."), wait=False)
    found = material(journal, "pr-summary", pr_number="41")
    assert {row["outcome"][:12] for row in found["conversations"]} == {DONE[:12], "It leaks not"}
    assert any(one["content"].startswith("Cap the pool") for one in found["commits"])
