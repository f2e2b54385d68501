"""Markdown, reStructuredText and AsciiDoc, cut at their headings."""

import html
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from backstory.text.private import without_private

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

CHANGELOG = r"change(?:s|log)|news|history|release[-_]?notes"
_RELEASE = re.compile(r"\W*(?:unreleased|(?:version |release |v)?\d+\.\d)", re.IGNORECASE)
_HEADING_CHARACTERS = 150


class Section(NamedTuple):
    # Of its heading, counting from 1.
    line: int
    # From the outermost down to its own. Text before the first heading has none.
    headings: tuple[str, ...]
    # Its own lines as written, without its subsections or what no reader of the page sees.
    text: str
    # The heading as written.
    opening: str = ""


class _Heading(NamedTuple):
    start: int
    end: int
    level: int
    text: str


class _Outline(NamedTuple):
    headings: list[_Heading]
    # Lines that hold only comments, badges, link targets and the like.
    unseen: set[int]


def sections_of(name: str, text: str, first_line: int = 1) -> list[Section]:
    """Every section, empty ones included. The file's name tells the markup."""
    text = without_private(text, keep_lines=True)
    suffix = PurePosixPath(name).suffix.lower()
    lines = (_MDX.sub(_as_rendered, text) if suffix == ".mdx" else text).split("\n")
    headings, unseen = _OUTLINERS.get(suffix, _plain)(lines)
    if is_changelog(name):
        headings = _by_release(headings)
    sections: list[Section] = []
    trail: list[_Heading] = []
    ends = [*(heading.start for heading in headings), len(lines)]
    for heading, end in zip([None, *headings], ends, strict=True):
        shown = [n for n in range(heading.end if heading else 0, end) if n not in unseen]
        body = re.sub(r"\n{3,}", "\n\n", "\n".join(lines[n].rstrip() for n in shown)).strip("\n")
        if heading:
            trail = [*(outer for outer in trail if outer.level < heading.level), heading]
            names = tuple(filter(None, (_heading_text(one.text) for one in trail)))
            opening = "\n".join(lines[heading.start : heading.end]).rstrip()
            sections.append(Section(first_line + heading.start, names, body, opening))
        elif body:
            start = next(n for n in shown if lines[n].strip())
            sections.append(Section(first_line + start, (), body))
    return sections


def is_changelog(path: str) -> bool:
    return bool(re.search(rf"(?<![a-z])(?:{CHANGELOG})s?(?![a-z])", path.lower()))


def _by_release(headings: list[_Heading]) -> list[_Heading]:
    """Some tools choose a heading's level by the size of the release, whatever is under it."""
    releases = [at for at, one in enumerate(headings) if _RELEASE.match(one.text)]
    if not releases:
        return headings
    # Under the title come the releases, and whatever stands before the first of them.
    levels = {0: -2} | dict.fromkeys((*range(1, releases[0]), *releases), -1)
    return [one._replace(level=levels.get(at, one.level)) for at, one in enumerate(headings)]


def joined(sections: list[Section]) -> str:
    """A section with those that follow it, as one text."""
    rest = (text for section in sections[1:] for text in (section.opening, section.text))
    return "\n\n".join(filter(None, [sections[0].text, *rest]))


_IMAGE = r"!\[[^][]*\](?:\([^()]*\)|\[[^][]*\])"
_TAG = (
    r"</?(?:a|b|br|center|details|div|em|h\d|hr|i|img|p|picture|source|span|strong|sub|summary|sup)"
    r"\b[^<>]*>"
)
_PICTURE = re.compile(rf"\[{_IMAGE}\](?:\([^()]*\)|\[[^][]*\])|{_IMAGE}|{_TAG}|<!--[^<>]*-->")
_LINK = re.compile(r"\[([^][]+)\](?:\([^()]*\)|\[[^][]*\])|`([^`<]+) <[^`<>]+>`_+")
_NAMED_LINK = re.compile(r"(?<![\w`\]])\[(\w[\w .-]*)\](?![\w`])")
_EMPHASIS = re.compile(r"\*\*|(?::[\w:]{1,20}:)?`+|\{#[\w-]+\}|\\(?=\W)")


def unmarked(text: str) -> str:
    """One line of words, as a reader of the page sees them."""
    text = _LINK.sub(lambda link: link[1] or link[2], _PICTURE.sub("", text))
    text = _NAMED_LINK.sub(r"\1", text)
    return " ".join(html.unescape(_EMPHASIS.sub("", text)).split())


