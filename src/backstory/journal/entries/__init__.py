"""Writing, reading and organising entries."""
