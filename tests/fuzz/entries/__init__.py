"""For each function of the catalog: how to call it, and what it gives in Python and in DuckDB."""

from tests.fuzz.entries import arithmetic, conditions, text, times, typed_sql  # noqa: F401
from tests.fuzz.entries.registry import ANY, ENTRIES

__all__ = ["ANY", "ENTRIES"]
