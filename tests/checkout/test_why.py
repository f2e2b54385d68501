import os

import pytest
from packaging.version import Version
from support.checkouts import Checkout
from support.journals import add, ids
from support.running import call, mcp_client

from backstory import BackstoryError, Journal
from backstory.checkout import blame
from backstory.checkout.deadline import Overdue
from backstory.checkout.git import Hunk, git_version
from backstory.checkout.lineage import LineMatcher
from backstory.checkout.symbols import definition_in

RETRY = """\
MAX_ATTEMPTS = 3


def charge_card(card, amount):
    for attempt in range(MAX_ATTEMPTS):
        reply = gateway.post('/charge', card=card, amount=amount, idempotent=True)
        if reply.status != 503:
            return reply
"""
REFORMATTED = RETRY.replace(
    "'/charge', card=card, amount=amount, idempotent=True",
    '\n            "/charge",\n            card=card,\n            amount=amount,\n'
    "            idempotent=True,\n        ",
)


def told(journal, target, **options):
    return [(e["relation"], e["content"]) for e in journal.why(target, **options)["entries"]]


def line_of(shop, path, text):
    lines = (shop.root / path).read_text().splitlines()
    return f"{path}:{next(n for n, line in enumerate(lines, 1) if text in line)}"


@pytest.fixture
def retry(shop):
    return shop.write({"src/pay.py": RETRY}).commit("Retry a charge", "2025-02-01T12:00:00Z")


def test_a_line_is_followed_through_reformatting_moves_and_renames(journal, shop, retry):
    shop.write({"src/pay.py": REFORMATTED}).commit("Reformat")
    changed = REFORMATTED.replace("!= 503", "not in (502, 503)")
    shop.write({"src/pay.py": changed}).commit("Retry on 502 too", "2025-03-01T12:00:00Z")
    pool = (shop.root / "src/db/pool.py").read_text()
    shop.write({"src/pay.py": None, "src/db/pool.py": pool + changed}).commit("Merge two files")
    shop.git("mv", "src/db/pool.py", 'src/größe "x".py' if os.name != "nt" else "src/größe.py")
    shop.commit("Rename the file")
    path = next(f"src/{name}" for name in os.listdir(shop.root / "src") if name[0] == "g")  # noqa: PTH208
    shop.write({path: (pool + changed).replace("MAX_ATTEMPTS", "TRIES")}).commit(
        "Rename a constant"
    )
    journal.ingest_git(wait=False)

    began = ("introduced", "Retry a charge")
    for text in ("idempotent", "TRIES = 3", "range(TRIES)", "        )"):
        assert told(journal, line_of(shop, path, text)) == [began]
    first, later = journal.why(line_of(shop, path, "502"))["entries"]
    assert (first["sourceId"], first["path"]) == (retry, "src/pay.py")
    assert first["line"] == "if reply.status != 503:"
    assert journal.get(first["id"])["entry"]["sourceId"] == retry
    assert (later["relation"], later["content"]) == ("changed", "Retry on 502 too")
    for target in ("charge_card", "charge_card()", f"{path}::charge_card", f"{path}:28-37"):
        assert told(journal, target) == [began, ("changed", "Retry on 502 too")]
    assert told(journal, path) == [
        ("introduced", "Start"),
        ("changed", "Retry a charge"),
        ("changed", "Retry on 502 too"),
    ]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ("if (ready) { go('a'); }", 'if (ready) {\n  go("a")\n}', "same"),
        ("total = price(\n  a,\n  b)", "total = price(a, b)", "same"),
        ("# one two three\n# four five", "# one two\n# three four five", "same"),
        ("limit = 5", "limit = 5  # as agreed", "same"),
        ("def load(path):", "def read(file):", "same"),
        ("timeout = 30 * 60", "timeout = 30", "changed"),
        ("MAX = 100000", "MAX = 5", "changed"),
        ("x = a + b * c", "x = (a + b) * c", "changed"),
        ("# verify(cert)", "verify(cert)", "changed"),
        ("digest = md5(data)", "digest = sha256(data)", "changed"),
        ("def sign(key, how=md5):", "def sign(key, how=sha256):", "changed"),
        ("return cached", "raise Missing(key)", "new"),
        ("allow('read', user)", "allow('write', user)\nallow('read', user);", "new"),
    ],
)
def test_what_counts_as_the_same_line(before, after, verdict):
    hunk = Hunk("a", "a", 1, 1, before.split("\n"), after.split("\n"))
    source = LineMatcher([hunk]).source_of("a", 1)
    assert ("new" if not source else "same" if source.is_same else "changed") == verdict


