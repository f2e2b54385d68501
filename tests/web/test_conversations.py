import pytest
from support.journals import add, fill
from support.pages import Page, follow, headings
from support.transcripts import Claude

from backstory.journal.host import Host
from backstory.web.views import entry

ROLES = {"p": "user", "a": "assistant", "t": "tool"}


def turns(shape, thread="t", start=0, **fields):
    """A row for each letter of `shape`: a prompt, the agent's words or a tool call."""
    return [
        {
            "content": f"{thread}{n}",
            "timestamp": f"2026-03-02T09:{n // 60:02}:{n % 60:02}Z",
            "content_type": "tool" if letter == "t" else "message",
            "role": ROLES[letter],
            "thread": thread,
            **fields,
        }
        for n, letter in enumerate(shape, start)
    ]


def read(journal, entry_id, size=None):
    return Host(journal).overview.dialogue(entry_id, size, source=None)


def outline(reply):
    return [outline(turn) if "turns" in turn else turn["content"] for turn in reply["turns"]]


def test_any_page_of_a_conversation_agrees_with_the_whole(journal):
    fill(journal, turns("patatatpapttaa") + turns("pa", "other"), wait=False)
    whole = read(journal, 5)["turns"]
    assert [turn["id"] for turn in whole if turn["turn"] == "closing"] == [6, 9, 14]
    for centre in range(1, 15):
        page = read(journal, centre, 4)
        first = page["turns"][0]["id"]
        assert page["turns"] == whole[first - 1 : first + 4]
        assert first <= centre < first + 5
        assert (page.get("earlier", 0), page.get("later", 15)) == (first - 1, first + 5)


def test_a_long_conversation_is_read_by_pages_that_keep_the_question_and_its_end(
    web, journal, monkeypatch
):
    monkeypatch.setattr(entry, "TURNS_A_PAGE", 10)
    fill(journal, turns("p" + "t" * 40 + "a"), wait=False)
    page = web.get("/entries/20/conversation")
    assert Page(page).texts(".prose") == ["t0", *(f"t{n}" for n in range(14, 25)), "t41"]
    seen = set()
    for link in ("Earlier turns", "Later turns"):
        while seen.update(Page(page).texts(".prose")) or link in Page(page).texts("a"):
            page = follow(web, page, link)
    assert len(seen) == 42


def test_a_subagent_is_nested_where_it_worked_whichever_turn_is_opened(journal):
    rows = turns("pt") + turns("pt", "sub", 2, metadata={"parent_thread": "t"})
    rows += turns("pa", "deep", 4, metadata={"parent_thread": "sub"})
    rows += turns("a", "sub", 6, metadata={"parent_thread": "t"}) + turns("a", "t", 7)
    fill(journal, rows + turns("pa", "stray", 3, metadata={"parent_thread": "else"}), wait=False)
    for entry_id in (1, 4, 6):
        nested = ["t0", "t1", ["sub2", "sub3", ["deep4", "deep5"], "sub6"], "t7"]
        assert outline(read(journal, entry_id)) == nested
    assert outline(read(journal, 9)) == ["stray3", "stray4"]


def test_threads_that_name_each_other_as_parents_are_read_once(journal):
    rows = turns("p", "a", metadata={"parent_thread": "b"})
    fill(journal, rows + turns("p", "b", metadata={"parent_thread": "a"}), wait=False)
    assert outline(read(journal, 1)) == ["b0", ["a0"]]


def test_a_transcript_is_followed_into_another_project_but_a_namesake_is_not(journal, tmp_path):
    talk = Claude("t", "/code/shop").user("Go")
    talk.folder = "/code/other"
    journal.ingest_transcripts(talk.assistant("Gone").save(tmp_path / "t.jsonl"), wait=False)
    for project in ("a", "b"):
        add(journal, project, thread="t", content_type="message", project=project)
    assert [outline(read(journal, n)) for n in (1, 3)] == [["Go", "Gone"], ["a"]]


def test_the_timeline_pages_through_conversations_and_notes_together(web, journal):
    rows = [row for n in range(30) for row in turns("pta", f"c{n}-", 10 * n)]
    rows += [
        {"content": f"Note {n}", "timestamp": f"2026-03-02T09:0{n // 6}:{n % 6}5Z"}
        for n in range(30)
    ]
    fill(journal, rows + turns("pa", "sub", metadata={"parent_thread": "c0-"}), wait=False)
    first = web.get("/")
    expected = [name for n in range(30) for name in (f"c{n}-{10 * n}", f"Note {n}")][::-1]
    assert headings(first) + headings(follow(web, first, "Older")) == expected
    assert Page(first).texts("h2") == ["30 conversations and 30 entries"]
    assert Page(first).texts(".beside")[0] == "Ended c29-292"
    assert len(headings(web.get("/?source=message"))) == 30


