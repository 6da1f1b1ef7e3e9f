"""Durations and times of day as literals, keys, aggregates, arguments of UDFs and JSON."""

import pickle
from datetime import UTC, date, time, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import turbine
from tests.functions.case import MAX, a, of, paris, utc
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn


def test_a_literal_takes_the_unit_of_the_column_if_it_fits():
    lengths = [timedelta(minutes=1), np.timedelta64(60, "s"), timedelta(0, 0, 1), pd.Timedelta(1)]
    program = turbine.compile({str(n): a + length for n, length in enumerate(lengths)})
    units = [dtype.unit for dtype in program.output_schema({"a": "ts_s"}).types]
    assert units == ["s", "s", "us", "ns"]
    result = program({"a": of("ts_s", 0)})
    assert [column.cast("int64")[0].as_py() for column in result.columns] == [60, 60, 1, 1]


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: a + np.timedelta64(1, "M"), "add_months"),
        (lambda: a > time(1, tzinfo=UTC), "cannot have a time zone"),
        (lambda: a + timedelta.max, "outside the range"),
        (lambda: fn.cast(a, "i64"), "total_seconds"),
        (lambda: a * a, "cannot apply multiply"),
        (lambda: fn.total_days(date(2024, 1, 2) - fn.lit(date(2024, 1, 1))), "expected a duration"),
    ],
)
def test_mistakes_name_their_repair(build, words):
    with pytest.raises(turbine.ExpressionError, match=words):
        turbine.compile(build()).output_schema({"a": "dur_s"})


def test_a_long_list_of_members_in_another_unit():
    members = pa.array(range(0, 40_000, 500), pa.duration("ms"))
    assert turbine.evaluate(fn.is_in(a, members), a=of("dur_s", 39, 40, None)) == [
        True,
        False,
        None,
    ]


def test_aggregates_widen_to_a_finer_unit_and_are_stored():
    values = agg.Multi(s=agg.Sum(a), m=agg.Mean(a), x=agg.Max(a), n=agg.CountDistinct(a))
    totals = turbine.Aggregator(values, key="k")
    totals.update({"k": of("time_s", 1, 1, 2), "a": of("dur_s", 1, 2, None)})
    totals = pickle.loads(pickle.dumps(totals))
    totals.update({"k": of("time_ms", 1000), "a": of("dur_ms", 2000)})
    assert totals.result().sort_by("k").to_pydict() == {
        "k": [time(0, 0, 1), time(0, 0, 2)],
        "s": [timedelta(seconds=5), None],
        "m": [timedelta(seconds=5) / 3, None],
        "x": [timedelta(seconds=2), None],
        "n": [2, 0],
    }


def test_a_mean_fits_where_the_sum_does_not():
    rows = tdf.from_arrow({"a": of("dur_us", MAX, MAX - 2)})
    assert tdf.sql("SELECT avg(a) FROM t", t=rows).collect()[0].cast("int64")[0].as_py() == MAX - 1
    with pytest.raises(turbine.ComputeError, match="outside the range of dur_us"):
        tdf.sql("SELECT sum(a) FROM t", t=rows).collect()


def test_a_udf_takes_and_returns_them():
    @turbine.udf
    def doubled(length: timedelta, start: time) -> timedelta:
        return 2 * length + timedelta(hours=start.hour)

    minutes = doubled(a + timedelta(seconds=30), time(1)).total_minutes()
    assert turbine.evaluate(minutes, a=of("dur_s", 60, None)) == [63.0, None]


def test_a_repeated_hour_has_its_own_buckets_but_its_day_has_one():
    times = paris(utc(2024, 10, 27, 0, 40), utc(2024, 10, 27, 1, 40))
    widths = {"half": timedelta(minutes=30), "day": timedelta(1)}
    starts = {name: fn.time_bucket(a, w).convert_time_zone("UTC") for name, w in widths.items()}
    assert turbine.compile(starts)({"a": times}).to_pydict() == {
        "half": [utc(2024, 10, 27, 0, 30), utc(2024, 10, 27, 1, 30)],
        "day": [utc(2024, 10, 26, 22)] * 2,
    }


def test_files_round_trip(tmp_path):
    rows = pa.table({"a": of("dur_ms", -90_000_500, 0, None), "b": of("time_us", 1, 10**9, None)})
    for name, read in (("rows.jsonl", tdf.read_json), ("rows.csv", tdf.read_csv)):
        turbine.formats.write_file(tmp_path / name, rows.schema, rows.to_batches())
        assert read(tmp_path / name, types={"a": "dur_ms", "b": "time_us"}).collect() == rows
