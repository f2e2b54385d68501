"""Briefs, statistics and overviews."""
