"""Every argument and entry field, defined once for validation, tool schemas and options."""

import json
import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from backstory import limits, model
from backstory.errors import InvalidInput

Kind = Literal["string", "date", "integer", "number", "boolean", "strings", "ids", "object"]

# Neither database can hold these: PostgreSQL refuses NUL, and half a surrogate pair is not UTF-8.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# What agents and people often write in place of a choice.
_SYNONYMS = {("entry_type", "decision"): "project_decision"}


def storable(text: str) -> str:
    if text.isascii() and "\0" not in text:
        return text
    return _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", text)


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    kind: Kind
    help: str
    choices: tuple[str, ...] = ()
    least: int = 1
    # The largest number, or the most characters in a string or in each string of a list.
    most: int | None = None
    most_items: int = limits.TAGS
    # Whether agents need `help`; for a name that explains itself it would only cost tokens.
    explained: bool = False

    def check(self, value: Any) -> Any:
        """The value in its usual form, or an error that says what is allowed."""
        match self.kind:
            case "string" if isinstance(value, str):
                return self._check_text(value)
            case "string" if isinstance(value, os.PathLike):
                return self._check_text(os.fspath(value))
            # As on the command line, a range may be left out.
            case "string" if self.name == "diff" and isinstance(value, bool):
                return value
            case "date" if isinstance(value, str | date):
                return value
            case "boolean" if isinstance(value, bool):
                return value
            case "integer" | "number" if type(value) in (int, float):
                return self._check_number(value)
            case "strings" if isinstance(value, list | tuple | set | frozenset):
                return self._check_list(value)
            case "ids" if isinstance(value, list | tuple) and 0 < len(value) <= self.most_items:
                return tuple(map(PARAMETERS["entry_id"].check, value))
            case "object" if isinstance(value, dict):
                return self._check_object(value)
        raise self._refusal(f"cannot be {_shown(value)}")

    @property
    def may_be_blank(self) -> bool:
        return self.name in ("significance_type", *model.GITHUB_FIELDS)

    @property
    def allowed(self) -> str:
        text = f"text of at most {self._longest:,} characters"
        if self.choices:
            text = f"one of {', '.join(self.choices)}"
        span = f"from {self.least} to {self.most:,}" if self.most else f"of {self.least} or more"
        return {
            "string": text,
            "date": "a date written YYYY-MM-DD",
            "boolean": "true or false",
            "integer": f"a whole number {span}",
            "number": f"a number {span}",
            "strings": f"a list of at most {self.most_items} items, each {text}",
            "ids": f"a list of 1 to {self.most_items} entry ids",
            "object": f"a JSON object of at most {self._longest:,} characters "
            f"and {limits.NESTING} levels",
        }[self.kind]

    @property
    def _longest(self) -> int:
        return self.most or limits.NAME_CHARACTERS

    def _check_text(self, text: str) -> str:
        if len(text) > self._longest:
            raise self._refusal(f"has {len(text):,} characters")
        if not self.choices or text in self.choices:
            return storable(text)
        choice = re.sub(r"[ -]", "_", text.strip().lower())
        choice = _SYNONYMS.get((self.name, choice), choice)
        if choice not in self.choices:
            raise self._refusal(f"cannot be {_shown(text)}")
        return choice

    def _check_number(self, number: float) -> float:
        in_range = self.least <= number <= (self.most or limits.LARGEST_INTEGER)
        if not in_range or (self.kind == "integer" and number != math.floor(number)):
            raise self._refusal(f"cannot be {_shown(number)}")
        return int(number) if self.kind == "integer" else number

    def _check_list(self, items: Any) -> tuple[str, ...]:
        if len(items) > self.most_items:
            raise self._refusal(f"has {len(items):,} items")
        for item in items:
            if not isinstance(item, str):
                raise self._refusal(f"cannot hold {_shown(item)}")
            if len(item) > self._longest:
                raise self._refusal(f"has an item of {len(item):,} characters")
        return tuple(
            dict.fromkeys(self._check_text(item.strip()) for item in items if item.strip())
        )

    def _check_object(self, value: dict[Any, Any]) -> Any:
        try:
            text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=str)
        except (TypeError, ValueError, RecursionError):
            raise self._refusal("cannot be written as JSON") from None
        if len(text) > self._longest:
            raise self._refusal(f"has {len(text):,} characters")
        stored = json.loads(storable(text))
        try:
            limits.check_nesting(stored)
        except InvalidInput:
            raise self._refusal(f"is nested more than {limits.NESTING} deep") from None
        return stored

    def _refusal(self, fault: str) -> InvalidInput:
        message = f"{self.name} {fault}: it must be {self.allowed}."
        return InvalidInput(message, f"Correct {self.name} and try again.", field=self.name)


def _shown(value: object) -> str:
    import reprlib

    return reprlib.repr(value)


