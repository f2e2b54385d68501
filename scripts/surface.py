"""Add what is new to tests/public_surface.txt, before a release: `python scripts/surface.py`.

A line names something that the user docs show, and then what it accepts. `1=content` is an
argument's position, and `!content` says that it is required.
"""

import inspect
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

import backstory
from backstory import errors
from backstory.arguments import signature_of
from backstory.cli import cli
from backstory.mcp.profile import AGENT_TOOLS
from backstory.mcp.prompts import PROMPTS
from backstory.mcp.resources import RESOURCES
from backstory.mcp.tool import named_sets
from backstory.mcp.tools import TOOLS
from backstory.parameters import PARAMETERS

RECORD = Path(__file__).parents[1] / "tests" / "public_surface.txt"

Surface = dict[str, set[str]]
Items = Iterator[tuple[str, Iterable[str]]]


def current() -> Surface:
    root = click.Context(cli, info_name="backstory")
    items = (*_python(), *_mcp(), *_commands(root))
    return {name: set(words) for name, words in items}


def recorded() -> Surface:
    lines = (line.partition(":") for line in RECORD.read_text("utf-8").splitlines())
    return {name: set(words.split()) for name, _, words in lines}


def breaks(before: Surface, now: Surface) -> list[str]:
    """What would stop a caller of `before` from working."""
    found = [f"{name} is gone" for name in before.keys() - now.keys()]
    for name in before.keys() & now.keys():
        lost, gained = before[name] - now[name], now[name] - before[name]
        found += [f"{name} lost {word}" for word in lost if not word.startswith("!")]
        found += [f"{name} now requires {word[1:]}" for word in gained if word.startswith("!")]
    return sorted(found)


def _python() -> Items:
    yield "python backstory", backstory.__all__
    kinds = [one for _, one in inspect.getmembers(errors, inspect.isclass) if hasattr(one, "code")]
    yield "python backstory.errors", [f"{kind.__name__}={kind.code}" for kind in kinds]
    for name, method in inspect.getmembers(backstory.Journal, inspect.isfunction):
        if name == "__init__" or not name.startswith("_"):
            _, *declared = inspect.signature(method).parameters.values()
            named = [one for one in declared if one.kind is not one.VAR_KEYWORD]
            words = _arguments(
                [one.name for one in named],
                [one.name for one in named if one.default is one.empty],
                [one.name for one in named if one.kind is one.POSITIONAL_OR_KEYWORD],
            )
            keywords = signature_of(method).names if hasattr(method, "signature") else ()
            yield f"python Journal.{name}", [*words, *keywords]


def _mcp() -> Items:
    for tool in TOOLS:
        yield f"tool {tool.name}", _arguments(tool.arguments, signature_of(tool.method).required)
    for tool in AGENT_TOOLS:
        required = signature_of(tool.method).required
        yield f"agent's tool {tool.name}", _arguments(tool.arguments, required)
    yield "tool filters", named_sets(TOOLS)
    for prompt in PROMPTS:
        yield f"prompt {prompt.name}", _arguments(prompt.optional, prompt.required)
    for resource in RESOURCES:
        yield f"resource {resource.path}", [resource.media_type]
    for name, parameter in PARAMETERS.items():
        if parameter.choices:
            yield f"values {name}", parameter.choices


def _commands(context: click.Context) -> Items:
    command = context.command
    options = [one for one in command.params if isinstance(one, click.Option)]
    arguments = [one for one in command.params if isinstance(one, click.Argument)]
    words = _arguments(
        [flag for one in (*options, *arguments) for flag in (*one.opts, *one.secondary_opts)],
        [one.opts[0] for one in command.params if one.required],
        [one.name for one in arguments],
    )
    yield f"command {context.command_path}", words
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(click.Context(command.get_command(context, name), context, name))


def _arguments(
    accepted: Iterable[str], required: Iterable[str], positional: Iterable[str] = ()
) -> list[str]:
    places = [f"{place}={name}" for place, name in enumerate(positional, 1)]
    return [*accepted, *required, *(f"!{name}" for name in required), *places]


if __name__ == "__main__":
    surface = current()
    if broken := breaks(recorded(), surface):
        raise SystemExit("\n".join(["What is released must keep working:", *broken]))
    text = "".join(f"{' '.join([f'{n}:', *sorted(surface[n])])}\n" for n in sorted(surface))
    RECORD.write_text(text, encoding="utf-8", newline="\n")