def _heading_text(text: str) -> str:
    words = unmarked(text)
    if len(words) <= _HEADING_CHARACTERS:
        return words
    # Cut at a space: half of a secret would not be recognised.
    return words[:_HEADING_CHARACTERS].rpartition(" ")[0] + "…"


@cache
def _markdown_parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable("inline")


_LINK_TARGET = re.compile(r" {0,3}\[(?!\^)[^][]+\]: +\S+(?: +[\"'(].*)?\s*")
_COMMENT = re.compile(r"\s*<!--(?:(?!-->).)*-->\s*", re.DOTALL)
_HTML_HEADING = re.compile(r"\s*<h([1-6])\b[^<>]*>(.*)</h\1>\s*")


# Code, which stays, and then what MDX does not show: comments, imports and components' tags.
_MDX = re.compile(
    r"(?P<code>^[ \t]*(?P<fence>`{3,}+|~{3,}+)[^`\n]*$.*?(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|`[^`\n]+`)"
    r"|\{[ \t]*/\*.*?(?:\*/\s*\}|(?P<unclosed>\Z))"
    r"|^(?:import [^\n]*[{'\"]|export (?:const|default|function) )[^\n]*(?:\n[^\n]+)*"
    r"|^[ \t]*</?[A-Z][\w.]*(?:\s[^<>]{0,2000})?>[ \t]*$",
    re.MULTILINE | re.DOTALL,
)


def _as_rendered(found: re.Match[str]) -> str:
    """Lines keep their numbers."""
    if found["code"] or found["unclosed"] is not None:
        return found[0]
    return "\n" * found[0].count("\n")


def _markdown(lines: list[str]) -> _Outline:
    outline, code = _Outline([], set()), set[int]()
    tokens = _markdown_parser().parse("\n".join(lines))
    for index, token in enumerate(tokens):
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and token.level == 0:
            level, text = int(token.tag[1]), tokens[index + 1].content
            outline.headings.append(_Heading(start, end, level, text))
        elif token.type in ("fence", "code_block"):
            code.update(range(start, end))
        elif token.type == "hr":
            outline.unseen.add(start)
        elif token.type == "html_block":
            if _COMMENT.fullmatch(token.content) or not _PICTURE.sub("", token.content).strip():
                outline.unseen.update(range(start, end))
            elif found := _HTML_HEADING.fullmatch(lines[start]):
                outline.headings.append(_Heading(start, start + 1, int(found[1]), found[2]))
    outline.unseen.update(
        number
        for number, line in enumerate(lines)
        if number not in code and line.lstrip().startswith(("[", "!", "<"))
        if _LINK_TARGET.fullmatch(line) or not _PICTURE.sub("", line).strip()
    )
    return outline


_RULE = re.compile(r"([!-/:-@\[-`{-~])\1+\s*")
# Comments, targets, substitutions and the directives that hold no prose.
_UNSEEN_DIRECTIVE = re.compile(
    r"\.\.(?:$| +(?:[_|]|(?![\w:-]+ ?::|\[)|(?:auto\w+|contents|currentmodule|highlight|image"
    r"|include|index|literalinclude|meta|module|raw|role|sectionauthor|toctree) ?::))"
)


def _restructured(lines: list[str]) -> _Outline:
    outline = _Outline([], set())
    # A heading's level is set by when its style of underline first appears.
    styles: dict[tuple[str, bool], int] = {}
    is_unseen, free_from = False, 0
    for number, line in enumerate(lines):
        if line[:1].strip():
            is_unseen = bool(_UNSEEN_DIRECTIVE.match(line))
        if is_unseen and line.strip():
            outline.unseen.add(number)
        if number <= free_from or not _RULE.fullmatch(line):
            continue
        title, rule = lines[number - 1].rstrip(), line.rstrip()
        has_overline = number - 2 >= free_from and lines[number - 2].rstrip() == rule
        start = number - 1 - has_overline
        stands_apart = (
            start == free_from or not lines[start - 1].strip() or start - 1 in outline.unseen
        )
        is_title = bool(title) and not _RULE.fullmatch(title) and (has_overline or title[0] != " ")
        if stands_apart and is_title and len(rule) >= min(len(title), 4):
            level = styles.setdefault((rule[0], has_overline), len(styles))
            outline.headings.append(_Heading(start, number + 1, level, title))
            free_from = number + 1
    return outline


