"""The web page's command."""
