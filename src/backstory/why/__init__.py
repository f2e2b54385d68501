"""The history behind a file, a line or a symbol."""
