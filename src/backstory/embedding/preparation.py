"""Making a model's published weights ready to run, once on each machine."""

import hashlib
import json
import random
from itertools import pairwise
from pathlib import Path

import numpy as np

from backstory.embedding.embedder import Embedder, Floats, explaining_failure
from backstory.embedding.models import ModelRecord, make_once, prepared_in
from backstory.errors import ModelUnavailable
from backstory.model import Progress

_STEP = "Preparing the model"
_TEXTS, _TOKENS_PER_TEXT = 64, 32
# A byte-level vocabulary starts with single bytes, and goes on from common tokens to rare ones.
_FIRST_WORD = 256


def prepare(source: Path, target: Path, record: ModelRecord, progress: Progress) -> None:
    progress(_STEP, 0, _TEXTS)

    def fill(draft: Path) -> None:
        _check(source / "model.safetensors", record)
        _convert(source, draft, record, progress)

    try:
        make_once(target, fill)
    except OSError as error:
        raise ModelUnavailable(
            f"The model cannot be prepared in {target.parent}: {error.strerror}.",
            "Make room for 110 MB there, or set HF_ASSETS_CACHE to another folder.",
        ) from error


def _check(weights: Path, record: ModelRecord) -> None:
    with weights.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != record.weights_sha256:
            raise ModelUnavailable(
                f"{weights} is damaged, or is not {record.name} at {record.revision}.",
                f"Delete {weights.resolve()} and fetch the model again.",
            )


def _convert(source: Path, draft: Path, record: ModelRecord, progress: Progress) -> None:
    files = prepared_in(draft, record)
    with explaining_failure(source, but=OSError):
        from backstory.embedding.modernbert import write_network

        write_network(source, files.network, record.window + 2)
        _write_tokenizer(source / "tokenizer.json", files.tokenizer)
        centres = _centres(Embedder(files._replace(centres=None, use_packed_copy=False)), progress)
    np.save(str(files.centres), centres)


def _write_tokenizer(published: Path, target: Path) -> None:
    """Without the merges that never apply. It then loads in half the time, as a hook needs."""
    tokenizer = json.loads(published.read_bytes())
    model = tokenizer["model"]
    ranks = {(left, right): rank for rank, (left, right) in enumerate(model.pop("merges"))}
    # Every way to split a token is listed, but in any text it is put together in the same way.
    used = {merge for token in model["vocab"] if (merge := _last_merge(token, ranks))}
    model["merges"] = sorted(used, key=ranks.__getitem__)
    target.write_bytes(json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":")).encode())


def _last_merge(token: str, ranks: dict[tuple[str, str], int]) -> tuple[str, str] | None:
    """The merge that completes a token in byte-pair encoding, if any does."""
    parts = list(token)
    while len(parts) > 2:
        options = [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not options:
            return None
        _, at = min(options)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return next((pair for pair in pairwise(parts) if pair in ranks), None)


def _centres(embedder: Embedder, progress: Progress) -> Floats:
    """The model's mean passage vector and mean token vector, to subtract from its output.

    Left in, they make every cosine high and most sign bits the same. They are random tokens from
    the model's own vocabulary, drawn by Zipf's law, so they favour no subject.
    """
    # Python keeps this generator's numbers the same from version to version.
    chance = random.Random(0).random
    spread = embedder.ordinary_tokens / _FIRST_WORD
    means = []
    for done in range(1, _TEXTS + 1):
        sample = [int(_FIRST_WORD * spread ** chance()) for _ in range(_TOKENS_PER_TEXT)]
        passage, tokens = embedder.uncentred(sample)
        means.append((passage, tokens.mean(axis=0)))
        progress(_STEP, done, _TEXTS)
    return np.asarray(np.mean(means, axis=0), np.float32)
