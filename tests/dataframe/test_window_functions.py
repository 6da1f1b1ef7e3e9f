"""Window functions give DuckDB's answers, and each frame's aggregate is that of its own rows."""

import datetime as dt
import math
import pickle
import random
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

import turbine
from tests.dataframe.test_queries import assert_same
from tests.dataframe.test_relational import TABLES, A
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.dataframe import col
from turbine.operators.window import aggregating, shortcuts

QUERIES = Path(__file__).with_name("windows.sql").read_text("utf-8").splitlines()


def duckdbs(query, **tables):
    connection = duckdb.connect()
    for name, table in tables.items():
        connection.register(name, table)
    return connection.sql(query).to_arrow_table()


def values_of(expr, data):
    return tdf.from_arrow(data).select(v=expr).collect()["v"].to_pylist()


@pytest.mark.parametrize("query", QUERIES)
def test_a_query_gives_duckdbs_answer(query):
    frame = tdf.sql(query, **TABLES)
    assert_same(ours := frame.collect(), duckdbs(query, **TABLES), is_ordered=False)
    assert ours.schema == frame.schema
    nothing = tdf.sql(query, **{name: table.slice(0, 0) for name, table in TABLES.items()})
    assert nothing.collect().schema == frame.schema


def test_a_frame_keeps_its_order_and_shares_sorts():
    by = {"partition_by": "s", "order_by": [col("x").desc(), "id"]}
    frame = (
        tdf.from_arrow(pa.Table.from_batches(A.to_batches(7)))
        .with_columns(
            share=(agg.Sum("x") / agg.Count()).over(**by, rows=(-1, 1)),
            step=col("x") - fn.lag("x", default=0).over(**by),
        )
        .filter(col("id") > 2, fn.row_number().over(**by) <= 3)
    )
    query = """
        SELECT * FROM (
            SELECT *, sum(x) OVER r / count(*) OVER r, x - lag(x, 1, 0) OVER w FROM a
            WINDOW w AS (PARTITION BY s ORDER BY x DESC, id),
                r AS (PARTITION BY s ORDER BY x DESC, id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING))
        WHERE id > 2 QUALIFY row_number() OVER (PARTITION BY s ORDER BY x DESC, id) <= 3 ORDER BY id
    """
    assert_same(frame.collect(), duckdbs(query, a=A), is_ordered=True)
    assert frame.columns == [*A.column_names, "share", "step"]
    titles = [line for line in frame.explain().splitlines() if line.startswith("window")]
    assert titles == ["window", "window, for the first 3 of each"]


def test_windows_nest_and_serve_as_keys():
    rows = {"x": [5, 5, 7, 7, 5]}
    is_new = fn.if_null(col("x") != fn.lag("x").over(), True)
    run = pickle.loads(pickle.dumps(agg.CountIf(is_new).over(rows=(None, 0))))
    assert run._repr_html_() is None
    assert values_of(run, rows) == [1, 1, 2, 2, 3]
    frame = tdf.from_arrow(rows).sort(agg.Count().over("x"))
    assert frame.collect().to_pydict() == {"x": [7, 7, 5, 5, 5]}


class Letters(tdf.AggregateFunction):
    def create_accumulator(self):
        return []

    def accumulate(self, held, letter):
        held.append(letter)

    def get_value(self, held) -> str:
        return "".join(held)


class MergedLetters(Letters):
    def merge(self, held, others):
        for other in others:
            held += other


