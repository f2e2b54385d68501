"""Statistics, the graph and overviews."""
