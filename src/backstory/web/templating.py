"""The templates, and how they spell dates, sizes and names."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader

from backstory import limits, model
from backstory.agents.catalogue import AGENTS
from backstory.errors import InvalidInput
from backstory.model import CONTENT_TYPES, Reply
from backstory.text.times import day_of, parse_moment
from backstory.web import differences, headings, markdown, wording

SOURCE_NAMES = {name: kind.plural for name, kind in CONTENT_TYPES.items()}
_NOUNS = {"message": ("turn",), "tool": ("tool call",), "doc": ("document section",)}


def day(stored: str | None, with_time: bool = False) -> str:
    """A time that another program wrote unreadably is shown as it stands."""
    try:
        moment = parse_moment(stored or "")
    except InvalidInput:
        return stored or "Undated"
    if with_time:
        return f"{moment.day} {moment:%b %Y, %H:%M} UTC"
    return f"{moment.day} {moment:%b %Y}" + " UTC" * day_of(str(stored)).endswith("UTC")


def period(first: str | None, last: str | None) -> str:
    return " to ".join(dict.fromkeys((day(first), day(last))))


def percent(chance: float) -> str:
    """A guess is never impossible."""
    return f"{chance:.0%}" if chance >= 0.01 else "<1%"


def label(name: str) -> str:
    """`bug_fix` or `entryType` as words."""
    spaced = "".join(f" {letter}" if letter.isupper() else letter for letter in name)
    return spaced.replace("_", " ").strip().capitalize()


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def readable(project: str, folders: Mapping[str, str]) -> str:
    return folders.get(project, project)


def project_name(project: str, folders: Mapping[str, str]) -> str:
    """The last part of a URL or path."""
    parts = readable(project, folders).replace("\\", "/").rstrip("/").split("/")
    if len(parts[-1]) in (40, 64) and parts[-1].isalnum():
        return parts[-1][:10]
    # A worktree's folder is often only a number.
    return "/".join(parts[-3 if parts[-1].isdecimal() else -1 :]) or project


def seen(*entries: Reply) -> str:
    """For a form to say what its page showed. Superseding makes no version, so it is named too."""
    names = ("id", "uuid", "version", "supersededBy")
    return " ".join(":".join(quote(str(entry.get(name))) for name in names) for entry in entries)


_environment = Environment(
    loader=PackageLoader("backstory.web"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "day": day,
    "percent": percent,
    "label": label,
    "counted": counted,
    "readable": readable,
    "project_name": project_name,
    "thousands": "{:,}".format,
    "heading": headings.heading_of,
    "summary": headings.summary_of,
    "body": markdown.body_html,
    "line": markdown.line_html,
    "worded": wording.worded,
}
_environment.globals |= {
    "limits": limits,
    "model": model,
    "source_names": SOURCE_NAMES,
    "content_types": CONTENT_TYPES,
    "agent_titles": {agent.name: agent.title for agent in AGENTS},
    "nouns": _NOUNS,
    "period": period,
    "seen": seen,
    "field_changes": differences.field_changes,
    "side_by_side": differences.side_by_side,
}


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
