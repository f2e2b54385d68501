"""Decision records: their status, their date and what replaces what, in the common templates."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from backstory.errors import InvalidInput
from backstory.sources.rows import plain_key
from backstory.sources.sections import Section, first_paragraph, unmarked, with_pipe_tables
from backstory.text.times import parse_moment, stamp

_Key = TypeVar("_Key", bound=Hashable)

# The entry type of a section that is no decision.
SECTION_TYPE = "technical_note"
# English first, then the words of translated templates.
_STATUS_WORDS = {
    "accepted": "accepted approved adopted decided implemented active agreed final done amended "
    "implementable living deployed published committed released recommended complete completed "
    "aceptado aceptada aceito aceita accepté acceptée akzeptiert angenommen принято "
    "已接受 接受 通过 完成 承認 採用",
    "proposed": "proposed proposal draft pending open rfc wip review discussion deferred "
    "provisional postponed stagnant returned prediscussion ideation awaiting scheduled "
    "propuesto propuesta proposto proposta proposé proposée vorgeschlagen предложено 提议 提案",
    "rejected": "rejected declined withdrawn abandoned discontinued "
    "rechazado rechazada rejeitado rejeitada rejeté rejetée abgelehnt отклонено 已拒绝 拒绝 却下",
    "deprecated": "deprecated obsolete retired reverted obsoleto obsolète veraltet 已弃用 非推奨",
    "superseded": "superseded superceded replaced "
    "reemplazado reemplazada substituído substituída remplacé remplacée ersetzt заменено 已取代",
}
_LABEL_WORDS = {
    "status": "status state stage decisionstatus estado statut статус 状态 ステータス",
    "date": "date decided decisiondate created creationdate startdate revdate "
    "fecha data datum дата 日期 日付",
    "superseded_by": "supersededby supercededby replacedby",
    "supersedes": "supersedes supercedes replaces",
}
_DECISION = r"(?:(?:the )?d[eé]cisi[oó]n(?: outcome)?|decisão|entscheidung|решение|决策|决定|決定)"
_STATUS_OF = {word: status for status, words in _STATUS_WORDS.items() for word in words.split()}
# Any page may be a draft, active or deprecated. These are said of decisions.
_TELLING_WORDS = ("accepted", "proposed", "rejected", "withdrawn", "superseded", "superceded")
# Many projects call theirs enhancement or improvement proposals: PEPs, KEPs, BIPs.
RECORD_PLACE = re.compile(
    r"(?<![a-z])(?:m?adr|decision|rf[cd]|proposal|enhancement|[a-z][ei]p)s?(?![a-z])", re.IGNORECASE
)
_IDENTIFIER = re.compile(r"(?i:adr)|(?:RF[CD]|[A-Z]{1,3}[EI]P)[- ]?\d")
# Some projects move a record to a folder that is named for its status.
_STATUS_FOLDERS = (*_TELLING_WORDS, "declined", "deferred", "draft", "final", "implemented")
_INDEX_NAMES = ("readme", "index")
_NUMBERED = re.compile(r"(?:[a-z]{1,8}[-_ ]?)?#?0*(\d{1,9})(?![\d]|-\d\d-\d\d)", re.IGNORECASE)
_DECISION_HEADING = re.compile(rf"[\W\d]*{_DECISION}\W*", re.IGNORECASE)
_LABELS = {word: label for label, words in _LABEL_WORDS.items() for word in words.split()}
_LABEL = re.compile(r"(?:^[^\w\n]{0,8}|[·|;.] +[*_]*)(\w[\w -]{1,16}?)[*_]* ?(?::+[*_]* |：[*_]*)")
_RELATION = re.compile(r"(?:(super[sc]eded|replaced) by|super[sc]edes|replaces)\b", re.IGNORECASE)
_IN_PART = re.compile(r"\b(?:part(?:s|ly|ial|ially)?|only|sections?)\b|§", re.IGNORECASE)
_FILE = re.compile(r"(?<![\w%.-])([\w%.-]+)\.(?:mdx?|markdown|rst|adoc|asciidoc|html)\b")
_DAY = re.compile(
    r"\b(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    r"|\d\d?(?:st|nd|rd|th)?[ -][a-z]{3,9},?[ -]\d{4}"
    r"|[a-z]{3,9} \d\d?(?:st|nd|rd|th)?,? \d{4})(?!\d)",
    re.IGNORECASE,
)
# A status stands near the top. Further down, such a line is about something else.
_HEAD_LINES = 30
_LINE_CHARACTERS = 500


class DecisionRecord(NamedTuple):
    status: str
    date: str | None = None
    # Other records, each by its number or by its file's name without the suffix.
    superseded_by: tuple[str, ...] = ()
    supersedes: tuple[str, ...] = ()

    def entry_type(self, *, is_decision: bool) -> str:
        """What was never decided must not be taken for a decision by anything that lists them.

        Of a long record's sections, one stands for the decision and the rest share its status.
        """
        if not is_decision:
            return SECTION_TYPE
        return "project_decision" if self.status in ("accepted", "superseded") else "planning"

    def metadata(self, *, is_decision: bool) -> dict[str, Any]:
        named = {"superseded_by": self.superseded_by, "supersedes": self.supersedes}
        return {"status": self.status} | {k: list(v) for k, v in named.items() if v and is_decision}


def record_of(
    path: str, values: Mapping[str, Any], sections: Sequence[Section]
) -> DecisionRecord | None:
    """None unless these sections, with their front matter's `values`, record a decision."""
    # Deeper down, a Status or a Decision belongs to an example or to one of the options.
    depth = 1 + min((len(one.headings) for one in sections if one.headings), default=0)
    sections = [one for one in sections if len(one.headings) <= depth]
    fields: dict[str, list[str]] = defaultdict(list)
    for label, value in (*_of_front_matter(values), *_of_sections(sections)):
        fields[label].append(value)
    title = next((one.headings[-1] for one in sections if one.headings), "")
    decides = any(_DECISION_HEADING.fullmatch(one.headings[-1]) for one in sections if one.headings)
    is_placed = bool(RECORD_PLACE.search(path) or _IDENTIFIER.match(title))
    is_numbered = bool(_NUMBERED.match(_name_of(path)) or _NUMBERED.match(title))
    word = _status_word(fields["status"])
    folder = next((one for one in path.lower().split("/")[-3:-1] if one in _STATUS_FOLDERS), "")
    if folder and (is_placed or is_numbered) and word != "?":
        # A record that is moved is seldom edited too.
        word = folder if not word or _STATUS_OF.get(word) == "proposed" else word
    successors = _references(fields["superseded_by"])
    if word in _STATUS_OF:
        is_record = word in _TELLING_WORDS or decides or (is_placed and is_numbered)
    else:
        is_filed = is_numbered or bool(RECORD_PLACE.search(path.rpartition("/")[0]))
        is_record = (
            is_placed and is_filed and (decides or (is_numbered and bool(word or successors)))
        )
    has_status = bool(fields["status"] or (word and is_numbered))
    is_index = PurePosixPath(path).stem.lower() in _INDEX_NAMES and not (
        word and has_status and is_placed
    )
    if not is_record or is_index or word == "?":
        return None
    # MADR and log4brains let an accepted record leave its status out.
    status = "superseded" if successors else _STATUS_OF.get(word, word or "accepted")
    dates = (*fields["date"], *fields["status"], PurePosixPath(path).name)
    date = next(filter(None, map(day_in, dates)), None)
    return DecisionRecord(status, date, successors, _references(fields["supersedes"]))


