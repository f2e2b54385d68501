"""What is known of each supported model: where it is, how it reads, and what its cosines mean."""

from dataclasses import dataclass, replace
from typing import Literal

from backstory.settings import DEFAULT_MODEL


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    # On the Hugging Face hub, with the commit that the figures below were measured on.
    name: str
    revision: str | None
    # A passage's vector is the mean of its tokens' vectors, or that of the opening token.
    pooling: Literal["mean", "first"]
    # The most tokens read at once, without the opening and closing ones.
    window: int
    # From this cosine up, two notes say the same: a conflict when written, duplicates afterwards.
    conflict_cosine: float
    # From this one up, a write mentions the other note.
    similar_cosine: float
    # From this one up, an entry is about a query: the default `similarity_threshold`.
    related_cosine: float
    # The least score in `blend` among few candidates, and among many.
    blend_floors: tuple[float, float]


ENGLISH = ModelRecord(
    name=DEFAULT_MODEL,
    revision="751bff37182d3f1213fa05d7196b954e230abad9",
    pooling="mean",
    # Its published window. It accepts 512, but reads them badly.
    window=254,
    conflict_cosine=0.85,
    similar_cosine=0.70,
    related_cosine=0.25,
    # local-memory-mcp's, which uses the same model.
    blend_floors=(0.10, 0.40),
)
_SUPPORTED = {record.name: record for record in (ENGLISH,)}


def record_of(model: str) -> ModelRecord:
    """A model that is not supported is taken to behave as the default one does."""
    return _SUPPORTED.get(model) or replace(ENGLISH, name=model, revision=None)
