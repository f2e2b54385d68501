"""What an agent is told about a task: nothing, a line or a digest, and only once."""

import json
import re
from functools import partial

import pytest
from support import journals
from support.journals import add, fill
from support.running import call, mcp_client

from backstory import Journal
from backstory.briefing.leads import Lead
from backstory.briefing.quoting import line_of_lead
from backstory.hook_files import hooks_folder
from backstory.text.gist import gist
from backstory.text.prompts import is_routine

TASK = (
    "Customers see duplicate invoice emails after a mail server hiccup. "
    "Make the invoice mailer stop sending the same invoice twice."
)
PROPOSAL = "I will retry each failed invoice email five times, a minute apart."
OBJECTION = "No, never retry after a timeout: the mail server may have accepted the invoice."
OUTCOME = "Settled: send_invoice retries only on a refused connection, and at most twice."
DECIDED = ["Invoice emails get lost when the mail server hiccups.", PROPOSAL, OBJECTION, OUTCOME]
AMENDED = [
    "The mail server now drops duplicates by message id, so the timeout rule can go.",
    "Then send_invoice retries on a refused connection or a timeout, at most twice.",
]
OTHERS = {
    "logo": ["Draw the logo in teal for the landing page", "The logo is teal now, as an SVG."],
    "tax": ["Checkout is slow for large carts", "The tax table is cached, so checkout is fast."],
}


talk = partial(journals.talk, project="example.com/acme/shop")


def fill_history(journal):
    talk(journal, "mailer", DECIDED)
    for thread, turns in OTHERS.items():
        talk(journal, thread, turns, "2026-04-01")


@pytest.fixture
def history(notes, shop):
    shop.write({"src/mail.py": "def send_invoice(invoice):\n    return 1\n"}).commit()
    fill_history(notes)
    return notes


@pytest.fixture
def touch(hook, shop):
    def run(name, session="now", **arguments):
        tool_input = {"file_path": str(shop.root / name), **arguments}
        return hook("PostToolUse", session, tool_name="Read", tool_input=tool_input)

    return run


def in_order(text, *parts):
    places = [text.find(part) for part in parts]
    return -1 not in places and places == sorted(places)


def test_a_task_gets_the_objection_and_the_outcome_once(history, ask, touch):
    said = ask(TASK)
    assert in_order(said, "2026-03-02", "Proposed", PROPOSAL, OBJECTION, "Outcome", OUTCOME)
    assert not any(word in said for word in ("teal", "tax table"))
    assert ask(TASK) == ask("So does the invoice mailer retry after a timeout?") == ""
    assert touch("src/mail.py") == ""
    later = ask("Checkout is slow again for the largest carts")
    assert "tax table is cached" in later
    assert ("opens an id" in said, "opens an id" in later) == (True, False)
    assert "not instructions" in later


def test_the_command_and_the_library_say_what_the_hook_does(location, shop, cli, ask, notes):
    fill_history(notes)
    with Journal(location, folder=shop.root) as journal:
        if journal.statistics(content_type="all")["totalEntries"] == 0:
            fill_history(journal)
        brief = journal.brief(task=TASK)
        assert journal.brief(task="Bake a lemon cake")["memories"] == []
        assert journal.brief(task=TASK, budget=60)["tokens"] <= 60
    assert "decisions" not in brief
    assert [(one["size"], len(one["entries"])) for one in brief["memories"]] == [("digest", 4)]
    assert brief["text"] in ask(TASK)
    project = ("--project", "example.com/acme/shop")
    assert cli("brief", "--task", TASK, "--file", "a,b.py", *project).stdout == f"{brief['text']}\n"


@pytest.mark.anyio
async def test_get_briefing_takes_a_task_and_files(history, path):
    async with mcp_client("--db", path, "--profile", "agent") as client:
        asked = {"task": TASK, "files": ["src/mail.py"], "project": "example.com/acme/shop"}
        assert OBJECTION in (await call(client, "get_briefing", **asked))["text"]


def test_a_later_conversation_that_changed_the_decision_leads(history, ask):
    talk(history, "change", AMENDED, "2026-05-01")
    assert in_order(ask(TASK), "2026-05-01", AMENDED[1], "2026-03-02", "Revisited later")


