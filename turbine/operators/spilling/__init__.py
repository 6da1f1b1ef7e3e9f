"""Keeps a run within its memory budget, by running operators on parts of their input."""
