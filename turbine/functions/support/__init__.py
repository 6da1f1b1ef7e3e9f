"""What the catalog's families share: type rules, conversions, and integer and calendar logic."""
