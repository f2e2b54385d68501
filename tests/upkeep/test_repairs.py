"""What release 0.2 stored wrongly is mended. Its own code writes these journals."""

import pytest
from support.checkouts import Checkout
from support.journals import add, contents_of, exported
from support.releases import run_release, source_of
from support.transcripts import Claude

from backstory import Journal

TEXT = "Hold a PKey<Private> until the {} is signed."
_OLD_USE = """
import sys
from backstory import Journal, __version__

assert __version__.startswith("0.2")
with Journal(sys.argv[1], folder=sys.argv[2]) as journal:
    journal.add("About the quokka")
    journal.restore(journal.backup("mine")["filename"], confirm=True)
    journal.ingest_git(wait=False)
    journal.ingest_docs(wait=False)
    journal.ingest_transcripts(wait=False)
    journal.ingest_transcripts(sys.argv[3], wait=False)
    journal.forget(containing="quokka", confirm=True)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return source_of("0.2", tmp_path_factory.mktemp("release"))


def repairs(journal):
    checks = journal.doctor()["checks"]
    return next((check["detail"] for check in checks if check["name"] == "repairs"), None)


def test_doctor_mends_what_can_be_read_again_and_says_what_cannot(location, home, release):
    shop = Checkout(home / "shop", {"README.md": f"# Shop\n\n{TEXT.format('manual')}\n"})
    shop.write({"a.py": ""}).commit(TEXT.format("commit"))
    prompts = {
        "cut": TEXT.format("turn"),
        "badge": "Add a badge to quotes that are off the record.",
        "denial": "I don't want this off the record.",
        "asked": "This is off the record.",
        "in-doubt": "My boss would want this off the record.",
    }
    usual = home / ".claude" / "projects" / "shop"
    for name, prompt in prompts.items():
        talk = Claude(name, shop.root).user(f"Opening of {name}").user(prompt).assistant("Done.")
        talk.save(usual / f"{name}.jsonl")
    helper = Claude("badge", shop.root).user("Task of the helper", agentId="a", isSidechain=True)
    helper.records[0]["uuid"] = "helper"
    helper.save(usual / "badge" / "subagents" / "agent-a.jsonl")
    apart = Claude("apart", shop.root).user(TEXT.format("export")).save(home / "x" / "a.jsonl")
    run_release(release, _OLD_USE, location, shop.root, apart)
    Claude("unread", shop.root).user(TEXT.format("stranger")).save(usual / "unread.jsonl")

    def held(journal):
        text = exported(journal)
        words = {f"Opening of {name}" for name in prompts} | {"Task of the helper"}
        words |= {f"the {one} is" for one in ("manual", "commit", "turn", "export", "stranger")}
        return {word.split()[-1 - word.endswith(" is")] for word in words if word in text}

    with Journal(location) as journal:
        assert held(journal) == {"cut"}
        said = repairs(journal)
        mended = {"cut", "manual", "commit", "turn", "badge", "helper", "denial"}
        assert held(journal) == mended
        for part in ("Turns that were cut short, read again: 1.", "sections", "back: 2.", "s: 1."):
            assert part in said
        assert "A note that release 0.2 cut" in said
        for backup in journal.backups()["backups"]:
            assert (b"quokka" in contents_of(backup["path"])) != backup["automatic"]
        journal.ingest_transcripts(apart, wait=False)
        journal.put_on_the_record("in-doubt")
        journal.ingest_transcripts(wait=False)
        assert held(journal) == mended | {"export", "stranger", "in-doubt"}
        said = repairs(journal)
        assert ("read again: 2." in said, "usual folders" in said) == (True, False)


def test_a_journal_of_this_release_has_nothing_to_mend(journal):
    add(journal, TEXT.format("note"))
    assert repairs(journal) is None
    assert TEXT.format("note") in exported(journal)


def test_what_0_2_stored_of_an_excluded_file_is_hidden_and_not_erased(location, home, release):
    shop = Checkout(home / "shop", {"hr/.nobackstory": "", "hr/pay.md": "", "a.py": ""})
    secret = "The okapi earns ninety thousand a year"
    talk = Claude(folder=shop.root).user("Look it up")
    talk.tool("Read", {"file_path": "hr/pay.md"}, secret).assistant(f"{secret}, it says.")
    talk.user("Again").tool("Bash", {"command": "cat hr/pay.md"}, secret)
    talk.tool("Bash", {"command": "cat a.py"}, "walrus = 1")
    run_release(release, _OLD_USE, location, shop.root, talk.save(home / "a.jsonl"))
    with Journal(location, folder=shop.root) as journal:

        def found(word):
            return [
                hit["id"]
                for kind in ("tool", "message")
                for hit in journal.search(f'"{word}"', content_type=kind)["entries"]
            ]

        stored = found("okapi")
        assert "excluded file, set aside: 3." in repairs(journal)
        assert (len(stored), found("okapi"), len(found("walrus"))) == (3, [], 1)
        journal.undelete(stored[0])
        repairs(journal)
        assert found("okapi") == stored[:1]
