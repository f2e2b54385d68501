"""An entry's text as HTML, with nothing lost, nothing run and nothing fetched.

People paste tracebacks, diffs and commands without a fence, and a CommonMark parser eats their
underscores, asterisks, backslashes and indentation. So Markdown is styled here but left as it was
typed. Only the markup of a closed fence, a regular table, a web link and plain bold is removed.
"""

import re
from collections.abc import Iterator
from functools import cache
from html import unescape
from itertools import groupby, takewhile
from typing import NamedTuple

import pygments  # type: ignore[import-untyped]
from markupsafe import Markup, escape
from pygments import formatters, lexers

from backstory.model import OUTPUT_TYPES, VERBATIM_TYPES, Reply
from backstory.text.excerpts import one_line
from backstory.text.words import runs_in, stem

# Some lexers take far longer than their input's length would suggest.
_LONGEST_HIGHLIGHTED = 4_000

_LINE_END = re.compile(r"\r\n?|\n")
# Compilers and reStructuredText underline with tildes, so only the usual three make a fence.
_FENCE = re.compile(r"\s*(`{3,})([^`]*)|(~~~)(\w*)")
_HEADING = re.compile(r"(#{1,6} )(.*)")
_ITEM = re.compile(r"(\s*(?:[-*+]|\d{1,9}[.)]) |\s*)(.*)")
_TABLE_RULE = re.compile(r"\|(?: *:?-+:? *\|)+")
_LOOKS_LIKE_CODE = re.compile(r"^(?:\s\s|\t|\$ |>>> |@@ |#!|\+\+\+ |Traceback )|(?:[{}]|\);)\s*$")
_ADDRESS = r"(?:https?://|mailto:)(?:[^\s()<>\"`]|\([^\s()<>\"`]*\))+"
_INLINE = re.compile(
    rf"""(?<!`)(?P<ticks>``?)(?P<code>[^`]+)(?P=ticks)(?!`)
    | (?<!\S)\*\*(?P<bold>(?=[\w`"“])[^*]+(?<![\s/]))\*\*(?![^\s.,:;!?])
    | (?<![^\s(])(?P<image>!)?\[(?P<label>[^\[\]]+)\]\((?P<address>{_ADDRESS})\)
    | (?<![^\s(<])(?P<bare>{_ADDRESS}(?<![.,:;!?'*]))""",
    re.VERBOSE,
)
_MARKER = Markup('<span class="sign">{}</span>')
_LINK = Markup('<a href="{}" rel="noreferrer">{}</a>')
_HEADING_CHARACTERS = 110
_EXCERPT_CHARACTERS = 240
# A single # with text on the next line is as likely to be a comment.
_HEADING_MARKER = re.compile(r"\A(?:#{2,6} +|# ++(?=.*(?:\n\s*\n|\Z)))")
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s")
_BLOCK_MARKER = re.compile(r"^ *(?:```\w*$|#{2,6} )", re.MULTILINE)
_TAG = re.compile(r"(<[^>]*>)")


def body_html(text: str, content_type: str = "note", is_plain: bool = False) -> Markup:
    """Commit messages and tool output are not Markdown at all."""
    if is_plain or content_type in OUTPUT_TYPES:
        return _preformatted(text)
    if content_type in VERBATIM_TYPES:
        return Markup('<p class="verbatim">{}</p>').format(text)
    return Markup("\n").join(_blocks(_LINE_END.split(text)))


def line_html(text: str, *, with_links: bool = True) -> Markup:
    """One line's code, bold and links. Inside another link, a link is only its label."""
    pieces, position = [], 0
    for found in _INLINE.finditer(text):
        pieces += [text[position : found.start()], _span(found, with_links)]
        position = found.end()
    return Markup().join([*pieces, text[position:]])


def _span(found: re.Match[str], with_links: bool) -> Markup:
    if ticks := found["ticks"]:
        # They stay, since a shell, Go and JavaScript all have backticks of their own.
        return Markup("{0}<code>{1}</code>{0}").format(_MARKER.format(ticks), found["code"])
    if found["bold"]:
        return Markup("<strong>{}</strong>").format(line_html(found["bold"], with_links=with_links))
    label = escape(found["bare"]) if found["bare"] else line_html(found["label"], with_links=False)
    label = "Image: " + label if found["image"] else label
    return _LINK.format(found["bare"] or found["address"], label) if with_links else label


def _blocks(lines: list[str]) -> Iterator[Markup]:
    remaining, prose = iter(lines), list[str]()
    for line in remaining:
        if fence := _FENCE.fullmatch(line):
            yield from _paragraphs(prose)
            yield _fenced(fence, remaining)
            prose = []
        else:
            prose.append(line)
    yield from _paragraphs(prose)


def _fenced(fence: re.Match[str], remaining: Iterator[str]) -> Markup:
    marker, about, code = fence[1] or fence[3], (fence[2] or fence[4] or "").strip(), list[str]()
    for line in remaining:
        if line.strip() == marker:
            caption = Markup('<span class="language">{}</span>').format(about) if about else ""
            return caption + _preformatted(_highlighted("\n".join(code), about.lower()))
        code.append(line)
    return _preformatted("\n".join([fence[0], *code]))


def _paragraphs(lines: list[str]) -> Iterator[Markup]:
    for is_blank, run in groupby(lines, lambda line: not line.strip()):
        if not is_blank:
            yield from _paragraph(list(run))
        elif extra := len(list(run)) - 1:
            yield Markup("<br>") * extra


