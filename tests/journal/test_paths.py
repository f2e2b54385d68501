"""One folder is one project, however a program spells its path."""

import json
import os
from pathlib import Path
from unicodedata import normalize

import pytest
from support.journals import add, ids
from support.projects import make_repository
from support.transcripts import Claude

from backstory import Journal
from backstory.checkout import paths
from backstory.checkout.paths import local_path, path_inside, real_path
from backstory.entries.exclusions import MARKER
from backstory.journal.host import Host

pytestmark = pytest.mark.skipif(os.name == "nt", reason="tests/windows covers Windows' own paths")

COMPOSED, DECOMPOSED = (normalize(form, "café") for form in ("NFC", "NFD"))


@pytest.fixture(autouse=True)
def drives(tmp_path, monkeypatch):
    """Where WSL would mount Windows' drives. There are none until a test makes one."""
    monkeypatch.delenv("WSL_DISTRO_NAME", raising=False)
    monkeypatch.setattr(paths, "_WSL_DRIVES", str(tmp_path / "mnt"))
    return tmp_path / "mnt"


def in_wsl(folder, host="wsl.localhost"):
    return f"//{host}/Ubuntu{folder}".replace("/", "\\")


def test_spellings_become_the_usual_one():
    cases = {
        r"C:\code\my shop": [
            "c:/code/my shop/",
            "/c:/code/my shop",
            r"\\?\c:\code\x\..\my shop",
            "file:///c%3A/code/my%20shop",
            "FILE://localhost/C:/code/my%20shop",
            "file://C:/code/my shop",
        ],
        r"\\nas\work\shop": [r"\\NAS\work\shop", r"\\?\UNC\nas\work\shop", "file://nas/work/shop"],
        r"\\wsl.localhost\Debian\nowhere\shop": [
            r"\\wsl$\Debian\nowhere\shop",
            "vscode-remote://wsl%2BDebian/nowhere/shop",
        ],
        "/srv/café #1": ["file:///srv/caf%C3%A9%20%231", "file:/srv/café #1", "//srv/café #1"],
    }
    for usual, spellings in cases.items():
        assert {local_path(one) for one in (usual, *spellings)} == {usual}
    others = ["src/a.py", "a:b", "/c/code", "/srv/100%25", "vscode-remote://ssh-remote%2Bbox/srv"]
    assert [local_path(one) for one in others] == others


@pytest.mark.parametrize(
    ("path", "folder", "inside"),
    [
        ("c:/CODE/Src/a.py", "C:\\code\\", "Src/a.py"),
        (r"C:\code2\a.py", r"C:\code", None),
        (r"D:\code\a.py", r"C:\code", None),
        (r"C:\code\..\a.py", r"C:\code", None),
        (r"\\nas\Work\a", r"\\NAS\work", "a"),
        (r"\\wsl$\debian\nowhere\a", r"\\wsl.localhost\Debian\nowhere", "a"),
        (r"\\wsl$\Debian\NOWHERE\a", r"\\wsl.localhost\Debian\nowhere", None),
        ("/private/var/folders/x/a", "/var/folders/x", "a"),
        ("/System/Volumes/Data/Users/ann", "/Users/ann", ""),
        ("/private/work/a", "/work", None),
        (f"/gone/{DECOMPOSED}/{DECOMPOSED}.py", f"/gone/{COMPOSED}", f"{COMPOSED}.py"),
        ("/gone/a", "/", "gone/a"),
    ],
)
def test_what_lies_inside_a_folder(path, folder, inside):
    assert path_inside(path, folder) == inside


def test_accents_count_where_they_name_two_folders(tmp_path):
    one, other = tmp_path / DECOMPOSED, tmp_path / COMPOSED
    one.mkdir()
    is_same = other.exists()
    other.mkdir(exist_ok=True)
    assert paths.same_path(str(one), str(other)) == is_same
    assert path_inside(str(one), str(tmp_path)) == (COMPOSED if is_same else DECOMPOSED)


def test_names_are_spelled_as_on_a_disk_that_ignores_case(tmp_path, monkeypatch):
    (tmp_path / "Code" / DECOMPOSED).mkdir(parents=True)
    monkeypatch.setattr(paths, "ignores_case", lambda path: True)
    monkeypatch.setattr(os.path, "lexists", lambda path: True)
    found = real_path(tmp_path / "code" / COMPOSED.upper() / "New")
    assert found == tmp_path / "Code" / DECOMPOSED / "New"


def test_wsl_reaches_drives_and_only_its_own_files(drives, tmp_path, monkeypatch):
    (drives / "c").mkdir(parents=True)
    assert local_path(r"C:\code") == f"{drives}/c/code"
    assert local_path(in_wsl(tmp_path, "wsl$")) == str(tmp_path)
    monkeypatch.setenv("WSL_DISTRO_NAME", "Debian")
    assert local_path(in_wsl(tmp_path)) == in_wsl(tmp_path)


def test_a_checkout_is_reached_by_any_spelling(tmp_path, path):
    shop = make_repository(tmp_path / "my shop", "https://example.com/acme/shop")
    with Journal(path, folder=shop.as_uri()) as journal:
        note = journal.add("A note.", files=[in_wsl(shop / "a.py"), (shop / "b.py").as_uri()])
        assert note["entry"]["project"] == "example.com/acme/shop"
        assert note["entry"]["files"] == ["a.py", "b.py"]
    with Journal(path) as journal:
        add(journal, "Another.", project="other")
        for project in (shop.as_uri(), in_wsl(shop)):
            assert ids(journal.recent(project=project)) == [note["entry"]["id"]]


