"""Write docs/tools.md and docs/commands.md from the code: `python scripts/reference.py`."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from backstory.arguments import signature_of
from backstory.cli import cli
from backstory.mcp.profile import AGENT_TOOLS, EVERY_TOOL
from backstory.mcp.prompts import FOR_AGENTS, PROMPTS
from backstory.mcp.resources import RESOURCES
from backstory.mcp.tool import Tool, named_sets
from backstory.mcp.tools import TOOLS
from backstory.parameters import PARAMETERS

DOCS = Path(__file__).parents[1] / "docs"
_NOTICE = "<!-- Written by scripts/reference.py. Change the code, then run that. -->"


def pages() -> dict[str, str]:
    made = {"tools.md": _tools_page(), "commands.md": _commands_page()}
    return {name: "\n\n".join([_NOTICE, *blocks]) + "\n" for name, blocks in made.items()}


def _tools_page() -> Iterator[str]:
    yield "# MCP tools, resources and prompts"
    yield (
        "A reply comes both as `structuredContent` and as JSON text. A failure sets `isError`, and "
        "has `success: false`, `error`, `code` and `suggestion`."
    )
    yield "## Choosing tools"
    yield (
        "`backstory serve --tool-filter starter,+link_entries,-test_simple` applies its rules in "
        "order. A rule is a preset, a group or a tool. If the first rule removes, the rest start "
        "from all tools. `readonly` also opens the journal read-only, whatever else is named."
    )
    sets = named_sets(TOOLS)
    yield _table(
        ["Preset or group", "Tools"],
        (
            [f"`{name}`", "All" if name == "full" else _codes(sorted(tools))]
            for name, tools in sets.items()
            if tools != {name}
        ),
    )
    yield "## Tools"
    yield (
        'Each argument is described once, under [Arguments](#arguments). Those after "Also" are '
        "accepted, but left out of `tools/list` to save tokens."
    )
    for tool in TOOLS:
        yield from _tool(tool)
    yield "## The agent profile"
    yield (
        f"`backstory serve --profile agent` offers {_codes(tool.name for tool in AGENT_TOOLS)}; "
        "`--tool-filter +link_entries` adds to them. Replies leave out empty fields and "
        "bookkeeping. A search without `limit` or `full` takes at most 4,000 characters, and any "
        "reply 40,000; pass a reply's `nextOffset` as `offset` for the rest. The profile adds:"
    )
    for tool in EVERY_TOOL[len(TOOLS) :]:
        yield from _tool(tool)
    yield "## Arguments"
    used = [
        PARAMETERS[name] for name in sorted({n for t in (*TOOLS, *EVERY_TOOL) for n in t.arguments})
    ]
    yield _table(
        ["Argument", "Meaning", "Allowed"],
        ([f"`{one.name}`", one.help, one.allowed] for one in used),
    )
    yield "## Resources"
    yield _table(["Address", "Holds"], ([f"`{one.uri}`", one.description] for one in RESOURCES))
    yield "## Prompts"
    yield f"The agent profile offers only {_codes(FOR_AGENTS)}."
    yield _table(
        ["Prompt", "Does", "Required", "Optional"],
        (
            [f"`{one.name}`", one.description, _codes(one.required), _codes(one.optional)]
            for one in PROMPTS
        ),
    )


def _tool(tool: Tool) -> Iterator[str]:
    signature = signature_of(tool.method)
    optional = [name for name in tool.arguments if name not in signature.required]

    def with_default(name: str) -> str:
        default = signature.defaults.get(name, "")
        shown = str(default).lower() if isinstance(default, bool) else default
        return f"{name}={shown}" if shown != "" else name

    facts = {
        "Required": _codes(signature.required),
        "Optional": _codes(with_default(name) for name in optional if name not in tool.unlisted),
        "Also": _codes(with_default(name) for name in optional if name in tool.unlisted),
        "Must be under the allowed roots": _codes(tool.paths),
        "Access": "admin" if tool.admin else "write" if tool.writes else "read",
    }
    yield f"### {tool.name}"
    yield _text(tool.description)
    yield "\n".join(f"- {label}: {value}" for label, value in facts.items() if value)


def _commands_page() -> Iterator[str]:
    root = click.Context(cli, info_name="backstory")
    yield "# Commands"
    yield (
        "The exit status is 0 on success, 1 on failure and 2 on misuse. These options go before "
        "or after any command:"
    )
    yield from _options(root)
    yield from _subcommands(root)


def _subcommands(parent: click.Context) -> Iterator[str]:
    group = parent.command
    for name in group.list_commands(parent) if isinstance(group, click.Group) else ():
        command = group.get_command(parent, name)
        if command is None or command.hidden:
            continue
        context = click.Context(command, parent, info_name=name)
        yield f"## {context.command_path.removeprefix('backstory ')}"
        yield f"    {' '.join([context.command_path, *command.collect_usage_pieces(context)])}"
        yield _text(inspect.cleandoc(command.help or "").replace("\b\n", ""))
        yield from _options(context)
        yield from _subcommands(context)


def _options(context: click.Context) -> Iterator[str]:
    options = [one for one in context.command.params if isinstance(one, click.Option)]
    records = filter(None, (option.get_help_record(context) for option in options))
    if rows := [[f"`{flags}`", " ".join(meaning.split())] for flags, meaning in records]:
        yield _table(["Option", "Meaning"], rows)


def _table(heading: list[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _codes(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _text(prose: str) -> str:
    return prose.replace("<", "\\<")


if __name__ == "__main__":
    for page, text in pages().items():
        (DOCS / page).write_text(text, encoding="utf-8", newline="\n")
