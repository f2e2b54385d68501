"""What an agent has read before Backstory says a word."""

import os

import pytest

from backstory.agents.instructions import loaded_anyway


def test_each_agent_has_its_own_files(shop):
    names = ("AGENTS.md", "GEMINI.md", "web/AGENTS.md", "api/AGENTS.md", ".claude/rules/a/b.md")
    shop.write({name: f"See {name}." for name in names})
    shop.write({".claude/rules/web.md": "---\npaths: web/**\n---\nOnly there."})
    assert loaded_anyway("codex", shop.root / "web") == {"AGENTS.md", "web/AGENTS.md"}
    assert loaded_anyway("gemini", shop.root) == {"GEMINI.md"}
    assert loaded_anyway("claude-code", shop.root) == {"AGENTS.md", ".claude/rules/a/b.md"}
    shop.write({"CLAUDE.md": "Be brief."})
    assert loaded_anyway("claude-code", shop.root) == {"CLAUDE.md", ".claude/rules/a/b.md"}
    assert loaded_anyway(None, shop.root) == {"AGENTS.md", "CLAUDE.md", "GEMINI.md"}


def test_imports_and_copies_count(shop):
    text = "@docs/style.md, not `@README.md`, @../outside.md or me@example.com."
    shop.write({"CLAUDE.md": text, "AGENTS.md": text, "docs/style.md": "@cache.md @../CLAUDE.md"})
    shop.write({"../outside.md": "Words."})
    expected = {"CLAUDE.md", "AGENTS.md", "docs/style.md", "docs/cache.md"}
    assert loaded_anyway("claude-code", shop.root) == expected


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_a_links_target_counts(shop):
    (shop.root / "CLAUDE.md").symlink_to("README.md")
    assert loaded_anyway("claude-code", shop.root) == {"CLAUDE.md", "README.md"}
