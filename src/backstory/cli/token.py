"""Commands for a shared server's tokens."""
