"""Translates calls of SQL functions to expressions, with a module for each family.

A name that DuckDB has keeps DuckDB's meaning. Any other name is looked up in the catalog.
"""

from turbine.sql.calls import (
    bits,
    encodings,
    json,
    nested,
    numbers,
    patterns,
    text,
    time_arithmetic,
    time_parts,
    times,
)
from turbine.sql.calls.registry import call

__all__ = [
    "bits",
    "call",
    "encodings",
    "json",
    "nested",
    "numbers",
    "patterns",
    "text",
    "time_arithmetic",
    "time_parts",
    "times",
]
