"""The templates, and how they spell dates, sizes and names."""

from typing import Any

from jinja2 import Environment, PackageLoader

from backstory import limits, model
from backstory.errors import InvalidInput
from backstory.model import CONTENT_TYPES
from backstory.text.times import parse_moment
from backstory.web import differences, headings, markdown

SOURCE_NAMES = {name: kind.plural for name, kind in CONTENT_TYPES.items()}


def day(stored: str | None, with_time: bool = False) -> str:
    """A time that another program wrote unreadably is shown as it stands."""
    try:
        moment = parse_moment(stored or "")
    except InvalidInput:
        return stored or "Undated"
    return f"{moment.day} {moment:%b %Y}" + (f", {moment:%H:%M} UTC" if with_time else "")


def label(name: str) -> str:
    """`bug_fix` or `entryType` as words."""
    spaced = "".join(f" {letter}" if letter.isupper() else letter for letter in name)
    return spaced.replace("_", " ").strip().capitalize()


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or f'{one}s'}"


def project_name(project: str, nameless: str = "") -> str:
    """The last part of a URL or path, or else `nameless` or the start of the root commit."""
    last = project.replace("\\", "/").rstrip("/").rpartition("/")[2]
    return (nameless or last[:10]) if len(last) in (40, 64) and last.isalnum() else last or project


_environment = Environment(
    loader=PackageLoader("backstory.web"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {
    "day": day,
    "label": label,
    "counted": counted,
    "project_name": project_name,
    "thousands": "{:,}".format,
    "heading": headings.heading_of,
    "summary": headings.summary_of,
    "body": markdown.body_html,
}
_environment.globals |= {
    "limits": limits,
    "model": model,
    "source_names": SOURCE_NAMES,
    "content_types": CONTENT_TYPES,
    "side_by_side": differences.side_by_side,
}


def render(template: str, **values: Any) -> str:
    return _environment.get_template(template).render(values)