def unknown_argument(name: str, known: Iterable[str]) -> InvalidInput:
    from difflib import get_close_matches

    known = list(known)
    name = storable(name[:80])
    nearest = get_close_matches(name.lower(), known, n=1, cutoff=0)
    if not nearest:
        return InvalidInput(f"Unknown argument {name!r}.", "This call takes no arguments.")
    return InvalidInput(
        f"Unknown argument {name!r}. Did you mean {nearest[0]!r}?",
        f"The arguments are: {', '.join(known)}.",
    )


_TABLE = (
    Parameter("content", "string", "The entry's text.", most=limits.CONTENT_CHARACTERS),
    Parameter("title", "string", "A heading, searched along with the text."),
    Parameter("entry_type", "string", "What kind of entry it is.", model.ENTRY_TYPES),
    Parameter(
        "content_type",
        "string",
        "Where the text came from.",
        (*model.CONTENT_TYPES, *model.CONTENT_GROUPS),
    ),
    Parameter("timestamp", "date", "When it happened."),
    Parameter("is_personal", "boolean", "Personal, rather than about the project."),
    Parameter("significance_type", "string", "Why it stands out.", model.SIGNIFICANCE_TYPES),
    Parameter("project", "string", "Default: this repository. A name, URL, path or 'all'."),
    Parameter("from_project", "string", "The project to move."),
    Parameter("to_project", "string", "A new name, or the project to merge it into."),
    Parameter("thread", "string", "The conversation."),
    Parameter("branch", "string", "Only what was done on this branch."),
    Parameter("author", "string", "Who wrote it."),
    Parameter("role", "string", "Who speaks: user, assistant or tool."),
    Parameter("tags", "strings", "Tags; as a filter, any of them.", most=limits.TAG_CHARACTERS),
    Parameter(
        "files",
        "strings",
        "Paths it concerns.",
        most=limits.PATH_CHARACTERS,
        most_items=limits.FILES,
    ),
    Parameter("metadata", "object", "Anything else, as JSON.", most=limits.METADATA_CHARACTERS),
    Parameter("project_number", "integer", "GitHub project number."),
    Parameter("project_owner", "string", "GitHub project owner."),
    Parameter("issue_number", "integer", "GitHub issue number."),
    Parameter("issue_url", "string", "GitHub issue URL.", most=limits.PATH_CHARACTERS),
    Parameter("pr_number", "integer", "Pull request number."),
    Parameter("pr_url", "string", "Pull request URL.", most=limits.PATH_CHARACTERS),
    Parameter("pr_status", "string", "Pull request status.", model.PR_STATUSES),
    Parameter("workflow_run_id", "integer", "GitHub Actions run id."),
    Parameter("workflow_name", "string", "GitHub Actions workflow name."),
    Parameter("workflow_status", "string", "GitHub Actions run status.", model.WORKFLOW_STATUSES),
    Parameter("entry_id", "integer", "The entry's id."),
    Parameter("source", "string", "Which journal.", ("personal", "team")),
    Parameter("limit", "integer", "The most entries to return.", most=limits.RESULTS),
    Parameter("offset", "integer", "Where to go on from: a reply's nextOffset.", least=0),
    Parameter("sort_by", "string", "The order.", ("relevance", "timestamp", "importance")),
    Parameter("start_date", "date", "The first day: a date in UTC, or 'monday', 'last week'..."),
    Parameter("end_date", "date", "The last day, written likewise."),
    Parameter("as_of", "date", "Search the journal as it stood that day.", explained=True),
    Parameter("file", "string", "Only entries about this path.", most=limits.PATH_CHARACTERS),
    Parameter("collection", "string", "A collection's name.", most=limits.TAG_CHARACTERS),
    Parameter("include_superseded", "boolean", "Include entries that were superseded."),
    Parameter("include_team", "boolean", "Include the team journal."),
    Parameter("relationship_type", "string", "How they relate.", model.RELATIONSHIP_TYPES),
    Parameter("description", "string", "A note on the link.", most=limits.QUERY_CHARACTERS),
    Parameter("name", "string", "A name.", most=255),
    Parameter("auto_context", "boolean", "Record the repository, branch and commit."),
    Parameter("supersedes", "integer", "Id of the entry this replaces.", explained=True),
    Parameter("on_conflict", "string", "What to do with a near-duplicate.", ("refuse", "keep")),
    Parameter("share_with_team", "boolean", "Also share it with the team."),
    Parameter("include_relationships", "boolean", "Include the entry's links."),
    Parameter(
        "context", "integer", "Turns of the conversation to add on each side.", least=0, most=50
    ),
    Parameter("expected_version", "integer", "Refuse if it has changed since this version."),
    Parameter("permanent", "boolean", "Erase it and its history for good."),
    Parameter("version", "integer", "The version to go back to."),
    Parameter("successor_id", "integer", "The entry that replaces it."),
    Parameter("from_entry_id", "integer", "The entry the link starts from."),
    Parameter("to_entry_id", "integer", "The entry it points to."),
    Parameter("entry_ids", "ids", "The entries' ids.", most_items=limits.RESULTS),
    Parameter("remove", "boolean", "Take them out instead."),
    Parameter("file_path", "string", "The file to attach.", most=limits.PATH_CHARACTERS),
    Parameter("query", "string", "What to look for.", most=limits.QUERY_CHARACTERS),
    Parameter(
        "target",
        "string",
        "PATH, PATH:LINE, PATH:LINE-LINE or a symbol.",
        most=limits.PATH_CHARACTERS,
    ),
    Parameter(
        "diff",
        "string",
        "A git range, or HEAD for uncommitted changes.",
        most=limits.PATH_CHARACTERS,
        explained=True,
    ),
    Parameter("mode", "string", "How to rank.", model.MODES),
    Parameter("match", "string", "Whether every term must match.", ("strict", "relaxed")),
    Parameter("similarity_threshold", "number", "The least cosine.", least=0, most=1),
    Parameter(
        "current_tags",
        "strings",
        "Adds other projects' entries with these tags.",
        most=limits.TAG_CHARACTERS,
        explained=True,
    ),
    Parameter(
        "current_file_path", "string", "Favour entries near this file.", most=limits.PATH_CHARACTERS
    ),
    Parameter("not_thread", "string", "Leave this conversation out."),
    Parameter("full", "boolean", "Return whole entries, not their best passage."),
    Parameter("explain", "boolean", "Show each signal's part in the score."),
    Parameter("hint_on_empty", "boolean", "Say what to try when nothing is found."),
    Parameter(
        "task",
        "string",
        "What you are about to do, to be told only what bears on it.",
        most=limits.CONTENT_CHARACTERS,
    ),
    Parameter(
        "grouped", "boolean", "One hit a conversation, with the turns that tell its outcome."
    ),
    Parameter("budget", "integer", "The most tokens of text.", least=50, most=20_000),
    Parameter("group_by", "string", "The length of a period.", ("day", "week", "month")),
    Parameter("project_breakdown", "boolean", "Also count by GitHub project number."),
    Parameter("min_entries", "integer", "Leave out projects with fewer entries."),
    Parameter("depth", "integer", "How many links to follow from the entry.", most=3),
    Parameter("source_tag", "string", "The tag to do away with.", most=limits.TAG_CHARACTERS),
    Parameter("target_tag", "string", "The tag to use instead.", most=limits.TAG_CHARACTERS),
    Parameter("format", "string", "The format.", ("jsonl", "json", "markdown")),
    Parameter("entry_types", "strings", "Only entries of these types.", model.ENTRY_TYPES),
    Parameter("output_dir", "string", "The folder to write to.", most=limits.PATH_CHARACTERS),
    Parameter("source_dir", "string", "The folder to read.", most=limits.PATH_CHARACTERS),
    Parameter("dry_run", "boolean", "Report what would happen, and change nothing."),
    Parameter("person", "string", "The name that signs what is written with the token."),
    Parameter("access", "string", "What the token allows.", model.ACCESS_LEVELS),
    Parameter("share_existing", "boolean", "Let the team read the entries marked personal."),
    Parameter("holder", "string", "A token's id, or a person to take every token from."),
    Parameter("start_over", "boolean", "Embed every entry again, not only what is missing."),
    Parameter("filename", "string", "The backup's file name.", most=255),
    Parameter("everything", "boolean", "The whole journal, not the shared notes."),
    Parameter("stop", "boolean", "Forget the folder that hooks keep in step. Its files stay."),
    Parameter("confirm", "boolean", "Must be true."),
    Parameter("other_journal", "boolean", "Allow a backup of another journal in the same folder."),
    Parameter("containing", "string", "Only what holds this text.", most=limits.QUERY_CHARACTERS),
    Parameter("exclude", "boolean", "Also stop reading the project's history."),
    Parameter("clean_backups", "boolean", "Also erase it from your own backups."),
    Parameter("previewed", "string", "A dry run's previewId. Do only what that showed."),
    Parameter("change", "integer", "The number of a move or split."),
    Parameter("include_erased", "boolean", "Also bring back what was erased since the backup."),
    Parameter("keep_count", "integer", "How many of the newest backups to keep."),
    Parameter("redact", "boolean", "Redact stored secrets, in versions and attachments too."),
    Parameter("fix", "boolean", "Rebuild faulty indexes, then VACUUM and ANALYZE."),
    Parameter("message", "string", "Any text."),
)
PARAMETERS = {parameter.name: parameter for parameter in _TABLE}
