"""From expressions and column types to a plan: bind, then schedule."""
