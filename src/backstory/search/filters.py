"""A call's arguments, gathered into the one filter value."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from backstory.checkout.paths import local_path
from backstory.context import Context
from backstory.errors import InvalidInput
from backstory.model import CONTENT_GROUPS, LISTED_TYPES, Filter
from backstory.status.branch_copies import hidden_uuids
from backstory.status.drift import former_files
from backstory.text.times import span_of

# A filter that misses entries matters more than a missing mark.
_LONGER_FOR_FILTERS = 5
_AS_GIVEN = (
    "is_personal",
    "tags",
    "project_number",
    "issue_number",
    "pr_number",
    "pr_status",
    "workflow_run_id",
    "author",
    "thread",
    "collection",
    "include_superseded",
)
FILTER_ARGUMENTS = (
    "project",
    "entry_type",
    "content_type",
    "start_date",
    "end_date",
    "file",
    *_AS_GIVEN,
)


def filter_of(context: Context, arguments: Mapping[str, Any], *, notes: bool = False) -> Filter:
    """`notes` makes notes the default content type, so that history does not flood a list."""
    given = {name: value for name, value in arguments.items() if value not in (None, "", ())}
    since = span_of(given["start_date"], "start_date")[0] if "start_date" in given else None
    before = span_of(given["end_date"], "end_date")[1] if "end_date" in given else None
    if since and before and since >= before:
        raise InvalidInput("start_date is after end_date.", "Swap them.")
    content_types = LISTED_TYPES if notes else ()
    if "content_type" in given:
        content_types = CONTENT_GROUPS.get(given["content_type"], (given["content_type"],))
    project = context.projects.chosen(given.get("project"))
    file = recorded_path(context, given["file"]) if "file" in given else None
    is_here = project in (None, context.projects.current)
    return Filter(
        entry_types=(given["entry_type"],)
        if "entry_type" in given
        else given.get("entry_types", ()),
        content_types=content_types,
        since=since,
        before=before,
        projects=project.names if project else (),
        tags_from_any_project=given.get("current_tags", ()),
        file=file,
        former_files=former_files(context, file, _LONGER_FOR_FILTERS * context.marking_seconds)
        if file and is_here
        else (),
        role=given.get("role"),
        not_thread=given.get("not_thread"),
        not_uuids=hidden_uuids(context),
        as_of=span_of(given["as_of"], "as_of")[1] if "as_of" in given else None,
        **{name: given[name] for name in _AS_GIVEN if name in given},
    )


def recorded_path(context: Context, path: str) -> str:
    """A path as entries record it."""
    if repository := context.projects.repository:
        return str(PurePosixPath(repository.relative(path, context.projects.folder)))
    return str(PurePosixPath(local_path(path).replace("\\", "/")))
