"""Adding, editing and sharing single entries."""
