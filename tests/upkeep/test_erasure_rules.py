"""What is erased is what was shown, and a person's backup can bring it back."""

import json
import re
from pathlib import Path

import pytest
from support.journals import add, contents_of, everything, exported, forget, texts
from support.project import ROOT
from support.projects import make_repository
from support.running import run_cli
from support.serving import http_server
from support.transcripts import Claude

from backstory import Journal
from backstory.errors import EditConflict, InvalidInput

LONG, SHORT = "github.com/acme/shop", "acme/shop"


@pytest.mark.parametrize("given", ["{}/api", "{}/api/", "./api"])
def test_a_listed_folder_is_not_the_repository_that_grew_around_it(location, tmp_path, given):
    (api := tmp_path / "mono" / "api").mkdir(parents=True)
    with Journal(location) as journal:
        talk = Claude(folder=api).user("In api").save(tmp_path / "talk.jsonl")
        journal.ingest_transcripts(talk, wait=False)
    mono = make_repository(api.parent, "https://example.com/acme/mono")
    with Journal(location, folder=mono) as journal:
        add(journal, "In mono")
        assert [forget(journal, project=given.format(mono))["count"] for _ in "12"] == [1, 0]
        assert everything(journal) == ["In mono"]


def test_a_repository_and_a_project_named_for_its_folder_are_listed_apart(location, tmp_path):
    shop, rows = make_repository(tmp_path / "shop"), tmp_path / "rows.jsonl"
    rows.write_text(json.dumps({"content": "Before", "project": str(shop)}))
    with Journal(location, folder=shop) as journal:
        add(journal, "After")
        journal.import_path(rows, wait=False)
        previews = [
            journal.forget(project=row["name"], dry_run=True)
            for row in journal.projects()["projects"]
        ]
    assert [texts(preview) for preview in previews] == [["After"], ["Before"]]


@pytest.mark.parametrize(("given", "left"), [(LONG, SHORT), (SHORT, LONG), ("ACME/Shop", LONG)])
def test_each_of_two_listed_names_means_its_own_project_every_time(journal, tmp_path, given, left):
    rows = (json.dumps({"content": name, "project": name}) for name in (LONG, SHORT))
    (tmp_path / "rows.jsonl").write_text("\n".join(rows))
    journal.import_path(tmp_path / "rows.jsonl", wait=False)
    with pytest.raises(InvalidInput, match="any of"):
        forget(journal, project="shop")
    assert [forget(journal, project=given)["count"] for _ in "12"] == [1, 0]
    assert everything(journal) == [left]


@pytest.mark.parametrize("change", ["swap", "edit", "add", "filter"])
def test_nothing_is_erased_or_moved_once_the_preview_is_out_of_date(journal, change):
    shown, other = add(journal, "Shown", project="a"), add(journal, "Other", project="b")
    filters = {"project": "a"}
    erasing = journal.forget(dry_run=True, **filters)["previewId"]
    moving = journal.move_project("a", "c", dry_run=True)["previewId"]
    if change == "swap":
        journal.update(shown, project="b")
        journal.update(other, project="a")
    elif change == "edit":
        journal.update(shown, content="Rewritten")
    elif change == "add":
        add(journal, "Unseen", project="a")
    else:
        filters = {"project": "b"}
    before = exported(journal)
    with pytest.raises(EditConflict):
        forget(journal, previewed=erasing, **filters)
    if change != "edit":
        with pytest.raises(EditConflict):
            journal.move_project(filters["project"], "c", previewed=moving)
    assert exported(journal) == before


def test_an_entry_that_leaves_while_the_erasure_runs_stays(journal):
    leaving = add(journal, "Leaving", project="a")
    add(journal, "Going", project="a")
    journal.backup()

    def progress(step, done, total):
        if step == "Checking backups":
            journal.update(leaving, project="b")

    assert forget(journal, project="a", progress=progress)["count"] == 1
    assert everything(journal) == ["Leaving"]


def test_an_undo_takes_back_the_move_that_it_names(journal):
    for name in "abc":
        add(journal, name, project=name)
    merge = journal.move_project("a", "b")["change"]
    journal.move_project("c", "d")
    later = journal.move_project("b", "e")["change"]
    with pytest.raises(InvalidInput, match=f"Undo change {later} first"):
        journal.undo_project_change(merge)
    journal.undo_project_change(later)
    journal.undo_project_change(merge)
    listed = journal.projects()
    assert sorted(row["project"] for row in listed["projects"]) == ["a", "b", "d"]
    assert [change["projects"] for change in listed["changes"]] == [["c", "d"]]