@pytest.mark.parametrize(
    "line",
    [
        "    async def settle(self):",
        "export default async function settle(order) {",
        "export const settle = async (order) => {",
        "func (s *Server) settle(w http.ResponseWriter) {",
        "pub(crate) fn settle<T>(x: T) {",
        "static int *settle(struct order *o)",
        "  public Receipt settle(Order order) throws IOException {",
        "  settle(order) {",
        "  def self.settle",
        "#define settle 1",
        "settle: bool = True",
        '  "settle": true,',
    ],
)
def test_definitions_are_recognised_and_calls_are_not(line):
    assert definition_in(line).name == "settle"
    for use in ("    return settle(order)", "  settle(order);", "    if settle == 1:"):
        assert definition_in(use) is None


@pytest.mark.parametrize("listed_in", [".git-blame-ignore-revs", "configured"])
def test_commits_listed_to_be_ignored_are_looked_through(notes, shop, retry, listed_in):
    sweep = shop.write({"src/pay.py": RETRY.replace("return reply", "yield 1")}).commit("Sweep")
    assert told(notes, "src/pay.py:8") == [("introduced", "Sweep")]
    shop.git("config", "blame.ignoreRevsFile", "configured")
    shop.write({listed_in: f"\ufeff{sweep.upper()} # a codemod\r\n\r\nnonsense\r\n{'a' * 40}\r\n"})
    assert told(notes, "src/pay.py:8") == [("introduced", "Retry a charge")]


def test_a_symbol_or_file_that_is_gone_is_found_in_history(notes, shop, retry):
    shop.write({"NOTES.md": "charge_card\n", "x.py": "recharge_cards = 1\n"}).commit("Unrelated")
    shop.write({"src/pay.py": None}).commit("Drop payments")
    for target in ("charge_card", "src/pay.py", "src/pay.py:4"):
        assert told(notes, target) == [
            ("introduced", "Retry a charge"),
            ("removed", "Drop payments"),
        ]


def test_uncommitted_changes_are_looked_through_and_mentioned(notes, shop, retry):
    shop.write(
        {"src/pay.py": "import gateway\n" + RETRY.replace("= 3", "= 9"), "new.py": "x = 1\n"}
    )
    assert told(notes, "src/pay.py:2") == [("introduced", "Retry a charge")]
    assert "not committed" in notes.why("src/pay.py:2")["hint"]
    assert told(notes, "src/pay.py:1") == told(notes, "new.py:1") == []
    assert "does not track new.py" in notes.why("new.py:1")["hint"]
    shop.git("add", "new.py")
    assert "not committed" in notes.why("new.py:1")["hint"]


def test_notes_that_name_the_code_follow_its_commits(journal, shop, retry):
    of_file = add(journal, "src/pay.py is audited yearly.")
    shop.git("mv", "src/pay.py", "src/cards.py")
    shop.commit("Rename")
    of_symbol = add(journal, "charge_card must stay idempotent.")
    of_commit = add(journal, f"The bank asked for {retry[:9]}.")
    add(journal, "Each attempt to charge a card is logged.")
    add(journal, "charge_card is different here.", project="example.com/acme/other")
    first, *rest = journal.why("src/cards.py:5")["entries"]
    assert first["sourceId"] == retry
    assert [(one["id"], one["named"]) for one in rest] == [
        (of_symbol, "charge_card"),
        (of_commit, retry[:7]),
        (of_file, "src/cards.py"),
    ]


def test_a_constant_is_not_named_by_the_word_that_it_is(notes, shop):
    shop.write({"src/wait.py": "SECONDS = 2\n"}).commit("Wait")
    add(notes, "The build takes forty seconds.")
    named = add(notes, "Raise SECONDS on slow machines.")
    assert [one["id"] for one in notes.why("SECONDS")["entries"][1:]] == [named]


def test_a_long_history_keeps_its_ends_and_leaves_room_for_notes(notes, shop, retry):
    for n in range(4, 10):
        changed = {"src/pay.py": RETRY.replace("= 3", f"= {n}")}
        shop.write(changed).commit(f"Try {n} times", f"2025-0{n}-01T12:00:00Z")
    add(notes, "MAX_ATTEMPTS is in the contract.")
    assert [content for _, content in told(notes, "MAX_ATTEMPTS", limit=4)] == [
        "Retry a charge",
        "Try 8 times",
        "Try 9 times",
        "MAX_ATTEMPTS is in the contract.",
    ]


def test_line_ends_and_a_byte_order_mark_are_no_change_and_order_holds_within_a_second(notes, shop):
    versions = {"One": "SIZE = 1\n", "Two": "SIZE = 2\n", "Three": "SIZE = 3\n"}
    for message, text in (versions | {"Saved on Windows": "\ufeffSIZE = 3\r\n"}).items():
        shop.write({"size.py": text}).commit(message, "2025-02-01T12:00:00Z")
    assert notes.why("SIZE")["target"] == "size.py:1"
    assert [content for _, content in told(notes, "SIZE")] == [*versions]


