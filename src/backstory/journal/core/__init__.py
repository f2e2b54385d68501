"""What all of the journal's features use."""
