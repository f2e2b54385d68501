"""Wiring into coding agents: their config files and hooks."""
