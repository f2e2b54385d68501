"""Which project a folder, a name or an entry belongs to."""
