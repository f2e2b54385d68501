"""The file hook where a workspace is more than one repository."""

import pytest
from support.checkouts import Checkout
from support.journals import add


@pytest.mark.parametrize("workspace", ["second root", "above", "elsewhere"])
def test_a_file_in_the_workspace_is_answered_by_its_project(workspace, notes, shop, hook, tmp_path):
    decision = "The pool has one connection, since the plan allows no more."
    add(notes, decision, entry_type="project_decision", files=["src/pool.py"])
    till = str(Checkout(tmp_path / "till", {"src/pool.py": "size = 2\n"}).root)
    where = {
        "second root": {"cwd": "", "workspace_roots": [till, str(shop.root)]},
        "above": {"cwd": str(tmp_path)},
        "elsewhere": {"cwd": till},
    }[workspace]

    def read(root):
        file = {"file_path": f"{root}/src/pool.py"}
        return hook("PostToolUse", tool_name="Read", tool_input=file, **where)

    assert decision not in read(till)
    assert (decision in read(shop.root)) is (workspace != "elsewhere")