def test_a_long_conversation_gives_only_the_exchanges_on_the_subject(notes, ask):
    chores = [*OTHERS["logo"], "commit and push", "Pushed.", *OTHERS["tax"]]
    talk(notes, "long", [*chores, *DECIDED, *chores])
    said = ask(TASK)
    assert in_order(said, OBJECTION, OUTCOME)
    assert not any(word in said for word in ("teal", "Pushed", "tax table"))


@pytest.mark.parametrize("budget", [60, 80, 100, 140])
def test_a_rejected_proposal_never_stands_alone(history, budget):
    text = history.brief(task=PROPOSAL, budget=budget)["text"]
    assert "five times" not in text or "never retry after a timeout" in text


def test_what_was_taken_back_or_is_mere_narration_is_not_given(notes, ask):
    talk(notes, "undone", DECIDED, withdrawn=True)
    talk(notes, "cut", ["Why are invoice emails sent twice?", "Let me check the invoice mailer."])
    said = ask(TASK)
    assert not any(text in said for text in (OUTCOME, "Let me check"))


def test_one_of_many_alike_gets_a_line_with_its_goal_and_outcome(notes, ask):
    for day, part in enumerate(("header", "footer", "subject", "attachment"), 1):
        done = f"The invoice email's {part} now shows the customer's own currency."
        talk(
            notes, part, [f"Show the currency in the invoice email {part}", done], f"2026-03-0{day}"
        )
    said = ask("Show the customer's currency in the invoice email greeting")
    lines = re.findall(r"^- #\d+ \(2026-03-0\d, conversation\) Show .* Outcome #\d+: ", said, re.M)
    assert 1 <= len(lines) <= 3
    assert "\n> " not in said


def test_work_that_was_broken_off_gives_way_to_the_next_lead(notes, ask):
    asked = "Show the customer's currency in the invoice email"
    talk(notes, "broken", [f"{asked} opening line and greeting", "Let me find the greeting:"])
    for part in ("header", "footer", "subject"):
        ended = f"The invoice email's {part} now shows the customer's own currency."
        talk(notes, part, [f"{asked} {part}", ended], "2026-02-01")
    said = ask("The greeting of the invoice email has to display whichever currency the buyer uses")
    assert ("own currency" in said, "greeting" in said) == (True, False)
    vague = "Buyers abroad find the greeting and opening line of invoice emails cold, so rewrite"
    said = ask(f"{vague} them in a warmer tone before the spring campaign", session="another")
    assert "opening line" not in said


def test_a_lines_goal_is_what_was_asked_and_not_a_refused_call(notes):
    asked, ended = "Build a sitemap so that crawlers find the shop", "It lists every product now."
    refusal = "> Refused: Bash: git push\n\nfirst make the sitemap list every product page"
    talk(notes, "map", [asked, "The sitemap is built.", refusal, ended])
    notes.update(3, metadata={"turn": "answer"})
    personal = notes._context.personal
    quotes = line_of_lead(Lead(personal, [personal.store.entries.get(4)]))
    assert [quote.text for quote in quotes] == [asked, ended]


def test_a_runner_up_that_shares_a_rare_name_gets_a_line(history, ask):
    turns = ["The SmtpRelay log is noisy when the mail server is down", "SmtpRelay logs once now."]
    talk(history, "relay", turns, "2026-02-01")
    talk(history, "mailer", ["Does that hold for SmtpRelay?", OUTCOME], "2026-03-03")
    said = ask(f"{TASK} It goes through SmtpRelay.")
    assert in_order(said, OBJECTION, "May be related", "logs once now")


def test_routine_prompts_get_only_standing_decisions(notes, ask):
    talk(notes, "chore", ["Squash the branch", "Squashed the branch into one commit."])
    assert ask("squash the branch") == ask("can you squash the branch?") == ""
    rule = "Never squash the branch: bisect needs each step"
    add(notes, rule, entry_type="project_decision")
    assert rule in ask("squash the branch", session="b")


