import pytest
from support.journals import add, fill, ids, texts


@pytest.mark.parametrize("how", ["by hand", "staged", "committed twice"])
def test_the_file_filter_follows_renames(journal, shop, how):
    note = add(journal, "Connections are capped in src/db/pool.py.")
    add(journal, "The Makefile builds src/retry.js.")
    if how == "committed twice":
        shop.git("mv", "src/db/pool.py", "src/interim.py")
        shop.commit()
        shop.git("mv", "src/interim.py", "src/lending.py")
        shop.commit()
    elif how == "staged":
        shop.git("mv", "src/db/pool.py", "src/lending.py")
    else:
        (shop.root / "src/db/pool.py").rename(shop.root / "src/lending.py")
    assert ids(journal.search(file="src/lending.py")) == [note]
    assert ids(journal.search("capped", file="src/lending.py", mode="fts")) == [note]


def test_a_bare_name_and_a_folder_are_followed_too(notes, shop):
    note = add(notes, "Connections are capped in src/db/pool.py.")
    shop.git("mv", "src/db", "src/storage")
    shop.commit()
    assert ids(notes.search(file="src/storage")) == [note]
    shop.git("mv", "src/storage/pool.py", "src/storage/lending.py")
    assert ids(notes.search(file="lending.py")) == [note]


def test_a_new_file_at_the_old_path_is_another_file(notes, shop):
    fill(notes, [{"content": "Old src/db/pool.py", "timestamp": "2025-02-01"}], wait=False)
    shop.git("mv", "src/db/pool.py", "src/lending.py")
    shop.commit(date="2025-03-01T12:00:00Z")
    shop.write({"src/db/pool.py": "swimmers = 3\n"}).commit()
    add(notes, "New src/db/pool.py")
    assert texts(notes.search(file="src/lending.py")) == ["Old src/db/pool.py"]


def test_a_pull_request_is_found_by_the_subject_that_merged_it(journal):
    wanted = [
        "Cap it (#88)",
        "Größe (#88) \n\nSee (#88)\nand (#9)",
        "Merge pull request #88 from a/b",
    ]
    others = ["Cap it (#880)", 'Revert "Cap it (#88)" (#90)', "Cap it\n\nAs in (#88)", "Fix #88"]
    fill(journal, [{"content": c, "content_type": "commit"} for c in wanted + others], wait=False)
    add(journal, "A note (#88)")
    add(journal, "Reviewed", pr_number=88)
    assert sorted(texts(journal.search(pr_number=88))) == sorted([*wanted, "Reviewed"])
    assert texts(journal.search("cap", pr_number=88, mode="fts")) == wanted[:1]
