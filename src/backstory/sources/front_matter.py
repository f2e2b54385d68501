"""The values between `---` lines at the top of a Markdown file, read as their author meant."""

import json
import re
import tomllib
from contextlib import suppress
from itertools import accumulate
from textwrap import dedent
from typing import TYPE_CHECKING, Any

from backstory import limits
from backstory.errors import InvalidInput
from backstory.limits import NESTING, too_deep
from backstory.sources.files import parse_json

if TYPE_CHECKING:
    from yaml import Node

_FENCE = re.compile(r"\s*^---[ \t]*\n", re.MULTILINE)
_CLOSING_FENCE = re.compile(r"^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.MULTILINE)
_TOML = re.compile(r"\s*\+\+\+\n(.*?)^\+\+\+$", re.MULTILINE | re.DOTALL)
_HEADER = re.compile(
    r"\n*(?:```\w*\n|<pre>\n)?((?: *[A-Z][\w-]*:.*\n|[ \t]+\S.*\n)++)(?:```\n|</pre>\n)?"
)
_JSON_START = re.compile(r'\s*\{\s*"')
# YAML 1.1 would also turn the tags `no`, `1.10` and `2026-03-14` into something else.
_TYPED_SCALAR = re.compile(r"true|false|null|0|-?[1-9][0-9]{0,17}")

# A key whose value is all on its line.
_PLAIN_LINE = re.compile(r"^(\w[\w -]*:[ \t]+)([^\s{|>&!].*)$(?!\n[ \t]+\S)", re.MULTILINE)
# YAML would refuse such text, or take its end for a comment.
_NEEDS_QUOTES = re.compile(r":(?:\s|$)|(?:^|\s)#\S|^[@`%]|^\*(?![\w-]+$)|^- ")
# Text that only opens as a list or a quotation does, such as `[WIP] Cache`.
_FALSE_START = re.compile(r"""(?:\[[^][]*\]|"[^"\\]*"|'[^']*') *[^\s#',\]]""")
_COMMENT = re.compile(r"(?:^|\s)#(?:\s|$)")
_WIKILINKS = re.compile(r"^(\w[\w -]*:[ \t]+|[ \t]*- +)(\[\[[^][\n]+\]\](?!\]).*)$", re.MULTILINE)


def find_front_matter(text: str) -> tuple[str, str]:
    """What stands between the fences, and the text after them."""
    opening = _FENCE.match(text)
    closing = opening and _CLOSING_FENCE.search(text, opening.end())
    if not opening or not closing:
        return "", text
    return text[opening.end() : closing.start()], text[closing.end() :]


def split_front_matter(text: str) -> tuple[dict[str, Any], str]:
    """The front matter's values and the text after it."""
    block, body = find_front_matter(text)
    if len(block) > limits.YAML_CHARACTERS and not _JSON_START.match(block):
        raise _too_large()
    values = parse_json(block) if _JSON_START.match(block) else _parse_yaml(_quoted(block))
    if not isinstance(values, dict) and block.strip():
        return {}, text  # the fences were horizontal rules
    return values or {}, body


def split_header(text: str) -> tuple[dict[str, Any], str]:
    """Values in the other forms that a document opens with, and the text after them.

    These are TOML between `+++` lines, and a proposal's `Name: value` lines, as a PEP has them.
    """
    if found := _TOML.match(text, 0, limits.YAML_CHARACTERS):
        with suppress(tomllib.TOMLDecodeError, RecursionError):
            return tomllib.loads(found[1]), text[found.end() :]
    if not (found := _HEADER.match(text, 0, limits.YAML_CHARACTERS)):
        return {}, text
    lines = re.sub(r"\n[ \t]+", " ", dedent(found[1])).splitlines()
    values = {
        name.lower(): value.strip() for name, _, value in (one.partition(":") for one in lines)
    }
    if not (values.get("title") and values.get("status")):
        return {}, text
    series, number = next(iter(values.items()))
    if number.isdecimal():
        values["title"] = f"{series.upper()} {number}: {values['title']}"
    return values, text[found.end() :]


def _quoted(block: str) -> str:
    """People and agents write `key: any text`, whatever YAML makes of the text."""

    def quote(line: re.Match[str]) -> str:
        return line[1] + json.dumps(line[2].rstrip(), ensure_ascii=False)

    def quote_if_needed(line: re.Match[str]) -> str:
        if line[2][0] in "[\"'":
            return quote(line) if _FALSE_START.match(line[2]) else line[0]
        before_comment = _COMMENT.split(line[2], maxsplit=1)[0]
        return quote(line) if _NEEDS_QUOTES.search(before_comment) else line[0]

    return _WIKILINKS.sub(quote, _PLAIN_LINE.sub(quote_if_needed, block))


def _parse_yaml(block: str) -> Any:
    import yaml

    # The scanner's time grows with the square of this depth, so it is judged beforehand.
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", block))
    if max(accumulate(steps), default=0) > NESTING:
        raise too_deep()
    try:
        node = yaml.compose(block, yaml.BaseLoader)
    except RecursionError:
        raise too_deep() from None
    except yaml.YAMLError as error:
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        mark = getattr(error, "problem_mark", None)
        where = f" on line {mark.line + 2}" if mark else ""
        raise InvalidInput(
            f"The front matter is not valid YAML ({cause}{where}).",
            "Correct it, or put the value in quotes.",
        ) from None
    return node and _Expansion().value(node, 0)


def _too_large() -> InvalidInput:
    return InvalidInput(
        f"The front matter, with its aliases expanded, is over {limits.YAML_CHARACTERS:,} "
        "characters.",
        "Shorten it.",
    )


class _Expansion:
    """Turns YAML nodes into JSON values, charging an alias its full size each time."""

    def __init__(self) -> None:
        self._left = limits.YAML_CHARACTERS

    def value(self, node: "Node", depth: int) -> Any:
        self._left -= 1 + len(node.value)
        if self._left < 0:
            raise _too_large()
        if depth > NESTING:
            raise too_deep()
        if isinstance(node.value, str):
            return node.value if getattr(node, "style", None) else _unquoted(node.value)
        if getattr(node, "id", None) == "sequence":
            return [self.value(item, depth + 1) for item in node.value]
        return {str(self.value(k, depth + 1)): self.value(v, depth + 1) for k, v in node.value}


def _unquoted(text: str) -> Any:
    if text in ("", "~"):
        return None
    return json.loads(text) if _TYPED_SCALAR.fullmatch(text) else text