def test_transcripts_and_hooks_find_a_checkout_by_any_spelling(tmp_path, sqlite_journal, cli):
    shop = make_repository(tmp_path / "shop", "https://example.com/acme/shop")
    folders = [in_wsl(shop), shop.as_uri(), r"C:\Code", r"c:\code", r"\\nas\work"]
    files = [
        shop / "a.py",
        in_wsl(shop / "a.py", "wsl$"),
        "c:/code/a.py",
        "a.py",
        r"\\NAS\Work\a.py",
    ]
    for number, (folder, file) in enumerate(zip(folders, files, strict=True)):
        talk = Claude(str(number), folder).user("Go").tool("Edit", {"file_path": str(file)}, "Done")
        sqlite_journal.ingest_transcripts(talk.save(tmp_path / f"{number}.jsonl"), wait=False)
    calls = sqlite_journal.recent(content_type="tool")["entries"]
    assert [one["files"] for one in calls] == [["a.py"]] * 5
    projects = {one["project"] for one in calls}
    assert projects == {"example.com/acme/shop", r"C:\Code", r"\\nas\work"}
    add(sqlite_journal, "Use cents.", entry_type="project_decision", project=str(shop))
    payload = json.dumps({"hook_event_name": "sessionStart", "workspace_roots": [in_wsl(shop)]})
    assert "Use cents." in cli("hook", "sessionStart", stdin="\ufeff" * 2 + payload).stdout


def test_notes_under_two_spellings_are_one_project(journal):
    first, second = (add(journal, "A note.", project=name) for name in (r"C:\Code", "c:/code/"))
    add(journal, "Another.", project=r"C:\code2")
    assert ids(journal.recent(project="file:///c%3A/CODE")) == [second, first]
    assert journal.get(second)["entry"]["project"] == r"C:\Code"


@pytest.mark.parametrize(
    ("rule", "folder"), [(r"C:\Clients", r"c:\clients\acme"), ("c:/clients", r"C:\CLIENTS")]
)
def test_an_exclusion_covers_every_spelling(sqlite_journal, tmp_path, rule, folder):
    sqlite_journal.exclude_project(rule)
    file = Claude(folder=folder).user("A quokka").save(tmp_path / "a.jsonl")
    assert sqlite_journal.ingest_transcripts(file, wait=False)["excludedTurns"] == 1
    sqlite_journal.include_project("file:///c:/clients")
    sqlite_journal.ingest_transcripts(file, wait=False)
    assert sqlite_journal.search("quokka", mode="fts", project=folder)["count"] == 1


def test_a_command_that_reads_an_excluded_folder_by_its_drive_is_left_out(
    sqlite_journal, drives, tmp_path
):
    (drives / "c" / "clients").mkdir(parents=True)
    (drives / "c" / "clients" / MARKER).touch()
    talk = Claude(folder=make_repository(tmp_path / "shop"))
    talk.user("Go").tool("Bash", {"command": "cat C:/notes/a.txt"}, "An okapi")
    talk.user("More").tool("Bash", {"command": "cat C:/clients/a.txt"}, "A quokka")
    sqlite_journal.ingest_transcripts(talk.save(tmp_path / "a.jsonl"), wait=False)
    found = (sqlite_journal.search(word, mode="fts")["count"] for word in ("okapi", "quokka"))
    assert [*found] == [1, 0]


def test_doctor_joins_a_clone_that_was_recorded_under_two_spellings(location, tmp_path):
    shop = make_repository(tmp_path / "shop")
    with Journal(location, folder=shop) as journal:
        first, store = add(journal, "A note."), Host(journal).store
        (record,) = store.projects.checkouts().values()
        twin = record._replace(project=f"{record.project}+0a1b2c", id="twin")
        with store.writing():
            store.projects.save_checkouts({in_wsl(shop / ".git"): twin})
        second = add(journal, "Another.", project=twin.project)
        assert ids(journal.recent()) == [first]
        journal.doctor()
        assert ids(journal.recent()) == [second, first]
        assert [*store.projects.checkouts()] == [str(shop / ".git")]


def test_doctor_joins_the_spellings_that_were_stored(journal, tmp_path):
    shop = make_repository(tmp_path / "shop", "https://example.com/acme/shop")
    stored = [r"C:\code", r"c:\Code", "/c:/code", r"C:\code2", in_wsl(shop), str(shop / "gone")]
    rows = (json.dumps({"content": f"Note {name}", "project": name}) for name in stored)
    Path("rows.jsonl").write_text("\n".join(rows), "utf-8")
    journal.import_path("rows.jsonl", wait=False)
    for _ in range(2):
        said = next(one for one in journal.doctor()["checks"] if one["name"] == "repairs")
        assert said["detail"] == "Entries moved from another spelling of their folder: 4."
    assert [journal.get(number + 1)["entry"]["project"] for number in range(len(stored))] == [
        *[r"C:\Code"] * 3,
        r"C:\code2",
        "example.com/acme/shop",
        str(shop / "gone"),
    ]
