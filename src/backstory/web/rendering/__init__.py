"""Turning what a view has read into HTML and SVG."""
