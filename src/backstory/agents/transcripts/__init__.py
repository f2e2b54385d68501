"""What reading any agent's transcripts has in common."""
