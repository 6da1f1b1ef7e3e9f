"""The operator for window functions, with its sorting, its frames and its aggregates over them."""
