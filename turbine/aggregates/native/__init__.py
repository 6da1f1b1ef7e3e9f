"""The native code of aggregation. Only `layout` and `calls` can be imported without Numba."""
