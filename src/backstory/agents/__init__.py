"""One file a coding agent: where it keeps things, and how its transcripts are read."""