_ASCIIDOC_HEADING = re.compile(r"(={1,6}|#{1,6}) +(\S.*)")
_DELIMITER = re.compile(r"([-./+_*=])\1{3,}|```")
_ASCIIDOC_UNSEEN = re.compile(
    r"//|(?:image:|include::|toc::|ifn?def::|ifeval::|endif::)\S*\[|\[[\[#][^ ]*\]$"
    r"|:(?!stat(?:us|e):|(?:rev)?date:|supersede)!?[\w-]+!?:(?: |$)",
    re.IGNORECASE,
)


def _asciidoc(lines: list[str]) -> _Outline:
    outline, block = _Outline([], set()), ""
    for number, line in enumerate(map(str.rstrip, lines)):
        if block:
            if block[0] == "/":
                outline.unseen.add(number)
            block = "" if line == block else block
            continue
        if _DELIMITER.fullmatch(line) or line.startswith("```"):
            above = lines[number - 1].strip() if number else ""
            # The older style of heading, which is underlined to its own length.
            if line[0] in "=-" and above[:1].isalnum() and abs(len(above) - len(line)) <= 1:
                outline.headings.append(
                    _Heading(number - 1, number + 1, 1 + (line[0] == "-"), above)
                )
            else:
                block = "```" if line[0] == "`" else line
        if found := _ASCIIDOC_HEADING.fullmatch(line):
            outline.headings.append(_Heading(number, number + 1, len(found[1]), found[2]))
        elif _ASCIIDOC_UNSEEN.match(line):
            outline.unseen.add(number)
    return outline


def _plain(lines: list[str]) -> _Outline:
    """A README or NEWS with no telling suffix is written in the manner of one or the other."""
    return max(_restructured(lines), _markdown(lines), key=lambda one: len(one.headings))


_OUTLINERS: dict[str, Callable[[list[str]], _Outline]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".mdc"), _markdown),
    ".rst": _restructured,
    **dict.fromkeys((".adoc", ".asciidoc"), _asciidoc),
}
SUFFIXES = tuple(_OUTLINERS)

_ASCIIDOC_TABLE = re.compile(r"^(?:\[(.*)\]\n)?\|={3,}\n((?:(?!\|=).*\n)*)", re.MULTILINE)
_ASCIIDOC_CELL = re.compile(r"(?:(?<!\S)[adehlms])?\|")
_LIST_ROW = re.compile(r"^ +\* +- (.*)\n +- (.*)", re.MULTILINE)
_HTML_ROW = re.compile(r"<tr\b[^<>]*>((?:(?!</?tr\b).)*)", re.DOTALL)
_HTML_CELL = re.compile(r"<t[dh]\b[^<>]*>((?:(?!</?t[dh]\b).)*)", re.DOTALL)


def with_pipe_tables(text: str) -> str:
    """AsciiDoc's, HTML's and reStructuredText's list tables, as Markdown writes a table."""
    text = _ASCIIDOC_TABLE.sub(_asciidoc_rows, text)
    text = _HTML_ROW.sub(lambda row: "\n" + _row(map(unmarked, _HTML_CELL.findall(row[1]))), text)
    return _LIST_ROW.sub(lambda row: _row(row.groups()), text)


def _asciidoc_rows(table: re.Match[str]) -> str:
    """Cells flow from line to line, so only the number of columns tells where a row ends."""
    body = table[2].strip()
    cells = _ASCIIDOC_CELL.split(body)[1:]
    if given := re.search(r'cols="?(?:(\d\d?)\*|([^"]*))', table[1] or ""):
        width = int(given[1]) if given[1] else given[2].count(",") + 1
    else:
        width = body.partition("\n")[0].count("|")
    if width < 2:
        width = body.partition("\n\n")[0].count("|") if "\n\n" in body else 2
    width = max(2, width)
    return "".join(_row(cells[start : start + width]) for start in range(0, len(cells), width))


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()) for cell in cells) + " |\n"


_SENTENCE_WORDS = 4
_NOT_PROSE = re.compile(r"\s{4}|\s*(?:```|~~~|\||\.\. |:[\w -]+: |> *\[!|\[source|import |\$ )")


def first_paragraph(text: str) -> str:
    """The first that is made of sentences, on one line; empty if there is none."""
    for paragraph in re.sub(r"(?ms)^```.*?(?:^```|\Z)", "", text).split("\n\n"):
        own_words = _LINK.sub("", _PICTURE.sub("", paragraph))
        # Chinese and Japanese have no spaces, so each character counts as a word.
        words = re.findall(r"[\u3040-\u9fff]|[^\W\d]{2,}", own_words)
        if len(words) >= _SENTENCE_WORDS and not _NOT_PROSE.match(paragraph):
            return unmarked(re.sub(r"(?m)^ *> ?", "", paragraph))
    return ""
