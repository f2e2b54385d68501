"""The one loop that reads a source of history into the journal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from backstory.checkout.deadline import Deadline
from backstory.context import Context
from backstory.model import Checkpoint, Draft, Progress, Reply, SourceItem

_EMBEDDED_IN_A_MOMENT = 500


class HistorySource(ABC):
    """One pass over a repository's commits, agents' transcripts or the like."""

    # What its checkpoints are filed under.
    origin: str
    # The clone that it reads, if it reads one.
    checkout: str | None = None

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
    def settle(self) -> Reply:
        """Act on what was stored. Returns the source's own part of the reply, with `more`."""


def ingest(
    context: Context,
    open_source: Callable[[], HistorySource],
    *,
    wait: bool,
    progress: Progress,
    time_limit: float | None,
) -> Reply:
    from backstory.embedding.embedded_store import language_advice
    from backstory.entries.importer import Importer

    deadline, source = Deadline(time_limit), open_source()

    def show(step: str, done: int, total: int | None) -> None:
        if step == "Reading":
            announce(*source.position(done))
        else:
            progress(step, done, total)

    importer = Importer(context.personal, redact=context.redact, progress=show)
    own, hurry = context.projects.own_names() if wait else (), context.hurry
    with context.personal.store.metadata.publishing_progress(progress) as announce:
        urgent, rest = source.urgent_items(), source.items()
        if urgent is not None and time_limit is None:
            importer.store(_until(deadline, source, urgent), origin=source.origin)
            if wait:
                importer.embed(own, last_month_only=True, stop=hurry)
        else:
            rest = chain(urgent or (), rest)
        importer.store(_until(deadline, source, rest), origin=source.origin)
    about = source.settle()
    if hurry:
        is_much = context.personal.store.vectors.backlog() > _EMBEDDED_IN_A_MOMENT
        importer.embed(own, last_month_only=is_much, stop=hurry)
    reply = importer.finish(wait=wait and not hurry, own=own).reply() | about
    # A pass with a time limit is a hook's, which nobody reads. An idle one must be quick.
    is_due = time_limit is None and reply["created"]
    advice = language_advice(context.personal) if is_due else None
    return {"warning": str(advice)} | reply if advice else reply


def _until(
    deadline: Deadline, source: HistorySource, items: Iterable[SourceItem]
) -> Iterator[SourceItem]:
    """Stops only at a checkpoint, so every pass gets somewhere however little time it has."""
    for item in items:
        if source.checkout and isinstance(item, Draft):
            item.checkout = source.checkout
        yield item
        if isinstance(item, Checkpoint) and deadline.has_passed:
            return
