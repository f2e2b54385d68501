"""Conversations, their exchanges and their turns."""
