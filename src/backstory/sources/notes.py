"""Markdown notes that people and other programs wrote, read as their authors meant them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from backstory import limits
from backstory.errors import InvalidInput
from backstory.model import EDITABLE_FIELDS, Draft, DraftLink
from backstory.parameters import PARAMETERS
from backstory.sources.cutting import pieces
from backstory.sources.decisions import DecisionRecord, is_log, record_of
from backstory.sources.documents import DocumentPart, parts_in, subtrees
from backstory.sources.rows import DistinctIds, digest_of, draft_from, plain_key
from backstory.sources.sections import Section, sections_of
from backstory.text.times import parse_moment, stamp

_HEADING = re.compile(r"# +(\S.{0,200})$", re.MULTILINE)
_DAY = re.compile(r"(?<!\d)(\d{4})[-_.](\d\d)[-_.](\d\d)(?!\d)")
_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
_WIKILINK = re.compile(r"\[\[([^][|#\\\n]+)[^][\n]*\]\]")
_LINK = re.compile(r"\]\(<?([^():#<>\n]+\.md)[#>)]")
_MAY_BE_RECORD = re.compile(r"(?i)stat|estado|d[eé]cis|entscheid|super[sc]ede|[^\0-\u03ff]")


class Notes:
    def __init__(self, folder: Path, ids: DistinctIds) -> None:
        self._folder, self._ids = folder.resolve(), ids
        # Obsidian's properties are whatever their user likes, so none is a reason to refuse a note.
        self.is_vault = any((one / ".obsidian").is_dir() for one in (folder, *self._folder.parents))
        self._named: dict[str, list[tuple[str, Draft]]] = defaultdict(list)
        self._linking: list[tuple[str, Draft, list[str]]] = []

    def read(self, path: Path, name: str, values: dict[str, Any], body: str) -> list[Draft]:
        """`name` is the path within the folder."""
        row = self._row(name, values, body.rstrip().lstrip("\n"))
        place = "/".join([*self._folder.parts[-2:], name])
        is_long = len(row["content"]) > limits.CONTENT_CHARACTERS
        is_parsed = is_long or _may_be_record(values, body)
        sections = sections_of(name, row["content"]) if is_parsed else []
        has_many = "status" not in values and is_log(list(subtrees(sections)))
        record = record_of(place, values, sections) if sections and not has_many else None
        if record and (record.superseded_by or record.supersedes):
            # These name records, which are looked for when all have been read.
            row = {key: value for key, value in row.items() if plain_key(key) != "supersededby"}
        draft = self._ids.assign(draft_from(row, name, default_id=name), row)
        if is_long or has_many:
            drafts = list(self._split(draft, place, values, sections))
        else:
            drafts = [_as_record(draft, record) if record else draft]
        for one in drafts:
            # Taken now, so that a copy, a checkout or a new name for the file changes nothing.
            one.source_digest = digest_of({field: getattr(one, field) for field in EDITABLE_FIELDS})
            _fill_in(one, path, name)
            self._linking.append((name, one, self._targets(one.content)))
        self._linking.append((name, drafts[0], self._targets(str(values))))
        aliases = values.get("aliases")
        for known_as in (PurePosixPath(name).stem, *(aliases if isinstance(aliases, list) else ())):
            self._named[str(known_as).casefold()].append((name, drafts[0]))
        return drafts

    def link(self) -> None:
        """Once all are read. A wikilink to a note that is not yet written is no fault."""
        for name, draft, targets in self._linking:
            for other in filter(None, (self._find(target, name) for target in targets)):
                link = DraftLink(other.source_id or "")
                if other is not draft and link not in draft.links:
                    draft.links = [*draft.links, link]

    def _row(self, name: str, values: Mapping[str, Any], body: str) -> dict[str, Any]:
        row = {
            f"front_matter_{k}" if plain_key(k) == "content" else k: v for k, v in values.items()
        }
        keys = {plain_key(key): key for key, value in row.items() if isinstance(value, str)}
        if "name" in keys and "title" not in keys and _fits("title", row[keys["name"]]):
            row["title"] = row.pop(keys["name"])
        if "description" in keys and row[keys["description"]].strip() not in body:
            body = f"{row.pop(keys['description']).strip()}\n\n{body}".rstrip()
        # A list or table where a field takes text is another program's, and no slip to correct.
        doubtful = [
            k for k, value in row.items() if self.is_vault or isinstance(value, list | dict)
        ]
        unfit = {key: row.pop(key) for key in doubtful if not _fits(key, row[key])}
        row |= {"properties": unfit} if unfit else {}
        properties = (f"{key}: {_shown(value)}" for key, value in values.items() if value)
        return row | {"content": body or "\n".join(properties) or PurePosixPath(name).stem}

    def _split(
        self, whole: Draft, place: str, values: Mapping[str, Any], sections: list[Section]
    ) -> Iterator[Draft]:
        """At its headings, with every line kept. The first part is the note that links reach."""
        lines = whole.content.split("\n")
        parts = list(parts_in(place, values, sections)) or [DocumentPart(place, 1, (), "")]
        starts, empty = {}, None
        for section in sections:
            # A heading with nothing under it belongs with what follows.
            starts[section.line] = empty = empty or section.line
            empty = None if section.text else empty
        cuts = [0, *(starts[part.line] - 1 for part in parts[1:]), len(lines)]
        is_first = True
        for part, start, end in zip(parts, cuts, cuts[1:], strict=False):
            for text in filter(str.strip, pieces("\n".join(lines[start:end]).strip("\n"))):
                title = part.title if part.headings else whole.title
                draft = replace(whole, content=text, title=title)
                if part.date:
                    draft.timestamp = part.date
                if not is_first:
                    draft.source_id = f"{whole.source_id}#{title or ''}"[
                        : limits.NAME_CHARACTERS - 9
                    ]
                    draft.uuid, draft.links, draft.place = "", [], f"{whole.place}, {title}"
                    self._ids.assign(draft, {"content": text})
                is_first = False
                if part.record:
                    _as_record(draft, part.record, is_decision=part.is_decision)
                yield draft

    def _targets(self, text: str) -> list[str]:
        prose = _CODE.sub("", text) if "[" in text else ""
        links = map(unquote, _LINK.findall(prose)) if self.is_vault else ()
        return [*_WIKILINK.findall(prose), *links]

    def _find(self, target: str, beside: str) -> Draft | None:
        """As Obsidian does: by the end of its path, in any letter case, the nearest first."""
        wanted = re.sub(r"^(?:\.*/)+|\.md$", "", target.strip().casefold())
        fits = [
            (PurePosixPath(name).parent != PurePosixPath(beside).parent, len(name), name, draft)
            for name, draft in self._named.get(wanted.rpartition("/")[2], ())
            if "/" not in wanted or f"/{name.casefold()}".rpartition(".")[0].endswith(f"/{wanted}")
        ]
        return min(fits, key=lambda one: one[:3])[3] if fits else None


def _may_be_record(values: Mapping[str, Any], body: str) -> bool:
    """Spares most notes the parser."""
    return bool(_MAY_BE_RECORD.search(body) or any(map(_MAY_BE_RECORD.search, values)))


def _as_record(draft: Draft, record: DecisionRecord, *, is_decision: bool = True) -> Draft:
    draft.timestamp = draft.timestamp or record.date or ""
    own = {k: v for k, v in (draft.metadata or {}).items() if plain_key(k) != "status"}
    draft.metadata = own | record.metadata(is_decision=is_decision)
    if draft.entry_type in ("personal_reflection", "project_decision"):
        draft.entry_type = record.entry_type(is_decision=is_decision)
    return draft


def _fits(key: str, value: Any) -> bool:
    """Whether the write path would take this property for the field that it names, if any."""
    try:
        draft, blank = draft_from({key: value, "content": "-"}, "", "-"), Draft(content="-")
        for name in EDITABLE_FIELDS:
            if (given := getattr(draft, name)) != getattr(blank, name):
                parse_moment(given) if name == "timestamp" else PARAMETERS[name].check(given)
        if draft.updated_at:
            parse_moment(draft.updated_at)
    except InvalidInput:
        return False
    is_foreign = draft.uuid or draft.role or draft.deleted_at or "[[" in (draft.project or "")
    return not is_foreign and len(draft.source_id or "") <= limits.NAME_CHARACTERS


def _shown(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _fill_in(draft: Draft, path: Path, name: str) -> None:
    heading = _HEADING.match(draft.content)
    draft.title = draft.title or (heading[1].strip() if heading else Path(name).stem)
    if not draft.timestamp and (day := _DAY.search(Path(name).name)):
        with suppress(ValueError):
            draft.timestamp = date(*map(int, day.groups())).isoformat()
    if not draft.timestamp:
        draft.timestamp = stamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
