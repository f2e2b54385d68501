"""Running the model: text in, one vector for each token out."""

import os
import platform
import re
import shutil
import threading
import time
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from hashlib import blake2b
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.models import ModelFiles, assets_folder, load_tokenizer, make_once
from backstory.errors import ModelUnavailable
from backstory.text.passages import break_between, passage_spans
from backstory.text.words import ENGLISH_STOP_WORDS

Floats = NDArray[np.float32]

_WORD_START_MARKS = "▁Ġ"
# A token that is part of a character decodes as U+FFFD.
_LETTERS = re.compile(r"(?:[^\W_]|\ufffd)+")
_ENDINGS = ("s", "es", "d", "ed", "ing", "ly", "er", "ers", "ness", "able", "ment", "ments")
_BEGINNINGS = ("un", "re", "de", "non", "pre", "mis")
_loading = threading.Lock()


class ModelOutput(NamedTuple):
    """One pass of the model over a passage."""

    start: int
    # The whole passage's vector, at unit length.
    vector: Floats
    token_ids: list[int]
    tokens: Floats


class Embedder:
    def __init__(self, files: ModelFiles) -> None:
        self.record = files.record
        self._session, self.fingerprint = open_network(files)
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._tokenizer = load_tokenizer(files.tokenizer)
        self._opening, self._closing = self._tokenizer.encode("").ids
        self._is_filler: dict[int, bool] = {}
        self._centres = np.load(files.centres) if files.centres else None
        self.dimensions = len(self.read_tokens([]).vector)

    @property
    def ordinary_tokens(self) -> int:
        """How many ids come before the special ones, in a byte-level vocabulary."""
        return int(min(self._opening, self._closing))

    def read(self, text: str) -> list[ModelOutput]:
        """Embed each passage on its own, since int8 vectors vary with their batch."""
        outputs = []
        spans = passage_spans(text)[::-1]
        while spans:
            start, end = spans.pop()
            token_ids = self.tokenize(text[start:end])
            if len(token_ids) > self.record.window and end - start > 2:
                middle = break_between(text, (2 * start + end) // 3 + 1, (start + 2 * end) // 3)
                spans += [(middle, end), (start, middle)]
            else:
                outputs.append(self.read_tokens(token_ids, start))
        return outputs

    def vector_of(self, query: str) -> Floats:
        return self.read_tokens(self.tokenize(query)).vector

    def read_tokens(self, token_ids: Sequence[int], start: int = 0) -> ModelOutput:
        token_ids = list(token_ids[: self.record.window])
        pooled, tokens = self.uncentred(token_ids)
        if self._centres is not None:
            pooled, tokens = pooled - self._centres[0], tokens - self._centres[1]
        return ModelOutput(start, pooled / np.sqrt(pooled @ pooled), token_ids, tokens)

    def uncentred(self, token_ids: Sequence[int]) -> tuple[Floats, Floats]:
        """The passage's vector and its tokens', as the network gives them."""
        ids = np.array([[self._opening, *token_ids, self._closing]], np.int64)
        fillers = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs = {name: fillers.get(name, np.zeros_like(ids)) for name in self._inputs}
        tokens = self._session.run(None, inputs)[0][0]
        pooled = tokens[0] if self.record.pooling == "first" else tokens.mean(axis=0)
        return pooled, tokens[1:-1]

    def tokenize(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids[1:-1])

    def tokenize_pieces(self, pieces: Sequence[str]) -> list[list[int]]:
        """A text's tokens, each with the piece it ends in. A piece has its leading space."""
        if not self.record.reads_bytes:
            return [self.tokenize(piece) for piece in pieces]
        ends = list(accumulate(len(piece.encode()) for piece in pieces))
        tokens: list[list[int]] = [[] for _ in pieces]
        end = 0
        for token_id in self.tokenize("".join(pieces)):
            # A byte-level token is spelled with one character per byte.
            end += len(self._tokenizer.id_to_token(token_id) or "")
            tokens[min(bisect_left(ends, end), len(pieces) - 1)].append(token_id)
        return tokens

    def is_filler(self, token_id: int) -> bool:
        """Whether a token is a stop word, punctuation or the mark for an unknown character."""
        if token_id not in self._is_filler:
            if self.record.reads_bytes:
                token = "".join(_LETTERS.findall(self._tokenizer.decode([token_id])))
                is_word = bool(token)
            else:
                token = (self._tokenizer.id_to_token(token_id) or "").lstrip(_WORD_START_MARKS)
                is_word = token.lower().lstrip("#").isalnum()
            self._is_filler[token_id] = not is_word or token.lower() in ENGLISH_STOP_WORDS
        return self._is_filler[token_id]

    def knows(self, word: str) -> bool:
        """Whether this is a real word: one in the model's vocabulary, or a regular form of one."""
        roots = [word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending)]
        roots += [word.removesuffix(end) + "e" for end in ("ing", "able") if word.endswith(end)]
        roots += [word.removeprefix(start) for start in _BEGINNINGS if word.startswith(start)]
        return any(len(self.tokenize(f" {form}")) == 1 for form in (word, *roots) if len(form) > 3)

    def can_read(self, text: str) -> bool:
        """False for a script the model spells letter by letter, where all texts look alike."""
        if self.record.reads_bytes:
            return True
        foreign = "".join(c if c > "\u024f" and c.isalpha() else " " for c in text[:500])
        letters = len(foreign.replace(" ", ""))
        if letters <= sum(map(str.isalpha, text[:500])) / 2:
            return True
        token_ids = self.tokenize(foreign)
        return len(token_ids) < 0.8 * letters and not all(map(self.is_filler, token_ids))


