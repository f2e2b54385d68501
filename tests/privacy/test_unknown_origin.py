"""History of unknown origin is given to no project, and what 0.2 filed wrongly is mended."""

import hashlib
import json
import os
import shutil

import pytest
from support.checkouts import Checkout
from support.journals import add, exported, fill, texts
from support.releases import run_release, source_of
from support.running import run_cli
from support.transcripts import Claude, Codex, Gemini, VSCode, cursor_chat, specstory_copy, write

from backstory import Journal

SHOP, BANK = "example.com/acme/shop", "example.com/acme/bank"


@pytest.fixture
def shop(tmp_path):
    return Checkout(tmp_path / "shop", {"src/cart.py": ""})


@pytest.fixture
def bank(tmp_path):
    return Checkout(tmp_path / "bank", {"src/ledger.py": ""})


def projects_of(journal, word):
    found = journal.search(word, mode="fts", project="all", content_type="all")["entries"]
    return {entry.get("project") for entry in found}


def given_in(location, folder, word, **options):
    with Journal(location, folder=folder, **options) as journal:
        return texts(journal.search(word, mode="fts")) or word in journal.brief()["text"]


def stop(location, folder, transcript):
    payload = {"hook_event_name": "Stop", "timestamp": "2026-03-02T09:00:00Z", "sessionId": "s"}
    payload |= {"cwd": str(folder), "transcript_path": str(transcript)}
    assert run_cli("--db", location, "hook", "Stop", stdin=json.dumps(payload)).stderr == ""


@pytest.mark.parametrize("is_marked", [False, True])
def test_a_chat_with_no_folder_is_of_the_folder_whose_hook_names_it(
    is_marked, journal, location, shop
):
    shop.write({".nobackstory": ""} if is_marked else {})
    talk = VSCode().user("The okapi is late")
    stop(location, shop.root, talk.save_in_storage())
    # A later pass has no hook to ask.
    journal.ingest_transcripts(talk.user("The zebra too").save_in_storage(), wait=False)
    expected = set() if is_marked else {SHOP}
    assert projects_of(journal, "okapi") == projects_of(journal, "zebra") == expected


@pytest.mark.parametrize("evidence", ["hook", "workspace", "file", "resume", "person"])
def test_a_chat_waits_until_something_places_it(evidence, journal, location, shop, bank):
    talk = VSCode().user("The okapi is late")
    talk.add("assistant.message", content="An okapi, says a subagent", parentToolCallId="a")
    for one in (talk, VSCode("other").user("A zebra")):
        journal.ingest_transcripts(one.save_in_storage(), wait=False)
    assert projects_of(journal, "okapi") == {"session-1 (unplaced)"}
    assert not given_in(location, shop.root, "okapi")
    if evidence == "file":
        talk.tool("edit", {"filePath": str(shop.root / "src" / "cart.py")}, "Done")
    elif evidence == "resume":
        talk.add("session.resume", context={"cwd": str(shop.root)})
    elif evidence == "person":
        journal.move_project("session-1 (unplaced)", SHOP)
    file = talk.user("Find the okapi").save_in_storage(
        shop.root if evidence == "workspace" else None
    )
    if evidence == "hook":
        stop(location, shop.root, file)
    journal.ingest_transcripts(file, wait=False)
    assert projects_of(journal, "okapi") == {SHOP}
    assert projects_of(journal, "zebra") == {"other (unplaced)"}
    assert not given_in(location, bank.root, "okapi")


def test_what_a_person_imports_may_be_in_every_project(journal, location, shop):
    fill(journal, [{"content": "An okapi", "content_type": "message", "thread": "a"}], wait=False)
    assert given_in(location, shop.root, "okapi")


def test_mangled_and_hashed_folders_are_placed_only_if_one_fits(journal, home, tmp_path, shop):
    twins = [Checkout(tmp_path / name) for name in ("a-b", "a_b")]
    gone = Checkout(tmp_path / "gone")
    for checkout in (twins[0], gone, shop):
        journal.ingest_git(checkout.root, wait=False)
    shutil.rmtree(gone.root)
    cursor_chat(home, twins[1].root, "An okapi")
    cursor_chat(home, gone.root, "A zebra")
    hashed = hashlib.sha256(str(shop.root).encode()).hexdigest()
    write(home / ".gemini/tmp" / hashed / "chats/a.jsonl", Gemini().user("A tapir").records)
    journal.ingest_transcripts(wait=False)
    assert not any("example.com" in name for name in projects_of(journal, "okapi"))
    assert projects_of(journal, "zebra") == {"example.com/acme/gone"}
    assert projects_of(journal, "tapir") == {SHOP}


