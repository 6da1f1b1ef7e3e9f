"""Lazy frames over tables, files and streams, and users' functions to run in them."""

from turbine.dataframe.frame import (
    DataFrame,
    GroupedDataFrame,
    from_arrow,
    from_stream,
    read_csv,
    read_json,
    read_parquet,
)
from turbine.functions import col, lit
from turbine.udfs.aggregate import udaf
from turbine.udfs.bases import (
    AggregateFunction,
    AsyncScalarFunction,
    FunctionContext,
    ScalarFunction,
)
from turbine.udfs.scalar import udf

__all__ = [
    "AggregateFunction",
    "AsyncScalarFunction",
    "DataFrame",
    "FunctionContext",
    "GroupedDataFrame",
    "ScalarFunction",
    "col",
    "from_arrow",
    "from_stream",
    "lit",
    "read_csv",
    "read_json",
    "read_parquet",
    "udaf",
    "udf",
]
