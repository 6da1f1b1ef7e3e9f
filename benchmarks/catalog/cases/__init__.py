"""A case for each function and aggregate, spelled for Turbine, DuckDB, Polars and pyarrow.

Each module here has one family's `CASES`, and adds any columns that they need to `samples`.
"""

import importlib
import pkgutil

from turbine.aggregates import Aggregate

_FAMILIES = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
_CASES = [case for family in _FAMILIES for case in importlib.import_module(family).CASES]
FUNCTIONS = [case for case in _CASES if not isinstance(case.expr, Aggregate)]
AGGREGATES = [case for case in _CASES if isinstance(case.expr, Aggregate)]
