"""Editing coding agents' settings."""
