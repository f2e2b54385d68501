"""Searching and listing."""
