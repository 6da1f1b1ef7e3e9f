"""DuckDB's own examples of its functions give its answers here, or are refused.

They are read from the installed DuckDB. To list those that are refused, run this file as a module.
"""

import datetime as dt
import decimal
import math
import uuid

import duckdb
import pyarrow as pa

import turbine
from turbine import dataframe as tdf

# The examples of aggregates name these columns.
NUMBERS, OTHERS = [3, 9, None, 4, 4, 1], [20, 50, 10, None, 70, 30]
TABLE = pa.table(
    {**dict.fromkeys(("a", "x", "arg"), NUMBERS), **dict.fromkeys(("b", "y", "val"), OTHERS)}
)
IN_ANY_ORDER = ("_distinct", "_intersect")  # DuckDB gives these in the order of a hash table

EXAMPLES = """
SELECT example, bool_or(stability != 'CONSISTENT') AS varies
FROM duckdb_functions(), unnest(examples) AS e(example)
WHERE function_type IN ('scalar', 'aggregate') GROUP BY example ORDER BY example
"""


def is_same(ours, theirs):
    if isinstance(ours, dt.timedelta) and isinstance(theirs, pa.MonthDayNano) and not theirs.months:
        theirs = dt.timedelta(theirs.days, microseconds=theirs.nanoseconds // 1000)
    if isinstance(theirs, uuid.UUID | str) and isinstance(ours, uuid.UUID):
        return str(ours) == str(theirs)
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return is_same(list(ours.values()), list(theirs.values()))
    if isinstance(theirs, list | tuple) and isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float | decimal.Decimal):
        return math.isclose(ours, theirs, rel_tol=1e-14) or (ours != ours and theirs != theirs)
    return ours == theirs and isinstance(ours, bool) == isinstance(theirs, bool)


def values_of(column):
    try:
        return column.to_pylist()
    except OverflowError:  # a time past the year 9999
        return [(column.type, ticks) for ticks in column.cast(pa.int64()).to_pylist()]


def compare():
    """Return the examples that agree, and for the others, the refusals and the two answers."""
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    connection.register("t", TABLE)
    agreeing, refused, differing = [], {}, {}
    for example, varies in connection.sql(EXAMPLES).fetchall():
        query = f"SELECT {example} FROM t"
        try:
            ours = values_of(tdf.sql(query, t=tdf.from_arrow(TABLE)).collect()[0])
        except turbine.TurbineError as refusal:
            refused[example] = str(refusal).splitlines()[0]
            continue
        if varies:
            continue
        theirs = values_of(connection.sql(query).to_arrow_table()[0])
        if isinstance(ours[0], list) and any(name in example for name in IN_ANY_ORDER):
            ours, theirs = ([sorted(row) for row in rows] for rows in (ours, theirs))
        if is_same(ours, theirs):
            agreeing.append(example)
        else:
            differing[example] = ours[0], theirs[0]
    return agreeing, refused, differing


def test_the_examples_give_duckdbs_answers():
    agreeing, _, differing = compare()
    assert not differing
    assert len(agreeing) >= 350


if __name__ == "__main__":
    agreeing, *others = compare()
    for each in others:
        print(*(f"{example}: {why}" for example, why in each.items()), "", sep="\n")
    print(f"{len(agreeing)} agree, {len(others[0])} are refused and {len(others[1])} differ")