def test_a_backup_brings_back_what_was_erased_for_as_long_as_that_is_wanted(location):
    def command(*arguments):
        return run_cli("--db", location, *arguments, "--json").reply

    with Journal(location) as journal:
        add(journal, "Stays")
        add(journal, "About the quokka")
        journal.update(edited := add(journal, "Once about the quokka"), content="Edited")
        journal.backup("mine")
        for _ in range(2):
            command("forget", "--containing", "quokka", "--yes")
            reply = command("restore", "mine")
            assert (reply["erasedLeftOut"], "--include-erased" in reply["warning"]) == (1, True)
            assert "quokka" not in exported(journal)
            assert command("restore", "mine", "--include-erased")["erasedBroughtBack"] == 1
            assert command("restore", "mine")["erasedLeftOut"] == 0
            assert everything(journal) == ["Stays", "About the quokka", "Edited"]
            assert len(journal.history(edited)["versions"]) == 2


def test_what_is_brought_back_is_not_erased_again_by_old_tombstones(sqlite_journal, tmp_path):
    journal = sqlite_journal
    note = add(journal, "About the quokka")
    journal.backup("mine")
    journal.delete(note, permanent=True)
    journal.export(tmp_path / "tombstones.jsonl")
    journal.restore("mine", confirm=True, include_erased=True)
    journal.import_path(tmp_path / "tombstones.jsonl")
    assert journal.restore("mine", confirm=True)["newEntryCount"] == 1


def test_someone_elses_export_erases_nothing_even_at_a_later_restore(journal, tmp_path):
    add(journal, "Mine")
    journal.backup("mine")
    journal.export(file := tmp_path / "export.jsonl")
    with Journal(tmp_path / "theirs.db") as theirs:
        theirs.import_path(file, wait=False)
        theirs.delete(1, permanent=True)
        theirs.export(file)
    journal.import_path(file, wait=False)
    assert journal.restore("mine", confirm=True)["newEntryCount"] == 1


def test_only_a_persons_request_reaches_the_code_that_erases():
    """Whatever is inferred, or read from a teammate's file, must hide an entry instead."""
    package = ROOT / "src" / "backstory"
    erasing = re.compile(
        r"(?:records|erasure)\.erase\(|erasure\.remove(?:_version)?\(|erase_version\("
    )
    callers = {
        file.relative_to(package).as_posix()
        for file in package.rglob("*.py")
        if erasing.search(file.read_text("utf-8"))
    }
    requests = {"upkeep/forget.py", "notes/edits.py", "ingest/off_the_record.py"}
    # The last takes back a team's copy of a note, whose original stays.
    on_their_behalf = {"sync/everything.py", "sync/replica.py", "notes/sharing.py"}
    assert callers - {"entries/erasure.py", "entries/records.py"} <= requests | on_their_behalf


@pytest.mark.parametrize("how", ["forget", "delete", "version", "off the record", "redact"])
def test_every_erasure_cleans_the_automatic_backups_and_no_others(location, tmp_path, how):
    talk, file, word = Claude(), tmp_path / "talk.jsonl", "q7Zr2Lm9Xw4Tb8Kc1Vn6"
    with Journal(location, redact=False) as journal:
        add(journal, "Stays")
        if how == "off the record":
            journal.ingest_transcripts(talk.user(word).save(file), wait=False)
        else:
            add(journal, f"API_KEY={word}")
        journal.restore(journal.backup("mine")["filename"], confirm=True)
        if how == "forget":
            forget(journal, containing=word)
        elif how == "delete":
            journal.delete(2, permanent=True)
        elif how == "version":
            journal.update(2, content="Gone")
            forget(journal, entry_id=2, version=1)
        elif how == "redact":
            journal.doctor(redact=True)
        else:
            journal.ingest_transcripts(talk.user("Off the record, please").save(file), wait=False)
        held = {one["automatic"]: contents_of(one["path"]) for one in journal.backups()["backups"]}
    assert word.lower().encode() not in held[True].lower()
    assert (word.encode() in held[False], b"Stays" in held[True]) == (True, True)


def test_erasing_a_version_spares_an_undone_edit_that_had_its_number(journal):
    note = add(journal, "The ledger is in Lisbon.")
    before = journal.backup("mine")["filename"]
    journal.update(note, content="The ledger is in Oslo.")
    journal.restore(before, confirm=True)
    (safety,) = {one["filename"] for one in journal.backups()["backups"]} - {before}
    journal.update(note, content="The quokka keeps the ledger.")
    journal.update(note, content="The ledger is in Rome.")
    journal.forget(containing="quokka", confirm=True)
    journal.restore(safety, confirm=True, include_erased=True)
    assert journal.get(note)["entry"]["content"] == "The ledger is in Oslo."


def test_backups_are_cleaned_later_of_one_erasure_or_of_all(journal):
    for word in ("quokka", "wombat", "Stays"):
        add(journal, word)
    backup = journal.backup()["path"]
    for word in ("quokka", "wombat"):
        assert forget(journal, containing=word)["backups"] == [backup]
    forget(journal, containing="quokka", clean_backups=True)
    assert [word in contents_of(backup) for word in (b"quokka", b"wombat")] == [False, True]
    assert forget(journal, clean_backups=True)["cleanedBackups"] == [backup]
    assert [word in contents_of(backup) for word in (b"wombat", b"Stays")] == [False, True]
    assert everything(journal) == ["Stays"]


