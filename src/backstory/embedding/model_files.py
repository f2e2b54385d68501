"""Finding a model in a folder or the cache, and downloading it without blocking for long."""

import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstory.embedding.models import (
    MULTILINGUAL,
    SHORT_NAMES,
    ModelFiles,
    ModelRecord,
    assets_folder,
    cache_folder,
    is_supported,
    prepared_in,
    record_of,
)
from backstory.errors import ModelUnavailable
from backstory.model import Progress, no_progress

_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
# Raise it with any change to what preparing makes: vectors made before are then not mixed in.
_RECIPE = 1
# In order of preference.
NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
PUBLISHED_WEIGHTS = ("config.json", "model.safetensors")
ADVICE = "Run `backstory reindex` when online, or pass --model with a folder that holds the model."
_RETRY_SECONDS = 60.0
# The hub's client retries for minutes, so one that has sent nothing by now is given up on.
_SILENT_SECONDS = 30.0
_REPORT_SECONDS = 0.2


def full_name(model: str) -> str:
    """What a journal remembers: a folder's absolute path, or a name on the hub."""
    folder = Path(model).expanduser()
    if (record := SHORT_NAMES.get(model.lower())) and not (folder / "tokenizer.json").exists():
        return record.name
    return str(folder.resolve()) if os.path.isdir(folder) else model  # noqa: PTH112 (never raises)


def find_model(model: str, timeout: float | None, progress: Progress = no_progress) -> ModelFiles:
    """Wait for a download until it is `timeout` seconds old; with None, never start one."""
    record = record_of(model)
    if not _HUB_NAME.fullmatch(model):
        record = MULTILINGUAL if _has_weights_of(MULTILINGUAL, Path(model)) else record
        if files := _files_in([Path(model)], record, progress):
            return files
        raise ModelUnavailable(
            f"{model} is not a folder that holds tokenizer.json and model.onnx.",
            "Pass --model with such a folder, or with a name on the Hugging Face hub.",
        )
    if files := _files_in([*snapshots(record)], record, progress):
        return files
    if timeout is None:
        raise ModelUnavailable(f"The model {model} has not been downloaded.", ADVICE)
    download = Download.of(record)
    download.wait(timeout, progress)
    if files := _files_in([*snapshots(record)], record, progress):
        return files
    raise download.why_missing()


def _files_in(folders: list[Path], record: ModelRecord, progress: Progress) -> ModelFiles | None:
    folders = [folder for folder in folders if (folder / "tokenizer.json").is_file()]
    if record.weights_sha256:
        return _prepared(folders, record, progress)
    networks = ((folder, folder / name) for folder in folders for name in NETWORKS)
    for folder, network in networks:
        if network.is_file():
            return ModelFiles(
                network, folder / "tokenizer.json", record, use_packed_copy=is_supported(record)
            )
    return None


def _prepared(folders: list[Path], record: ModelRecord, progress: Progress) -> ModelFiles | None:
    name = f"{record.name.rpartition('/')[2]}-{str(record.weights_sha256)[:12]}-{_RECIPE}"
    target = assets_folder() / name
    if not target.is_dir():
        whole = (f for f in folders if all((f / one).is_file() for one in PUBLISHED_WEIGHTS))
        if (source := next(whole, None)) is None:
            return None
        from backstory.embedding.preparation import prepare

        prepare(source, target, record, progress)
    return prepared_in(target, record)


def _has_weights_of(record: ModelRecord, folder: Path) -> bool:
    """Judged by size alone; preparing the weights checks their content."""
    weights = folder / "model.safetensors"
    return weights.is_file() and weights.stat().st_size == record.weights_bytes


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
            if download is None or download._may_retry():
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

    def _may_retry(self) -> bool:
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
