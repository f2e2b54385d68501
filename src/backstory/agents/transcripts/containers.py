"""Records that are not lines of JSON: sessions in a Markdown file, and messages in a database."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backstory.agents.transcripts.events import decoded, mapping
from backstory.agents.transcripts.records import RECORD_BYTES, JsonLines, Line, Records, open_file
from backstory.errors import InvalidInput
from backstory.limits import MB
from backstory.sources.files import not_utf8
from backstory.store.opencode import OpenCodeDatabase, open_opencode

MARKDOWN, DATABASE = ".md", ".db"
# Aider appends every session to one file.
_SESSION_START = b"# aider chat started at "


class Markdown(JsonLines):
    """A record is `{"markdown": TEXT}`, a whole session."""

    def lines(self, offset: int, number: int) -> Iterator[Line]:
        self._data.seek(offset)
        session = bytearray()
        while line := self._data.readline(RECORD_BYTES + 1):
            if not session and b"\0" in line[:4]:
                raise not_utf8()
            if line.startswith(_SESSION_START) and session.strip(b"\xef\xbb\xbf \r\n"):
                number, offset = number + session.count(b"\n"), offset + len(session)
                yield Line(number, offset, [_markdown(session)], None, is_document=False)
                session.clear()
            session += line
            if len(session) > RECORD_BYTES:
                raise InvalidInput(
                    f"A session in it is over {RECORD_BYTES // MB} MB.", "Split the file."
                )
        if session.strip():
            yield Line(number + 1, offset, [_markdown(session)], None, is_document=True)


def _markdown(data: bytearray) -> dict[str, str]:
    text = data.decode("utf-8-sig", "replace")
    return {"markdown": text.replace("\r\n", "\n").replace("\r", "\n").lstrip()}


class Messages:
    """One session, a message at a time, in the shape that `opencode export` gives.

    Offsets count messages.
    """

    def __init__(self, database: OpenCodeDatabase, session: str) -> None:
        self._database = database
        self._session = session

    def fingerprint(self, offset: int) -> int:
        last = self._database.message_id(self._session, offset - 1) if offset else ""
        return zlib.crc32(last.encode())

    def lines(self, offset: int, number: int) -> Iterator[Line]:
        about, may_change = self._database.session(self._session), False
        for end, message in enumerate(self._database.messages(self._session, offset), offset + 1):
            info = mapping(decoded(message.data))
            parts = [mapping(decoded(data)) | {"id": id} for id, data in message.parts]
            record = {"info": about, "messages": [{"info": info, "parts": parts}]}
            # Parts are added to a message after it is made.
            is_open = info.get("role") == "assistant" and "completed" not in mapping(
                info.get("time")
            )
            may_change = may_change or is_open
            yield Line(end, end, [record], None, may_change or info.get("role") != "assistant")


@contextmanager
def open_records(path: Path) -> Iterator[Records]:
    """A session in a database is named as if it were a file in a folder."""
    if path.parent.suffix.lower() == DATABASE and path.parent.is_file():
        with open_opencode(path.parent) as database:
            yield Messages(database, path.name)
        return
    if path.suffix.lower() == DATABASE:
        with open_opencode(path) as database:
            # Only a database that could not be listed, or is empty, is read by its own name.
            database.sessions()
            yield Messages(database, "")
        return
    with open_file(path) as (raw, data):
        yield Markdown(raw, data) if path.suffix.lower() == MARKDOWN else JsonLines(raw, data)
