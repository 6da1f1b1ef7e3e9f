"""Hand-written routines on whole arrays. Only `calls`, `layout` and `scan_steps` need no Numba."""
