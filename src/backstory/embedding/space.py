"""A journal's vector space: how embeddings are packed for storage and compared afterwards."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from backstory.embedding.embedder import Embedder, Floats, ModelOutput
from backstory.store.vectors import Encoded

_STORED_ROTATION = np.dtype("<f2")
_LAYOUT = np.dtype("<u4")
# The cosine of a vector with its own signs, when its coordinates are normally distributed.
_SIGN_FIDELITY = (2 / np.pi) ** 0.5
_PASSAGES_MATCHED = 2


@cache
def new_rotation(dimensions: int) -> bytes:
    """A random rotation, so that every sign bit of a vector carries equal information."""
    gaussian = np.random.default_rng(0).standard_normal((dimensions, dimensions))
    return np.linalg.qr(gaussian)[0].astype(_STORED_ROTATION).tobytes()


class VectorSpace:
    def __init__(self, model: str, embedder: Embedder, rotation: bytes) -> None:
        self.model = model
        self.embedder = embedder
        self._dimensions = size = embedder.dimensions
        self.token_bytes = -(-size // 8)
        self._rotation = np.frombuffer(rotation, _STORED_ROTATION).reshape(size, size).astype("f4")

    def encode(self, text: str) -> Encoded:
        outputs = self.embedder.read(text)
        vectors = np.stack([output.vector for output in outputs])
        scaled = vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True))
        kept = [output.tokens[self._kept_tokens(output)] for output in outputs]
        layout = [(output.start, len(tokens)) for output, tokens in zip(outputs, kept, strict=True)]
        return Encoded(
            vectors=np.rint(scaled).astype(np.int8).tobytes(),
            layout=np.array(layout, _LAYOUT).tobytes(),
            bits=np.packbits(np.concatenate(kept) @ self._rotation > 0, axis=1).tobytes(),
        )

    def passage_vectors(self, stored: bytes) -> Floats:
        return _passage_vectors(stored, self._dimensions)

    def entry_vector(self, stored: bytes) -> Floats:
        return mean_vector(stored, self._dimensions)

    def cosines(self, vector: Floats, stored: Sequence[bytes]) -> list[list[float]]:
        """For each entry, the cosine of each of its passages."""
        cosines = (self.passage_vectors(b"".join(stored)) @ vector).tolist()
        ends = np.cumsum([0, *map(len, stored)]) // self._dimensions
        return [
            cosines[start:end] for start, end in zip(ends.tolist(), ends[1:].tolist(), strict=False)
        ]

    def best_token_cosines(self, query_tokens: Floats, bits: Sequence[bytes]) -> Floats:
        """For each run of stored tokens, every query token's cosine with its nearest one there."""
        width = self.token_bytes
        counts = np.array([len(run) // width for run in bits], np.intp)
        best = np.zeros((len(bits), len(query_tokens)), np.float32)
        if not counts.any() or not len(query_tokens):
            return best
        rotated = query_tokens @ self._rotation
        rotated /= np.linalg.norm(rotated, axis=1, keepdims=True)
        packed = np.frombuffer(b"".join(bits), np.uint8).reshape(-1, width)
        starts = (np.cumsum(counts) - counts)[counts > 0]
        ones = np.maximum.reduceat(self._sums_over_set_bits(packed, rotated), starts)
        # With signs s = 2b - 1, q·s = 2 q·b - sum(q).
        best[counts > 0] = 2 * ones - rotated.sum(axis=1)
        return best / np.float32(_SIGN_FIDELITY * self._dimensions**0.5)

    def bits_to_match(self, layout: bytes, bits: bytes, cosines: Sequence[float]) -> bytes:
        """The tokens of an entry's nearest passages: a long entry should not win by bulk."""
        if len(cosines) <= _PASSAGES_MATCHED:
            return bits
        counts = np.frombuffer(layout, _LAYOUT)[1::2].astype(np.intp)
        ends = np.cumsum([0, *counts]) * self.token_bytes
        nearest = np.argsort(cosines[: len(counts)])[::-1][:_PASSAGES_MATCHED]
        return b"".join(bits[ends[passage] : ends[passage + 1]] for passage in nearest)

    def _sums_over_set_bits(self, packed: NDArray[np.uint8], rotated: Floats) -> Floats:
        sums = np.empty((len(packed), len(rotated)), np.float32)
        # In blocks that stay in the processor's cache.
        for start in range(0, len(packed), 256):
            block = np.unpackbits(packed[start : start + 256], axis=1, count=self._dimensions)
            np.matmul(block.astype(np.float32), rotated.T, out=sums[start : start + 256])
        return sums

    def _kept_tokens(self, output: ModelOutput) -> list[int]:
        """The first use of each token that is not filler: two in five, at no cost in recall."""
        firsts: dict[int, int] = {}
        for position, token_id in enumerate(output.token_ids):
            if not self.embedder.is_filler(token_id):
                firsts.setdefault(token_id, position)
        return list(firsts.values())


def mean_vector(stored: bytes, dimensions: int) -> Floats:
    """Of the stored passages of one entry or several. It needs no model."""
    mean = _passage_vectors(stored, dimensions).mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean), np.float32)


def _passage_vectors(stored: bytes, dimensions: int) -> Floats:
    vectors = np.frombuffer(stored, np.int8).reshape(-1, dimensions).astype(np.float32)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
    return vectors


def passage_starts(layout: bytes) -> list[int]:
    return list(np.frombuffer(layout, _LAYOUT)[::2].tolist())
