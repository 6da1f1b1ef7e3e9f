"""Differential fuzzing. `make test` runs a few seeds, and `python -m tests.fuzz` many."""