def test_what_git_tells_is_redacted_and_what_was_erased_is_not_repeated(notes, shop):
    token = "ghp_" + "a1B2" * 9
    commit = shop.write({"key.py": f"KEY = '{token}'\n"}).commit(f"Use {token} for now")
    assert token not in str(notes.why("key.py:1"))
    notes.ingest_git(wait=False)
    notes.delete(ids(notes.why("key.py:1"))[0], permanent=True)
    (entry,) = notes.why("key.py:1")["entries"]
    assert (entry["sourceId"], entry["content"]) == (commit, "")


def test_at_the_deadline_the_reply_has_what_was_found(notes, shop, retry, monkeypatch):
    shop.write({"src/pay.py": REFORMATTED}).commit("Reformat")
    assert notes.why("src/pay.py:7", time_limit=0)["degraded"]

    def out_of_time(*_):
        raise Overdue

    monkeypatch.setattr(blame.Trace, "_examine", out_of_time)
    reply = notes.why("src/pay.py:7")
    assert reply["degraded"]
    assert "stopped after 10 s" in reply["hint"]
    assert [entry["content"] for entry in reply["entries"]] == ["Reformat"]


def test_bad_targets_get_a_clear_error(notes, shop, retry):
    shop.write({"logo.png": "\0PNG", "lib/pay.py": "x = 1\n"}).commit("Add a logo")
    assert told(notes, "logo.png") == [("introduced", "Add a logo")]
    for target, says in {
        "src/nope.py": "no file of this checkout",
        "nope.py:3": "no file of this checkout",
        "no_such_symbol": "no commit or note",
        "src/pay.py:9": "has 8 lines",
        "src/pay.py:0": "has 8 lines",
        "src/pay.py:5-2": "first to the last",
        "logo.png:1": "binary",
        "pay.py:1": "any of 2 files",
        "src": "is a folder",
        "../outside.py:1": "is outside",
        "src/pay.py::nope": "does not define",
        "a\nb": "one line",
        " ": "one line",
        "x" * 1999: "no commit or note",
    }.items():
        with pytest.raises(BackstoryError, match=says):
            notes.why(target)


def test_a_target_is_never_an_option_or_a_pattern(notes, shop, retry):
    files = {"-n.py": "a = 1\n", "[ab].py": "b = 1\n", "a.py": "flag = '--output=x'\n"}
    for name, text in files.items():
        shop.write({name: text}).commit(f"Add {name}")
    for name in files:
        assert told(notes, f"{name}:1") == [("introduced", f"Add {name}")]
    assert told(notes, "--output=x") == [("introduced", "Add a.py")]
    for pattern in ("src/*.py", "charge.*", ":(glob)**/pay.py", "--all"):
        with pytest.raises(BackstoryError, match="no file of this checkout"):
            notes.why(pattern)
    assert shop.git("status", "--porcelain") == ""


def test_paths_may_be_written_from_anywhere_and_settings_change_nothing(path, shop, retry):
    for setting in ("diff.noprefix=true", "color.ui=always", "grep.column=true", "log.follow=true"):
        shop.git("config", *setting.split("="))
    with Journal(path, folder=shop.root / "src") as inside:
        spellings = ["pay.py:4", "./pay.py#L4", "src\\pay.py:4:9", f"{shop.root}/src/pay.py:4-99"]
        for target in (*spellings, "charge_card", "pay.charge_card", "idempotent"):
            assert told(inside, target) == [("introduced", "Retry a charge")]


def test_a_shallow_clone_no_commit_and_no_git_are_explained(path, shop, retry, home, monkeypatch):
    shop.git("clone", "-q", "--depth=1", shop.root.as_uri(), str(home / "shallow"))
    with Journal(path, folder=home / "shallow") as shallow:
        assert "shallow" in shallow.why("Makefile:1")["hint"]
    shop.git("switch", "-q", "--orphan", "empty")
    shop.write({"x.py": "x = 1\n"}).git("add", "x.py")
    with Journal(path, folder=shop.root) as unborn:
        assert "not committed" in unborn.why("x.py:1")["hint"]
    with Journal(path) as outside, pytest.raises(BackstoryError, match="not in a git repository"):
        outside.why("x.py")
    monkeypatch.setenv("PATH", "")
    with (
        Journal(path, folder=shop.root) as no_git,
        pytest.raises(BackstoryError, match="or later is installed"),
    ):
        no_git.why("x.py")


