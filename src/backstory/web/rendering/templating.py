"""The templates, and how they word dates, names, errors and warnings."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, pass_context
from jinja2.runtime import Context

from backstory import limits, model
from backstory.agents.catalogue import AGENTS
from backstory.errors import BackstoryError, InvalidInput
from backstory.model import CONTENT_TYPES, Reply
from backstory.text.times import day_of, parse_moment
from backstory.web.rendering import differences, markdown

SOURCE_NAMES = {name: kind.plural for name, kind in CONTENT_TYPES.items()}
_NOUNS = {"message": ("turn",), "tool": ("tool call",), "doc": ("document section",)}
_environment = Environment(
    loader=PackageLoader("backstory.web"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_REWORDINGS = {
    "from_entry_id and to_entry_id must be different entries": "An entry cannot link to itself",
    ": entry_id must be the id of an existing entry": "",
    "start_date is after end_date": "The From date is after the To date",
    "Give a project, thread, start_date, end_date, entry_id or text that it is containing": (
        "Choose a project, some dates or a text"
    ),
    "Pass supersedes=": "Supersede #",
    "supersedes names": "This would supersede",
    "to find its id": "to find its number",
    "start_date": "The From date",
    "end_date": "The To date",
    "entry_type": "The type",
    "content_type": "The source",
    "relationship_type": "The kind of link",
    "from_entry_id": "The entry's number",
    "to_entry_id": "The other entry's number",
    "successor_id": "The other entry's number",
    "entry_id": "The entry's number",
    "expected_version": "The version",
    "from_project": "The project",
    "to_project": "The new name",
}
_REWORDED = re.compile("|".join(map(re.escape, _REWORDINGS)))
# An error about one argument starts with its name.
_SUBJECT = re.compile(r"\A(?:content|title|tags|files|project|collections?|query|target|limit)\b")
_FORGET_COMMAND = re.compile(r"`backstory forget [^`]*` erases that version\.")
_SUBJECTS = {"content": "text", "query": "search", "target": "file, line or symbol"}


def error_text(error: BackstoryError) -> tuple[str, str]:
    """The message and the suggestion, with argument names replaced by the page's own words."""
    message, suggestion = (
        _REWORDED.sub(lambda found: _REWORDINGS[found[0]], text)
        for text in (error.message, error.suggestion)
    )
    return _SUBJECT.sub(
        lambda found: f"The {_SUBJECTS.get(found[0], found[0])}", message
    ), suggestion


def remarks_on(reply: Reply) -> str:
    """What else there is to know about a write, with a space before each sentence."""
    remarks = []
    if kinds := reply.get("redacted"):
        remarks.append(f"Secrets were redacted: {', '.join(kinds)}.")
    if reply.get("privateSpans"):
        remarks.append("What was marked private was left out.")
    if reply.get("unchecked"):
        remarks.append("It could not be searched for secrets.")
    if similar := reply.get("similar"):
        remarks.append(f"It is close to {', '.join('#' + str(one['id']) for one in similar)}.")
    if copy := reply.get("standingTeamEntryId"):
        remarks.append(f"The team's copy, #{copy} in the team journal, still stands.")
    elif warning := reply.get("warning"):
        remarks.append(_FORGET_COMMAND.sub("It can be erased under Versions.", warning))
    return "".join(f" {remark}" for remark in remarks)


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
    """Never 0%, which would read as impossible."""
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
    """A stamp that a form sends back, to detect an entry edited or superseded meanwhile."""
    names = ("id", "uuid", "version", "supersededBy")
    return " ".join(":".join(quote(str(entry.get(name))) for name in names) for entry in entries)


@pass_context
def for_this_journal(context: Context, text: str) -> str:
    """Makes the commands that a message names open the journal that the page shows."""
    return text.replace("`backstory ", f"`{context['program']} ") if text else ""


_environment.filters |= {
    "commands": for_this_journal,
    "day": day,
    "percent": percent,
    "label": label,
    "counted": counted,
    "readable": readable,
    "project_name": project_name,
    "thousands": "{:,}".format,
    "heading": markdown.heading_of,
    "summary": markdown.summary_of,
    "body": markdown.body_html,
    "line": markdown.line_html,
    "error_text": error_text,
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