def _name_of(path: str) -> str:
    """A record that has a folder to itself is named for that."""
    file = PurePosixPath(path)
    return file.parent.name if file.stem.lower() in _INDEX_NAMES else file.stem


def is_log(groups: Sequence[Sequence[Section]]) -> bool:
    """Whether these parts of one file are each a record, rather than the parts of one."""
    stating = [
        group[0]
        for group in groups
        if _status_word([value for label, value in _of_sections(group) if label == "status"])
    ]
    if len(stating) < 2 or not all(one.headings for one in stating):
        return False
    is_level = len({len(one.headings) for one in stating}) == 1
    return is_level and not any(_label_of(one.headings[-1]) for one in stating)


def day_in(text: str) -> str | None:
    """The first date in a line, unless it is ambiguous."""
    found = _DAY.search(text) or re.match(r"(?:19|20)\d\d[01]\d[0-3]\d(?=[-_])", text)
    with suppress(InvalidInput):
        return found and stamp(parse_moment(found[0]))
    return None


def _of_front_matter(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if label := _LABELS.get(plain_key(key[:100])):
            for one in value if isinstance(value, list) else [value]:
                if one is not None:
                    yield from _field(label, str(one))


def _of_sections(sections: Sequence[Section]) -> Iterator[tuple[str, str]]:
    for index, section in enumerate(sections):
        text = re.sub(r"(?ms)^ *(```|~~~).*?(?:^ *\1|\Z)", "", section.text)
        text = with_pipe_tables(text)
        # Split and joined for the sake of tabs and no-break spaces.
        lines = [" ".join(line[:_LINE_CHARACTERS].split()) for line in text.split("\n")]
        lines = list(filter(None, lines))
        heading = section.headings[-1] if section.headings else ""
        label = _label_of(heading)
        if label:
            for line in lines[:_HEAD_LINES]:
                yield from list(_of_line(line)) or _field(label, line)
        elif index == 0 or (index == 1 and not sections[0].headings) or _is_about(heading):
            yield from _of_head(lines[:_HEAD_LINES])
        yield from _of_line(heading) if index else ()


def _is_about(heading: str) -> bool:
    return heading.lower() in ("links", "metadata", "meta", "more information")


def _of_head(lines: list[str]) -> Iterator[tuple[str, str]]:
    rows = [
        [cell.strip() for cell in line.strip().strip("|").split("|")]
        for line in lines
        if line.lstrip().startswith("|") and re.search(r"\w", line)
    ]
    # A table of two rows has its labels above; a longer one with them there lists many records.
    is_across = len(rows) == 2 and sum(map(bool, map(_label_of, rows[0]))) > (len(rows[0]) == 2)
    for row in zip(*rows, strict=False) if is_across else rows:
        if len(row) == 2 and (label := _label_of(row[0])):
            yield from _field(label, row[1])
    for line in lines:
        yield from _of_line(line)


def _label_of(cell: str) -> str | None:
    return _LABELS.get(re.sub(r"[\W\d_]", "", cell).lower())


def _of_line(line: str) -> Iterator[tuple[str, str]]:
    """`Status: accepted`, however it is decorated, with any more labels on the same line."""
    labels = [found for found in _LABEL.finditer(line) if _label_of(found[1])]
    for found, following in zip(labels, [*labels[1:], None], strict=False):
        value = line[found.end() : following and following.start()]
        yield from _field(_label_of(found[1]) or "", value)
    if not labels and _RELATION.match(words := re.sub(r"^[\W_]+", "", line)):
        yield from _field("status", words)


def _field(label: str, value: str) -> Iterator[tuple[str, str]]:
    value = re.sub(r"~~.*?~~|<!--.*?-->", "", value)
    relation = _RELATION.search(value) if label == "status" else None
    if not relation:
        yield label, value
    # What is replaced only in part still stands.
    elif not _IN_PART.search(re.sub(r"\[[^][]*\]|\([^ ()]*\)", "", value)) or (
        relation[1] and not re.search(r"\w", value[: relation.start()])
    ):
        yield "status", relation[1] or value[: relation.start()]
        yield "superseded_by" if relation[1] else "supersedes", value[relation.end() :]
    else:
        yield "status", "accepted" if relation[1] else value[: relation.start()]


def _status_word(values: list[str]) -> str:
    """The latest of those that open a line. "?" is a template's list of choices."""
    known, unknown = "", ""
    for value in values:
        text = re.sub(
            r"^[\W\d_]*(?:(?:in|under|active(?= review)) )?",
            "",
            unmarked(_DAY.sub("", value)).lower(),
        )
        choices = [part.strip("{}[]<>*_ .\"'") for part in re.split(r"[|/,]| or ", text)]
        if len({_STATUS_OF[one] for one in choices if one in _STATUS_OF}) > 1:
            return "?"
        word = re.split(r"[\W_]", text.rpartition("→")[2].rpartition("->")[2].strip())[0]
        if word in _STATUS_OF and (not known or word in _TELLING_WORDS or _is_bare(text)):
            known = word
        elif _is_bare(text):
            unknown = unknown or text.strip(" .*_")
    return known or unknown


def _is_bare(text: str) -> bool:
    return 0 < len(text.split()) <= 2 and len(text) <= 30


def _references(values: list[str]) -> tuple[str, ...]:
    found: list[str] = []
    for value in (re.sub(r"^[\s:*_]+", "", value) for value in values):
        value = re.sub(r"(?i)/(?:readme|index)\.\w+", ".md", value)
        # A path from the repository's root.
        value = PurePosixPath(value).name if re.fullmatch(r"[\w./-]+", value) else value
        is_reference = value.startswith(("[", "`", "<<", "xref:", "link:", "doc:", "./", "../"))
        if not (is_reference or _NUMBERED.match(value) or _FILE.match(value)):
            continue
        if _IN_PART.search(re.sub(r"\[[^][]*\]|\([^()]*\)", "", value)):
            continue
        # Only the opening list names records: the rest of the line may say anything.
        opening = re.split(r" [—–(]|; |(?<=\))\. ", re.sub(r"\[[^][]*\](?=\([^#])", "", value))[0]
        names = [unquote(name) for name in _FILE.findall(opening)]
        parts = (re.sub(r"^(?:doc:)?[\W_]+", "", part) for part in re.split(r",| and ", value))
        found += names or [number[1] for part in parts if (number := _NUMBERED.match(part))]
    return tuple(dict.fromkeys(found))


class Placed(NamedTuple):
    path: str
    title: str
    record: DecisionRecord


def successors(records: Mapping[_Key, Placed]) -> dict[_Key, _Key | None]:
    """Each superseded record, with the one that replaces it if that is among them."""
    named: dict[str, list[_Key]] = defaultdict(list)
    for key, (path, title, _) in records.items():
        stem = _name_of(path)
        number = _NUMBERED.match(stem) or _NUMBERED.match(title)
        for name in {stem, number[1] if number else stem}:
            named[name].append(key)

    def find(name: str, beside: _Key) -> list[_Key]:
        """A link outlives a change of its target's title, since the number stays."""
        number = _NUMBERED.match(name)
        found = [key for key in named[name] or named[number[1] if number else ""] if key != beside]
        folder = PurePosixPath(records[beside].path).parent
        near = [key for key in found if PurePosixPath(records[key].path).parent == folder] or found
        return near if len(near) == 1 else []

    replaced: dict[_Key, _Key | None] = {}
    for key, (_, _, record) in records.items():
        if record.status == "superseded":
            found = [other for name in record.superseded_by for other in find(name, key)]
            replaced[key] = found[-1] if found else None
    for key, (_, _, record) in records.items():
        # A proposal replaces nothing until it is accepted.
        for name in record.supersedes if record.status in ("accepted", "superseded") else ():
            replaced |= {old: key for old in find(name, key) if replaced.get(old) is None}
    return replaced


def decision_in(text: str) -> str:
    """What a record decides, in its own words; empty if no part of it is headed so."""
    found = re.search(
        rf"^[^\w\n]{{0,10}}(?:\d\. )?{_DECISION}[*_]*"
        r"(?::[*_]*| *\n(?:[-=~^*#+]{3,}\n)?)",
        text,
        re.IGNORECASE | re.MULTILINE,
    )
    if not found:
        return ""
    body = re.split(
        r"^(?:#+|=+) |^.*\n[-=~^*#+]{3,}$", text[found.end() :], maxsplit=1, flags=re.M
    )[0]
    # An opening such as "We will:" needs the list that follows it.
    body = re.sub(r"\n\n(?=[-*] |1\. )", "\n", body.strip())
    return first_paragraph(body) or unmarked(body.partition("\n\n")[0])
