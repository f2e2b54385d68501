"""The manual's examples work, and its links lead somewhere."""

import json
import re
import shlex

import pytest
from support.checkouts import Checkout
from support.journals import talk
from support.project import ROOT, script
from support.running import call, mcp_client, run_cli

from backstory import Journal, __version__
from backstory.journal.host import Host
from backstory.upkeep.doctor import CHECKS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)
    assert found, f"{page} has no {language} example"
    return found


def without_dates_and_scores(text):
    return re.sub(r"\d{4}-\d\d-\d\d|\d\.\d\d|\d+%", "…", text)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shop = Checkout(tmp_path / "shop").write({"pay.py": "RETRIES = 3\n"})
    shop.commit("Retry a charge, since the gateway answers 503 while it fails over")
    monkeypatch.chdir(shop.root)


@pytest.mark.usefixtures("checkout")
@pytest.mark.parametrize("page", ["docs/getting-started.md", "docs/journal.md"])
def test_commands_print_what_the_page_shows(page):
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        typed, _, shown = example.partition("\n")
        result = run_cli(*shlex.split(typed)[1:])
        assert result.exit_code == int(shown.startswith("Error")), (typed, result.output)
        assert without_dates_and_scores(shown) in without_dates_and_scores(result.output), typed


@pytest.mark.usefixtures("checkout")
def test_python_examples_run():
    page = "docs/library.md"
    for example in blocks(page, "python"):
        exec(compile(example, page, "exec"), {})


@pytest.mark.anyio
async def test_the_mcp_configuration_serves_the_default_journal():
    server = json.loads(blocks("docs/getting-started.md", "json")[0])["mcpServers"]["backstory"]
    assert [server["command"], server["args"][0]] == ["backstory", "serve"]
    run_cli("add", "Written from the command line.")
    async with mcp_client(*server["args"][1:]) as client:
        reply = await call(client, "get_recent_entries")
    assert reply["entries"][0]["content"] == "Written from the command line."


def test_the_demo_shows_what_it_says_it_shows(path):
    if not (ROOT / ".git").is_dir() or (ROOT / ".git" / "shallow").exists():
        pytest.skip("the demo needs this repository's whole history")
    with Journal(path, folder=ROOT) as journal:
        journal.ingest_git()
        queries = script("demo").SEARCHES.values()
        hits = [journal.search(query)["entries"][0] for query in queries]
        origin = journal.why(script("demo").SYMBOL)["entries"][0]
    assert origin["path"].endswith("workspace/repository.py")
    assert re.search("redact|secret|credential", hits[0]["content"], re.I)
    assert hits[0]["match"] != "weak"
    assert [hit["match"] for hit in hits[1:]] == ["strict", "typo", "weak"]


def test_the_readme_shows_what_a_task_is_told(sqlite_journal, tmp_path):
    notes = Host(sqlite_journal).working_in(Checkout(tmp_path / "shop").root)
    (shown,) = blocks("README.md", "text")
    talk(notes, "mailer", re.findall(r"^> (.+)", shown, re.M))
    talk(notes, "logo", ["Draw the logo in teal", "The logo is teal now."], "2026-04-01")
    talk(notes, "tax", ["Checkout is slow", "The tax table is cached now."], "2026-04-02")
    task = re.search(r'task such as "(.+?)"', text_of("README.md"))[1]
    assert notes.brief(task=task)["text"] == shown.rstrip()


def test_the_library_page_names_every_method():
    public = {name for name in dir(Journal) if not name.startswith("_")} - {"close"}
    assert public - set(re.findall(r"`(\w+)`", text_of("docs/library.md"))) == set()


def test_the_upkeep_page_names_every_check():
    assert set(CHECKS) <= set(re.findall(r"^\| `(\w+)`", text_of("docs/upkeep.md"), re.M))


def test_the_changelog_opens_with_this_version():
    assert re.findall(r"^## (.+)", text_of("CHANGELOG.md"), re.M)[0] == __version__


def test_the_readme_lists_every_page():
    table = "\n".join(re.findall(r"^\|.+", text_of("README.md"), re.M))
    listed = re.findall(r"\]\((.+?)\)", table)
    assert {ROOT / page for page in listed} == set(PAGES[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]
