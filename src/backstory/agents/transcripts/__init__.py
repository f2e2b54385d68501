"""Finding any agent's transcripts, and turning what its reader makes of them into entries."""