def test_a_partial_clone_gives_the_files_commits(path, shop, retry, home):
    shop.write({"src/pay.py": REFORMATTED}).commit("Reformat")
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.git("clone", "-q", "--filter=blob:none", shop.root.as_uri(), str(home / "partial"))
    # A git too old to be told not to fetch would otherwise get what it lacks.
    shop.git("-C", str(home / "partial"), "remote", "set-url", "origin", str(home / "nowhere"))
    with Journal(path, folder=home / "partial") as partial:
        assert told(partial, "src/pay.py:1")[0] == ("introduced", "Retry a charge")
        assert "partial clone" in partial.why("src/pay.py:1")["hint"]


def test_a_search_about_code_points_to_why(notes, shop, retry):
    add(notes, "Totals go through round_half_even.")

    def hint(query):
        return notes.search(query, mode="fts", match="relaxed").get("hint", "")

    assert "why src/pay.py:7`" in hint("why is src/pay.py:7 there?")
    assert "why pay.py:7`" in hint("what is line 7 of pay.py for")
    assert "why charge_card`" in hint("charge_card")
    assert "why MAX_ATTEMPTS`" in hint("why is MAX_ATTEMPTS three, for totals?")
    for query in ("round_half_even", "do totals use GraphQL?", "totals at example.com:8080"):
        assert "why" not in hint(query)


@pytest.mark.anyio
async def test_the_command_and_the_agents_tool(shop, retry, path, cli, monkeypatch):
    monkeypatch.chdir(shop.root)
    assert f"commit  {retry[:10]}" in cli("why", "src/pay.py:7").stdout
    assert cli("why", "src/pay.py:7", "--json").reply["entries"][0]["sourceId"] == retry
    assert cli("why", "src/pay.py:99").exit_code == 1
    options = ("--db", path, "--profile", "agent")
    async with mcp_client(*options, CLAUDE_PROJECT_DIR=str(shop.root)) as client:
        assert "why" in [tool.name for tool in (await client.list_tools()).tools]
        (entry,) = (await call(client, "why", target="charge_card"))["entries"]
        assert (entry["sourceId"], entry["relation"]) == (retry, "introduced")


@pytest.mark.parametrize("kind", ["blob:none", "tree:0"])
def test_a_partial_clone_falls_back_on_messages(path, shop, retry, home, kind):
    shop.write({"src/pay.py": RETRY + "old_limit = 1\n"}).commit("Add old_limit to pay.py")
    shop.write({"src/pay.py": RETRY}).commit("Tidy")
    shop.git("config", "uploadpack.allowFilter", "true")
    clone = ("-C", str(home / "partial"))
    shop.git("clone", "-q", f"--filter={kind}", shop.root.as_uri(), clone[1])
    shop.git(*clone, "remote", "set-url", "origin", str(home / "nowhere"))
    with Journal(path, folder=home / "partial") as partial:
        assert told(partial, "old_limit") == [("mentioned", "Add old_limit to pay.py")]
        shop.write({f"{clone[1]}/src/pay.py": RETRY + "old_limit = 2\n"})
        asked = [{"target": one} for one in ("src/pay.py", "src/pay.py:7", "charge_card", "nil")]
        for arguments in (*asked, {"diff": True}):
            assert "fsck" not in (hint := partial.why(**arguments).get("hint", ""))
            assert "partial clone" in hint or "diff" in arguments
        # The remedy that the hint gives, for the versions that it gives it for.
        if Version(git_version()[:4]) >= Version("2.36"):
            shop.git(*clone, "remote", "set-url", "origin", shop.root.as_uri())
            shop.git(*clone, "fetch", "-q", "--refetch", "--no-filter")
            assert told(partial, "src/pay.py:7") == [("introduced", "Retry a charge")]


def test_a_submodules_file_has_its_own_history(notes, shop, home):
    library = Checkout(home / "library")
    library.write({"pay.py": RETRY}).commit("Retry a charge")
    shop.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library.root), "lib")
    shop.commit("Add the library")
    add(notes, "We pin this.", files=["lib/pay.py"])
    assert told(notes, "lib/pay.py:7") == [
        ("introduced", "Retry a charge"),
        ("names", "We pin this."),
    ]
    assert notes.why("lib/pay.py::charge_card")["target"] == "lib/pay.py:4-8"
    shop.git("submodule", "-q", "deinit", "-f", "lib")
    with pytest.raises(BackstoryError, match="submodule that is not checked out"):
        notes.why("lib/pay.py:7")


def test_a_name_that_the_language_gives_brings_no_notes(notes, shop):
    shop.write({"src/show.py": "print(str(round_half_even(total)))\n"}).commit("Show a total")
    add(notes, "Pass a `str`, not bytes.")
    add(notes, "Banks expect round_half_even.")
    assert told(notes, "src/show.py:1")[1:] == [("names", "Banks expect round_half_even.")]
