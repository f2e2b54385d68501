"""An entry's text as HTML. Markup in the text stays text, and nothing is fetched to show it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import pygments  # type: ignore[import-untyped]
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from pygments import formatters, lexers

from backstory.model import OUTPUT_TYPES

_LINKABLE = ("http://", "https://", "mailto:")
# Some lexers take far longer than their input's length would suggest.
_LONGEST_COLOURED = 4_000


def body_html(text: str, content_type: str = "note") -> Markup:
    """Commit messages and tool output are not Markdown: `__init__` must not come out bold."""
    if content_type in OUTPUT_TYPES:
        return Markup("<pre><code>{}</code></pre>").format(text)
    if content_type == "commit":
        return Markup('<p class="verbatim">{}</p>').format(text)
    tokens = _parser.parse(text)
    for token in tokens:
        _restrain(token)
    return Markup(_parser.renderer.render(tokens, _parser.options, {}))


def _restrain(token: Token) -> None:
    # The content security policy forbids the style attribute that aligns a table's cells.
    if style := token.attrs.pop("style", None):
        token.attrs["class"] = str(style).replace("text-align:", "align-")
    if token.type == "link_open":
        token.attrs["rel"] = "noreferrer"
        if not token.attrs["href"]:
            del token.attrs["href"]
    if token.type in ("heading_open", "heading_close"):
        token.tag = f"h{min(6, int(token.tag[1]) + 1)}"
    for child in token.children or ():
        _restrain(child)


def _image_as_link(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    image = tokens[index]
    address = image.attrs["src"]
    link = '<a href="{0}" rel="noreferrer">Image: {1}</a>' if address else "{1}"
    return str(Markup(link).format(address, image.content or address))


@cache
def _languages() -> frozenset[str]:
    # Asked for a name it lacks, Pygments would search every installed package for a plug-in.
    return frozenset(name for _, names, *_ in lexers.get_all_lexers(False) for name in names)


def _coloured(code: str, language: str, _: str) -> str:
    """Empty text leaves the block to be escaped as it is."""
    if language.lower() not in _languages() or len(code) > _LONGEST_COLOURED:
        return ""
    lexer = lexers.get_lexer_by_name(language, stripnl=False)
    formatter = formatters.HtmlFormatter(nowrap=True, classprefix="code-")
    return str(pygments.highlight(code, lexer, formatter))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_LINKABLE)


_parser = _Parser("js-default", {"html": False, "highlight": _coloured})
_parser.add_render_rule("image", _image_as_link)
