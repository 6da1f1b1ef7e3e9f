"""Routines for columns of lists: folding, sorting, searching, rearranging and joining them."""
