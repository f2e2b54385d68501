"""A folder of labelled queries, and the entries that they are asked of."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from backstory import limits
from backstory.errors import InvalidInput
from backstory.sources.files import bounded_lines, open_text, parse_json

_LAYOUT = (
    "A set is a folder with queries.jsonl, and corpus.jsonl (or corpus.jsonl.gz), "
    "a transcripts folder or both."
)


class LabelledQuery(NamedTuple):
    text: str
    cohort: str
    # Source ids. None at all means that the right answer is nothing.
    relevant: frozenset[str]
    kind: str | None = None


class RecallSet(NamedTuple):
    corpus: Path | None
    queries: list[LabelledQuery]
    transcripts: Path | None


def read_recall_set(folder: Path) -> RecallSet:
    corpora = [
        path for name in ("jsonl", "jsonl.gz") if (path := folder / f"corpus.{name}").is_file()
    ]
    queries = [
        query for path in sorted(folder.glob("queries*.jsonl")) for query in read_queries(path)
    ]
    transcripts = folder / "transcripts" if (folder / "transcripts").is_dir() else None
    if not (corpora or transcripts):
        raise InvalidInput(f"{folder} has no corpus.", _LAYOUT)
    if not queries:
        raise InvalidInput(f"{folder} has no queries.", _LAYOUT)
    return RecallSet(corpora[0] if corpora else None, queries, transcripts)


def read_queries(path: Path) -> Iterator[LabelledQuery]:
    with open_text(path) as text:
        for number, line in enumerate(bounded_lines(text, lambda _: limits.ROW_CHARACTERS), 1):
            try:
                if isinstance(line, InvalidInput):
                    raise line
                if line.strip():
                    yield _query(parse_json(line))
            except InvalidInput as error:
                raise InvalidInput(
                    f"{path} line {number}: {error.message}", error.suggestion
                ) from None


def _query(row: Any) -> LabelledQuery:
    values = (
        {name.strip().lower(): value for name, value in row.items()}
        if isinstance(row, dict)
        else {}
    )
    text, relevant = values.get("query"), values.get("relevant")
    if not (isinstance(text, str) and text.strip() and isinstance(relevant, list)):
        raise InvalidInput(
            "A row needs a query, and a list of relevant ids.",
            'Write it like {"query": "why did we drop Redis?", "relevant": ["12"]}.',
        )
    cohort, kind = str(values.get("cohort") or "queries"), values.get("kind")
    return LabelledQuery(text, cohort, frozenset(map(str, relevant)), kind and str(kind))
