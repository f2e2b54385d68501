"""Commands for backups, indexes and health."""
