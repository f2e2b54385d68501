"""Which of a repository's files are its own prose, and the entries that each one makes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from backstory import limits
from backstory.errors import InvalidInput
from backstory.sources.cutting import pieces
from backstory.sources.decisions import DecisionRecord, day_in, is_log, record_of
from backstory.sources.files import utf8_text
from backstory.sources.front_matter import find_front_matter, split_front_matter, split_header
from backstory.sources.rows import plain_key
from backstory.sources.sections import (
    CHANGELOG,
    SUFFIXES,
    Section,
    is_changelog,
    joined,
    sections_of,
    unmarked,
)

_PLAIN_NAME = re.compile(
    rf"(?:readme|contributing|hacking|install|{CHANGELOG})(?:\.txt)?|\.(?:cursor|windsurf|cline)rules"
)
_FOREIGN_FOLDER = re.compile(
    r"(?:^|/)(?:_?vendor(?:ed|s)?|(?:third|3rd)[-_]?party|node_modules|bower_components"
    r"|site-packages|\.?venv|\.yarn|pods|_build|_site|dist|_?generated|versioned_docs|[^/]+\.egg-info"
    r"|_*fixtures_*|__snapshots__|test[-_]?data|licen[cs]es|issue_template|pull_request_template"
    r"|_?templates?|\.backstory)/|^(?:deps|extern(?:als?)?|build)/[^/]+/"
)
_FOREIGN_NAME = re.compile(
    r"(?:[\w.-]+[-_.])?licen[cs]es?(?:[-_.](?:mit|apache|bsd|[al]?gpl|mpl|cc|third|3rd|\d).*)?"
    r"|copying.*|copyright|unlicense|notices?|patents|third[-_]?party[-_]?notices?"
    r"|[\d_-]*template|[\d_-]*(?:m?adr|rfc|decision|issue|pull_request)[\d_-]*template.*"
)
# Of the languages that manuals are commonly translated into.
_LANGUAGE = re.compile(
    r"(?:ar|az|bg|bn|ca|cn|cs|da|de|el|es|fa|fi|fr|he|hi|hu|id|it|ja|jp|ko|kr|ms|nb|nl|no|pl|pt|ro"
    r"|ru|sk|sr|sv|ta|th|tr|tw|ua|uk|ur|vi|zh)(?:[-_](?:[a-z]{2}|han[st]))?"
)
_TRANSLATIONS = ("i18n", "l10n", "locale", "locales", "translations", "lang", "docs", "doc")
_GENERATED = re.compile(
    r"@generated|^version https://git-lfs|^[\W_]*(?:(?:note|warning)\W+)?"
    r"(?:(?:this|the) (?:\w+ )?(?:file|page|document\w*|readme) (?:is|was|has been) |code |file )?"
    r"(?:(?:auto(?:matically)?[- ]?)generated\b(?! \w+ (?:is|are)\b)"
    r"|generated (?:by|from|with|automatically)\b"
    r"|do not (?:edit|modify)"
    r"(?: this (?:file|page)| by hand| manually| directly|\W*$|\W+generated))",
    re.IGNORECASE,
)
# A proposal that has a folder to itself may keep its status in such a file.
_SIDECAR = re.compile(r"(?:[a-z]{1,3}[ei]p|adr|rf[cd]|proposal|meta(?:data)?)\.ya?ml")
# The heading of the section that stands for a long record.
_CHIEF = ("decision", "abstract", "summary")
_BANNER_LINES = 5
_UNTITLED = (("Status",), ("Context",), ("Context and Problem Statement",))
# A longer record, such as an RFC, is of more use section by section.
_WHOLE_RECORD_CHARACTERS = 12_000


def is_document(path: str) -> bool:
    """Going by its path alone."""
    lower = path.lower()
    name = lower.rpartition("/")[2]
    if not name.endswith(SUFFIXES) and not _PLAIN_NAME.fullmatch(name):
        return False
    stem = name.rpartition(".")[0] or name
    # A record that chooses a licence is not one.
    is_foreign = _FOREIGN_NAME.fullmatch(stem) and not re.match(r"(?:adr\W?)?\d.*licen", stem)
    return len(path) <= limits.PATH_CHARACTERS and not (is_foreign or _FOREIGN_FOLDER.search(lower))


def is_sidecar(path: str) -> bool:
    return bool(_SIDECAR.fullmatch(path.lower().rpartition("/")[2]))


def sidecars(paths: Collection[str]) -> dict[str, str]:
    """For each folder's main document, the file that holds its front matter, if one does."""
    found = {path.rpartition("/")[0]: path for path in sorted(filter(is_sidecar, paths))}
    return {
        path: found[folder]
        for path in paths
        if (folder := path.rpartition("/")[0]) in found and is_document(path)
        if PurePosixPath(path).stem.lower() in ("readme", "index", "proposal")
    }


