"""Backups, checks, erasure, project moves and access."""
