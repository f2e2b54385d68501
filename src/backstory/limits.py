"""The largest input of each kind that is accepted."""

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
