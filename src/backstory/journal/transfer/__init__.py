"""Moving entries in and out."""
