"""Commands that wire Backstory into coding agents."""
