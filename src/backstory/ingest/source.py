"""The one loop that reads a source of history into the journal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.repository import Repository, why_unreadable
from backstory.context import Context
from backstory.entries.exclusions import MARKER, Exclusions
from backstory.errors import NotFound
from backstory.model import Checkpoint, Draft, Progress, SourceItem, origin_of
from backstory.projects.lookup import Project, Projects
from backstory.store import Store

if TYPE_CHECKING:
    from backstory.entries.importer import Report

_EMBEDDED_IN_A_MOMENT = 500


class TranscriptCounts(NamedTuple):
    by_agent: dict[str, int]
    other_files: int
    unreadable: int
    unknown_records: dict[str, int]
    own_calls: int
    off_the_record: int
    withdrawn: int
    repaired: int


class PassResult(NamedTuple):
    """What a source has to say of a pass."""

    more: bool
    hint: str | None = None
    project: str | None = None
    # How many sections of documents were `withdrawn` and `restored`.
    sections: Mapping[str, int] | None = None
    transcripts: TranscriptCounts | None = None


class Ingested(NamedTuple):
    report: "Report"
    result: PassResult
    # Set if the entries call for a model of another language.
    advice: str | None


class HistorySource(ABC):
    """One pass over a repository's commits, agents' transcripts or the like."""

    # What its checkpoints are filed under.
    origin: str

    def urgent_items(self) -> Iterable[SourceItem] | None:
        """Where reading takes long, the part that is stored and embedded before the rest."""
        return None

    @abstractmethod
    def items(self) -> Iterable[SourceItem]:
        """What is new. A pass that runs out of time stops after any checkpoint."""

    @abstractmethod
    def position(self, stored: int) -> tuple[str, int, int | None]:
        """What to tell a `Progress`, given how many entries have been dealt with."""

    @abstractmethod
    def settle(self) -> PassResult:
        """Act on what was stored."""

    def locate(self, draft: Draft) -> None:  # noqa: B027 (a transcript's turns come located)
        """Say where a draft was read, which the gate goes by."""


class CheckoutSource(HistorySource):
    """A source in a git checkout. `kind` begins the name of its origin."""

    def __init__(self, store: Store, projects: Projects, folder: Path, kind: str) -> None:
        repository = Repository.around(folder)
        project = repository and projects.of_folder(repository.root)
        if not repository or not project:
            raise (folder.is_dir() and why_unreadable(folder)) or NotFound(
                f"{folder} is not in a git repository.",
                "Give the folder of a checkout. For any other folder, use `backstory import`.",
            )
        self._store, self._repository, self._project = store, repository, project
        self.origin = origin_in(store, project, kind)
        self._exclusions = Exclusions(store)
        self._exclusions.reopen(self.origin, lambda state: {})
        self._reason = self._exclusions.of_folder(repository.root, project)
        if self._reason and self._reason.endswith(MARKER):
            # Its conversations may be read when the checkout, and the marker with it, is gone.
            self._exclusions.note_held_back(self._reason)

    def locate(self, draft: Draft) -> None:
        draft.checkout, draft.root = self._project.checkout, str(self._repository.root)

    def _result(self, *, more: bool) -> PassResult:
        if not self._reason:
            return PassResult(more, project=self._project.name)
        hint = "This project is excluded. `backstory ingest exclude` lists what is."
        return PassResult(more=False, hint=hint, project=self._project.name)


def origin_in(store: Store, project: Project, kind: str) -> str:
    """Named for the project as it was first called, so a new or renamed remote changes nothing.

    The root commit would not do: a shallow clone lacks it, and a fork shares it.
    """
    origins = [origin_of(kind, name) for name in (project.name, *project.names)]
    return next(filter(store.sources.checkpoints, origins), origins[0])


def ingest(
    context: Context,
    open_source: Callable[[], HistorySource],
    *,
    wait: bool,
    progress: Progress,
    time_limit: float | None,
) -> Ingested:
    from backstory.embedding.embedded_store import language_advice
    from backstory.entries.importer import Importer

    deadline, source = Deadline(time_limit), open_source()

    def show(step: str, done: int, total: int | None) -> None:
        if step == "Reading":
            announce(*source.position(done))
        else:
            progress(step, done, total)

    importer = Importer(context.personal, redact=context.redact, progress=show)
    own, until = context.projects.own_names() if wait else (), context.recent_only_until
    with context.personal.store.metadata.publishing_progress(progress) as announce:
        urgent, rest = source.urgent_items(), source.items()
        if urgent is not None and time_limit is None:
            importer.store(_until(deadline, source, urgent), origin=source.origin)
            if wait:
                importer.embed(own, last_month_only=True, deadline=until)
        else:
            rest = chain(urgent or (), rest)
        importer.store(_until(deadline, source, rest), origin=source.origin)
    result = source.settle()
    if until:
        is_much = context.personal.store.vectors.backlog() > _EMBEDDED_IN_A_MOMENT
        importer.embed(own, last_month_only=is_much, deadline=until)
    report = importer.finish(wait=wait and not until, own=own)
    # A pass with a time limit is a hook's, which nobody reads. An idle one must be quick.
    is_due = time_limit is None and report.created
    advice = language_advice(context.personal) if is_due else None
    return Ingested(report, result, str(advice) if advice else None)


def _until(
    deadline: Deadline, source: HistorySource, items: Iterable[SourceItem]
) -> Iterator[SourceItem]:
    """Stops only at a checkpoint, so every pass gets somewhere however little time it has."""
    for item in items:
        if isinstance(item, Draft):
            source.locate(item)
        yield item
        if isinstance(item, Checkpoint) and deadline.has_passed:
            return
