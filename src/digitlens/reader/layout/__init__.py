"""Page orientation and reading order."""
