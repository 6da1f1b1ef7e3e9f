"""The statistics that `DataFrame.describe` gives."""

from collections.abc import Callable

import pyarrow as pa

from turbine import aggregates as agg
from turbine import dtypes
from turbine import functions as fn
from turbine.expr import Expr
from turbine.operators.pieces import spare_names

_COUNTS: dict[str, Callable[[Expr], Expr]] = {
    "count": agg.Count,
    "null_count": lambda x: agg.Count(where=fn.is_null(x)),
}
_OF_NUMBERS: dict[str, Callable[[Expr], Expr]] = {
    **_COUNTS,
    "mean": agg.Mean,
    "std": lambda x: agg.StdDev(x, ddof=1),
    "min": agg.Min,
    "25%": lambda x: agg.Quantile(x, 0.25),
    "50%": lambda x: agg.Quantile(x, 0.5),
    "75%": lambda x: agg.Quantile(x, 0.75),
    "max": agg.Max,
}


def _is_numeric(field: pa.Field) -> bool:
    dtype = dtypes.logical(field.type)
    return dtypes.is_number(dtype) or bool(pa.types.is_decimal(dtype))


def statistics_of(schema: pa.Schema) -> dict[str, Expr]:
    """Return the aggregates to compute. Those of numbers are f64, and all others are text."""
    found = {}
    for field in schema:
        dtype, wanted = dtypes.logical(field.type), _COUNTS
        if _is_numeric(field):
            wanted = _OF_NUMBERS
        elif dtypes.is_native(dtype) or dtype == dtypes.STR:
            wanted = _COUNTS | {"min": agg.Min, "max": agg.Max}
        for name, statistic in wanted.items():
            value = statistic(fn.col(field.name))
            found[f"{name} {field.name}"] = value.cast("f64" if _is_numeric(field) else "str")
    return found


def as_table(schema: pa.Schema, results: pa.Table) -> pa.Table:
    """Arrange the aggregates' results with a row for each statistic."""
    (row,) = results.to_pylist()
    label = "statistic" if "statistic" not in schema.names else next(spare_names(schema.names))
    columns = {
        field.name: pa.array(
            [row.get(f"{name} {field.name}") for name in _OF_NUMBERS],
            dtypes.F64 if _is_numeric(field) else dtypes.STR,
        )
        for field in schema
    }
    return pa.table({label: list(_OF_NUMBERS), **columns})
