"""Secrets on their way to the disk, and those that are there already."""

import base64

import pytest
from support.journals import add, exported, fill, ids
from support.secret_forms import FOLDER, filled, forms, leaks

from backstory import Journal
from backstory.text.secrets import redact

NOISE = "q7Zr2Lm9Xw4Tb8Kc1Vn6Hd3Jf5Gs0PyAe2Ui"
TOKEN = "gh" + "p_" + NOISE


def data_of(reply):
    return reply["text"].encode() if "text" in reply else base64.b64decode(reply["base64"])


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.glob("*.txt")))
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_few_everyday_forms_leave_eight_characters(name, line_end):
    cases = [filled(form, seed) for form in forms(name) for seed in range(8)]
    missed = [
        text for text, secrets in cases if leaks(redact(text.replace("\n", line_end))[0], secrets)
    ]
    assert len(missed) <= 0.03 * len(cases), missed


def test_what_is_redacted_reaches_neither_the_entry_nor_the_index(sqlite_journal, on_disk):
    cases = [filled(form, 0) for form in forms("first")]
    caught = [case for case in cases if not leaks(redact(case[0])[0], case[1])]
    fill(sqlite_journal, [{"content": text} for text, _ in caught], wait=False)
    disk = on_disk().decode("latin-1")
    assert [text for text, secrets in caught if leaks(disk, map(str.lower, secrets))] == []


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-be", "utf-8-sig", "cp1252"])
def test_an_attachment_is_redacted_in_its_own_encoding(sqlite_journal, encoding):
    text = "\ufeff" * (encoding == "utf-16-be") + "café\r\ntoken {}\r\n"
    note = add(sqlite_journal, "A note.")
    reply = sqlite_journal.attach(note, "a.log", data=text.format(TOKEN).encode(encoding))
    assert reply["redacted"] == ["github_token"]
    stored = data_of(sqlite_journal.attachment(note, "a.log"))
    assert stored == text.format("[REDACTED:github_token]").encode(encoding)


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0", TOKEN.encode("utf-16-le")])
def test_an_attachment_that_cannot_be_read_is_said_to_be_unchecked(sqlite_journal, data):
    note = add(sqlite_journal, "A note.")
    assert "Not checked for secrets" in sqlite_journal.attach(note, "a.bin", data=data)["warning"]
    assert data_of(sqlite_journal.attachment(note, "a.bin")) == data


def test_ids_and_metadata_keys_are_redacted_and_rows_stay_distinct(sqlite_journal, on_disk):
    pair = {"name": "DB_PASSWORD", "value": NOISE[::-1]}
    rows = [
        {"id": TOKEN + end, "content": "A row", "metadata": {TOKEN + end: 1, "env": [pair]}}
        for end in "ab"
    ]
    fill(sqlite_journal, rows)
    fill(sqlite_journal, rows)
    assert sqlite_journal.recent()["count"] == 2
    assert not leaks(on_disk().decode("latin-1"), [NOISE.lower(), NOISE[::-1].lower()])


@pytest.fixture
def unredacted(location):
    """Entries with a secret in each place that one can be, and one entry with none."""
    with Journal(location, redact=False) as journal:
        clean = add(journal, "Nothing to hide.")
        edited = add(journal, f"Deploy with APP_KEY={NOISE}")
        journal.update(edited, content="Deploy with the key from the vault.")
        full = add(journal, f"Push with {TOKEN}", tags=[TOKEN, "ops"], metadata={TOKEN: TOKEN})
        journal.attach(full, "env.txt", data=f"é {TOKEN}".encode("latin-1"))
        journal.attach(full, f"{TOKEN}.txt", data=TOKEN.encode())
        journal.link(full, clean, description=TOKEN)
        journal.collect(TOKEN, [full])
    return edited, full


def test_doctor_offers_to_redact_what_is_stored_and_leaves_no_trace(unredacted, journal, location):
    assert "doctor --redact" in journal.doctor()["checks"][-1]["suggestion"]
    assert ids(journal.search(TOKEN)) == [unredacted[1]]
    report = journal.doctor(redact=True)
    assert report["redactedEntries"] == list(unredacted)
    assert {check["status"] for check in journal.doctor(fix=True)["checks"]} == {"ok"}
    assert NOISE not in exported(journal)
    assert ids(journal.search(TOKEN)) == []
    assert ids(journal.search("push", tags=["ops"], mode="fts")) == [unredacted[1]]
    assert (
        journal.undo(unredacted[0])["entry"]["content"] == "Deploy with APP_KEY=[REDACTED:api_key]"
    )


def test_the_command_takes_a_stored_secret_out_of_the_files(cli, on_disk):
    cli("--no-redact", "add", f"Push with {TOKEN}", "--tags", TOKEN)
    cli("--no-redact", "edit", "1", "--title", "Pushing")
    assert NOISE.lower().encode() in on_disk()
    assert "Revoke" in cli("doctor", "--redact").output
    assert not leaks(on_disk().decode("latin-1"), [NOISE.lower()])


def test_an_old_entry_is_redacted_as_it_is_shared(unredacted, location, tmp_path):
    with Journal(location, team_db=tmp_path / "team.db") as journal:
        reply = journal.update(unredacted[1], significance_type="decision", share_with_team=True)
    assert reply["redacted"] == ["github_token"]
    with Journal(tmp_path / "team.db") as team:
        assert "Push with [REDACTED" in exported(team)
        assert NOISE not in exported(team)
