"""The supported models, how each reads text, and the cache that holds their files."""

import os
import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from backstory.settings import DEFAULT_MODEL

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

_loading = threading.Lock()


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
    bytes_per_second: int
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
    bytes_per_second=35_000,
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
    bytes_per_second=7_000,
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
    """An unsupported model is assumed to behave like the default one."""
    return _SUPPORTED.get(model) or replace(ENGLISH, name=model, revision=None)


class ModelFiles(NamedTuple):
    network: Path
    tokenizer: Path
    record: ModelRecord
    # Of a prepared model: the vectors to subtract from its output, and its identity, which must
    # be the same on every machine though the last digits of its numbers may not be.
    centres: Path | None = None
    fingerprint: str | None = None
    # Set for a supported model, whose files stay in one place in the cache.
    use_packed_copy: bool = False


def cache_folder(variable: str = "HF_HUB_CACHE", name: str = "hub") -> Path:
    """The path that the hub documents. Asking its library would cost 0.1 s at every start."""
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    home = os.environ.get("HF_HOME") or Path(caches, "huggingface")
    return Path(os.environ.get(variable) or Path(home, name)).expanduser()


def load_tokenizer(path: Path) -> "CompiledTokenizer":
    """One copy per process. It needs no numpy and releases the GIL, so it can be preloaded."""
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
    return cache_folder("HF_ASSETS_CACHE", "assets") / "backstory"


def make_once(target: Path, fill: Callable[[Path], None]) -> None:
    """Create a folder atomically. A second process waits for the first."""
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
