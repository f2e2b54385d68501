"""The supported models, and fetching one from the Hugging Face hub without blocking for long."""

import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from backstory.errors import ModelUnavailable
from backstory.model import Progress
from backstory.settings import DEFAULT_MODEL


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    # On the Hugging Face hub, with the commit that the figures below were measured on.
    name: str
    revision: str | None
    # Set for a model whose published weights are converted here, rather than run as ONNX.
    weights_sha256: str | None = None
    weights_bytes: int | None = None
    # Its tokens are runs of bytes that include the space before a word, so it reads any script.
    reads_bytes: bool = False
    # A passage's vector is the mean of its tokens' vectors, or that of the opening token.
    pooling: Literal["mean", "first"]
    # The most tokens read at once, without the opening and closing ones.
    window: int
    # About how much text two cores embed in a second.
    bytes_a_second: int
    # From this cosine up, two notes say the same: a conflict when written, duplicates afterwards.
    conflict_cosine: float
    # From this one up, a write mentions the other note.
    similar_cosine: float
    # The least score in `blend` among few candidates, and among many.
    blend_floors: tuple[float, float]


ENGLISH = ModelRecord(
    name=DEFAULT_MODEL,
    revision="751bff37182d3f1213fa05d7196b954e230abad9",
    pooling="mean",
    # Its published window. It accepts 512, but reads them badly.
    window=254,
    bytes_a_second=35_000,
    conflict_cosine=0.85,
    similar_cosine=0.70,
    # local-memory-mcp's, which uses the same model.
    blend_floors=(0.10, 0.40),
)
MULTILINGUAL = ModelRecord(
    name="ibm-granite/granite-embedding-97m-multilingual-r2",
    revision="d0638e6c9b1f30388df3fd3187951b547c422883",
    weights_sha256="f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
    weights_bytes=194_889_568,
    reads_bytes=True,
    pooling="first",
    # It accepts far more, but this holds a passage in most scripts.
    window=510,
    bytes_a_second=7_000,
    # Centred, its cosines of close texts are within 0.05 of the English model's, and on both sides
    # of them (benchmarks/model_thresholds.py), so the documented thresholds hold for both.
    conflict_cosine=0.85,
    similar_cosine=0.70,
    blend_floors=(0.10, 0.40),
)
SHORT_NAMES = {"english": ENGLISH, "multilingual": MULTILINGUAL}
_SUPPORTED = {record.name: record for record in SHORT_NAMES.values()}


def is_supported(record: ModelRecord) -> bool:
    return record.name in _SUPPORTED


def record_of(model: str) -> ModelRecord:
    """A model that is not supported is taken to behave as the default one does."""
    return _SUPPORTED.get(model) or replace(ENGLISH, name=model, revision=None)


# In order of preference.
NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
PUBLISHED_WEIGHTS = ("config.json", "model.safetensors")
ADVICE = "Run `backstory reindex` when online, or pass --model with a folder that holds the model."
_RETRY_SECONDS = 60.0
# The hub's client retries for minutes, so one that has sent nothing by now is given up on.
_SILENT_SECONDS = 30.0
_REPORT_SECONDS = 0.2


def cache_folder(variable: str = "HF_HUB_CACHE", name: str = "hub") -> Path:
    """As the hub documents it; asking its library would cost 0.1 s at every start."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    home = os.environ.get("HF_HOME") or Path(caches, "huggingface")
    return Path(os.environ.get(variable) or Path(home, name)).expanduser()


def snapshots(record: ModelRecord) -> Iterator[Path]:
    """Where the model may be: at its pinned commit, or as the main branch was when fetched."""
    folder = cache_folder() / f"models--{record.name.replace('/', '--')}"
    if record.revision:
        yield folder / "snapshots" / record.revision
    try:
        revision = (folder / "refs" / "main").read_text(encoding="ascii").strip()
    except (OSError, ValueError):
        return
    yield folder / "snapshots" / revision


class Download:
    _current: "dict[tuple[ModelRecord, Path], Download]" = {}  # noqa: RUF012
    _lock = threading.Lock()

    @classmethod
    def of(cls, record: ModelRecord) -> "Download":
        with cls._lock:
            key = (record, cache_folder())
            download = cls._current.get(key)
            if download is None or download._is_spent():
                download = cls._current[key] = cls(*key)
            return download

    def __init__(self, record: ModelRecord, cache: Path) -> None:
        self._record, self._cache = record, cache
        self._failure = "it has no ONNX file"
        self._started = time.monotonic()
        # Bytes received and expected of the file under way, once the hub has answered.
        self._received: tuple[int, int] | None = None
        # A daemon, so that a stalled download cannot keep the process alive.
        self._thread = threading.Thread(target=self._fetch, daemon=True)
        self._thread.start()

    def wait(self, timeout: float, progress: Progress) -> None:
        """Until the download has ended, or is `timeout` seconds old."""
        while self._thread.is_alive() and self._age() < timeout and not self._is_silent():
            self._thread.join(_REPORT_SECONDS)
            if self._received:
                done, total = (round(size / 1e6) for size in self._received)
                progress("Downloading the model (MB)", done, total or None)

    def why_missing(self) -> ModelUnavailable:
        name = self._record.name
        if self._thread.is_alive() and not self._is_silent():
            return ModelUnavailable(
                f"The model {name} is still downloading.", "Run `backstory reindex` to wait for it."
            )
        cause = "the hub does not answer" if self._thread.is_alive() else self._failure
        return ModelUnavailable(f"The model {name} could not be downloaded: {cause}.", ADVICE)

    def _age(self) -> float:
        return time.monotonic() - self._started

    def _is_silent(self) -> bool:
        return self._received is None and self._age() > _SILENT_SECONDS

    def _is_spent(self) -> bool:
        return not self._thread.is_alive() and self._age() > _RETRY_SECONDS

    def _fetch(self) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub.errors import HfHubHTTPError

        # A mirror may have only the main branch. The user's token (None) goes out only for a
        # model of their own choice, and only once it was refused without.
        second_token = False if is_supported(self._record) else None
        for revision, token in ((self._record.revision, False), (None, second_token)):
            try:
                self._fetch_files(revision, token)
                return
            except Exception as error:  # the hub's client raises many unrelated types
                self._failure = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
                if not any(isinstance(one, HfHubHTTPError) for one in (error, error.__cause__)):
                    return

    def _fetch_files(self, revision: str | None, token: bool | None) -> None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        def fetch(name: str) -> None:
            options = {"revision": revision, "token": token, "tqdm_class": self._counter()}
            hf_hub_download(self._record.name, name, cache_dir=self._cache, **options)
            self._received = self._received or (0, 0)

        fetch("tokenizer.json")
        if self._record.weights_sha256:
            for name in PUBLISHED_WEIGHTS:
                fetch(name)
            return
        for name in NETWORKS:
            try:
                fetch(name)
                return
            except RemoteEntryNotFoundError:
                continue

    def _counter(self) -> Any:
        """The hub's progress bar, made to count instead of drawing."""
        from huggingface_hub.utils.tqdm import tqdm

        download = self

        class Counter(tqdm):
            # The Xet transport keeps two bars for one file, of which one lags.
            most = 0

            def __init__(self, **options: Any) -> None:
                super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
                self._size = options.get("total") or 0

            def update(self, n: int = 1) -> None:
                self.n += n
                Counter.most = max(Counter.most, self.n)
                download._received = (Counter.most, self._size)

        return Counter
