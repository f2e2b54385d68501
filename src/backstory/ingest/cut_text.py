"""Reading again what release 0.2 cut short at a supposed private tag, such as `PKey<Private>`."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from backstory.agents.transcripts.formats import Transcript, find_transcripts
from backstory.agents.transcripts.turns import ORIGIN
from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.entries import records
from backstory.entries.cleaner import Cleaner
from backstory.entries.snapshot import EVERYTHING
from backstory.errors import BackstoryError, InvalidInput
from backstory.ingest.documents import DocumentSource
from backstory.ingest.source import HistorySource, ingest, origin_in
from backstory.ingest.transcripts import TranscriptSource
from backstory.model import no_progress, origin_of
from backstory.projects.identity import living
from backstory.store import Store
from backstory.text.private import TAG

_TURNS, _FILES = "cut turns", "cut files"
_DONE = "read again:"
# Of transcripts' checkpoints.
_LAST_FAULTY_EDITION = 2
# JSON may escape the bracket.
_TRACE = re.compile(rb"private(?:\s|\\[nrt]){0,9}(?:>|\\u003e)|off[ -]the[ -]record")
_PLAIN_SUFFIXES = (".jsonl", ".json", ".md")


def mend_turns(context: Context) -> str | None:
    """Also brings back the conversations that a mention of "off the record" erased."""
    store = context.personal.store
    if not records.began_before_0_3(store):
        return None
    folders = [None, *(repository.root for repository in _repositories(store))]
    files = {file for folder in folders for file in find_transcripts(None, folder)}
    outdated = _outdated(store)
    for file in sorted(files):
        if (name := origin_of("file", file.path)) in outdated and _may_need_it(file):
            _ingest(
                context, partial(TranscriptSource, context, Path(file.path), newest_first=False)
            )
        outdated.discard(name)
    pages = store.entries.pages(replace(EVERYTHING, content_types=("message", "tool")))
    whole = sum(one.version > 1 and bool(TAG.search(one.content)) for page in pages for one in page)
    with store.writing():
        records.count_mended(store, _TURNS, whole - records.count_mended(store, _TURNS))
    left = "A note that release 0.2 cut short at a tag such as `<Private>` cannot be read again."
    if outdated:
        left += (
            f" Transcripts that are gone or not in the usual folders: {len(outdated):,}. "
            "`backstory ingest transcripts PATH` mends what was cut from or erased of any you have."
        )
    return left


def mend_commits_and_documents(context: Context) -> None:
    store = context.personal.store
    for repository in _repositories(store) if records.began_before_0_3(store) else ():
        with suppress(BackstoryError):
            if project := context.projects.of_folder(repository.root):
                _mend_commits(context, repository, origin_in(store, project, "git"))
                _mend_documents(context, repository, origin_in(store, project, "docs"))


def _outdated(store: Store) -> set[str]:
    return {
        name
        for name, state in store.sources.checkpoints(ORIGIN).items()
        if "agent" in state and state.get("edition", 0) <= _LAST_FAULTY_EDITION
    }


def _may_need_it(file: Transcript) -> bool:
    """The rest are left to the next ingest, which reads every transcript again."""
    with suppress(OSError):
        if (path := Path(file.path)).suffix in _PLAIN_SUFFIXES:
            with path.open("rb") as lines:
                return any(_TRACE.search(line.lower()) for line in lines)
    return True


def _repositories(store: Store) -> Iterator[Repository]:
    for key, record in store.projects.checkouts().items():
        if living(key, record) and (repository := Repository.at(Path(key.removesuffix(".git")))):
            yield repository


def _mend_commits(context: Context, repository: Repository, origin: str) -> None:
    store = context.personal.store
    hashes = repository.all_commits().intersection(store.commits.hashes(origin))
    messages = {
        one.hash: one.message for one in repository.commits(hashes) if TAG.search(one.message)
    }
    with store.writing():
        ids = [one.id for one in store.entries.with_source_ids([*messages]) if one.origin == origin]
        for entry in store.entries.get_many(ids).values():
            with suppress(InvalidInput):
                message = messages[entry.source_id or ""].replace("\r\n", "\n").strip()
                content = Cleaner(context.redact).field("content", message)
                # A later version is a person's edit.
                if entry.version == 1 and len(content) > len(entry.content):
                    records.revise(store, entry, {"content": content}, "import")
                    records.count_mended(store, _FILES, 1)


def _mend_documents(context: Context, repository: Repository, origin: str) -> None:
    store = context.personal.store
    source = partial(DocumentSource, store, context.projects, repository.root, None)
    if store.metadata.get(_DONE + origin) or not store.sources.checkpoints(origin):
        return
    # Ordinary changes first, so that they are not counted.
    _ingest(context, source)
    with store.writing():
        store.projects.read_again([origin])
        store.metadata.set(_DONE + origin, "yes")
    changed = _ingest(context, source)
    with store.writing():
        records.count_mended(store, _FILES, changed)


def _ingest(context: Context, source: Callable[[], HistorySource]) -> int:
    with suppress(BackstoryError):
        report = ingest(context, source, wait=False, progress=no_progress, time_limit=None).report
        return report.created + report.updated
    return 0
