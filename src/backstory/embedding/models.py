"""What is known of each supported model: where it is, how it reads, and what its cosines mean."""

from dataclasses import dataclass, replace
from typing import Literal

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
