"""Commands for statistics, the relationship graph and tag upkeep."""
