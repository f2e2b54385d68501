"""The generated reference is current."""

import re

from support.project import ROOT, script

from backstory.cli import cli
from backstory.mcp.profile import AGENT_TOOLS
from backstory.mcp.tools import TOOLS


def headings(page, level):
    return set(re.findall(rf"^{level} (.+)$", (ROOT / "docs" / page).read_text("utf-8"), re.M))


def test_the_reference_says_what_the_code_does():
    for name, text in script("reference").pages().items():
        written = (ROOT / "docs" / name).read_text("utf-8")
        assert written == text, f"docs/{name} is out of date: run python scripts/reference.py"


def test_every_tool_and_command_has_a_section():
    assert headings("tools.md", "###") == {tool.name for tool in (*TOOLS, *AGENT_TOOLS)}
    assert headings("commands.md", "##") >= set(cli.list_commands(None))
