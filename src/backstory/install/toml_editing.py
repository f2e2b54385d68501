"""Changing one member of a TOML file, leaving its layout and comments as they are."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tomlkit


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set a member, making the tables that lead to it if need be."""
    if isinstance(value, dict):
        # tomlkit misplaces a new table beside dotted keys. At the end, one is wrong only if its
        # parent is an inline table.
        appended = "\n".join(filter(None, [text, tomlkit.dumps(_nested(path, value))]))
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(appended)
            return appended
    document = tomlkit.parse(text)
    _table_at(document, path[:-1])[path[-1]] = value
    return tomlkit.dumps(document)


def drop(text: str, path: Sequence[str]) -> str:
    """Remove a member that is there."""
    document = tomlkit.parse(text)
    del _table_at(document, path[:-1])[path[-1]]
    left = tomlkit.dumps(document)
    # The blank line that set the table apart would pile up with each install.
    return left[:-1] if left.endswith("\n\n") and not text.endswith("\n\n") else left


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _table_at(table: Any, path: Sequence[str]) -> Any:
    return _table_at(table[path[0]], path[1:]) if path else table
