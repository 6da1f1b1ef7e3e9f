"""Tables that kernels probe by key: the public `Lookup`, and the build side of a join."""
