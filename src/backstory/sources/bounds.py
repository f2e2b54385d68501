"""How much a file may ask of a reader before it is refused."""

from backstory.errors import InvalidInput
from backstory.limits import MB

# Room for the longest content with every character escaped.
ROW_CHARACTERS = 2 * MB
# A row of our own export also holds the entry's history and attachments.
EXPORTED_ROW_CHARACTERS = 128 * MB
# Parsed, a value takes many times the memory of its text.
ROW_VALUES = 1_000_000
NESTING = 64
# Counted before and after aliases are expanded.
YAML_CHARACTERS = 50_000
# Journals compress about five to one, and decompression bombs a thousand to one.
EXPANSION = 200
EXPANSION_EXEMPT_BYTES = 8 * MB
DECOMPRESSED_BYTES = 4096 * MB


def too_deep() -> InvalidInput:
    return InvalidInput(f"Values are nested more than {NESTING} deep.", "Flatten them.")


def check_nesting(value: object, spare: int = 0) -> None:
    """`spare` is how many levels are the format's own."""
    level = [value]
    for _ in range(NESTING + spare + 1):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return
    raise too_deep()
