"""Where a model's files are, and fetching them without ever blocking for long."""

import os
import re
import threading
import time
from pathlib import Path
from typing import NamedTuple

from backstory.embedding.models import ModelRecord, record_of
from backstory.errors import ModelUnavailable

_NETWORKS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
_RETRY_SECONDS = 60.0
# The hub's client retries for minutes. A line too slow for the tokenizer is too slow for the rest.
_FIRST_FILE_SECONDS = 30.0
_ADVICE = "Run `backstory reindex` when online, or pass --model with a folder that holds the model."


class ModelFiles(NamedTuple):
    network: Path
    tokenizer: Path
    record: ModelRecord


def full_name(model: str) -> str:
    """A folder as an absolute path, since the journal remembers it; a hub name as it is."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if os.path.isdir(folder) else model  # noqa: PTH112 (never raises)


def find_model(model: str, patience: float | None) -> ModelFiles:
    """Wait for a download until it is `patience` seconds old; with None, never start one."""
    if not _HUB_NAME.fullmatch(model):
        if files := _files_in(Path(model), record_of(model)):
            return files
        raise ModelUnavailable(
            f"{model} is not a folder that holds tokenizer.json and model.onnx.",
            "Pass --model with such a folder, or with a name on the Hugging Face hub.",
        )
    if files := _in_cache(model):
        return files
    if patience is None:
        raise ModelUnavailable(f"The model {model} has not been downloaded.", _ADVICE)
    return _Download.of(model).result(patience)


def _files_in(folder: Path, record: ModelRecord) -> ModelFiles | None:
    tokenizer = folder / "tokenizer.json"
    networks = [folder / name for name in _NETWORKS if (folder / name).is_file()]
    return ModelFiles(networks[0], tokenizer, record) if networks and tokenizer.is_file() else None


def _cache() -> Path:
    """The hub's documented cache folder; asking its library would cost 0.1 s at every start."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    home = os.environ.get("HF_HOME") or Path(caches, "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()


def _in_cache(model: str) -> ModelFiles | None:
    folder = _cache() / f"models--{model.replace('/', '--')}"
    try:
        revision = (folder / "refs" / "main").read_text(encoding="ascii").strip()
    except (OSError, ValueError):
        return None
    return _files_in(folder / "snapshots" / revision, record_of(model))


class _Download:
    _current: "dict[tuple[str, Path], _Download]" = {}  # noqa: RUF012
    _lock = threading.Lock()

    @classmethod
    def of(cls, model: str) -> "_Download":
        with cls._lock:
            key = (model, _cache())
            download = cls._current.get(key)
            if download is None or download._is_spent():
                download = cls._current[key] = cls(*key)
            return download

    def __init__(self, model: str, cache: Path) -> None:
        self._model, self._cache = model, cache
        self._failure = "it has no ONNX file"
        self._started = time.monotonic()
        self._has_first_file = False
        # A daemon, so that a stalled download cannot keep the process alive.
        self._thread = threading.Thread(target=self._fetch, daemon=True)
        self._thread.start()

    def result(self, patience: float) -> ModelFiles:
        self._wait_until(min(patience, _FIRST_FILE_SECONDS))
        if self._has_first_file:
            self._wait_until(patience)
        if files := _in_cache(self._model):
            return files
        is_silent = patience > _FIRST_FILE_SECONDS and not self._has_first_file
        if self._thread.is_alive() and not is_silent:
            raise ModelUnavailable(
                f"The model {self._model} is still downloading.",
                "Run `backstory reindex` to wait for it.",
            )
        cause = "the hub does not answer" if self._thread.is_alive() else self._failure
        raise ModelUnavailable(
            f"The model {self._model} could not be downloaded: {cause}.", _ADVICE
        )

    def _wait_until(self, age: float) -> None:
        self._thread.join(max(0.0, self._started + age - time.monotonic()))

    def _is_spent(self) -> bool:
        return not self._thread.is_alive() and time.monotonic() - self._started > _RETRY_SECONDS

    def _fetch(self) -> None:
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        try:
            hf_hub_download(self._model, "tokenizer.json", cache_dir=self._cache)
            self._has_first_file = True
            for name in _NETWORKS:
                try:
                    hf_hub_download(self._model, name, cache_dir=self._cache)
                    return
                except EntryNotFoundError as error:
                    # The local kind of this error means the hub was not reached.
                    if isinstance(error, FileNotFoundError):
                        raise
        except Exception as error:  # the hub's client raises many unrelated types
            self._failure = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