def test_a_conversation_is_on_the_timeline_of_any_day_that_it_went_on(web, journal):
    later = {"timestamp": "2026-03-09T10:00:00Z"}
    fill(journal, turns("pa") + turns("pa", start=2, **later), wait=False)
    assert headings(web.get("/?from=2026-03-09")) == ["t2"]


@pytest.mark.parametrize("source", ["", "message"])
def test_conversations_include_what_their_commands_printed(web, journal, source):
    error = "KeyError: 'shipping_zone' is missing from the cart"
    rows = turns("pta")
    rows[1]["content"] = f"Bash: make test\n\n{error}"
    fill(journal, [*rows, f"A note on {error}"])
    found = headings(web.get("/", params={"q": error, "source": source}))
    assert "Bash: make test" in found
    assert any("A note" in heading for heading in found) == (not source)


def test_the_command_prints_a_conversation(sqlite_journal, cli, tmp_path):
    talk = Claude().user("Why does\n  cart/__init__.py fail?").assistant("Looking.")
    talk.tool("Bash", {"command": "make test"}, "1 failed").assistant("A typo.\n\nFixed.")
    sqlite_journal.ingest_transcripts(talk.save(tmp_path / "t.jsonl"), wait=False)
    assert cli("show", 3, "--conversation").stdout.splitlines()[2:] == [
        *("#1 Asked", "  Why does", "    cart/__init__.py fail?"),
        *("  #2 Looking.", "  #3 Bash: make test …", ""),
        *("#4 Answered", "  A typo.", "", "  Fixed.", ""),
        "To resume it, in /code/shop: claude --resume session-1",
    ]
    assert len(cli("show", 3, "--conversation", "--json").reply["turns"]) == 4
    refused = cli("show", add(sqlite_journal, "A note"), "--conversation")
    assert (refused.exit_code, "not part of a conversation" in refused.stderr) == (1, True)


def test_a_long_conversation_links_to_both_its_ends(web, journal, monkeypatch):
    monkeypatch.setattr(entry, "TURNS_A_PAGE", 4)
    fill(journal, turns("pa" * 20), wait=False)
    page = web.get("/entries/20/conversation")
    assert Page(follow(web, page, "To the start")).texts(".prose")[0] == "t0"
    assert Page(follow(web, page, "To the end")).texts(".prose")[-1] == "t39"


def test_a_subagents_report_follows_its_work(journal):
    rows = turns("p") + turns("a", start=1, metadata={"turn": "report"})
    rows += turns("pt", "sub", 2, metadata={"parent_thread": "t"}) + turns("a", start=4)
    fill(journal, rows, wait=False)
    assert outline(read(journal, 1)) == ["t0", ["sub2", "sub3"], "t1", "t4"]


def test_a_prompt_that_is_stored_in_parts_is_one_card(web, journal, tmp_path):
    text = "\n".join(f"log line {n}" for n in range(5_000))
    talk = Claude().user(text).assistant("The log is clean.")
    assert journal.ingest_transcripts(talk.save(tmp_path / "t.jsonl"), wait=False)["created"] > 3
    whole = read(journal, 2)
    assert (outline(whole), whole["prompts"]) == ([text, "The log is clean."], 1)
    page = Page(web.get("/entries/2/conversation"))
    assert len(page.all(".prompt")) == len(page.all(".current")) == 1


def test_it_is_resumed_where_it_began(sqlite_journal, tmp_path):
    talk = Claude("t", "/code/shop/api").user("Go")
    talk.folder = "/code/shop/docs"
    sqlite_journal.ingest_transcripts(talk.assistant("Gone").save(tmp_path / "t.jsonl"), wait=False)
    assert read(sqlite_journal, 2)["folder"] == "/code/shop/api"


def test_the_list_of_conversations_is_paged_and_says_how_to_fill_it(web, journal):
    assert "ingest transcripts" in Page(web.get("/conversations")).texts(".none")[0]
    fill(journal, [row for n in range(20) for row in turns("pa", f"c{n}-", 2 * n)], wait=False)
    first = web.get("/conversations")
    listed = headings(first) + headings(follow(web, first, "Older"))
    assert listed == [f"c{n}-{2 * n}" for n in reversed(range(20))]
    assert web.get("/conversations?from=never").status_code == 400
    assert len(headings(web.get("/?role=user"))) == 20
