"""Where a model's files are: in a folder of the user's, in the hub's cache, or prepared."""

import os
import re
import shutil
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from backstory.embedding import models
from backstory.embedding.models import (
    MULTILINGUAL,
    SHORT_NAMES,
    ModelRecord,
    is_supported,
    record_of,
)
from backstory.errors import ModelUnavailable
from backstory.model import Progress, no_progress

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_loading = threading.Lock()
_HUB_NAME = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?")
# Raise it with any change to what preparing makes: vectors made before are then not mixed in.
_RECIPE = 1


class ModelFiles(NamedTuple):
    network: Path
    tokenizer: Path
    record: ModelRecord
    # Of a prepared model: the vectors to subtract from its output, and its identity, which must
    # be the same on every machine though the last digits of its numbers may not be.
    centres: Path | None = None
    fingerprint: str | None = None
    # Whether it is worth a packed copy: a supported model, in its place in the cache.
    is_lasting: bool = False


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
    if files := _files_in([*models.snapshots(record)], record, progress):
        return files
    if timeout is None:
        raise ModelUnavailable(f"The model {model} has not been downloaded.", models.ADVICE)
    download = models.Download.of(record)
    download.wait(timeout, progress)
    if files := _files_in([*models.snapshots(record)], record, progress):
        return files
    raise download.why_missing()


def load_tokenizer(path: Path) -> "CompiledTokenizer":
    """One copy a process. Loading needs no numpy and frees the interpreter, so it can go ahead."""
    with _loading:
        return _compiled(path)


@cache
def _compiled(path: Path) -> "CompiledTokenizer":
    from tokenizers import Tokenizer

    description = Tokenizer.from_file(str(path))
    description.padding = description.truncation = None
    return description.compile()


def assets_folder() -> Path:
    """For what is made from a model's files, and can be made again."""
    return models.cache_folder("HF_ASSETS_CACHE", "assets") / "backstory"


def make_once(target: Path, fill: Callable[[Path], None]) -> None:
    """The folder appears whole or not at all. A second process waits for the first."""
    from filelock import FileLock

    draft = target.with_name(f"{target.name}.partial")
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if target.is_dir():
            return
        # Left by a process that was killed.
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            fill(draft)
            for path in draft.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def prepared_in(folder: Path, record: ModelRecord) -> ModelFiles:
    network, tokenizer = folder / "network.onnx", folder / "tokenizer.json"
    return ModelFiles(network, tokenizer, record, folder / "centres.npy", folder.name, True)


def _files_in(folders: list[Path], record: ModelRecord, progress: Progress) -> ModelFiles | None:
    folders = [folder for folder in folders if (folder / "tokenizer.json").is_file()]
    if record.weights_sha256:
        return _prepared(folders, record, progress)
    networks = ((folder, folder / name) for folder in folders for name in models.NETWORKS)
    for folder, network in networks:
        if network.is_file():
            return ModelFiles(
                network, folder / "tokenizer.json", record, is_lasting=is_supported(record)
            )
    return None


def _prepared(folders: list[Path], record: ModelRecord, progress: Progress) -> ModelFiles | None:
    name = f"{record.name.rpartition('/')[2]}-{str(record.weights_sha256)[:12]}-{_RECIPE}"
    target = assets_folder() / name
    if not target.is_dir():
        whole = (f for f in folders if all((f / one).is_file() for one in models.PUBLISHED_WEIGHTS))
        if (source := next(whole, None)) is None:
            return None
        from backstory.embedding.preparation import prepare

        prepare(source, target, record, progress)
    return prepared_in(target, record)


def _has_weights_of(record: ModelRecord, folder: Path) -> bool:
    """By their size. Preparing them checks their content."""
    weights = folder / "model.safetensors"
    return weights.is_file() and weights.stat().st_size == record.weights_bytes
