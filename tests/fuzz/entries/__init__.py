"""For each function of the catalog: how to call it, and what it gives in Python and in DuckDB."""

import importlib
import pkgutil

from tests.fuzz.entries.registry import ANY, ENTRIES

__all__ = ["ANY", "ENTRIES"]

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
