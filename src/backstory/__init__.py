"""Project memory for coding agents and the people who work with them."""

from typing import TYPE_CHECKING

from backstory.errors import BackstoryError

if TYPE_CHECKING:
    from backstory.journal import Journal

__all__ = ["BackstoryError", "Journal"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    # Lazy, so that `--help` and hooks with nothing to do skip the database and numpy.
    if name == "Journal":
        from backstory.journal import Journal

        return Journal
    raise AttributeError(f"module 'backstory' has no attribute {name!r}")
