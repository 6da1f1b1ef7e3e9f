"""Functions of lists, structs and maps, and their helpers."""
