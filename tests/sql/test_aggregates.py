"""Aggregates in SQL give DuckDB's answers, in DuckDB's types."""

import datetime as dt
import math
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import turbine
from turbine import dataframe as tdf

N = None
TABLE = pa.table(
    {
        "k": [1, 1, 1, 1, 1, 1, 2, 3, 3],
        "i": [N, 3, 1, 1, 3, 8, 5, N, N],
        "j": [4, N, 9, 2, 7, 5, 1, 2, 1],
        "x": [0.5, 2.0, math.nan, 1.0, N, 3.5, 1.0, N, N],
        "s": ["b", N, "", "b", "é", "a", "c", N, N],
        "price": [Decimal(n) / 100 if n else N for n in (125, -250, 253, 1, N, N, 7, N, N)],
        "day": [dt.date(2020, 1, n) if n else N for n in (1, 2, 9, 4, N, N, 5, N, N)],
    }
)
CALLS = """median(i); median(x); median(s); median(price); median(day); mad(i); mad(price)
    quantile_cont(i, 0.3); quantile_cont(price, [0.3, 1]); quantile_disc(i, [0, 0.2, 0.21, 1])
    percentile_disc(0.5) WITHIN GROUP (ORDER BY x); mode(i); histogram(i); entropy(i)
    list(i); list(i) FILTER (WHERE j > 4); list(s ORDER BY i DESC NULLS FIRST, j)
    list(DISTINCT i ORDER BY i DESC); string_agg(s); string_agg(DISTINCT i, ' | ' ORDER BY i)
    first(i); last(i); first(i ORDER BY j); last(i ORDER BY j); any_value(i ORDER BY j DESC)
    last(s ORDER BY i DESC NULLS FIRST, j); arg_min_null(i, j); count_if(i > 1)
    sum(DISTINCT i); avg(DISTINCT i); count(DISTINCT price); bit_and(i); bit_or(i); bit_xor(i)
    product(i); geomean(i); sem(i); fsum(i); favg(i); skewness(i); kurtosis(i); kurtosis_pop(i)
    wavg(i, j); regr_count(i, j); regr_avgy(i, j); regr_sxx(i, j); regr_sxy(i, j)
    regr_slope(i, j); regr_intercept(i, j); regr_r2(i, j); round(100 * count(i) / count(*), 1)"""


def test_aggregates_as_duckdb():
    calls = [call.strip() for line in CALLS.splitlines() for call in line.split(";")]
    query = f"SELECT {', '.join(calls)} FROM t GROUP BY k ORDER BY k"
    ours = tdf.sql(query, t=TABLE).collect()
    connection = duckdb.connect(config={"threads": 1})
    connection.register("t", TABLE)
    theirs = connection.sql(query).to_arrow_table()
    for call, column, expected in zip(calls, ours.columns, theirs.columns, strict=True):
        column.validate(full=True)
        for value, wanted in zip(column.to_pylist(), expected.to_pylist(), strict=True):
            is_float = isinstance(wanted, float)
            assert value == (pytest.approx(wanted, 1e-13, nan_ok=True) if is_float else wanted), (
                call
            )
        if not call.startswith(("count_if", "sum", "regr_count")):  # these are i64, as `sum` is
            assert column.type == expected.type, call


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("sum(i ORDER BY j)", "not in sum"),
        ("list(DISTINCT i ORDER BY j)", "must follow from"),
        ("list(i ORDER BY 1)", "sorts by a constant"),
        ("quantile_cont(i, j)", "from 0 to 1"),
        ("quantile_cont(s, 0.5)", "use quantile_disc"),
        ("percentile_cont(0.5)", "needs WITHIN GROUP"),
        ("percentile_cont(0.5) WITHIN GROUP (ORDER BY i DESC)", "one ascending key"),
        ("string_agg(s, s)", "constant text"),
        ("approx_top_k(i, 0)", "from 1 to"),
        ("sum(max(i))", "cannot be nested"),
        ("sum(i) + j", "must be inside an aggregate"),
    ],
)
def test_what_is_refused_is_named(call, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        turbine.Aggregator(turbine.parse(call)).update(TABLE)


def test_coarse_times_are_interpolated_in_microseconds():
    times = pa.table({"t": pa.array([0, 3], pa.timestamp("ms"))})
    found = tdf.sql("SELECT quantile_cont(t, 0.3) AS q, mad(t) AS mad FROM x", x=times).collect()
    assert [column[0].value for column in found.columns] == [900, 1500]
