"""Turbine: a JIT expression compiler for Apache Arrow.

Each name is imported when it is first used, so that a program loads only the parts that it needs.
"""

from typing import TYPE_CHECKING

from turbine import forking

if TYPE_CHECKING:
    from pyarrow import RecordBatch

    from turbine import aggregates, dataframe, functions, windowing
    from turbine.codegen.kernels import cache_info
    from turbine.errors import (
        ComputeError,
        ExpressionError,
        HandlerError,
        MemoryBudgetError,
        TurbineError,
    )
    from turbine.expr import Expr
    from turbine.lookups.lookup import Lookup
    from turbine.profiling import Profile
    from turbine.runtime.aggregator import Aggregator
    from turbine.runtime.program import Program, compile, evaluate
    from turbine.sql import parse
    from turbine.streaming.app import Turbine
    from turbine.streaming.state import TurbineState
    from turbine.udfs.aggregate import udaf
    from turbine.udfs.scalar import udf
    from turbine.udfs.tables.declared import udtf

__version__ = "0.1.0"

__all__ = [
    "Aggregator",
    "ComputeError",
    "Expr",
    "ExpressionError",
    "HandlerError",
    "Lookup",
    "MemoryBudgetError",
    "Profile",
    "Program",
    "RecordBatch",
    "Turbine",
    "TurbineError",
    "TurbineState",
    "aggregates",
    "cache_info",
    "compile",
    "dataframe",
    "evaluate",
    "functions",
    "parse",
    "udaf",
    "udf",
    "udtf",
    "windowing",
]

# The module that defines each public name. The other public names are subpackages.
_DEFINED_IN = {
    "Aggregator": "turbine.runtime.aggregator",
    "ComputeError": "turbine.errors",
    "Expr": "turbine.expr",
    "ExpressionError": "turbine.errors",
    "HandlerError": "turbine.errors",
    "MemoryBudgetError": "turbine.errors",
    "Lookup": "turbine.lookups.lookup",
    "Profile": "turbine.profiling",
    "Program": "turbine.runtime.program",
    "RecordBatch": "pyarrow",
    "Turbine": "turbine.streaming.app",
    "TurbineError": "turbine.errors",
    "TurbineState": "turbine.streaming.state",
    "cache_info": "turbine.codegen.kernels",
    "compile": "turbine.runtime.program",
    "evaluate": "turbine.runtime.program",
    "parse": "turbine.sql",
    "udaf": "turbine.udfs.aggregate",
    "udf": "turbine.udfs.scalar",
    "udtf": "turbine.udfs.tables.declared",
}

if not TYPE_CHECKING:  # hidden, so that type checkers still report unknown names

    def __getattr__(name: str) -> object:
        if name in _DEFINED_IN:
            globals()[name] = getattr(forking.import_module(_DEFINED_IN[name]), name)
            return globals()[name]
        if name.isidentifier() and not name.startswith("_"):
            try:
                return forking.import_module(f"turbine.{name}")
            except ModuleNotFoundError as error:
                if error.name != f"turbine.{name}":
                    raise
        raise AttributeError(f"module 'turbine' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
