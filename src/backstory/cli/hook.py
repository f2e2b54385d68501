"""The command that coding agents run at their events."""
