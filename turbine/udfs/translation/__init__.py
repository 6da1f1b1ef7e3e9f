"""Translates a Python function of numbers and text into ops, which become part of a kernel.

`code` parses the function into blocks, and `translator` executes them symbolically, on the values
of `dynamic`. `flow` turns branches and loops into masks, and `library` has the rules for operators
and built-ins. `text` has the rules for `str`. `containers` reads tuples, sets and dicts, with the
hash tables of `dicts`. `scalar` and `accumulate` are the entry points.

Where compiled code cannot be sure of giving Python's result, as on an overflow, the row *bails
out*, and Python computes it.
"""
