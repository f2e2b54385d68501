"""Backups, checks, indexes and access."""
