"""As-of joins, against plain Python, Polars and DuckDB."""

import itertools
import math
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest

from tests.dataframe.test_queries import assert_same
from tests.dataframe.test_relational import random_table
from turbine import ExpressionError
from turbine import dataframe as tdf

LEFT = random_table(3, 60, k="abc", t=range(-3, 40))
RIGHT = random_table(4, 50, k="abd", t=range(0, 36, 2))


def matches(left, right, strategy="backward", allow_exact_matches=True, tolerance=None):
    """Return the number of the right time that each left one takes, by trying them all."""

    def match(time):
        if time is None or time != time:
            return None
        rows = [(t, n) for n, t in enumerate(right) if t is not None and t == t]
        rows = [(t, n) for t, n in rows if allow_exact_matches or t != time]
        rows = [(t, n) for t, n in rows if tolerance is None or abs(t - time) <= tolerance]
        if strategy == "nearest":
            return max(((-abs(t - time), t, n) for t, n in rows), default=[None])[-1]
        if strategy == "forward":
            return min((row for row in rows if row[0] >= time), default=[None])[-1]
        return max((row for row in rows if row[0] <= time), default=[None])[-1]

    return list(map(match, left))


def joined(left, right, **options):
    other = {"t": right, "n": pa.array(range(len(right)), pa.int64())}
    return tdf.from_arrow({"t": left}).join_asof(other, "t", **options).collect()["n"].to_pylist()


@pytest.mark.parametrize("strategy", ["backward", "forward", "nearest"])
@pytest.mark.parametrize("by", [None, "k"])
def test_each_option_gives_polars_rows(strategy, by):
    left, right = (t.drop_null().sort_by("t") for t in (LEFT, RIGHT))
    for options in ({}, {"tolerance": 1}, {"allow_exact_matches": False}):
        options |= {"on": "t", "by": by, "strategy": strategy}
        ours = tdf.from_arrow(left).join_asof(right, **options).collect()
        theirs = pl.from_arrow(left).join_asof(
            pl.from_arrow(right), **options, check_sortedness=False
        )
        assert ours.to_pylist() == theirs.to_dicts()


def test_crowded_and_extreme_times_in_any_order():
    draw = random.Random(5)
    choices = [None, -(2**63), 2**63 - 1, *range(30), *(3**n for n in range(39))]
    for size, strategy, is_exact in itertools.product(
        (0, 1, 2, 150), ("backward", "forward", "nearest"), (True, False)
    ):
        right = draw.choices(choices, k=size)
        options = {"strategy": strategy, "allow_exact_matches": is_exact}
        assert joined(choices, pa.array(right, pa.int64()), **options) == matches(
            choices, right, **options
        )


MOMENTS = [datetime(2024, 1, 1) + timedelta(hours=n) for n in (30, 0, 24, 5)]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([0.0, -0.0, math.nan, -1.5, math.inf], [-0.0, math.nan, -2.0, -1.0, 0.0]),
        ([2**53, 2**53 + 1, 2**53 + 3], [2.0**53 + 4, 2.0**53, 2.0**53 + 2]),
        (pa.array([0, 2**64 - 1, 5], pa.uint64()), [-1, 2**63 - 1, 5]),
        ([1, 2, 3], [Decimal("2.01"), Decimal("1.00"), Decimal("1.99")]),
        ([Decimal(10**30), Decimal(1)], [Decimal(10**30 + 1), Decimal(10**29)]),
        (
            pa.array(MOMENTS, pa.timestamp("ns")),
            pa.array([datetime(1000, 1, 1), *MOMENTS[2:], datetime(9000, 1, 1)], pa.timestamp("s")),
        ),
        (pa.array(["b", "a", "zz", None]).dictionary_encode(), ["z", "ab", "b", "b"]),
        (pa.nulls(2), [1]),
    ],
)
def test_times_of_different_types_meet_exactly(left, right):
    plain = [each if isinstance(each, list) else each.to_pylist() for each in (left, right)]
    for strategy in ("backward", "forward"):
        assert joined(left, right, strategy=strategy) == matches(*plain, strategy)
        assert joined(right, left, strategy=strategy) == matches(*plain[::-1], strategy)


