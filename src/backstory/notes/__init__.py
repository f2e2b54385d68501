"""Adding, editing, organising and sharing entries."""
