"""Keeping the journal in step with a folder that git or another program carries."""
