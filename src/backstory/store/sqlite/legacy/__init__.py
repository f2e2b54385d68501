"""Sharing a file with memory-journal-mcp."""
