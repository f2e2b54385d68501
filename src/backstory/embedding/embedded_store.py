"""One journal, personal or team, with the model that its vectors come from."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from backstory.background import in_background
from backstory.embedding.model_files import find_model, full_name
from backstory.embedding.models import load_tokenizer
from backstory.errors import ModelUnavailable
from backstory.model import Filter, Progress, no_progress
from backstory.settings import DEFAULT_MODEL
from backstory.store import Store
from backstory.store.vectors import Space
from backstory.text.words import ENGLISH_STOP_WORDS, UNSPACED, pattern_for

if TYPE_CHECKING:
    from backstory.embedding.embedder import Embedder, Floats
    from backstory.embedding.space import VectorSpace

# How long a first search or write, and a bulk job, wait for the model to download.
BRIEF_TIMEOUT = 3.0
LONG_TIMEOUT = 3600.0
_PRELOAD_FROM_ENTRIES = 10_000


class EmbeddedStore:
    def __init__(
        self, source: str, store: Store, model: str | None = None, *, download: bool = True
    ) -> None:
        self.source = source
        self.store = store
        self._chosen_model = model and full_name(model)
        self._download = download
        self._loaded: tuple[tuple[str | None, Space | None], VectorSpace] | None = None

    @property
    def model(self) -> str:
        """The model asked for, else the one the journal was embedded with."""
        if self._chosen_model:
            return self._chosen_model
        recorded = self.store.vectors.space()
        return recorded.model if recorded else DEFAULT_MODEL

    def with_store(self, store: Store, source: str | None = None) -> "EmbeddedStore":
        """Another store, read with the same model."""
        return EmbeddedStore(source or self.source, store, self.model, download=self._download)

    def embedder(
        self, timeout: float | None = BRIEF_TIMEOUT, progress: Progress = no_progress
    ) -> "Embedder":
        files = find_model(self.model, timeout if self._download else None, progress)
        from backstory.embedding.embedder import load_embedder

        return load_embedder(files)

    def space(self, timeout: float | None = BRIEF_TIMEOUT) -> "VectorSpace":
        """Raises `ModelUnavailable` if the model is missing or is not the journal's."""
        state = self._state()
        if self._loaded and self._loaded[0] == state:
            return self._loaded[1]
        embedder = self.embedder(timeout)
        from backstory.embedding.space import VectorSpace

        if not self._is_recorded(embedder):
            self._record_model(embedder)
        with self.store.db.reading():
            state = self._state()
            space = VectorSpace(self.model, embedder, self.store.vectors.rotation())
        self._loaded = (state, space)
        return space

    @contextmanager
    def preloading(self, where: Filter) -> Iterator[None]:
        """For a first search: another core loads what it can while this one imports the code."""
        recorded = None if self._loaded else self.store.vectors.space()
        with ExitStack() as stack:

            def start(work: Callable[[], object]) -> None:
                # Ignore a failure: the search will meet it again and report it.
                stack.callback(in_background(work, "preloading").exception)

            if recorded:
                start(lambda: load_tokenizer(find_model(self.model, None).tokenizer))
            if recorded and self.store.db.last_entry_id() >= _PRELOAD_FROM_ENTRIES:
                # Import it here: a thread that races another can see it half initialised.
                import numpy  # noqa: F401

                start(partial(self.store.finder.preload, where, recorded.dimensions))
            yield

    def mean_vectors(self, groups: Sequence[Sequence[int]]) -> "list[Floats | None]":
        """One for each group of entries, or None if none of them is embedded. It loads no model."""
        from backstory.embedding.space import mean_vector

        space = self.store.vectors.space()
        stored = self.store.vectors.of([number for group in groups for number in group])
        joined = (b"".join(stored.get(number, b"") for number in group) for group in groups)
        return [mean_vector(one, space.dimensions) if one and space else None for one in joined]

    def start_over(self, embedder: "Embedder") -> None:
        """Drop all vectors and make this the journal's model."""
        from backstory.embedding.space import new_rotation

        space = Space(self.model, embedder.fingerprint, embedder.dimensions)
        with self.store.db.writing():
            self.store.vectors.start_space(space, new_rotation(embedder.dimensions))
            self.store.metadata.start_epoch()

    def owns(self, space: "VectorSpace") -> bool:
        """Whether vectors of this space may still be stored: a reindex may have intervened."""
        state = self._state()
        return self._loaded == (state, space)

    def _state(self) -> tuple[str | None, Space | None]:
        return self.store.metadata.epoch(), self.store.vectors.space()

    def _is_recorded(self, embedder: "Embedder") -> bool:
        recorded = self.store.vectors.space()
        return recorded is not None and recorded.fingerprint == embedder.fingerprint

    def _record_model(self, embedder: "Embedder") -> None:
        self._refuse_to_mix(embedder)
        if self.store.db.read_only:
            raise ModelUnavailable(
                "This journal has no vectors yet, and is open read-only.",
                "Run `backstory reindex` on it.",
            )
        with self.store.db.writing():
            self._refuse_to_mix(embedder)
            if not self._is_recorded(embedder):
                self.start_over(embedder)

    def _refuse_to_mix(self, embedder: "Embedder") -> None:
        recorded = self.store.vectors.space()
        if recorded and recorded.fingerprint != embedder.fingerprint and self.store.vectors.count():
            was = "an earlier copy of " * (recorded.model == self.model) + recorded.model
            raise ModelUnavailable(
                f"The {self.source} journal was embedded with {was}, not {self.model}.",
                "Go back to that model, or run `backstory reindex` with this one to switch.",
            )