@pytest.mark.parametrize(
    ("evidence", "project"), [("remote", SHOP), ("journal", SHOP), ("files", "old (unplaced)")]
)
def test_a_repository_does_not_get_the_sessions_of_one_that_it_replaced(
    evidence, project, journal, shop, tmp_path
):
    talk = Claude("old", shop.root)
    if evidence == "remote":
        talk = Codex("old", shop.root, git={"repository_url": f"https://{SHOP}.git"})
    elif evidence == "journal":
        journal.ingest_git(shop.root, wait=False)
    else:
        talk.tool("Edit", {"file_path": "src/cart.py"}, "Done")
    os.utime(talk.user("An okapi").save(tmp_path / "talks" / "old.jsonl"), (0, 1_700_000_000))
    shutil.rmtree(shop.root)
    Checkout(shop.root, {"bank.py": ""}).git("remote", "set-url", "origin", f"https://{BANK}")
    Claude("new", shop.root).user("A zebra").save(tmp_path / "talks" / "new.jsonl")
    hint = journal.ingest_transcripts(tmp_path / "talks", wait=False).get("hint", "")
    assert (projects_of(journal, "okapi"), projects_of(journal, "zebra")) == ({project}, {BANK})
    assert ("no project sees: 1." in hint) == (evidence == "files")


def test_turns_that_0_2_filed_under_a_replacing_repository_are_moved(location, shop, home, release):
    old = Codex("old", shop.root, git={"repository_url": f"https://{SHOP}.git"}).user("An okapi")
    new = Claude("new", shop.root).user("A zebra")
    shutil.rmtree(shop.root)
    Checkout(shop.root, {"bank.py": ""}).git("remote", "set-url", "origin", f"https://{BANK}")
    files = [talk.save(home / f"{talk.session}.jsonl") for talk in (old, new)]
    run_release(release, _AS_0_2, location, shop.root, *files)
    with Journal(location, folder=shop.root) as journal:
        assert projects_of(journal, "okapi") == {BANK}
        journal.ingest_transcripts(wait=False)
        assert (projects_of(journal, "okapi"), projects_of(journal, "zebra")) == ({SHOP}, {BANK})


def test_a_fresh_clone_keeps_its_projects_earlier_sessions(journal, shop, tmp_path):
    talk = Claude(folder=shop.root).user("An okapi").tool("Edit", {"file_path": "src/cart.py"}, "")
    shop.write({"src/cart.py": None}).commit()
    os.utime(file := talk.save(tmp_path / "a.jsonl"), (0, 1_700_000_000))
    journal.ingest_transcripts(file, wait=False)
    assert projects_of(journal, "okapi") == {SHOP}


@pytest.mark.parametrize("kind", ["home", "ignores all"])
def test_work_under_a_repository_of_dotfiles_is_not_one_project(
    kind, journal, location, home, tmp_path
):
    dotfiles = Checkout(home if kind == "home" else tmp_path / "top", {"vim/vimrc": ""})
    dotfiles.write({".gitignore": "*\n"} if kind == "ignores all" else {})
    folders = {"okapi": "clients/a", "zebra": "clients/b", "tapir": "vim"}
    for word, name in folders.items():
        (folder := dotfiles.root / name).mkdir(parents=True, exist_ok=True)
        stop(location, folder, Claude(word, folder).user(word).save(tmp_path / f"{word}.jsonl"))
    assert [projects_of(journal, word) for word in folders] == [
        {str(dotfiles.root / "clients" / "a")},
        {str(dotfiles.root / "clients" / "b")},
        {f"example.com/acme/{dotfiles.root.name}"},
    ]
    payload = json.dumps({"session_id": "new", "cwd": str(dotfiles.root / "clients" / "b")})
    said = run_cli("--db", location, "hook", "SessionStart", stdin=payload).stdout
    assert ("zebra" in said, "okapi" in said) == (True, False)


