"""Answering a coding agent's events."""
