"""Running plans on Arrow data."""
