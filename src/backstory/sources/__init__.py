"""One reader a format, each yielding drafts."""
