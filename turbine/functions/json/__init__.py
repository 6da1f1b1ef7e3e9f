"""Functions of JSON text: `paths` parses paths, `queries` runs them, and `casts` converts."""
