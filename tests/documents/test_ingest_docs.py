"""The files stay the truth."""

import os
import random

import pytest
from support.checkouts import Checkout
from support.documents import edit, hit, hits, ingest, record, stored

from backstory.errors import NotFound

CACHE = "docs/cache.md"
NOTHING = (0, 0, 0)


def test_each_section_has_its_path_line_headings_and_date(journal, shop):
    shop.write({"main.py": "pass\n"}).commit("Later", "2025-01-01T00:00:00Z")
    assert ingest(journal) == (5, 0, 0)
    found = hit(journal, "ninety")
    assert (found["contentType"], found["files"]) == ("doc", [CACHE])
    assert (found["title"], found["timestamp"]) == ("Cache > Expiry", "2024-05-06T07:08:09.000Z")
    assert found["metadata"] == {"line": 5, "headings": ["Cache", "Expiry"]}
    assert found["project"] == "example.com/acme/shop"
    assert ingest(journal) == NOTHING
    assert journal.recent()["entries"] == []


def test_a_move_does_not_date_a_file(sqlite_journal, shop):
    shop.git("mv", CACHE, "docs/caching.md")
    shop.commit("Move", "2025-01-01T00:00:00Z")
    for number in range(20):
        shop.write({"docs/other.md": f"Edition {number}."}).commit()
    ingest(sqlite_journal)
    assert hit(sqlite_journal, "ninety")["timestamp"].startswith("2024-05-06")


def test_an_edit_is_a_version_of_that_section_alone(journal, shop):
    ingest(journal)
    before = hit(journal, "ninety")
    journal.update(before["id"], tags=["tuning"])
    edit(shop, CACHE, "after ninety seconds,", "after\nforty\nseconds,")
    assert ingest(journal) == (0, 1, 0)
    after = hit(journal, "forty")
    assert (after["id"], after["tags"]) == (before["id"], ["tuning"])
    assert after["timestamp"] > before["timestamp"]
    assert "ninety" in str(journal.history(after["id"]))
    below = journal.get(hit(journal, "nightly")["id"])["entry"]
    assert (below["metadata"]["line"], below["version"]) == (11, 1)
    assert below["timestamp"] == before["timestamp"]
    shop.commit()
    assert ingest(journal) == NOTHING


def test_a_rename_is_followed_even_with_edits(journal, shop):
    ingest(journal)
    ids = {entry["id"] for entry in stored(journal)}
    edit(edit(shop, CACHE, "ninety", "forty"), CACHE, "## Expiry", "## Lifetime")
    shop.git("mv", CACHE, "docs/speed.md")
    assert ingest(journal) == (0, 3, 0)
    assert {entry["id"] for entry in stored(journal)} == ids
    assert hit(journal, "forty")["files"] == ["docs/speed.md"]


def test_a_section_is_followed_into_another_file(sqlite_journal, shop):
    ingest(sqlite_journal)
    before = hit(sqlite_journal, "nightly")
    section = f"## Warming\n\n{before['content']}\n"
    edit(shop, CACHE, section, "").write({"docs/jobs.md": f"# Jobs\n\n{section}"}).commit()
    assert ingest(sqlite_journal) == (0, 1, 0)
    after = hit(sqlite_journal, "nightly")
    assert (after["id"], after["title"]) == (before["id"], "Jobs > Warming")


def test_what_is_removed_is_withdrawn_and_may_return(journal, shop):
    ingest(journal)
    before = hit(journal, "nightly")
    edit(shop, CACHE, before["content"], "").commit()
    assert ingest(journal) == (0, 0, 1)
    assert hits(journal, "nightly") == []
    shop.write({CACHE: None})
    assert ingest(journal) == (0, 0, 2)
    shop.git("reset", "-q", "--hard", "HEAD~")
    assert journal.ingest_docs(wait=False)["restored"] == 3
    assert hit(journal, "nightly")["id"] == before["id"]


def test_sections_that_are_alike_stay_apart(sqlite_journal, shop):
    release = "## {}\n\n### Fixed\n\nTypos.\n\n".format
    shop.write({"CHANGELOG.md": release("1.1 (2023-02-01)") + release("1.0 (2023-01-01)")}).commit()
    ingest(sqlite_journal)
    edit(shop, "CHANGELOG.md", "## 1.1", release("1.2 (2023-03-01)") + "## 1.1")
    assert ingest(sqlite_journal) == (1, 0, 0)
    days = sorted(one["timestamp"][:10] for one in hits(sqlite_journal, "typos"))
    assert days == ["2023-01-01", "2023-02-01", "2023-03-01"]