def translations(paths: Collection[str]) -> set[str]:
    """Those that are named for a language, where the repository has their original too."""
    known = {path.lower().rpartition(".")[0] for path in paths}
    found: set[str] = set()
    folders: dict[str, tuple[str, ...]] = {}
    originals: Counter[tuple[str, ...]] = Counter()
    for path in paths:
        *parts, stem = path.lower().rpartition(".")[0].split("/")
        for cut in re.finditer(r"[-_.]", stem):
            if _LANGUAGE.fullmatch(stem[cut.end() :]):
                name = "/".join([*parts, stem[: cut.start()]])
                # `user-id.md` is no translation of `user.md`.
                is_plain = cut[0] == "." or stem.startswith("readme") or stem[-2:] in ("zh", "cn")
                if is_plain and not known.isdisjoint(
                    (name, f"{name}{cut[0]}en", stem[: cut.start()])
                ):
                    found.add(path)
        for at in (at for at, part in enumerate(parts) if _LANGUAGE.fullmatch(part)):
            before, after = parts[:at], [*parts[at + 1 :], stem]
            folders[path] = folder = tuple(parts[: at + 1])
            in_english = any("/".join([*before, en, *after]) in known for en in ("en", "en-us"))
            is_set_apart = not before or before[-1] in _TRANSLATIONS
            originals[folder] += in_english or (
                is_set_apart and _has_original(before, after, known)
            )
    return found | {path for path, folder in folders.items() if originals[folder]}


def _has_original(before: list[str], after: list[str], known: set[str]) -> bool:
    """Beside the language's folder, further up, or where Docusaurus keeps it."""
    if "current" in after:
        after = ["docs", *after[after.index("current") + 1 :]]
    return any("/".join([*before[:end], *after]) in known for end in range(len(before) + 1))


def without_copies(blobs: Mapping[str, str]) -> dict[str, str]:
    """Of files that are alike to the byte, the one nearest the root."""
    first: dict[str, str] = {}
    for path in sorted(blobs, key=lambda path: (path.count("/"), path)):
        first.setdefault(blobs[path], path)
    return {path: blob for blob, path in first.items()}


class DocumentPart(NamedTuple):
    """What becomes one entry."""

    path: str
    line: int
    headings: tuple[str, ...]
    text: str
    # Only if the text itself gives one.
    date: str | None = None
    record: DecisionRecord | None = None
    is_decision: bool = False

    @property
    def title(self) -> str:
        title = " > ".join(self.headings) or PurePosixPath(self.path).stem
        # The innermost headings say the most. Redaction may lengthen them.
        while len(title) > limits.NAME_CHARACTERS // 2 and " > " in title:
            title = title.partition(" > ")[2]
        return title


def text_of(data: bytes) -> str:
    if len(data) > limits.DOCUMENT_BYTES:
        raise InvalidInput(
            f"The file is over {limits.DOCUMENT_BYTES // limits.MB} MB.",
            "Split it up, or mark it linguist-generated in .gitattributes.",
        )
    return utf8_text(data).replace("\r\n", "\n").replace("\r", "\n")