def _paragraph(lines: list[str]) -> Iterator[Markup]:
    """Its heading, lead, list and table, which often follow one another with no blank line."""
    if _is_code(lines):
        yield Markup('<p class="typed">{}</p>').format("\n".join(lines))
        return
    for is_table, run in groupby(lines, lambda line: line.startswith("|")):
        rows = list(run)
        if is_table:
            yield _table(rows)
            continue
        if heading := _HEADING.fullmatch(rows[0]):
            level, marker = min(6, len(heading[1])), _MARKER.format(heading[1])
            yield Markup("<h{0}>{1}{2}</h{0}>").format(level, marker, line_html(heading[2]))
            del rows[0]
        if lead := _before_list(rows):
            yield Markup("<p>{}</p>").format(Markup("\n").join(map(line_html, lead)))
        if items := rows[len(lead) :]:
            yield Markup("<ul>{}</ul>").format(Markup("\n").join(map(_item, items)))


def _is_code(lines: list[str]) -> bool:
    """Only chooses the typeface, so a wrong guess loses nothing."""
    return any(map(_LOOKS_LIKE_CODE.search, _before_list(lines)))


def _before_list(lines: list[str]) -> list[str]:
    return list(takewhile(lambda line: not _marker_and_text(line)[0].strip(), lines))


def _marker_and_text(line: str) -> tuple[str, ...]:
    """The marker is a line's indentation, and its bullet or number if it has one."""
    found = _ITEM.fullmatch(line)
    return found.groups() if found else ("", line)


def _item(line: str) -> Markup:
    marker, text = _marker_and_text(line)
    return Markup("<li>{}<span>{}</span></li>").format(_MARKER.format(marker), line_html(text))


def _table(lines: list[str]) -> Markup:
    """Shown as typed unless every row has the same number of cells."""
    rows = [line.rstrip().split("|") for line in lines]
    is_even = all(len(row) == len(rows[0]) and not row[-1] for row in rows)
    if not (is_even and len(rows) > 1 and _TABLE_RULE.fullmatch(lines[1].rstrip())):
        return Markup('<p class="typed">{}</p>').format("\n".join(lines))

    def row_html(tag: str, row: list[str]) -> Markup:
        cell = Markup("<{0}>{1}</{0}>")
        cells = (cell.format(tag, line_html(text.strip())) for text in row[1:-1])
        return Markup("<tr>{}</tr>").format(Markup(" ").join(cells))

    body = Markup("\n").join(row_html("td", row) for row in rows[2:])
    table = Markup("<table><thead>{}</thead>\n<tbody>{}</tbody></table>")
    return table.format(row_html("th", rows[0]), body)


def _preformatted(text: str) -> Markup:
    return Markup("<pre><code>{}</code></pre>").format(text)


@cache
def _languages() -> frozenset[str]:
    # Asked for a name it lacks, Pygments would search every installed package for a plug-in.
    return frozenset(name for _, names, *_ in lexers.get_all_lexers(False) for name in names)


def _highlighted(code: str, language: str) -> str:
    if language not in _languages() or len(code) > _LONGEST_HIGHLIGHTED:
        return code
    tokens = list(lexers.get_lexer_by_name(language, stripnl=False).get_tokens(f"{code}\n"))
    # A few lexers leave out what they do not understand.
    if "".join(text for _, text in tokens) != f"{code}\n":
        return code
    formatter = formatters.HtmlFormatter(nowrap=True, classprefix="code-")
    return Markup(pygments.format(tokens, formatter).removesuffix("\n"))


class Summary(NamedTuple):
    heading: Markup
    excerpt: Markup


def titled_body(entry: Reply) -> tuple[str | None, str]:
    """The title, or a first line that serves as one, and the text that remains."""
    content: str = entry["content"]
    if entry.get("title"):
        return entry["title"], content
    content, markers = _HEADING_MARKER.subn("", content.strip())
    first, _, rest = content.partition("\n")
    stands_alone = markers or not rest.partition("\n")[0].strip()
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
    is_markdown = entry.get("contentType") not in VERBATIM_TYPES
    return Summary(*(_marked(text, terms, is_markdown) for text in (heading, passage)))


def _opening(entry: Reply) -> tuple[str, str]:
    title, body = titled_body(entry)
    if not title and entry.get("contentType") in OUTPUT_TYPES:
        call, _, body = body.strip().partition("\n")
        title, rest = _cut(call, _HEADING_CHARACTERS)
        return title, _one_line(f"{rest} {body}"[: 8 * _EXCERPT_CHARACTERS])
    body = _one_line(_BLOCK_MARKER.sub("", body[: 8 * _EXCERPT_CHARACTERS]))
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
    """A snippet's text and its marked terms. A `**` that the entry itself has is no mark."""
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
    either = "|".join(map(_whole_word, sorted(terms, key=len, reverse=True)))
    return Markup().join(
        Markup("<mark>{}</mark>").format(piece) if index % 2 else piece
        for index, piece in enumerate(re.split(f"({either})", text, flags=re.IGNORECASE))
    )


def _whole_word(term: str) -> str:
    """A pattern for the term as a whole word, in scripts that put spaces between words."""
    start, end = (edge.isascii() and edge.isalnum() for edge in (term[0], term[-1]))
    return "(?<![a-z0-9])" * start + re.escape(term) + "(?![a-z0-9])" * end


def _one_line(text: str) -> str:
    return " ".join(text.split())
