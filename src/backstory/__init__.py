"""Project memory for coding agents and the people who work with them."""

# Not from `typing`, which takes as long to import as Python does to start.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from backstory.errors import BackstoryError
    from backstory.journal import Journal

__all__ = ["BackstoryError", "Journal"]
__version__ = "0.3.0"


def __getattr__(name: str) -> object:
    # Lazy, so that `--help` and hooks skip the database and numpy.
    if name == "Journal":
        from backstory.journal import Journal

        return Journal
    if name == "BackstoryError":
        from backstory.errors import BackstoryError

        return BackstoryError
    raise AttributeError(f"module 'backstory' has no attribute {name!r}")
