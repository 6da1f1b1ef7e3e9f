"""The cases of expressions, aggregates and text, on each kind of CPU: `make test-cpus`."""
