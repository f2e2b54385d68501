"""Fetching a model from the Hugging Face hub into its cache, without ever blocking for long."""

import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstory.embedding.models import ModelRecord, is_supported
from backstory.errors import ModelUnavailable
from backstory.model import Progress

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
