"""Listing projects, and moving their entries."""
