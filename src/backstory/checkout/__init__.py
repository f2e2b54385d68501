"""Which repository this is, and whether an entry is still true of it. Only this runs git."""
