"""Commands that say what to know, and what is out of date."""
