"""Frames, against DuckDB and plain Python."""

import itertools
import math
import random
from collections import Counter

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import turbine
from tests.arrow.layouts import LAYOUTS
from tests.udfs.test_udafs import FullMean
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.dataframe import col
from turbine.operators import sort

SALES = pa.table(
    {"shop": ["a", "b", "a", None], "price": [10, 20, 30, None], "count": [1, 0, 2, 5]}
)


def test_steps_fuse_into_one_aggregation_of_only_the_columns_used():
    frame = (
        tdf.from_arrow(SALES.append_column("unused", pa.array([[1]] * 4)))
        .filter(col("count") > 0)
        .with_columns(each=col("price") // col("count"), never=col("count") // 0)
        .filter(col("each") > 5)
        .group_by(store=fn.upper("shop"))
        .agg(agg.Sum("each"), agg.Multi(n=agg.Count()), top=agg.Max("price"))
    )
    assert frame.collect().to_pylist() == [{"store": "A", "sum_each": 25, "n": 2, "top": 30}]
    assert frame.schema == frame.collect().schema
    unindented = [line for line in frame.explain().splitlines() if not line.startswith(" ")]
    assert unindented == ["read table of 4 rows: 'shop', 'price', 'count'", "aggregate"]
    assert "def kernel" in frame.explain("source")


def test_columns_are_replaced_in_place_and_see_the_frame_as_it_was():
    frame = (
        tdf.from_arrow(SALES).with_columns(price=col("count"), count=col("price"), one=1).limit(1)
    )
    assert list(frame.collect().to_pylist()[0].items()) == [
        ("shop", "a"),
        ("price", 1),
        ("count", 10),
        ("one", 1),
    ]


def test_a_filter_protects_the_next_even_where_it_is_null():
    frame = tdf.from_arrow({"ok": [None, True, False], "x": [0, 1, 0]}).filter(
        "ok", 1 // col("x") > 0
    )
    assert frame.select("x").collect().to_pylist() == [{"x": 1}]


def test_text_that_names_a_column_is_judged_by_the_frame_at_that_step():
    frame = tdf.from_arrow(SALES)
    with pytest.raises(turbine.ExpressionError, match="could be text or the column"):
        frame.with_column("none", 1).select(x=fn.coalesce("shop", "none"))
    assert (
        frame.select("shop").select(x=fn.coalesce("shop", "price")).collect()["x"][-1].as_py()
        == "price"
    )
    assert frame.select(turbine.parse("SHOP").alias("s")).collect()["s"] == SALES["shop"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f: f.select("prise"), "did you mean 'price'"),
        (lambda f: f.select("shop").filter(col("price") > 0), "no column named 'price'"),
        (lambda f: f.select(col("price") + 1), "alias"),
        (lambda f: f.select(agg.Sum("price")), "not an expression"),
        (lambda f: f.agg(n=col("price")), "takes aggregates"),
        (lambda f: f.group_by("shop").agg(shop=agg.Count()).collect(), "both named"),
        (lambda f: f.filter(col("shop") > 1).schema, "cannot compare"),
        (lambda f: f.limit(-1), "number of rows"),
        (lambda f: f.sort(fn.split("shop", ",")).collect(), "cannot sort"),
        (lambda f: tdf.from_stream([SALES]).sort("shop"), "no end"),
        (lambda f: tdf.from_stream([SALES]).agg(agg.Count()).limit(1), "limit the input"),
        (lambda f: tdf.from_arrow([1]), "give a pyarrow"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(turbine.ExpressionError, match=message):
        mistake(tdf.from_arrow(SALES))


def random_table(draw, rows):
    values = {"a": [None, 0, 1, 2, 3], "b": [None, -5, 0, 7, 100], "s": [None, "", "x", "yy"]}
    columns = {name: [draw.choice(each) for _ in range(rows)] for name, each in values.items()}
    return pa.table(columns, pa.schema({"a": "int64", "b": "int64", "s": "string"}))


A, B, S = map(col, "abs")
# Each keeps the columns a, b and s, so they chain in any order.
ROW_STEPS = [
    (lambda f: f.filter(A != 1), "select * from t where a != 1"),
    (lambda f: f.filter((B > 0) | (S == "x")), "select * from t where b > 0 or s = 'x'"),
    (
        lambda f: f.with_column("a", fn.coalesce(B, A) + 1),
        "select coalesce(b, a) + 1 as a, b, s from t",
    ),
    (lambda f: f.select(a=B, b=A, s=fn.upper(S)), "select b as a, a as b, upper(s) as s from t"),
    (
        lambda f: f.group_by("s").agg(a=agg.Count(), b=agg.Sum(B)).select("a", "b", "s"),
        "select count(*) as a, sum(b)::bigint as b, s from t group by s",
    ),
    (
        lambda f: f.group_by("a").agg(b=agg.Max(B, where=S != ""), s=agg.Min(S)),
        "select a, max(b) filter (s != '') as b, min(s) as s from t group by a",
    ),
    (
        lambda f: f.agg(a=agg.CountDistinct(A), b=agg.Min(B), s=agg.Max(S)),
        "select count(distinct a) as a, min(b) as b, max(s) as s from t",
    ),
]
TOP = (
    lambda f: f.sort((A * 2).desc(), "s", B).limit(9),
    "select * from t order by a desc nulls last, s nulls last, b nulls last limit 9",
)


def chained(frame, steps):
    for step, _ in steps:
        frame = step(frame)
    return frame


def in_duckdb(t, steps):
    for _, query in steps:
        t = pa.table(duckdb.from_arrow(t).query("t", query))
    return Counter(tuple(row.values()) for row in t.to_pylist())


@pytest.mark.parametrize("seed", range(25))
def test_random_pipelines_equal_duckdb(seed):
    draw = random.Random(seed)
    table, steps = (
        random_table(draw, draw.choice([0, 1, 200])),
        draw.choices([*ROW_STEPS, TOP], k=4),
    )
    frame = chained(tdf.from_arrow(table), steps)
    result = frame.collect()
    assert Counter(tuple(row.values()) for row in result.to_pylist()) == in_duckdb(table, steps)
    assert result.schema == frame.schema


def replay(changes):
    rows = Counter()
    for *row, op in (row.values() for row in changes.to_pylist()):
        rows[tuple(row)] += 1 if op in ("insert", "update_after") else -1
        assert rows[tuple(row)] >= 0
    return +rows


@pytest.mark.parametrize("seed", range(25))
def test_changes_always_add_up_to_the_result_so_far(seed):
    draw = random.Random(seed)
    steps = [draw.choice(ROW_STEPS[4:6]), *draw.choices(ROW_STEPS, k=3)]
    batches = [random_table(draw, draw.choice([0, 1, 3, 10])) for _ in range(8)]
    for count in (1, 3, 8):
        frame = chained(tdf.from_stream(batches[:count]), steps)
        changes = frame.collect()
        assert changes.schema == frame.schema
        assert replay(changes) == in_duckdb(pa.concat_tables(batches[:count]), steps)


def changes_by_batch(frame):
    return [[tuple(row.values()) for row in batch.to_pylist()] for batch in frame.to_batches()]


def test_the_four_kinds_of_change():
    words = tdf.from_stream([{"w": ["a", "b"]}, {"w": ["a"]}, {"w": ["b"]}])
    counts = words.group_by("w").agg(n=agg.Count())
    assert changes_by_batch(counts)[:2] == [
        [("a", 1, "insert"), ("b", 1, "insert")],
        [("a", 1, "update_before"), ("a", 2, "update_after")],
    ]
    assert changes_by_batch(counts.group_by("n").agg(words=agg.Count())) == [
        [(1, 2, "insert")],
        [(1, 2, "update_before"), (1, 1, "update_after"), (2, 1, "insert")],
        [(1, 1, "delete"), (2, 1, "update_before"), (2, 2, "update_after")],
    ]


def test_a_result_that_stays_the_same_is_not_emitted_again():
    batches = [{"x": [math.nan]}, {"x": [1.0]}, {"x": [None]}]
    listed = turbine.udaf(lambda x: [1], return_dtype=list[int], func_type="arrow")
    assert len(changes_by_batch(tdf.from_stream(batches).agg(agg.Sum("x"), listed("x")))) == 1


def test_retracting_leaves_no_residue_and_uses_a_users_retract():
    retracted = []

    class Watched(FullMean):
        def retract(self, acc, x: float):
            retracted.append(x)
            super().retract(acc, x)

    batches = [{"k": [1, 2], "x": [1e17, 2.0], "n": [1, 2]}, {"k": [1], "x": [0.0], "n": [4]}]
    latest = tdf.from_stream(batches).group_by("k").agg(x=agg.Last("x"), n=agg.Last("n"))
    totals = latest.agg(agg.Sum("x"), agg.Max("x"), turbine.udaf(Watched)("n"))
    assert (replay(totals.collect()), retracted) == ({(2.0, 2.0, 3.0): 1}, [1])


def test_a_stream_may_widen_or_be_empty():
    sums = tdf.from_stream([{"x": [None]}, {"x": [1]}, {"x": [2.5]}]).agg(agg.Sum("x"))
    assert replay(sums.collect()) == {(3.5,): 1}
    assert changes_by_batch(tdf.from_stream([]).agg(agg.Count("x"))) == [[(0, "insert")]]
    assert tdf.from_stream([], schema="x:f32").collect().schema == pa.schema({"x": pa.float32()})
    with pytest.raises(turbine.TurbineError, match="'y' is new"):
        tdf.from_stream([{"x": [1]}, {"x": [1], "y": [1]}]).collect()


def test_a_stream_is_read_lazily_and_once():
    numbers = itertools.count()
    frame = tdf.from_stream({"x": [n]} for n in numbers).filter(col("x") % 2 == 0).limit(3)
    assert frame.schema.names == ["x"]
    assert (frame.collect()["x"].to_pylist(), next(numbers)) == ([0, 2, 4], 5)
    with pytest.raises(turbine.TurbineError, match="read already"):
        frame.collect()


def test_a_limit_spares_the_rows_after_it():
    frame = tdf.from_arrow({"x": [1, 2, 0]}).select(y=2 // col("x"))
    assert frame.limit(2).collect()["y"].to_pylist() == [2, 1]
    with pytest.raises(turbine.ComputeError, match="row 2"):
        frame.collect()


def test_sorting_is_stable_in_any_encoding():
    text = pa.array(["b", None, "a", "b"])
    for column in (text, text.dictionary_encode(), text.cast(pa.string_view())):
        frame = tdf.from_arrow({"s": column, "n": range(4)}).sort("s", descending=True)
        assert frame.collect().to_pydict() == {"s": ["b", "b", "a", None], "n": [0, 3, 2, 1]}
        assert frame.collect().schema == frame.schema
        assert frame.agg(agg.Count()).collect().to_pylist() == [{"count": 4}]


def test_other_libraries_in_and_out():
    for data in (
        SALES.to_pydict(),
        pl.from_arrow(SALES),
        SALES.to_pandas(),
        duckdb.from_arrow(SALES),
    ):
        frame = tdf.from_arrow(data).filter(col("count") == 2).select("shop")
        assert pl.DataFrame(frame).to_dicts() == pa.table(frame).to_pylist() == [{"shop": "a"}]
    indexed = pd.DataFrame({"x": [1]}, index=pd.Index(["r"], name="row"))
    assert tdf.from_arrow(indexed).collect().to_pylist() == [{"row": "r", "x": 1}]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (tdf.read_csv, "shop,price,count\na,10,1\nb,20,0\na,30,2\n,,5\n"),
        (tdf.read_csv, "Sales\n\nSHOP;Price;count\r\na;10;1\r\nb;20;0\r\n;;\r\na;30;2\r\n;;5"),
        (
            tdf.read_json,
            SALES.to_pandas(types_mapper=pd.ArrowDtype).to_json(orient="records", lines=True),
        ),
        (tdf.read_parquet, None),
    ],
)
def test_files(read, text, tmp_path):
    path = tmp_path / "sales.data"
    pq.write_table(SALES, path) if text is None else path.write_text(text)
    assert read(path).collect().rename_columns(SALES.column_names) == SALES
    assert read(path).agg(agg.Count()).collect().to_pylist() == [{"count": 4}]
    spend = read(path).filter(col("price") > 10).select("shop")
    assert spend.collect()["shop"].to_pylist() == ["b", "a"]
    assert spend.explain().partition("\n")[0].count("count") == 0
    read(path).filter(col("price") > 99).write_parquet(tmp_path / "none")
    assert pq.read_table(tmp_path / "none").shape == (0, 3)
    with pytest.raises(turbine.ExpressionError, match="did you mean"):
        read(path).select("prise").collect()
    with pytest.raises(turbine.ExpressionError, match="could be text or the column"):
        read(path).select(x=fn.coalesce("shop", "count")).collect()


def test_a_column_that_is_not_used_is_not_typed(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "zip,day,n\n01,01/02/2024,x\n2,03/04/2024,1\n3,05/06/2024,2\n"
    )
    assert tdf.read_csv(path, types={"zip": "i16"}).select("zip").collect()["zip"].to_pylist() == [
        1,
        2,
        3,
    ]
    with pytest.raises(turbine.TurbineError, match="could be"):
        tdf.read_csv(path).collect()
    with pytest.raises(turbine.ExpressionError, match="read as text because it has 'x'"):
        tdf.read_csv(path).agg(agg.Sum("n")).collect()


def test_a_file_streams_through_and_a_failed_write_leaves_nothing(tmp_path):
    pq.write_table(pa.table({"x": range(1_000_000)}), tmp_path / "in", row_group_size=50_000)
    frame, before, most = tdf.read_parquet(tmp_path / "in"), pa.total_allocated_bytes(), 0
    for _ in frame.select(y=col("x") + 1).to_batches():
        most = max(most, pa.total_allocated_bytes() - before)
    assert most < 8_000_000
    assert frame.sort(col("x").desc()).limit(2).collect()["x"].to_pylist() == [999_999, 999_998]
    with pytest.raises(turbine.ComputeError, match="row 900000"):
        frame.select(y=1 // (col("x") - 900_000)).write_parquet(tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("seed", range(20))
def test_the_first_rows_are_those_of_a_whole_stable_sort(seed, monkeypatch):
    monkeypatch.setattr(sort, "_SPARE_ROWS", 700)
    draw, rows = random.Random(seed), 2000
    pools = {
        "f": [None, math.nan, -0.0, 0.0, 1.5, math.inf],
        "s": [None, "", "a", "é"],
        "b": [None, True, False],
        "i": range(5000),
    }
    pools = {name: draw.sample(pool, draw.randint(1, len(pool))) for name, pool in pools.items()}
    columns = {name: draw.choices(pool, k=rows) for name, pool in pools.items()}
    keys = [(name, draw.random() < 0.5) for name in draw.sample("fsbi", draw.randint(1, 3))]
    expected = list(range(rows))
    for name, down in reversed(keys):
        value = columns[name].__getitem__
        ranks = {r: (value(r) != value(r), value(r)) for r in expected if value(r) is not None}
        expected = sorted(ranks, key=ranks.get, reverse=down) + [
            r for r in expected if r not in ranks
        ]
    data = LAYOUTS[draw.choice(list(LAYOUTS))](pa.record_batch(columns | {"n": range(rows)}))
    ordered = tdf.from_arrow(data).sort(*(col(n).desc() if down else col(n) for n, down in keys))
    for count in (0, 1, 7, 30, 1500):
        assert ordered.limit(count).collect()["n"].to_pylist() == expected[:count]


def test_a_change_of_sign_at_zero_is_a_change():
    batches = [{"x": [value]} for value in (0.0, -0.0, math.nan, -math.nan)]
    changes = tdf.from_stream(batches).agg(x=agg.Last("x")).collect()
    assert repr(changes["x"].to_pylist()) == "[0.0, 0.0, -0.0, -0.0, nan]"


def test_an_attribute_error_while_planning_is_not_taken_for_a_missing_method():
    def batches():
        yield {"a": [None.value]}

    with pytest.raises(AttributeError, match="'NoneType' object has no attribute 'value'"):
        _ = tdf.from_stream(batches()).schema
    with pytest.raises(AttributeError, match="a frame has no 'schem'"):
        _ = tdf.from_stream(batches()).schem
