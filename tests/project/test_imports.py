"""Imports point down the layers, name only declared packages, and stay lazy where they are slow."""

import ast
import json
import os
import re
import subprocess
import sys
import time
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from support.project import ROOT

from backstory.hooks.command import DEADLINE_VARIABLE

PACKAGE = ROOT / "src" / "backstory"
# A part may import itself, and the parts of later rows.
LAYERS = (
    "__main__",
    "cli",
    "mcp web",
    "hooks install",
    "journal",
    "reports",
    "upkeep",
    "notes",
    "sync",
    "transfer",
    "briefing",
    "why",
    "ingest",
    "search",
    "conversations",
    "status",
    "context",
    "team",
    "entries",
    "projects",
    "embedding",
    "agents",
    "sources",
    "checkout",
    "opening",
    "store",
    "text",
    "arguments",
    "parameters replies listener hook_files",
    "limits",
    "model errors settings background pace replacing __version__",
)
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row.split()}

DATABASES = {"apsw", "psycopg", "sqlite3"}
SERVERS = {"mcp", "mcp_types", "pydantic", "starlette", "uvicorn", "jinja2"}
NEVER_AT_START = SERVERS | {"psycopg", "yaml", "rich", "huggingface_hub", "tomlkit"}
MODEL = {"onnxruntime", "tokenizers"}


@pytest.fixture(scope="module")
def imports():
    """Each file's part, its path, and a dotted name that it imports, however lazily."""
    found = []
    for file in PACKAGE.rglob("*.py"):
        path = file.relative_to(PACKAGE)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                part = path.parts[0].removesuffix(".py")
                found += [(part, str(path), (start + one.name).split(".")) for one in node.names]
    return found


def test_imports_point_down(imports):
    upward = [
        f"{path} imports {'.'.join(name)}"
        for part, path, name in imports
        if name[0] == "backstory" and part not in ("__init__", name[1])
        if DEPTH[name[1]] <= DEPTH[part]
    ]
    assert upward == []


def test_no_folders_import_each_other_in_a_circle(imports):
    """At any depth: a subfolder and its parent's own files count as two folders."""
    uses = {}
    for _, path, name in imports:
        if name[0] == "backstory":
            importer, imported = _folder_of(Path(path).parts), _folder_of(name[1:])
            if importer != imported and path != "__init__.py":
                uses.setdefault(importer, set()).add(imported)
    assert "store" in uses["store/sqlite"]
    TopologicalSorter(uses).prepare()  # Raises CycleError, which names the circle.


@pytest.mark.parametrize("folder", ["store", "embedding"])
def test_no_files_import_each_other_in_a_circle(imports, folder):
    uses = {}
    for part, path, name in imports:
        if part == folder and name[:2] == ["backstory", folder]:
            names = ("/".join(name[1:end]) for end in range(len(name), 1, -1))
            files = (one + ending for one in names for ending in (".py", "/__init__.py"))
            imported = next(file for file in files if (PACKAGE / file).is_file())
            uses.setdefault(Path(path).as_posix(), set()).add(imported)
    assert len(uses) > 3
    TopologicalSorter(uses).prepare()


def _folder_of(parts):
    """A loose module stands for itself."""
    depth = max(n for n in range(len(parts) + 1) if PACKAGE.joinpath(*parts[:n]).is_dir())
    return "/".join(parts[:depth]) or parts[0].removesuffix(".py")


def test_only_the_store_talks_to_databases(imports):
    assert {part for part, _, name in imports if name[0] in DATABASES} == {"store"}


def test_nothing_outside_the_store_imports_one_databases_code(imports):
    particular = (["backstory", "store", "sqlite"], ["backstory", "store", "postgres"])
    outside = [
        path
        for part, path, name in imports
        if name[:3] in particular and part not in ("store", "opening")
    ]
    assert outside == []


@pytest.mark.parametrize("part", ["cli", "mcp", "web", "hooks", "install"])
def test_front_ends_use_no_private_member_of_another_object(part):
    """What they need of a journal beyond its public methods has a name in `journal/host.py`."""
    private = [
        f"{file.relative_to(PACKAGE)}:{node.lineno} uses {node.attr}"
        for file in (PACKAGE / part).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr)
        if ast.unparse(node.value) not in ("self", "cls", "os")
        if node.attr not in ("_replace", "_asdict", "_fields")
    ]
    assert private == []


def test_every_imported_package_is_declared(imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    required = [*project["dependencies"], *project["optional-dependencies"]["postgres"]]
    declared = {"backstory", *map(_package_of, required)}
    providers = packages_distributions()
    undeclared = {
        module
        for module in {name[0] for _, _, name in imports} - sys.stdlib_module_names
        if declared.isdisjoint(map(_package_of, providers.get(module, [module])))
    }
    assert undeclared == set()


def _package_of(requirement):
    return re.sub(r"[_.]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


@pytest.mark.parametrize(
    ("arguments", "says", "unwanted"),
    [
        (["--version"], "backstory", NEVER_AT_START | MODEL | {"numpy", "apsw"}),
        (["--help"], "search", NEVER_AT_START | MODEL | {"numpy", "apsw"}),
        (["recent"], "cents", NEVER_AT_START | MODEL),
        (["search", "integer cents", "--mode", "fts"], "cents", NEVER_AT_START | MODEL),
        (["search", "how is money stored"], "cents", NEVER_AT_START),
        (["hook", "SessionStart"], "cents", NEVER_AT_START),
        (["hook", "UserPromptSubmit"], "cents", NEVER_AT_START),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_commands_and_hooks_skip_slow_imports(sqlite_journal, path, arguments, says, unwanted):
    decision = "We store money as integer cents, because floats lose pennies."
    sqlite_journal.add(decision, entry_type="project_decision")
    # A hook's worker ends its own process group, so it needs one.
    worker = {DEADLINE_VARIABLE: str(time.time() + 120)} if "hook" in arguments else {}
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "backstory", "--db", path, *arguments],
        input=json.dumps({"prompt": "why do we store money as integer cents?"}),
        env=os.environ | worker,
        start_new_session=True,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    loaded = set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))
    assert says in result.stdout
    assert "click" in loaded
    assert "hook" in arguments or "text.secrets" not in result.stderr
    assert loaded & unwanted == set()
