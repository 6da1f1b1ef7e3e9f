"""Python's values reach Arrow unchanged or with an error, by every way in and at any depth."""

import datetime as dt
import decimal
import math
import random
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn
from turbine.arrow import columns, declared
from turbine.arrow.inferred import ConversionError
from turbine.streaming.results import as_batches
from turbine.testing import Harness

DAY, NAIVE = dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5)
ZONED = NAIVE.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))
FINE = pd.Timestamp("2024-01-01 05:00:00.000000001")

CLASHES = [
    (NAIVE, ZONED),
    (ZONED, NAIVE),
    (1.5, True),
    (5, np.True_),
    ("text", b"bytes"),
    (DAY, NAIVE),
    (NAIVE, 5),
    (dt.timedelta(1), 5),
    (0.5, 2**53 + 1),
    (0.5, 2**60),
    (b"bytes", "text"),
    (DAY, "2024-01-01"),
    (DAY, FINE),
    (-1, 2**64 - 1),
]
NESTINGS = {
    "plain": lambda value: value,
    "list": lambda value: [value],
    "dict": lambda value: {"a": value},
    "deep": lambda value: {"a": [{"b": [None, value]}]},
}
every_clash = pytest.mark.parametrize("clash", CLASHES, ids=str)
every_nesting = pytest.mark.parametrize("nest", NESTINGS.values(), ids=list(NESTINGS))


