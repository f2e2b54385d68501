"""What a note remembers of a team's folder. It is part of the entry, so it travels with it."""

import json
from typing import NamedTuple

from backstory.model import Entry, Fields
from backstory.store.entries import decoded

FOLDER = ".backstory"


class Agreed(NamedTuple):
    """A note and its file when they were last in step. Whichever differs from this has changed."""

    id: str
    file: str
    # Digests of the two texts, which redaction and a file's defaults can make differ.
    file_text: str = ""
    own_text: str = ""
    # As the file names it.
    successor: str | None = None
    is_removed: bool = False
    # Shared again on request, so that it is written even if another branch has it.
    is_wanted: bool = False


def agreed_in(entry: Fields, folder: str) -> Agreed | None:
    """An entry's `sharing` is a JSON object with one of these for each folder that it is in."""
    values = (decoded(entry.sharing, dict) or {}).get(folder)
    try:
        agreed = Agreed(**values) if values else None
    except TypeError:
        return None
    return (
        agreed if agreed and isinstance(agreed.id, str) and isinstance(agreed.file, str) else None
    )


def marked_for_sharing(entry: Entry) -> str:
    folders = decoded(entry.sharing, dict) or {}
    agreed = {folder: one for folder in folders if (one := agreed_in(entry, folder))}
    return json.dumps(
        {name: one._replace(is_wanted=True)._asdict() for name, one in agreed.items()}
    )
