"""An entry in a line or two, with a search's matches marked."""

import re
from html import unescape
from typing import NamedTuple

from markupsafe import Markup, escape

from backstory.model import OUTPUT_TYPES, Reply
from backstory.text.excerpts import one_line
from backstory.text.words import runs_in, stem
from backstory.web.markdown import line_html

_HEADING_CHARACTERS = 110
_EXCERPT_CHARACTERS = 240
# A single # with text on the next line is as likely to be a comment.
_HEADING_SIGN = re.compile(r"\A(?:#{2,6} +|# ++(?=.*(?:\n\s*\n|\Z)))")
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s")
_BLOCK_SIGN = re.compile(r"^ *(?:```\w*$|#{2,6} )", re.MULTILINE)
_TAG = re.compile(r"(<[^>]*>)")


class Summary(NamedTuple):
    heading: Markup
    excerpt: Markup


def titled_body(entry: Reply) -> tuple[str | None, str]:
    """The title, or a first line that serves as one, and the text that remains."""
    content: str = entry["content"]
    if entry.get("title"):
        return entry["title"], content
    content, signs = _HEADING_SIGN.subn("", content.strip())
    first, _, rest = content.partition("\n")
    stands_alone = signs or not rest.partition("\n")[0].strip()
    is_prose = entry.get("contentType") not in OUTPUT_TYPES and not first.startswith(("```", "~~~"))
    if stands_alone and is_prose and len(first) <= _HEADING_CHARACTERS:
        return first.strip(), rest.strip("\r\n")
    return None, entry["content"]


def heading_of(entry: Reply) -> str:
    return _opening(entry)[0]


def summary_of(entry: Reply) -> Summary:
    heading, rest = _opening(entry)
    passage, terms = _read_snippet(entry) if entry.get("snippet") else ("", set())
    # A passage from the very start would only repeat the heading.
    if not passage.startswith("…"):
        passage = _cut(rest, _EXCERPT_CHARACTERS)[0]
    # The snippet covers one passage, and the heading may have the same words in other forms.
    stems = {stem(term.lower()) for term in terms}
    words = (run.group() for run in runs_in(f"{heading} {passage}")) if terms else ()
    terms |= {word for word in words if stem(word.lower()) in stems}
    is_markdown = entry.get("contentType") not in ("commit", *OUTPUT_TYPES)
    return Summary(*(_marked(text, terms, is_markdown) for text in (heading, passage)))


def _opening(entry: Reply) -> tuple[str, str]:
    title, body = titled_body(entry)
    if not title and entry.get("contentType") in OUTPUT_TYPES:
        call, _, body = body.strip().partition("\n")
        title, rest = _cut(call, _HEADING_CHARACTERS)
        return title, _one_line(f"{rest} {body}"[: 8 * _EXCERPT_CHARACTERS])
    body = _one_line(_BLOCK_SIGN.sub("", body[: 8 * _EXCERPT_CHARACTERS]))
    if title:
        return title, body
    if end := _SENTENCE_END.search(body, 0, _HEADING_CHARACTERS):
        return body[: end.start()], body[end.end() :]
    heading, rest = _cut(body, _HEADING_CHARACTERS)
    return heading or f"Entry {entry['id']}", rest and f"…{rest}"


def _cut(text: str, most: int) -> tuple[str, str]:
    if len(text) <= most:
        return text, ""
    end = max(text.rfind(" ", most // 2, most), 0) or most
    return f"{text[:end]}…", text[end:].lstrip()


def _read_snippet(hit: Reply) -> tuple[str, set[str]]:
    """A snippet's text and its marked terms. Only the entry tells its own `**` from a mark."""
    snippet: str = hit["snippet"]
    pieces = snippet.strip("…").split("**")
    whole = f"{one_line(hit['content'])} {one_line(hit.get('title', ''))}"
    found = re.search(r"(\*\*)?+".join(map(re.escape, pieces)), whole)
    if not found:
        return snippet.replace("**", ""), set()
    parts = pieces[:1]
    for own, piece in zip(found.groups(), pieces[1:], strict=True):
        if own:
            parts[-1] += own + piece
        else:
            parts.append(piece)
    text = "…" * snippet.startswith("…") + found.group() + "…" * snippet.endswith("…")
    return text, {part.strip("*") for part in parts[1::2]} - {""}


def _marked(text: str, terms: set[str], is_markdown: bool) -> Markup:
    if not is_markdown:
        return _with_marks(text, terms)
    return Markup().join(
        Markup(piece) if index % 2 else _with_marks(unescape(piece), terms)
        for index, piece in enumerate(_TAG.split(line_html(text, with_links=False)))
    )


def _with_marks(text: str, terms: set[str]) -> Markup:
    if not terms:
        return escape(text)
    either = "|".join(map(_whole, sorted(terms, key=len, reverse=True)))
    return Markup().join(
        Markup("<mark>{}</mark>").format(piece) if index % 2 else piece
        for index, piece in enumerate(re.split(f"({either})", text, flags=re.IGNORECASE))
    )


def _whole(term: str) -> str:
    """Not inside a longer word; scripts written without spaces have no such edges."""
    start, end = (edge.isascii() and edge.isalnum() for edge in (term[0], term[-1]))
    return "(?<![a-z0-9])" * start + re.escape(term) + "(?![a-z0-9])" * end


def _one_line(text: str) -> str:
    return " ".join(text.split())
