"""The journal's errors and warnings, without the names of arguments that a person never sees."""

import re

from backstory.errors import BackstoryError
from backstory.model import Reply

_WORDS = {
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
_KNOWN = re.compile("|".join(map(re.escape, _WORDS)))
# An error about one argument starts with its name.
_SUBJECT = re.compile(r"\A(?:content|title|tags|files|project|collections?|query|target|limit)\b")
_FORGET_COMMAND = re.compile(r"`backstory forget [^`]*` erases that version\.")
_SUBJECTS = {"content": "text", "query": "search", "target": "file, line or symbol"}


def worded(error: BackstoryError) -> tuple[str, str]:
    """What went wrong, and what to do."""
    message, suggestion = (
        _KNOWN.sub(lambda found: _WORDS[found[0]], text)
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