def test_a_tolerance_of_time_on_dates():
    days = [date(2024, 1, 2), date(2024, 1, 1)]
    for tolerance in ("5h", "4h60m", timedelta(hours=5)):
        assert joined(MOMENTS, days, tolerance=tolerance) == [None, 1, 0, 1]


def test_keys_of_other_names_and_a_stream_on_the_left():
    right = {"at": [1, 5], "key": [7, 7], "v": [10, 50]}
    left = tdf.from_stream([{"t": [6], "k": [7], "v": [0]}, {"t": [1], "k": [8], "v": [1]}])
    frame = left.join_asof(
        right, left_on="t", right_on="at", by_left="k", by_right="key", suffix="2"
    )
    expected = {"t": [6, 1], "k": [7, 8], "v": [0, 1], "at": [5, None], "v2": [50, None]}
    assert frame.collect().to_pydict() == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM a ASOF JOIN b ON a.k = b.k AND a.t >= b.t",
        "SELECT * FROM a ASOF LEFT JOIN b ON b.t > a.t AND a.k = b.k",
        "SELECT * FROM a ASOF LEFT JOIN b USING (k, t)",
        "SELECT * FROM a ASOF LEFT JOIN b ON a.t > b.t + 1 AND b.k <> 'a' AND a.id % 2 = 0",
        "SELECT * FROM a ASOF ANTI JOIN b ON a.k = b.k AND a.t <= b.t",
        "SELECT count(*) FROM a ASOF SEMI JOIN b ON a.k = b.k AND a.t < b.t",
        "SELECT a.id FROM a ASOF LEFT JOIN b ON a.t >= b.t WHERE b.k = 'a'",
        "SELECT (SELECT sum(b.id) FROM a ASOF JOIN b ON a.t >= b.t AND b.k = o.k) FROM a o",
    ],
)
def test_a_query_gives_duckdbs_answer(query):
    tables = {"a": LEFT, "b": tdf.from_arrow(RIGHT).unique("t").collect()}  # DuckDB picks any tie
    duck = duckdb.connect()
    for name, table in tables.items():
        duck.from_arrow(table).create(name)
    theirs = duck.sql(query).to_arrow_table()
    assert_same(tdf.sql(query, **tables).collect(), theirs, is_ordered=False)


def test_a_query_on_a_file(tmp_path):
    tdf.from_arrow({"t": [2, 1]}).write_parquet(path := tmp_path / "a.parquet")
    query = "SELECT * FROM a ASOF JOIN a b ON a.t > b.t"
    rows = tdf.sql(query, a=tdf.read_parquet(path)).collect()
    assert [values.to_pylist() for values in rows.columns] == [[2], [1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "on one column"),
        ({"on": "t", "by_left": "k"}, "both by_left and by_right"),
        ({"on": "t", "strategy": "last"}, "strategy is one of"),
        ({"on": "t", "tolerance": -1}, "not negative"),
        ({"on": "t", "tolerance": "1mo"}, "such as"),
        ({"on": "t", "tolerance": "1h"}, "in the as-of join"),
        ({"left_on": "t", "right_on": "k"}, "cannot compare"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ExpressionError, match=message):
        tdf.from_arrow(LEFT).join_asof(RIGHT, **options).collect()


@pytest.mark.parametrize("on", ["a.k = b.k", "a.t > b.t AND a.id > b.id", "a.t <> b.t"])
def test_a_query_needs_one_inequality(on):
    with pytest.raises(ExpressionError, match="an ASOF JOIN"):
        tdf.sql(f"SELECT * FROM a ASOF JOIN b ON {on}", a=LEFT, b=RIGHT)