@pytest.mark.parametrize("permanent", [False, True])
def test_what_was_deleted_here_stays_deleted(journal, shop, permanent):
    ingest(journal)
    journal.delete(hit(journal, "nightly")["id"], permanent=permanent)
    for change in (["mv", CACHE, "cache.md"], ["rm", "-q", "cache.md"], ["reset", "--hard", "@~2"]):
        shop.git(*change)
        shop.git("commit", "-q", "--allow-empty", "-m", "Change")
        ingest(journal)
        assert hits(journal, "nightly") == []
    assert hit(journal, "ninety")["files"] == [CACHE]


def test_only_the_repositorys_own_tracked_prose_is_read(sqlite_journal, shop):
    own = ["AGENTS.md", "NEWS", "docs/en/tour.rst", "docs/go/tour.rst", "docs/api.adoc", "-x*.md"]
    own += ["docs/licensing.md", "docs/user.md", "docs/user-id.md", "src/cs/README.md"]
    others = [
        *("LICENSE.md", "LICENSE-MIT.md", "COPYING.rst", "docs/adr/template.md", "notes.txt"),
        *("vendor/x/README.md", "web/node_modules/x/README.md", "third_party/x/README.md"),
        *("README.zh-CN.md", "README_ja.md", "docs/fr/tour.rst", "docs/fr/extra.rst"),
        *("i18n/de/docusaurus-plugin-content-docs/current/cache.md", ".backstory/notes/a.md"),
        *("tests/fixtures/a.md", ".github/ISSUE_TEMPLATE/bug.md", "api/index.md"),
    ]
    if os.name == "nt":
        own.remove("-x*.md")
    files = {name: f"The words of {name}." for name in (*own, *others)}
    files["CLAUDE.md"] = files["AGENTS.md"]
    files["docs/cli.md"] = "<!-- Generated by a script. Do not edit. -->\n# Commands\n\nMany."
    shop.write(files | {".gitattributes": "api/** linguist-generated\n"}).commit()
    shop.write({"untracked.md": "Not yet."})
    ingest(sqlite_journal)
    assert {entry["files"][0] for entry in stored(sqlite_journal)} == {*own, "README.md", CACHE}
    shop.write({".gitattributes": "docs/api.adoc linguist-vendored\n"})
    assert ingest(sqlite_journal) == (0, 1, 0)
    assert hit(sqlite_journal, "index.md")["files"] == ["api/index.md"]
    assert hits(sqlite_journal, "api.adoc") == []


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_a_link_is_not_followed(sqlite_journal, shop, tmp_path):
    (tmp_path / "private.md").write_text("Outside words.")
    (shop.root / "link.md").symlink_to(tmp_path / "private.md")
    shop.commit()
    (shop.root / CACHE).unlink()
    (shop.root / CACHE).symlink_to(tmp_path / "private.md")
    ingest(sqlite_journal)
    assert {entry["files"][0] for entry in stored(sqlite_journal)} == {"README.md"}


def test_a_bad_file_is_named_once_and_keeps_what_it_had(sqlite_journal, shop):
    ingest(sqlite_journal)
    (shop.root / CACHE).write_bytes("café".encode("utf-16"))
    shop.write({"big.md": "word " * 500_000, "new.md": "Kept."}).commit()
    reply = sqlite_journal.ingest_docs(wait=False)
    causes = {problem["place"]: problem["error"] for problem in reply["errors"]}
    assert "over 2 MB" in causes["big.md"]
    assert "not UTF-8" in causes[CACHE]
    assert (reply["created"], reply["withdrawn"]) == (1, 0)
    assert ingest(sqlite_journal) == NOTHING


def test_secrets_are_redacted(sqlite_journal, shop):
    token = "ghp_" + "a1B2c3" * 6
    shop.write({"deploy.md": f"# Deploy\n\nPush with {token} from CI.\n"}).commit()
    ingest(sqlite_journal)
    found = hit(sqlite_journal, "deploy")
    assert token not in str(found)
    assert "stale" not in found