_ENTRIES_READ = 300
_CHARACTERS_READ = 400
_FEWEST_ENTRIES = 5
# The share of foreign entries from which to advise the multilingual model.
_FOREIGN_SHARE = 1 / 3
_FEWEST_WORDS = 3
_CODE = re.compile(r"```.*?(?:```|$)|`[^`]*`", re.DOTALL)
# Two characters of a script without spaces, or a word of prose: one that stands alone, with no
# capital inside it. Short ones look the same in many languages.
_WORD = rf"[{UNSPACED}]{{2}}|[\u0900-\u0dff]+|(?<!\S)[^\W\d_][^\W\d_A-Z]{{3,}}(?=[.,:;!?]?(?!\S))"
_LAST_LATIN = "\u024f"


class Advice(NamedTuple):
    finding: str
    suggestion: str

    def __str__(self) -> str:
        return " ".join(self)


def language_advice(embedded_store: EmbeddedStore) -> Advice | None:
    """What to tell someone whose newest entries are largely not in English."""
    if embedded_store.model != DEFAULT_MODEL:
        return None
    entries = embedded_store.store.entries.newest(Filter(without_tool_output=True), _ENTRIES_READ)
    if len(entries) < _FEWEST_ENTRIES:
        return None
    # The model's vocabulary tells English from other languages in the same script.
    knows: Callable[[str], bool] = str.isascii
    with suppress(ModelUnavailable):
        knows = embedded_store.embedder(None).knows
    share = foreign_share((entry.text for entry in entries), knows)
    if share < _FOREIGN_SHARE:
        return None
    source = " --source team" * (embedded_store.source == "team")
    return Advice(
        f"This model reads only English, and {share:.0%} of the newest entries are not in it.",
        f"Switch with `backstory reindex --model multilingual{source}`.",
    )


def foreign_share(texts: Iterable[str], knows: Callable[[str], bool]) -> float:
    """The share of texts that are mostly not English, among those with enough prose."""
    verdicts = []
    for text in texts:
        words = pattern_for(text, _WORD).findall(_CODE.sub(" ", text[:_CHARACTERS_READ]))
        if len(words) >= _FEWEST_WORDS:
            latin = [word.lower() for word in words if word[0] <= _LAST_LATIN]
            # One "when" or "that" outweighs some jargon.
            english = sum(map(knows, latin)) + 2 * len(ENGLISH_STOP_WORDS.intersection(latin))
            verdicts.append(english < len(words) / 2)
    return sum(verdicts) / len(verdicts) if len(verdicts) >= _FEWEST_ENTRIES else 0.0
