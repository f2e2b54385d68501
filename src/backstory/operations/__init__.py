"""What the journal does beyond search, one job a module."""
