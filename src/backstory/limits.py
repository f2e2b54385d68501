"""The largest input of each kind that is accepted."""

from backstory.errors import InvalidInput

MB = 1024 * 1024

CONTENT_CHARACTERS = 50_000
QUERY_CHARACTERS = 2_000
TAG_CHARACTERS = 100
TAGS = 50
# Titles, authors, threads, projects and other one-line fields; PostgreSQL cannot index much more.
NAME_CHARACTERS = 500
PATH_CHARACTERS = 2_000
FILES = 200
METADATA_CHARACTERS = 20_000
RESULTS = 500
ATTACHMENT_BYTES = 10 * MB
# An export holds an entry's attachments, in base64, on the entry's line.
ATTACHMENT_BYTES_PER_ENTRY = 40 * MB
LARGEST_INTEGER = 2**63 - 1
# A file whose lines `why` follows.
FOLLOWED_BYTES = 4 * MB
# What `why --diff` checks. A file with more changed lines is left out.
DIFF_FILES, DIFF_LINES, DIFF_LINES_OF_FILE = 500, 50_000, 10_000
# One MCP message.
MESSAGE_BYTES = 16 * MB
NESTING = 64

# Limits on imported files.
# Room for the longest content with every character escaped.
ROW_CHARACTERS = 2 * MB
# A row of our own export also holds the entry's history and attachments.
EXPORTED_ROW_CHARACTERS = 128 * MB
# One of a repository's documents.
DOCUMENT_BYTES = 2 * MB
# Parsed, a value takes many times the memory of its text.
ROW_VALUES = 1_000_000
# Counted before and after aliases are expanded.
YAML_CHARACTERS = 50_000
# Notes in a team's folder. More are read than are written, since merges add to a full folder.
SHARED_FILES = 50_000
SHARED_FILES_READ = 100_000
# Journals compress about five to one, and decompression bombs a thousand to one.
EXPANSION = 200
EXPANSION_EXEMPT_BYTES = 8 * MB
DECOMPRESSED_BYTES = 4096 * MB


def too_deep() -> InvalidInput:
    return InvalidInput(f"Values are nested more than {NESTING} deep.", "Flatten them.")


def check_nesting(value: object, spare: int = 0) -> None:
    """Refuse deep nesting. `spare` is how many levels the file format itself adds."""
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
