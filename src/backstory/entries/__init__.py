"""The steps of every write: cleaning, storing, importing and erasing."""
