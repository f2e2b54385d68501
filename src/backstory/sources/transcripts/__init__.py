"""Conversations with coding agents. To add an agent, write a `Reader` and list it in `formats`."""
