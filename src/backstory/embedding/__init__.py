"""From text to stored vectors."""
