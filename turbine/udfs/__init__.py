"""Users' Python functions as expressions and aggregates."""