def test_an_ignored_folder_of_an_ordinary_repository_is_its_own(location, shop):
    shop.write({".gitignore": "build/\n", "build/a": ""})
    with Journal(location, folder=shop.root / "build") as journal:
        add(journal, "An okapi")
        assert projects_of(journal, "okapi") == {SHOP}


_AS_0_2 = """
import sys, backstory
location, shop, *transcripts = sys.argv[1:]
with backstory.Journal(location, folder=shop) as journal:
    journal.ingest_git(wait=False)
    journal.ingest_docs(wait=False)
    for transcript in transcripts:
        journal.ingest_transcripts(transcript, wait=False)
    journal.sync(shop + "-carried", everything=True, confirm=True, wait=False)
    journal.sync(stop=True)
    with open(shop + ".jsonl", "w", encoding="utf-8") as file:
        journal.export(file.write)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return source_of("0.2", tmp_path_factory.mktemp("released"))


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, release, path, shop, bank, home):
    """A journal that version 0.2 wrote, with each thing that it filed wrongly."""
    location = request.getfixturevalue("postgres_schema") if request.param == "postgres" else path
    chat = specstory_copy("s", "Off the record, a narwhal.", "Yes.")
    shop.write({"hr/.nobackstory": "", "hr/a.md": "A walrus.\n", ".specstory/history/a.md": chat})
    shop.commit()
    checkpoint = shop.git("commit-tree", "-m", "Checkpoint: llama", "HEAD^{tree}")
    shop.git("branch", "tool/checkpoints", checkpoint)
    marked = Checkout(shop.root.parent / "marked", {".nobackstory": ""})
    Checkout(home, {"vimrc": ""})
    (home / "client").mkdir()
    edited = VSCode("b").user("A zebra").tool("edit", {"filePath": str(bank.root / "a.py")}, "Done")
    transcripts = [
        VSCode("a").user("An okapi").save_in_storage(shop.root),
        edited.save_in_storage(),
        VSCode("c").user("A tapir").save_in_storage(),
        VSCode("d").user("A quokka").save_in_storage(marked.root),
        Claude("e", home / "client").user("An ibex").save(home / ".claude/projects/a/e.jsonl"),
    ]
    run_release(release, _AS_0_2, location, shop.root, *transcripts)
    return str(location)


def test_what_0_2_filed_wrongly_is_hidden_at_once_and_then_mended(old, shop, bank, home):
    with Journal(old, folder=shop.root) as journal:
        assert projects_of(journal, "okapi") == {None}
        assert not any(
            given_in(old, bank.root, word, read_only=True) for word in ("okapi", "tapir")
        )
        assert all(projects_of(journal, word) for word in ("walrus", "narwhal", "llama"))
        entries = exported(journal).count('"content"')
        for read in (journal.ingest_git, journal.ingest_docs, journal.ingest_transcripts):
            read(wait=False)
        found = {w: projects_of(journal, w) for w in ("okapi", "zebra", "tapir", "quokka", "ibex")}
        assert found == {
            "okapi": {SHOP},
            "zebra": {BANK},
            "tapir": {"c (unplaced)"},
            "quokka": {"d (unplaced)"},
            "ibex": {str(home / "client")},
        }
        assert not any(projects_of(journal, word) for word in ("walrus", "narwhal", "llama"))
        assert exported(journal).count('"content"') >= entries
    said = " ".join(run_cli("--db", old, "doctor").stdout.split())
    assert "Turns moved to their project: 4." in said
    assert "unknown or excluded: 2." in said
    assert "branches set aside: 1." in said


def test_0_2s_turns_with_no_project_wait_on_another_machine_too(old, shop, bank, tmp_path):
    with Journal(tmp_path / "a.db") as imported, Journal(tmp_path / "b.db") as synced:
        imported.import_path(f"{shop.root}.jsonl", wait=False)
        for _ in range(2):
            reply = synced.sync(f"{shop.root}-carried", everything=True, confirm=True, wait=False)
        assert projects_of(imported, "tapir") == projects_of(synced, "tapir") == {"c (unplaced)"}
        assert reply["clashes"] == 0