def test_the_command_that_a_warning_names_erases_every_version_with_the_secret(journal):
    note = add(journal, "The router has a door")
    journal.update(note, content="The router takes Zq81xKp4vT at its door")
    journal.update(note, tags=["router"])
    journal.update(note, content="The old router takes Zq81xKp4vT at its door")
    warning = journal.update(note, content="The old router has a door")["warning"]
    forget(journal, entry_id=note, version=int(re.search(r"--version (\d+)", warning)[1]))
    assert [one["version"] for one in journal.history(note)["versions"]] == [1, 5]


def test_over_http_an_erasure_cleans_automatic_backups_and_no_tool_undoes_it(postgres_location):
    with Journal(postgres_location) as journal:
        token = journal.create_token("Ana", access="admin")["token"]
    with http_server(postgres_location) as server:

        def call(tool, **arguments):
            return server.call(token, tool, **arguments)

        note = call("create_entry", content="Keep a PKey<Private> for the quokka")["entry"]
        assert note["content"].endswith("quokka")
        mine = call("backup_journal", name="mine")["filename"]
        call("restore_backup", filename=mine, confirm=True)
        call("delete_entry", entry_id=note["id"], permanent=True)
        for backup in call("list_backups")["backups"]:
            assert (b"quokka" in contents_of(Path(backup["path"]))) != backup["automatic"]
        refused = call("restore_backup", filename=mine, confirm=True, include_erased=True)
        assert refused["code"] == "VALIDATION_ERROR"
        assert call("restore_backup", filename=mine, confirm=True)["erasedLeftOut"] == 1
        team = ("--team-db", postgres_location, "restore", "--source", "team")
        assert run_cli(*team, mine, "--include-erased").exit_code == 0
        assert call("get_entry_by_id", entry_id=note["id"])["success"]


@pytest.mark.parametrize(
    ("folder", "is_synced"),
    [
        ("Dropbox/notes", True),
        ("OneDrive - Acme", True),
        ("Library/Mobile Documents/com~apple~CloudDocs", True),
        ("marked", True),
        ("dropbox-client", False),
    ],
)
def test_a_journal_in_a_synced_folder_is_pointed_out(home, folder, is_synced):
    (home / "marked" / ".stfolder").mkdir(parents=True)
    for command in (("add", "A note"), ("doctor",)):
        result = run_cli("--db", home / folder / "journal.db", *command)
        assert ("synced folder" in result.output) == is_synced


@pytest.mark.parametrize("how", ["forget", "delete", "version"])
def test_an_erasure_reaches_a_damaged_file_that_was_set_aside_and_spares_the_rest(path, cli, how):
    long = " ".join(f"The Quokka's «wage» number {number} is\nninety." for number in range(300))
    lost = "A wage that only the damaged file holds is ninety too."
    with Journal(path) as journal:
        entry_id = add(journal, long)
        journal.update(entry_id, content="Quokka" if how != "version" else "Nothing")
        journal.backup("mine")
        add(journal, lost)
    with path.open("r+b") as file:
        file.write(b"not a database at all")
    assert cli("restore", "mine", "--yes").exit_code == 0
    (damaged,) = path.parent.glob("backups/*.damaged")
    assert b"quokka" in damaged.read_bytes()
    with Journal(path) as journal:
        if how == "delete":
            journal.delete(entry_id, permanent=True)
        else:
            forget(journal, entry_id=entry_id, **{"version": 1} if how == "version" else {})
        held = damaged.read_bytes()
        assert (b"quokka" in held.lower(), lost.encode() in held) == (False, True)
        forget(journal, containing="only the damaged")
    assert b"only the damaged" not in damaged.read_bytes()


def test_the_command_erases_from_a_team_journal_only_what_was_asked_and_shown(
    postgres_location, tmp_path
):
    def team(*arguments):
        return run_cli("--team-db", postgres_location, *arguments, "--source", "team", "--json")

    with Journal(postgres_location) as journal:
        talk = Claude().user("A quokka").user("Add a badge to quotes that are off the record.")
        file = talk.save(tmp_path / "talk.jsonl")
        assert (
            run_cli("--db", postgres_location, "ingest", "transcripts", file, "--no-wait").exit_code
            == 0
        )
        forgetting = ("forget", "--containing", "quokka")
        shown = team(*forgetting, "--dry-run").reply
        add(journal, "A teammate's quokka")
        refused = team(*forgetting, "--yes", "--previewed", shown["previewId"]).reply
        assert (shown["count"], refused["success"]) == (1, False)
        team("backup", "--name", "mine")
        team("restore", "mine", "--yes")
        erased = team(*forgetting, "--yes").reply
        assert (erased["count"], len(erased["cleanedBackups"]), len(erased["backups"])) == (2, 1, 1)
        assert team("restore", "mine", "--yes").reply["erasedLeftOut"] == 2
