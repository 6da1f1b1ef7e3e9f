"""Routines for text files, which split CSV into cells and recognise plainly written values.

A routine that takes a block of a file needs 64 zero bytes after it, as `BlockReader` provides.
"""