def load_embedder(files: ModelFiles) -> Embedder:
    """One copy per process, however many journals are open."""
    with _loading, explaining_failure(files.tokenizer.parent):
        return _load(files)


@contextmanager
def explaining_failure(folder: Path, but: type[Exception] = ModelUnavailable) -> Iterator[None]:
    try:
        yield
    except but:
        raise
    except ImportError as error:
        raise ModelUnavailable(
            f"The model cannot run here: {error}.",
            "onnxruntime needs Python 3.13 or older on an Intel Mac or macOS 13, and 3.14 or older "
            "elsewhere. It has no build for macOS 12 or older. On Windows it needs Microsoft's "
            "Visual C++ runtime.",
        ) from error
    except Exception as error:  # onnxruntime and tokenizers share no narrower base class
        raise ModelUnavailable(
            f"The model in {folder} is incomplete or is not an embedding "
            f"model ({str(error)[:200]}).",
            "Replace its files, or delete that model from the Hugging Face cache and run "
            "`backstory reindex`.",
        ) from error


_load = cache(Embedder)


_UNUSED_SECONDS = 7 * 24 * 3600
_PACKING = {
    "session.optimized_model_external_initializers_file_name": "weights.bin",
    "session.optimized_model_external_initializers_min_size_in_bytes": "4096",
    # Used only where they equal what this processor needs, so machines can share a home folder.
    "session.save_external_prepacked_constant_initializers": "1",
}


def open_network(files: ModelFiles) -> tuple[Any, str]:
    """A session of onnxruntime, and the fingerprint that tells this model from any other.

    A packed copy is used where there can be one. It is optimised already and its weights are
    mapped from the file, so it opens five times as fast, and processes share one set of weights.
    """
    # Read when the library is imported; it reports usage unless this is set.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if files.use_packed_copy:
        status = files.network.stat()
        source = (str(files.network), status.st_size, status.st_mtime_ns, platform.machine())
        key = blake2b(ascii(source).encode(), digest_size=6).hexdigest()
        packed = assets_folder() / f"packed-{onnxruntime.__version__}-{key}"
        try:
            if not packed.is_dir():
                make_once(packed, partial(_pack, files))
            opened = _open_packed(packed)
        except Exception:  # such as a full or read-only disk; onnxruntime has no base class
            _delete_packed(packed)
        else:
            _delete_unused_copies(packed)
            return opened
    return _session(files.network, "ORT_ENABLE_ALL"), _fingerprint(files)


def _pack(files: ModelFiles, folder: Path) -> None:
    # The highest level would tie the copy to this processor.
    _session(files.network, "ORT_ENABLE_EXTENDED", save_as=folder / "network.onnx")
    (folder / "fingerprint").write_text(_fingerprint(files), "ascii")


def _open_packed(folder: Path) -> tuple[Any, str]:
    fingerprint = (folder / "fingerprint").read_text("ascii")
    return _session(folder / "network.onnx", "ORT_DISABLE_ALL"), fingerprint


def _delete_unused_copies(current: Path) -> None:
    """By time of last use, since another install may share the cache and need another copy."""
    with suppress(OSError):
        os.utime(current)
        for folder in [*current.parent.glob("packed-*")]:
            if folder.is_dir() and time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                _delete_packed(folder)
                Path(f"{folder}.lock").unlink(missing_ok=True)


def _delete_packed(folder: Path) -> None:
    """Renamed first, so that no process finds half of it.

    One that has it open is unharmed: POSIX keeps a mapped file, and Windows refuses the rename.
    """
    with suppress(OSError):
        shutil.rmtree(folder.rename(folder.with_name(f"packed-deleted-{uuid4().hex}")))


def _session(network: Path, optimisation: str, save_as: Path | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, optimisation)
    # Callers run one text per core, which is faster than sharing cores within a text.
    options.intra_op_num_threads = 1
    # Both would keep, for good, as much memory as the longest text needed.
    options.enable_mem_pattern = options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    if save_as:
        options.optimized_model_filepath = str(save_as)
        for name, value in _PACKING.items():
            options.add_session_config_entry(name, value)
    return onnxruntime.InferenceSession(str(network), options, providers=["CPUExecutionProvider"])


def _fingerprint(files: ModelFiles) -> str:
    if files.fingerprint:
        return files.fingerprint
    checksum = 0
    with files.network.open("rb") as network:
        while block := network.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
        return f"{network.tell()}-{checksum:08x}"
