"""The parsed rows of one JSON source, each read as whatever wrote it meant it."""

import io
from collections.abc import Iterator
from typing import Any

from backstory.errors import InvalidInput
from backstory.limits import check_nesting
from backstory.model import SourceItem
from backstory.sources import markdown_document, memory_journal, own_export
from backstory.sources.rows import DistinctIds, draft_from


class JsonRows:
    def __init__(self, *, trusted: bool = False) -> None:
        self._trusted = trusted
        self._ids = DistinctIds()

    def read(self, row: Any, place: str) -> Iterator[SourceItem]:
        if not isinstance(row, dict):
            raise InvalidInput("Not a JSON object.", 'Write each entry as {"content": "..."}.')
        if own_export.is_own(row):
            if not self._trusted:
                check_nesting(row, spare=4)  # down to the metadata of a version in the history
            yield own_export.read_row(row, place)
        elif row.get("format") == "markdown" and markdown_document.is_document(
            content := str(row.get("content"))
        ):
            yield from markdown_document.read_sections(
                io.StringIO(content), self._ids, f"{place}, content "
            )
        else:
            draft = self._ids.assign(draft_from(row, place), row)
            yield memory_journal.adopt(draft) if memory_journal.is_exported_entry(row) else draft