def essence(value, bools=bool):
    """What must not change. An integer may become the same float, and a zone another zone."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [essence(item, bools) for item in value]
    if isinstance(value, dict):
        return {name: essence(item, bools) for name, item in value.items() if item is not None}
    if isinstance(value, float) and math.isnan(value):
        return "nan"
    if isinstance(value, dt.datetime | dt.time):
        return value.tzinfo is None, value
    return isinstance(value, bools), value


def as_objects(values):
    array = np.empty(len(values), object)
    for position, value in enumerate(values):
        array[position] = value
    return array


@every_clash
@every_nesting
def test_returned_rows_and_columns_keep_their_values(clash, nest):
    values = list(map(nest, clash))
    for result in ([{"x": value} for value in values], {"x": values}):
        published = [x for batch in as_batches(result) for x in batch["x"].to_pylist()]
        assert essence(published) == essence(values)


@every_clash
@every_nesting
def test_input_that_no_type_holds_is_refused(clash, nest):
    values = list(map(nest, clash))
    objects = as_objects(values)
    program, counter = turbine.compile("x"), turbine.Aggregator(agg.Count("x"))
    for data in ({"x": values}, {"x": objects}, pd.DataFrame({"x": objects}, dtype=object)):
        for take in (program, counter.update, tdf.from_arrow):
            with pytest.raises(turbine.ExpressionError, match="in the column 'x'"):
                take(data)


@pytest.mark.parametrize("clash", [*CLASHES, (decimal.Decimal("0.1"), 0.5)], ids=str)
@every_nesting
def test_batches_that_no_table_holds_are_not_joined(clash, nest):
    batches = [{"x": [nest(value)]} for value in clash]
    with pytest.raises(turbine.ExpressionError, match="types have changed"):
        tdf.from_stream(batches).collect()
    harness = Harness(lambda batch: batches)
    harness.send({"x": [1]})
    with pytest.raises(turbine.TurbineError, match="one table"):
        _ = harness.output


@pytest.mark.parametrize(
    "clash", [(DAY, NAIVE), (1.5, True), ("text", b"bytes"), ({"a": 1}, {"b": 2})], ids=str
)
@every_nesting
def test_a_later_batch_is_not_bent_to_the_types_of_a_reader(clash, nest):
    stream = tdf.from_stream([{"x": [nest(value)]} for value in clash])
    with pytest.raises(turbine.ExpressionError, match="types have changed"):
        stream.to_reader().read_all()


def test_the_error_shows_both_values():
    with pytest.raises(turbine.ExpressionError, match=r"date \(2024-01-01\).*05:00:00\)"):
        turbine.compile("x")({"x": [DAY, NAIVE]})


@pytest.mark.parametrize("others", [0.5, 1.0])
def test_a_bool_is_found_among_many_floats(others):
    with pytest.raises(ConversionError, match="bool"):
        columns.to_column([others] * 1000 + [None, False] + [others] * 1000)


def test_a_row_that_no_batch_holds_is_rejected_alone():
    def handler(batch):
        return [{"xs": [1.5, True if x == 2 else x]} for x in batch["x"].to_pylist()]

    harness = Harness(handler, on_error="dead_letter")
    harness.send([{"x": 1}, {"x": 2}, {"x": 3}])
    assert harness.output["xs"].to_pylist() == [[1.5, 1], [1.5, 3]]
    assert harness.rejected["offset"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([NAIVE, FINE, pd.NaT], [NAIVE, FINE, None]),
        ([pd.Timedelta(1)], [pd.Timedelta(1)]),
        ([[2**64 - 1, 1]], [[2**64 - 1, 1]]),
        ([np.datetime64("2024-01-01")], [DAY]),
        ([np.datetime64("2024-01-01T05")], [NAIVE]),
        ([np.float16(1.5), 5], [1.5, 5]),
        ([np.ma.array([1, 2], mask=[False, True])], [[1, None]]),
        ([{"id": uuid.UUID(int=1)}], [{"id": uuid.UUID(int=1)}]),
        (np.array(["a\0b", "c"]), ["a\0b", "c"]),
        (np.array([b"a\0b"]), [b"a\0b"]),
        (pd.Series([1.5, math.nan, pd.NA], dtype=object), [1.5, None, None]),
        (pl.Series([DAY], dtype=pl.Object), [DAY]),
    ],
    ids=lambda value: " ".join(str(value).split())[:40],
)
def test_values_that_arrow_alone_would_change_or_refuse(given, expected):
    assert turbine.compile("x")({"x": given}).to_pylist() == expected


def test_a_frame_of_polars_objects_gives_their_values():
    frame = pl.DataFrame({"x": pl.Series([DAY], dtype=pl.Object), "y": [1]})
    assert tdf.from_arrow(frame).collect().to_pylist() == [{"x": DAY, "y": 1}]


@pytest.mark.parametrize(
    "column", ["abc", {"a": 1}, [{b"a": 1}], [{"a": 1}, {b"a": 2}], [ZONED.timetz()]], ids=str
)
def test_what_would_be_misread_as_a_column_is_refused(column):
    with pytest.raises(turbine.ExpressionError, match="in the column 'x'"):
        tdf.from_arrow({"x": column})


@pytest.mark.parametrize("wrap", [list, as_objects, lambda v: pd.Series(v, dtype=object)])
@pytest.mark.parametrize(("dtype", "values"), [("str", ["a", b"b"]), ("date", [DAY, NAIVE])])
def test_a_function_of_columns_returns_no_changed_value(wrap, dtype, values):
    function = turbine.udf(lambda x: wrap(values), return_dtype=dtype, func_type="arrow")
    with pytest.raises(turbine.ComputeError, match=r"row 1.*does not fit"):
        turbine.compile(function("x"))({"x": [0, 1]})


def test_a_declared_duration_loses_no_nanosecond():
    assert declared.to_array([pd.Timedelta(1000), pd.Timedelta(1)], pa.duration("us"))[1] == [1]


def test_a_numpy_time_beyond_the_range_of_nanoseconds_is_a_literal():
    far = turbine.compile(fn.lit(np.datetime64("9999-12-31T00:00:01")))
    assert far({"x": [0]}).to_pylist() == [dt.datetime(9999, 12, 31, 0, 0, 1)]


LEAVES = [
    *(True, False, 0, 1, -7, 2**53 + 1, 2**63, -(2**63) - 1, 0.0, 1.0, 0.1, math.nan),
    *("", "1", "é", b"1", b"\xff", decimal.Decimal("1.10"), decimal.Decimal("1e-30")),
    *(DAY, NAIVE, ZONED, FINE, FINE.tz_localize("UTC"), dt.time(1), ZONED.timetz()),
    *(dt.timedelta(1), pd.Timedelta(1), uuid.UUID(int=1), np.datetime64("2024-01-01T05:00:01")),
    *(np.True_, np.int8(-1), np.uint8(200), np.int32(2**24 + 1), np.uint64(2**63), np.str_("a")),
    *(np.float16(1.5), np.float32(0.1), np.float64(1), np.array([1, 2]), np.array([0.5])),
]


def random_column(draw):
    """A few kinds of leaf, all nested alike."""
    leaves = draw.sample(LEAVES, draw.choice([1, 2, 2, 2, 3]))

    def value(shape):
        if draw.random() < 0.1:
            return None
        if not shape:
            return draw.choice(leaves)
        if shape[0] is dict:
            return {name: value(shape[1:]) for name in draw.sample("ab", draw.randint(1, 2))}
        return shape[0](value(shape[1:]) for _ in range(draw.randrange(3)))

    shape = draw.choices([list, tuple, dict], k=draw.randrange(3))
    return [value(shape) for _ in range(draw.randint(1, 5))]


def test_any_values_come_through_unchanged_or_are_refused():
    draw, kept = random.Random(0), 0
    for _ in range(5000):
        values = random_column(draw)
        try:
            array = columns.to_column(values)
        except ConversionError:
            continue
        array.validate(full=True)
        assert essence(array.to_pylist()) == essence(values), values
        kept += 1
    assert 2000 < kept < 4500


def test_any_values_fit_a_declared_type_unchanged_or_are_refused():
    """Where a number is asked for, True is 1, as it is in Python."""
    draw = random.Random(0)
    types = [pa.bool_(), pa.int8(), pa.uint64(), pa.float64(), pa.string(), pa.binary()]
    types += [pa.date32(), pa.time32("s"), pa.duration("ms"), pa.decimal128(5, 1)]
    types += [pa.list_(dtype) for dtype in types]
    for _ in range(3000):
        values = random_column(draw)
        array, refused = declared.to_array(values, draw.choice(types))
        expected = [None if row in refused else value for row, value in enumerate(values)]
        assert essence(array.to_pylist(), bools=()) == essence(expected, bools=()), values
