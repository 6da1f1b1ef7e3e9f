"""Topics as JSON Lines files, with no server."""