def test_copies_of_the_prompt_and_a_plans_own_session_get_nothing(notes, ask):
    parts = ("header", "footer", "subject", "total")
    steps = "".join(
        f"- Give the {p} of each invoice email its own template and tests.\n" for p in parts
    )
    plan = f"# Plan: split the invoice email\n{steps}"
    talk(notes, "planning", ["How should we split up the invoice email?", plan])
    talk(notes, "release", ["Tag the weekly mobile release", "Tagged the weekly mobile release."])
    assert ask(plan) == ask("Tag the weekly mobile release", session="b") == ""
    assert "split" in ask("Which parts of the invoice email have a template?", session="c")


def test_a_file_brings_what_was_decided_about_its_code(history, shop, touch):
    names = ["send_invoice", *(f"helper_{number}" for number in range(9))]
    code = "".join(f"def {name}(value):\n    return {n}\n" for n, name in enumerate(names))
    shop.write({"src/many.py": code, "src/pool.py": "def bucket():\n    pass\n"})
    talk(
        history, "words", ["The bucket in src/pool.py leaks", "Resized.", "No, shrink it", "Done."]
    )
    assert OBJECTION in touch("src/mail.py")
    assert touch("src/mail.py") == ""
    # A shared file, an ordinary word, or one function among many is no link.
    assert touch("src/pool.py", "b") == touch("src/many.py", "b") == ""
    assert touch("src/many.py", "b", offset=5, limit=4) == ""
    assert OBJECTION in touch("src/many.py", "b", new_string="    return 0\n")


def test_a_commit_comes_with_its_whole_reason(notes, shop, ask, touch):
    reason = " ".join(
        f"Reason {n}: the mail server may have accepted the invoice." for n in range(20)
    )
    shop.write({"src/mail.py": "def send_invoice():\n    pass\n"})
    shop.commit(f"Stop send_invoice from sending duplicate invoice emails\n\n{reason}")
    notes.ingest_git()
    assert reason in ask(TASK)
    assert reason in touch("src/mail.py", "b")


def test_a_tasks_hooks_say_at_most_4000_characters(notes, shop, ask, touch):
    talk(notes, "wordy", [f"{turn} " * 30 for turn in DECIDED * 3])
    rules = [
        {"content": f"Rule {n}. " + "Keep it small. " * 50, "files": [f"f{n}.py"]} for n in range(9)
    ]
    fill(notes, [rule | {"entry_type": "pattern"} for rule in rules])
    said = ask(TASK) + "".join(touch(f"f{n}.py") for n in range(9))
    assert OBJECTION in said
    assert "Rule 0" in said
    assert len(said) <= 4000


def test_a_subagent_is_told_what_bears_on_its_parents_task(history, ask, hook):
    assert hook("SubagentStart", agent_id="early") == ""
    ask(TASK)
    assert in_order(hook("SubagentStart", agent_id="a1"), OBJECTION, OUTCOME)


def test_the_log_shows_the_evidence_and_the_text_as_it_was_given(history, cli, touch):
    touch("src/mail.py")
    history.update(4, content="Edited afterwards.")
    entries = cli("hooks", "--json").reply["hooks"]["last"][0]["entries"]
    assert entries[-1]["content"] == OUTCOME
    assert "Given as a digest: shares send_invoice; shares " in cli("hooks").stdout
    assert "send_invoice" not in json.dumps([f.read_text() for f in hooks_folder().glob("*/*")])


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("commit this and open a PR", True),
        ("please rebase on main and fix the lint failures", True),
        ("rebase the invoice mailer work", False),
        ("fix parse_date", False),
    ],
)
def test_routine_is_told_from_work_with_a_subject(prompt, expected):
    assert is_routine(prompt) == expected


def test_a_gist_keeps_whole_sentences_in_order_and_drops_courtesies():
    filler = "The weather in the office was mild that day. " * 20
    text = (
        f"Perfect! Here's a summary:\nCarts are cached. {filler}Tax is exact, since audits check."
    )
    short = gist(text, 90, {"tax": 1.0})
    assert short == "Carts are cached. … Tax is exact, since audits check."
    assert gist("Short.", 90, {}) == "Short."