@pytest.mark.parametrize(("first", "last"), [(-3, 0), (None, -2), (2, None), (-1, 5), (None, None)])
def test_every_route_takes_a_frames_rows_in_order(first, last, monkeypatch):
    monkeypatch.setattr(aggregating, "_FRAMES_AT_A_TIME", 4)
    monkeypatch.setattr(aggregating, "_ROWS_AT_A_TIME", 10)
    letters, keys = list("thequickbrownfoxjumps"), [n % 7 // 5 for n in range(21)]
    rows, expected = {"s": letters, "k": keys, "id": range(21)}, [None] * 21
    for key in (0, 1):
        own = [n for n in reversed(range(21)) if keys[n] == key]
        for place, row in enumerate(own):
            start = 0 if first is None else max(0, place + first)
            end = None if last is None else max(0, place + last + 1)
            expected[row] = "".join(letters[n] for n in own[start:end])

    def over(value):
        return values_of(value.over("k", col("id").desc(), rows=(first, last)), rows)

    for function in (Letters, MergedLetters):
        assert [each or "" for each in over(turbine.udaf(function())("s"))] == expected
    assert over(agg.Last("s")) == [each[-1:] or None for each in expected]


def test_the_shortcuts_agree_with_the_general_route(monkeypatch):
    draw = random.Random(0)
    floats = [draw.choice([None, math.nan, 1e20, *[draw.random()] * 9]) for _ in range(300)]
    rows = {"f": floats, "i": draw.choices([None, *range(-40, 40)], k=300)}
    values = [agg.Sum("f"), agg.Mean("i"), agg.Median("f"), agg.CountDistinct("i"), agg.Count("f")]
    values += agg.Min("i"), agg.Max(col("i") / 4)
    frames = [(-2, 1), (-90, 0)]
    exprs = {f"{v}{rows}": v.over(rows=rows) for v in values for rows in frames}
    fast = tdf.from_arrow(rows).select(**exprs).collect()
    monkeypatch.setattr(shortcuts, "_KINDS", ())
    general = tdf.from_arrow(rows).select(**exprs).collect()
    assert fast.schema == general.schema and repr(fast.to_pydict()) == repr(general.to_pydict())


def test_only_a_frames_own_total_has_to_fit():
    big, total = 2**63 - 1, agg.Sum("x").over(rows=(-2, 0))
    assert values_of(total, {"x": [-big - 1, big, big, -big]}) == [-big - 1, -1, big - 1, big]
    with pytest.raises(turbine.ComputeError, match="overflows"):
        values_of(total, {"x": [big, 1]})
    assert values_of(total, {"x": [1e30, 1.0, 1.0, 1.0]})[-1] == 3.0


def test_a_row_that_an_aggregate_skips_cannot_fail():
    total = agg.Sum(6 // col("x"), where=col("x") != 0).over(rows=(None, 0))
    assert values_of(total, {"x": [0, 2, 3]}) == [None, 3, 5]


def test_a_range_of_months_may_start_earlier_than_the_one_before():
    times = [dt.datetime(2023, 2, 27) + dt.timedelta(hours=7 * n) for n in range(120)]
    query = "SELECT id, max(-id) OVER (ORDER BY t RANGE INTERVAL 1 MONTH PRECEDING) FROM a"

    def start(time):
        day = min(time.day, 28)
        return time.replace(month=time.month - 1, day=day if time.month == 3 else time.day)

    expected = [-min(n for n, each in enumerate(times) if each >= start(t)) for t in times]
    assert tdf.sql(query, a={"id": range(120), "t": times}).collect()[1].to_pylist() == expected
    recent = agg.Count().over(order_by="t", range=(-dt.timedelta(hours=14), 0))
    assert values_of(recent, {"t": times}) == [1, 2, *[3] * 118]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: turbine.compile(agg.Sum("x").over("k")), "only a frame"),
        (lambda f: turbine.Aggregator(agg.Sum(fn.rank().over())), "only a frame"),
        (lambda f: f.select(n=fn.rank()), r"rank\(\) needs a window"),
        (lambda f: col("x").over("k"), "follows an aggregate"),
        (lambda f: agg.Sum("x").over(rows=(3, 0)), "is negative"),
        (lambda f: agg.Sum("x").over(rows=3), "first, last"),
        (lambda f: agg.Sum("x").over(range=(-1, 0)), "exactly one key"),
        (lambda f: f.select(n=fn.rank().over("kk")), "no column named 'kk'"),
        (lambda f: f.select(n=fn.rank().over(order_by=fn.lit([1]))).collect(), "cannot sort"),
        (lambda f: tdf.from_stream([A]).select(n=fn.lead("x").over()), "a stream"),
        ("SELECT id FROM a WHERE rank() OVER () = 1", "WHERE cannot"),
        ("SELECT rank() OVER () FROM a GROUP BY 1", "GROUP BY cannot"),
        ("SELECT sum(rank() OVER ()) FROM a", "an aggregate cannot"),
        ("SELECT lag(rank() OVER ()) OVER () FROM a", "nested"),
        ("SELECT k, sum(x) OVER () FROM a GROUP BY k", "'x' must be in GROUP BY"),
        ("SELECT rank() FROM a", "needs OVER"),
        ("SELECT rank() OVER w FROM a", "no window is named"),
        ("SELECT abs(x) OVER () FROM a", "OVER follows"),
        ("SELECT lag(x, k) OVER () FROM a", "constant"),
        ("SELECT sum(x) OVER (ROWS k PRECEDING) FROM a", "constant"),
        ("SELECT sum(x) OVER (ROWS 1 FOLLOWING) FROM a", "starts after"),
        ("SELECT sum(x) OVER (ROWS 1 PRECEDING EXCLUDE TIES) FROM a", "EXCLUDE TIES"),
        ("SELECT id FROM a QUALIFY id > 1", "QUALIFY needs"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(turbine.ExpressionError, match=message):
        tdf.sql(mistake, a=A) if isinstance(mistake, str) else mistake(tdf.from_arrow(A))