def parts_of(path: str, text: str, sidecar: bytes = b"") -> list[DocumentPart]:
    try:
        values, body = split_front_matter(text)
    except InvalidInput:
        # A site generator's templates, say. The page is still worth reading.
        values, body = {}, find_front_matter(text)[1]
    if not values:
        values, body = split_header(body)
    if sidecar:
        with suppress(InvalidInput):
            block = text_of(sidecar).removeprefix("---\n")
            values = values | split_front_matter(f"---\n{block}\n---\n")[0]
    if not is_changelog(path) and _is_generated(text, body):
        return []
    first_line = 1 + text.count("\n", 0, len(text) - len(body))
    named = {plain_key(key[:100]): value for key, value in values.items()}
    sections = _titled(sections_of(path, body, first_line), named.get("title"))
    date = day_in(str(named.get("date")))
    return [
        piece._replace(date=part.date or date)
        for part in parts_in(path, named, sections)
        for piece in _pieces(part)
    ]


def _is_generated(text: str, body: str) -> bool:
    """Whether it opens with a banner. One further down marks only a part, such as the contents."""
    opening = [line for line in body[:2000].split("\n") if line.strip()][:_BANNER_LINES]
    comments = re.findall(r"(?m)^#.*", text[: len(text) - len(body)])
    lines = [line for line in (*comments, *opening) if not re.search(r"(?i)toc\b|contents", line)]
    return any(map(_GENERATED.search, lines))


def _titled(sections: list[Section], title: Any) -> list[Section]:
    """A title in the front matter stands for a top heading that the page leaves out."""
    if not isinstance(title, str) or not sections or sections[0].opening.startswith("# "):
        return sections
    top = unmarked(title)[: limits.NAME_CHARACTERS // 4]
    return [one._replace(headings=(top, *one.headings)) for one in sections]


def parts_in(
    path: str, values: Mapping[str, Any], sections: list[Section]
) -> Iterator[DocumentPart]:
    groups = list(subtrees(sections))
    has_many = "status" not in values and is_log(groups)
    for group in groups if has_many else [sections]:
        record = record_of(path, {} if has_many else values, group)
        if record and group and len(whole := joined(group)) <= _WHOLE_RECORD_CHARACTERS:
            # Where a record has no title, its first heading is only that of a part.
            top = next((one.headings for one in group if one.headings), ())
            headings = top[-1:] if has_many else top[:1] * (top[:1] not in _UNTITLED)
            yield DocumentPart(path, group[0].line, headings, whole, record.date, record, True)
            continue
        said = [one for one in group if _says_something(one.text)]
        named = [(str(one.headings[-1:]).lower(), one) for one in said]
        chief = next((one for word in _CHIEF for name, one in named if word in name), None)
        for one in said:
            is_decision = record is not None and one is (chief or said[0])
            date = record.date if record else _released(one) if is_changelog(path) else None
            yield DocumentPart(path, one.line, one.headings, one.text, date, record, is_decision)


def subtrees(sections: list[Section]) -> Iterator[list[Section]]:
    """Each section at the first depth that has several, with its subsections."""
    tops = {one.headings[0] for one in sections if one.headings}
    depth = 1 if len(tops) > 1 else 2
    for _, group in groupby(sections, key=lambda one: one.headings[:depth]):
        yield list(group)


_ONLY_A_LINK = re.compile(r"(?m)^[ \t]*(?:[-*+]|\d+\.) +\[[^][]*\]\(#[^()]*\)[ \t]*$")


def _says_something(text: str) -> bool:
    """Not so a table of contents."""
    return bool(re.search(r"\w", _ONLY_A_LINK.sub("", text)))


def _released(section: Section) -> str | None:
    """A changelog dates a release in its heading, or on the line under it."""
    places = (*reversed(section.headings), section.text.partition("\n")[0][:40])
    return next(filter(None, map(day_in, places)), None)


def _pieces(part: DocumentPart) -> Iterator[DocumentPart]:
    line = part.line
    for piece in pieces(part.text):
        if piece.strip():
            yield part._replace(text=piece, line=line)
        line += piece.count("\n")
