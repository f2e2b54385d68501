"""An entry's text as HTML, with nothing lost, nothing run and nothing fetched.

People paste tracebacks, diffs and commands without a fence, and a CommonMark parser eats their
underscores, asterisks, backslashes and indentation. So Markdown is styled here but left as it was
typed. Only the markup of a closed fence, a regular table, a web link and plain bold is removed.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from html import unescape
from itertools import groupby, islice, takewhile
from typing import NamedTuple

import pygments  # type: ignore[import-untyped]
from markupsafe import Markup, escape
from pygments import formatters, lexers

from backstory.model import OUTPUT_TYPES, VERBATIM_TYPES, Reply
from backstory.text.excerpts import one_line
from backstory.text.words import runs_in, stem

# Some lexers take far longer than their input's length would suggest.
_LONGEST_HIGHLIGHTED = 4_000
_LONGEST_STATEMENT = 500

_LINE_END = re.compile(r"\r\n?|\n")
# Compilers and reStructuredText underline with tildes, so only the usual three make a fence.
_FENCE = re.compile(r"\s*(`{3,})([^`]*)|(~~~)(\w*)")
_MARKDOWN = ("markdown", "md", "mdx")
_HEADING = re.compile(r"(#{1,6} )(.*)")
_ITEM = re.compile(r"(\s*(?:[-*+]|\d{1,9}[.)]) |\s*)(.*)")
_TABLE_RULE = re.compile(r"\|(?: *:?-+:? *\|)+")
_LOOKS_LIKE_CODE = re.compile(r"^(?:\s\s|\t|\$ |>>> |@@ |#!|\+\+\+ |Traceback )|(?:[{}]|\);)\s*$")
_ADDRESS = r"(?:https?://|mailto:)(?:[^\s()<>\"`]|\([^\s()<>\"`]*\))+"
# A line of a program. Between two of them, asterisks and brackets are the program's too.
_STATEMENT = re.compile(
    r"""^\s*(?: [A-Za-z_][\w.]*(?:\[[^\]]*\])?(?:,\ \w+)*(?::\ [\w.\[\]]+)?\ (?:[-+*/|:]|\*\*)?=\ \S
              | (?:async\ )?def\ \w+\( | class\ \w+[(:] | (?:from\ [\w.]+\ )?import\ [\w., ]+$
              | [A-Za-z_][\w.]*\(.*[,()]$ | (?:if|elif|for|while|with)\ .*:$ | return\b
              | [rfb]*(?:\"\"\"|\'\'\'))""",
    re.VERBOSE,
)
_INLINE_FORMS = rf"""(?<!`)(?P<ticks>``?)(?P<code>[^`]+)(?P=ticks)(?!`)
    | (?<!\S)\*\*(?P<bold>(?=[\w`"“])[^*]+(?<![\s/]))\*\*(?![^\s.,:;!?])
    | (?<![^\s(])(?P<image>!)?\[(?P<label>[^\[\]]+)\]\((?:(?P<address>{_ADDRESS})|(?P<path>%s))\)
    | (?<![^\s(<])(?P<bare>{_ADDRESS}(?<![.,:;!?'*]))"""
_INLINE = re.compile(_INLINE_FORMS % "(?!)", re.VERBOSE)
# Only a document has a place from which a relative link can start.
_IN_DOCUMENT = re.compile(_INLINE_FORMS % r"[^\s():]+", re.VERBOSE)
_MARKER = Markup('<span class="sign">{}</span>')
_LINK = Markup('<a href="{}" rel="noreferrer">{}</a>')
_HEADING_CHARACTERS = 110
_EXCERPT_CHARACTERS = 240
# A single # with text on the next line is as likely to be a comment.
_HEADING_MARKER = re.compile(r"\A(?:#{2,6} +|# ++(?=.*(?:\n\s*\n|\Z)))")
_SENTENCE_END = re.compile(r"(?<=\w\w[.!?])\s")
_BLOCK_MARKER = re.compile(r"^ *(?:```\w*$|#{2,6} )", re.MULTILINE)
_TAG = re.compile(r"(<[^>]*>)")


Resolver = Callable[[str], str]
"""Gives the address on this site for a document's relative link."""
_Inline = Callable[[str], Markup]


def body_html(
    text: str, content_type: str = "note", is_plain: bool = False, link_to: Resolver | None = None
) -> Markup:
    """Commit messages and tool output are not Markdown at all."""
    if is_plain or content_type in OUTPUT_TYPES:
        return _preformatted(text)
    if content_type in VERBATIM_TYPES:
        return Markup('<p class="verbatim">{}</p>').format(text)
    return Markup("\n").join(_blocks(_LINE_END.split(text), partial(line_html, link_to=link_to)))


def line_html(text: str, *, with_links: bool = True, link_to: Resolver | None = None) -> Markup:
    """One line's code, bold and links. Inside another link, a link is only its label."""
    pieces, position = [], 0
    for found in (_IN_DOCUMENT if link_to else _INLINE).finditer(text):
        pieces += [text[position : found.start()], _span(found, with_links, link_to)]
        position = found.end()
    return Markup().join([*pieces, text[position:]])


def _span(found: re.Match[str], with_links: bool, link_to: Resolver | None) -> Markup:
    if ticks := found["ticks"]:
        # They stay, since a shell, Go and JavaScript all have backticks of their own.
        return Markup("{0}<code>{1}</code>{0}").format(_MARKER.format(ticks), found["code"])
    if found["bold"]:
        inner = line_html(found["bold"], with_links=with_links, link_to=link_to)
        return Markup("<strong>{}</strong>").format(inner)
    label = escape(found["bare"]) if found["bare"] else line_html(found["label"], with_links=False)
    label = "Image: " + label if found["image"] else label
    address = link_to(found["path"]) if link_to and found["path"] else found["address"]
    return _LINK.format(found["bare"] or address, label) if with_links else label


def _blocks(lines: list[str], inline: _Inline) -> Iterator[Markup]:
    fences = [(n, fence) for n, line in enumerate(lines) if (fence := _FENCE.fullmatch(line))]
    bare = {n for n, fence in fences if not (fence[2] or fence[4] or "").strip()}
    # Two that close together, as an inner and an outer one do.
    doubled = max((n for n in bare if n - 1 in bare), default=0)
    position = 0
    for place, (start, fence) in enumerate(fences):
        if start < position:
            continue
        yield from _paragraphs(lines[position:start], inline)
        marker, about = fence[1] or fence[3], (fence[2] or fence[4] or "").strip()
        alike = (n for n, other in islice(fences, place + 1, None) if marker in other.groups())
        end = next(alike, None)
        following = next(alike, None)
        # Which fence closes which cannot be told once one is inside another, so all stay as typed.
        may_nest = following and (about.lower() in _MARKDOWN or following < doubled)
        if end and (lines[end].strip() != marker or may_nest):
            end = max(n for n in (end, following, *alike) if n)
            yield _preformatted("\n".join(lines[start : end + 1]))
        elif end:
            caption = Markup('<span class="language">{}</span>').format(about) if about else ""
            code = "\n".join(lines[start + 1 : end])
            yield caption + _preformatted(_highlighted(code, about.lower()))
        else:
            yield _preformatted("\n".join(lines[start:]))
        position = end + 1 if end else len(lines)
    yield from _paragraphs(lines[position:], inline)


def _paragraphs(lines: list[str], inline: _Inline) -> Iterator[Markup]:
    statements = [n for n, line in enumerate(lines) if _STATEMENT.match(line[:_LONGEST_STATEMENT])]
    for is_blank, run in groupby(range(len(lines)), lambda n: not lines[n].strip()):
        first, *rest = run
        own = lines[first : first + len(rest) + 1]
        if is_blank:
            yield from [Markup("<br>") * len(rest)] * bool(rest)
        elif _is_code(own) or (statements and statements[0] - len(rest) <= first <= statements[-1]):
            yield Markup('<p class="typed">{}</p>').format("\n".join(own))
        else:
            yield from _paragraph(own, inline)


def _paragraph(lines: list[str], inline: _Inline) -> Iterator[Markup]:
    """Its heading, lead, list and table, which often follow one another with no blank line."""
    for is_table, run in groupby(lines, lambda line: line.startswith("|")):
        rows = list(run)
        if is_table:
            yield _table(rows, inline)
            continue
        if heading := _HEADING.fullmatch(rows[0]):
            level, marker = min(6, len(heading[1])), _MARKER.format(heading[1])
            yield Markup("<h{0}>{1}{2}</h{0}>").format(level, marker, inline(heading[2]))
            del rows[0]
        if lead := _before_list(rows):
            yield Markup("<p>{}</p>").format(Markup("\n").join(map(inline, lead)))
        if items := rows[len(lead) :]:
            yield Markup("<ul>{}</ul>").format(
                Markup("\n").join(_item(line, inline) for line in items)
            )


def _is_code(lines: list[str]) -> bool:
    """Only chooses the typeface, so a wrong guess loses nothing."""
    return any(map(_LOOKS_LIKE_CODE.search, _before_list(lines)))


def _before_list(lines: list[str]) -> list[str]:
    return list(takewhile(lambda line: not _marker_and_text(line)[0].strip(), lines))


def _marker_and_text(line: str) -> tuple[str, ...]:
    """The marker is a line's indentation, and its bullet or number if it has one."""
    found = _ITEM.fullmatch(line)
    return found.groups() if found else ("", line)


def _item(line: str, inline: _Inline) -> Markup:
    marker, text = _marker_and_text(line)
    return Markup("<li>{}<span>{}</span></li>").format(_MARKER.format(marker), inline(text))


def _table(lines: list[str], inline: _Inline) -> Markup:
    """Shown as typed unless every row has the same number of cells."""
    rows = [line.rstrip().split("|") for line in lines]
    is_even = all(len(row) == len(rows[0]) and not row[-1] for row in rows)
    if not (is_even and len(rows) > 1 and _TABLE_RULE.fullmatch(lines[1].rstrip())):
        return Markup('<p class="typed">{}</p>').format("\n".join(lines))

    def row_html(tag: str, row: list[str]) -> Markup:
        cell = Markup("<{0}>{1}</{0}>")
        cells = (cell.format(tag, inline(text.strip())) for text in row[1:-1])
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
    return Summary(*(_marked(text, terms, entry.get("contentType")) for text in (heading, passage)))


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


def _marked(text: str, terms: set[str], content_type: str | None) -> Markup:
    if content_type in VERBATIM_TYPES:
        return _with_marks(text, terms)
    html = line_html(text, with_links=False, link_to=str if content_type == "doc" else None)
    return Markup().join(
        Markup(piece) if index % 2 else _with_marks(unescape(piece), terms)
        for index, piece in enumerate(_TAG.split(html))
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
