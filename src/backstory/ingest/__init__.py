"""Reading commits, documents and transcripts into the journal."""
