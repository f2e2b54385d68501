"""Statistics, the graph, and the timeline."""