def test_an_excluded_project_is_read_only_once_it_is_included(sqlite_journal, shop):
    sqlite_journal.exclude_project(str(shop.root))
    assert "excluded" in sqlite_journal.ingest_docs(wait=False)["hint"]
    assert stored(sqlite_journal) == []
    sqlite_journal.include_project(str(shop.root))
    assert ingest(sqlite_journal) == (5, 0, 0)


def test_passes_with_no_time_each_get_further(sqlite_journal, shop):
    pages = {f"docs/{number}.md": f"Page {number}." for number in range(60)}
    shop.write(pages | {"docs/adr/1-x.md": record(1, "Use cents", "Accepted")}).commit()
    assert sqlite_journal.ingest_docs(wait=False, time_limit=0.0001)["more"]
    assert {"README.md", "docs/adr/1-x.md"} <= {one["files"][0] for one in stored(sqlite_journal)}
    more = [sqlite_journal.ingest_docs(wait=False, time_limit=0.0001)["more"] for _ in range(4)]
    assert (more[-1], len(stored(sqlite_journal))) == (False, 66)
    shop.git("mv", "docs", "manual")
    counts = [sqlite_journal.ingest_docs(wait=False, time_limit=0.0001) for _ in range(3)]
    assert [sum(one[name] for one in counts) for name in ("created", "updated")] == [0, 64]
    assert {one["withdrawn"] for one in counts} == {0}


def test_a_repository_with_no_commit_or_no_documents(sqlite_journal, shop, tmp_path):
    shop.git("init", "-q", str(tmp_path / "new"))
    assert "no documents" in sqlite_journal.ingest_docs(tmp_path / "new", wait=False)["hint"]
    (tmp_path / "new/README.md").write_text("A beginning.")
    shop.git("-C", str(tmp_path / "new"), "add", ".")
    assert ingest(sqlite_journal, tmp_path / "new") == (1, 0, 0)
    with pytest.raises(NotFound, match="not in a git repository"):
        sqlite_journal.ingest_docs(tmp_path)


def test_a_new_remote_or_an_exported_journal_adds_nothing(sqlite_journal, shop, tmp_path, cli):
    ingest(sqlite_journal)
    shop.git("remote", "set-url", "origin", "https://example.com/acme/store.git")
    assert "0 added." in cli("ingest", "docs", shop.root, "--no-wait").output
    other = Checkout(tmp_path / "depot")
    ingest(sqlite_journal, other.root)
    sqlite_journal.export(tmp_path / "all.jsonl")
    with type(sqlite_journal)(tmp_path / "second.db") as second:
        second.import_path(tmp_path / "all.jsonl", wait=False)
        assert ingest(second, other.root) == NOTHING


def test_what_was_forgotten_stays_out(journal, shop):
    ingest(journal)
    journal.forget(containing="nightly", confirm=True)
    edit(shop, CACHE, "ninety", "forty")
    assert ingest(journal) == (0, 1, 0)
    journal.forget(project=".", confirm=True)
    shop.git("mv", CACHE, "cache.md")
    assert ingest(journal) == NOTHING


def test_a_moved_project_is_not_read_twice(sqlite_journal, shop):
    ingest(sqlite_journal)
    sqlite_journal.move_project(".", "example.com/acme/depot")
    edit(shop, CACHE, "ninety", "forty")
    assert ingest(sqlite_journal) == (0, 1, 0)


def test_after_any_changes_the_journal_says_what_the_files_say(sqlite_journal, shop):
    chance = random.Random(7)
    words = [f"word{number}" for number in range(5)]
    files = {name: [] for name in ("README.md", CACHE, "a.md", "docs/b.md")}
    for _ in range(25):
        one, other = chance.sample(sorted(files), 2)
        section = f"# {chance.choice(words)}\n{' '.join(chance.sample(words, 2))}\n"
        files[one], files[other] = chance.choice(
            [
                ([section, *files[one]], [*files[other], section]),
                ([*files[one][1:], section], files[other]),
                (files[one][1:], files[other] + files[one][:1]),
                ([], files[one]),
            ]
        )
        # The comment keeps files that are alike from counting as copies.
        shop.write({name: "".join([f"<!-- {name} -->\n", *files[name]]) for name in files})
        shop.git("add", "-A")
        ingest(sqlite_journal)
        assert {
            (
                entry["files"][0],
                entry["metadata"]["line"],
                f"# {entry['title']}\n{entry['content']}\n",
            )
            for entry in stored(sqlite_journal)
        } == {(name, 2 + 2 * at, text) for name in files for at, text in enumerate(files[name])}
