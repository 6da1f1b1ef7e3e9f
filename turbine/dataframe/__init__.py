"""Lazy frames over tables, files and streams, and users' functions to run in them.

A frame's methods, and the SQL of `queries`, build a plan of `turbine.relational`.
"""

from turbine.dataframe.frame import (
    DataFrame,
    GroupedDataFrame,
    concat,
    from_arrow,
    from_stream,
    from_table_function,
)
from turbine.dataframe.query import sql
from turbine.dataframe.readers import read_csv, read_ipc, read_json, read_parquet
from turbine.functions import col, lit
from turbine.operators.spilling.budget import memory_budget, set_memory_budget
from turbine.udfs.aggregate import udaf
from turbine.udfs.bases import (
    AggregateFunction,
    AsyncScalarFunction,
    FunctionContext,
    ScalarFunction,
    TableFunction,
)
from turbine.udfs.scalar import udf
from turbine.udfs.tables.call import (
    TableFunctionCall,
    call_table_function,
    register_table_function,
    table_function,
)
from turbine.udfs.tables.declared import udtf

__all__ = [
    "AggregateFunction",
    "AsyncScalarFunction",
    "DataFrame",
    "FunctionContext",
    "GroupedDataFrame",
    "ScalarFunction",
    "TableFunction",
    "TableFunctionCall",
    "call_table_function",
    "col",
    "concat",
    "from_arrow",
    "from_stream",
    "from_table_function",
    "lit",
    "memory_budget",
    "read_csv",
    "read_ipc",
    "read_json",
    "read_parquet",
    "register_table_function",
    "set_memory_budget",
    "sql",
    "table_function",
    "udaf",
    "udf",
    "udtf",
]
