"""An entry's fields as a form holds them, and back."""

import csv
import io
from collections.abc import Callable
from typing import Any

from backstory.model import Reply
from backstory.replies import camel_case
from backstory.web.visit import Visit

Form = dict[str, str]

_FIELDS = ("title", "content", "entry_type", "tags", "files", "project")


def submitted(visit: Visit) -> Form:
    return {name: visit.text(name) for name in _FIELDS}


def form_of(entry: Reply) -> Form:
    """Exactly what a browser sends back if nothing is touched."""
    form = {name: entry.get(camel_case(name)) or "" for name in _FIELDS}
    form |= {"tags": _tag_line(entry.get("tags", ())), "files": "\n".join(entry.get("files", ()))}
    for name, text in form.items():
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        form[name] = text if name in ("content", "files") else text.replace("\n", "")
    return form


def arguments_of(form: Form) -> dict[str, Any]:
    return {name: _READERS.get(name, str.strip)(text) for name, text in form.items()}


def tags_in(line: str) -> list[str]:
    """Separated by commas, with quotes round a tag that holds one."""
    cells = next(csv.reader([" ".join(line.splitlines())[: csv.field_size_limit()]], _Tags))
    return [cell.strip() for cell in cells if cell.strip()]


class _Tags(csv.excel):
    skipinitialspace = True


def _tag_line(tags: list[str]) -> str:
    def quoted(tag: str) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="").writerow([tag])
        return text.getvalue()

    return ", ".join(map(quoted, tags))


_READERS: dict[str, Callable[[str], Any]] = {
    "tags": tags_in,
    "files": str.splitlines,
    "content": str,
}
