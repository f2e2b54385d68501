"""Folders that a release wrote are read whole. The samples are never changed."""

import shutil
from pathlib import Path

from support.journals import texts

SAMPLES = Path(__file__).parent / "format-1"
CENTS, BY = "Store money as integer cents.", "Invoices are numbered by"


def shown_and_rivals(journal):
    (clash,) = journal.clashes()["clashes"]
    return [clash["entry"]["content"], *sorted(other["content"] for other in clash["others"])]


def test_a_teams_folder_of_format_1(one):
    shutil.copytree(SAMPLES / "team", one.folder)
    reply = one.sync()
    assert (reply["created"], reply["errors"], reply["written"]) == (3, [], [])
    assert one.standing() == [f"{BY} day.", CENTS]
    assert shown_and_rivals(one.journal) == [f"{BY} day.", f"{BY} month.", f"{BY} week."]
    (replaced,) = one.journal.history(one.id_of(CENTS))["supersedes"]
    assert (replaced["content"], replaced["author"]) == ("Store money as floats.", "one")


def test_a_whole_journals_folder_of_format_1(journal, tmp_path):
    folder = shutil.copytree(SAMPLES / "everything", tmp_path / "folder")
    reply = journal.sync(folder, everything=True, confirm=True, wait=False)
    assert (reply["created"], reply["errors"], reply["sent"]) == (3, [], 0)
    assert texts(journal.recent()) == [CENTS, f"{BY} month."]
    assert shown_and_rivals(journal) == [f"{BY} month.", f"{BY} week."]
    (entry,) = journal.recent(collection="audit")["entries"]
    assert journal.attachment(entry["id"], "sum.txt")["text"] == "0.1 + 0.2"
    assert journal.get(entry["id"])["relationships"][0]["description"] == "Totals too."
    assert journal.excluded_projects()["excluded"] == ["acme/secret"]
