"""Whether an entry still holds in this checkout."""
