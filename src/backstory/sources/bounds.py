"""How much a file may ask of a reader before it is refused."""

from backstory.limits import MB

# Room for the longest content with every character escaped.
ROW_CHARACTERS = 2 * MB
# A row of our own export also holds the entry's history and attachments.
EXPORTED_ROW_CHARACTERS = 128 * MB
# Parsed, a value takes many times the memory of its text.
ROW_VALUES = 1_000_000
# Counted before and after aliases are expanded.
YAML_CHARACTERS = 50_000
# Journals compress about five to one, and decompression bombs a thousand to one.
EXPANSION = 200
EXPANSION_EXEMPT_BYTES = 8 * MB
DECOMPRESSED_BYTES = 4096 * MB
