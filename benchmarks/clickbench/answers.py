"""Checks a result against DuckDB's, where ties leave a choice of rows and of their order."""

import collections
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot

from benchmarks.harness import as_table


class Answer:
    """All the right results of one query.

    DuckDB computes every row, with its sort keys and no limit. A result is right if each of its
    rows is a different one of those, and has the keys that belong at its position.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, query: str) -> None:
        self._query, tree = query, sqlglot.parse_one(query, "duckdb")
        limit, offset = (tree.args.pop(clause, None) for clause in ("limit", "offset"))
        order = tree.args.get("order")
        keys = [each.this for each in order.expressions] if order else []
        keys = [tree.selects[key.to_py() - 1].unalias() if key.is_int else key for key in keys]
        tree = tree.select(*(key.as_(f"key {number}") for number, key in enumerate(keys)))
        self._rows = connection.sql(tree.sql("duckdb")).to_arrow_table()
        self._width = self._rows.num_columns - len(keys)
        start, count = (each and each.expression.to_py() for each in (offset, limit))
        self._keys = [row[self._width :] for row in _tuples(self._rows.slice(start or 0, count))]
        if not self._keys:
            raise SystemExit(f"this query has no rows: {query}")

    def check(self, result: Any) -> pa.Table:
        """Exit unless a result is right, and return something that all right results share."""
        found, candidates = as_table(result), self._rows
        if found.shape != (len(self._keys), self._width):
            raise SystemExit(f"the wrong number of rows or columns for {self._query}\n{found}")
        for number, values in enumerate(found):  # this leaves few rows for Python to look at
            dtype = candidates.field(number).type
            if pa.types.is_integer(dtype) or pa.types.is_string(dtype):
                candidates = candidates.filter(pc.is_in(candidates[number], values.cast(dtype)))
        rows = (row + keys for row, keys in zip(_tuples(found), self._keys, strict=True))
        if wrong := collections.Counter(rows) - collections.Counter(_tuples(candidates)):
            raise SystemExit(f"wrong rows, with their sort keys, for {self._query}\n{list(wrong)}")
        return pa.table({"rows": [len(found)]})


def _tuples(table: pa.Table) -> list[tuple[Any, ...]]:
    return list(zip(*(map(_comparable, each.to_pylist()) for each in table), strict=True))


def _comparable(value: Any) -> Any:
    if isinstance(value, float):  # the order of additions changes the last digits
        return float(f"{value:.9g}")
    return int(value) if isinstance(value, Decimal) and value == int(value) else value
