"""From ops to machine code: kernel source, its Numba types, and the cache."""
