"""The one loop that reads a source of history into the journal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator

from backstory.checkout.deadline import Deadline
from backstory.embedding.language import language_advice
from backstory.journal.core.context import Context
from backstory.journal.transfer.importer import Importer
from backstory.model import Checkpoint, Draft, Progress, Reply, SourceItem


class Source(ABC):
    """One pass over a repository's commits, agents' transcripts or the like."""

    # What its checkpoints are filed under.
    origin: str
    # The clone that it reads, if it reads one.
    checkout: str | None = None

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
    open_source: Callable[[], Source],
    *,
    wait: bool,
    progress: Progress,
    time_limit: float | None,
) -> Reply:
    deadline, source = Deadline(time_limit), open_source()

    def show(step: str, done: int, total: int | None) -> None:
        progress(*source.position(done) if step == "Reading" else (step, done, total))

    importer = Importer(context.personal, redact=context.redact, progress=show)
    importer.store(_until(deadline, source), origin=source.origin)
    about = source.settle()
    reply = importer.finish(wait=wait).reply() | about
    # A pass with a time limit is a hook's, which nobody reads. An idle one must be quick.
    is_due = time_limit is None and reply["created"]
    advice = language_advice(context.personal) if is_due else None
    return {"warning": str(advice)} | reply if advice else reply


def _until(deadline: Deadline, source: Source) -> Iterator[SourceItem]:
    """Stops only at a checkpoint, so every pass gets somewhere however little time it has."""
    for item in source.items():
        if source.checkout and isinstance(item, Draft):
            item.checkout = source.checkout
        yield item
        if isinstance(item, Checkpoint) and deadline.has_passed:
            return
