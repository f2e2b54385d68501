"""Whether entries still hold for this checkout."""
