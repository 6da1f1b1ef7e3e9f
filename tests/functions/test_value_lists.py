"""`is_in` with long lists, in each form that they may be given."""

import datetime as dt
import enum
import math
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.expr.node import Node, walk
from turbine.expr.wrapper import Expr
from turbine.planner.fingerprints import fingerprints_of

A = fn.col("a")
WORDS = ["", "é\0", "naïve", *(f"word {number}" for number in range(40))]
START, BERLIN = dt.datetime(2024, 3, 30, 12), zoneinfo.ZoneInfo("Europe/Berlin")
HOURS = [START + dt.timedelta(hours=3 * number) for number in range(40)]
DAYS = [START.date() + dt.timedelta(number) for number in range(40)]
Colour = enum.StrEnum("Colour", ["red"])

FORMS = {
    "list": list,
    "set": set,
    "iterator": iter,
    "NumPy": np.array,
    "NumPy's scalars": lambda values: list(np.array(values)),
    "pandas": pd.Series,
    "Arrow": pa.array,
    "Arrow, sliced": lambda values: pa.array([values[0], *values[::-1], values[0]])[1:-1],
    "chunked": lambda values: pa.chunked_array([values[:7], values[7:]]),
    "dictionary": lambda values: pa.array(values * 2).dictionary_encode(),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "values", [WORDS[2:], list(range(-20, 20)), [n / 4 for n in range(40)], DAYS, HOURS], ids=type
)
def test_each_form_of_list(form, values):
    expr = pickle.loads(pickle.dumps(fn.is_in(A, FORMS[form](values[::2]))))
    expected = [number % 2 == 0 for number in range(len(values))]
    assert turbine.evaluate(expr, a=[*values, None]) == [*expected, None]


@pytest.mark.parametrize("form", [list, set, pa.array, lambda v: pa.array(v, pa.string_view())])
def test_a_null_member_makes_not_in_null_or_false(form):
    expr = ~fn.is_in(A, form([*WORDS, None]))
    assert turbine.evaluate(expr, a=["é\0", "é", "", None]) == [False, None, False, None]


@pytest.mark.parametrize("members", [pa.array([], "string"), pa.chunked_array([], "string")])
def test_an_empty_array_has_no_members(members):
    assert turbine.evaluate(fn.is_in(A, members), a=["", None]) == [False, None]


EDGES = [0, -1, 127, 128, 255, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63), 2**63, 2**64 - 1, 2**70]
FRACTIONS = [-0.0, 0.5, 2.0, 2.0**24 + 1, 2.0**63, 2.0**64, 1e300, 1e-300, math.inf, math.nan]
FILLER = list(range(1000, 1020))


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32", "float64"])
@pytest.mark.parametrize("members", [EDGES, FRACTIONS, [*EDGES[1:6], *FRACTIONS[1:]]], ids=str)
def test_numbers_are_members_only_if_they_are_equal(dtype, members):
    if dtype.startswith("float"):
        with np.errstate(over="ignore"):
            rows = np.array([*map(float, EDGES), *FRACTIONS, 2.0**24]).astype(dtype).tolist()
    else:
        rows = [n for n in (*EDGES, 2, 2**53) if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max]
    expected = [any(row == member for member in members) for row in rows]
    assert turbine.evaluate(fn.is_in(A, members + FILLER), a=pa.array(rows, dtype)) == expected


def test_a_fraction_is_rounded_to_an_f32_as_it_is_for_equality():
    members = [number / 10 for number in range(20)]
    assert turbine.evaluate(fn.is_in(A, members), a=pa.array([0.1, 0.15], "f4")) == [True, False]


def local(times):
    return [time.replace(tzinfo=BERLIN).astimezone(dt.UTC) for time in times]


MIDNIGHTS = [dt.datetime.combine(day, dt.time()) for day in DAYS]
LATE = [time + dt.timedelta(milliseconds=500) for time in HOURS]
IN_BERLIN, SECONDS = pa.timestamp("ms", "Europe/Berlin"), pa.timestamp("s")
# The members, the column's type, and the values of that type that they stand for.
TIMES = {
    "texts, local": (list(map(str, HOURS)), IN_BERLIN, local(HOURS)),
    "texts with offsets": ([time.isoformat() for time in local(LATE)], IN_BERLIN, local(LATE)),
    "texts, too fine": ([*map(str, LATE), str(HOURS[0])], SECONDS, HOURS[:1]),
    "texts, unusual": ([f" {time}" for time in HOURS], SECONDS, HOURS),
    "texts for dates": ([*map(str, DAYS[9:]), *map(str, HOURS[:9])], pa.date32(), None),
    "dates, local": (DAYS, IN_BERLIN, local(MIDNIGHTS)),
    "datetimes for dates": (HOURS, pa.date32(), DAYS[1:6]),
    "zoned": ([time.astimezone(BERLIN) for time in local(HOURS)], IN_BERLIN, local(HOURS)),
    "out of range": ([*HOURS, dt.datetime(9999, 1, 1)], pa.timestamp("ns"), HOURS),
    "nanoseconds": (
        [*pd.to_datetime(HOURS[1:]), pd.Timestamp(START) + pd.Timedelta(1)],
        SECONDS,
        HOURS[1:],
    ),
}


@pytest.mark.parametrize("case", TIMES)
def test_times_take_the_type_of_the_column(case):
    members, dtype, wanted = TIMES[case]
    rows = DAYS if dtype == pa.date32() else [*HOURS, *MIDNIGHTS]
    rows = local([*rows, *LATE]) if dtype == IN_BERLIN else rows
    expected = [row in (wanted or [DAYS[1], *DAYS[9:]]) for row in rows]
    assert turbine.evaluate(fn.is_in(A, members), a=pa.array(rows, dtype)) == expected


@pytest.mark.parametrize(
    ("members", "rows", "message"),
    [
        (range(100), ["x"], r'cannot compare col\("a"\) \(str\) with 0'),
        ([*WORDS, 1], ["x"], "cannot compare .* with 1"),
        (pa.array(WORDS), [b"x"], "cannot compare"),
        ([*FILLER, True], [1], "cannot compare .* with True"),
        ([*WORDS, "\ud800"], ["x"], "not valid Unicode"),
        ([*FILLER, 1 << 2000], [1], "fits no type"),
        ([*FILLER, [1]], [1], "a list is not an expression"),
        ([*map(str, DAYS), "2024-02-30"], DAYS, '"2024-02-30" is not an ISO 8601'),
        (HOURS, pa.array([0], IN_BERLIN), "only one has a time zone"),
    ],
)
def test_a_member_that_does_not_fit_is_named(members, rows, message):
    with pytest.raises(turbine.ExpressionError, match=message):
        turbine.evaluate(fn.is_in(A, members), a=rows)


def test_later_changes_to_the_list_do_not_count():
    members = np.arange(100)
    expr = fn.is_in(A, members)
    members[:] = 0
    assert turbine.evaluate(expr, a=[99]) == [True]


def test_a_column_of_nulls_and_a_constant():
    assert turbine.evaluate(fn.is_in(A, WORDS), a=[None]) == [None]
    assert turbine.evaluate(fn.is_in(fn.lit("naïve"), WORDS) & A, a=[True]) == [True]


def as_tuple(members):
    """Return the expression as a release built it, which held each member in a tuple."""
    values = tuple(fn.lit(member).node.options["value"] for member in members)
    return Expr(Node("is_in", (A.node,), {"values": values}))


def fingerprint(expr):
    return fingerprints_of(walk([expr.node]), for_storage=True)[expr.node]


@pytest.mark.parametrize(
    "members",
    [
        [*WORDS, None, Colour.red],
        [*EDGES, *FRACTIONS, True],
        set(FILLER),
        [None, *DAYS],
        local(HOURS),
        [*DAYS, *HOURS],
        np.arange(20, dtype="f4") / 10,
        np.array([*HOURS, None], "M8[s]"),
        np.array(DAYS, "M8[D]"),
        pa.array([*WORDS, None], "large_string"),
        pa.array([1, None], "int8"),
        pa.array(local(HOURS), IN_BERLIN),
    ],
    ids=lambda members: type(members).__name__,
)
def test_fingerprints_in_stored_state_still_match(members):
    assert fingerprint(fn.is_in(A, members)) == fingerprint(as_tuple(members))


@pytest.mark.parametrize("count", [5, 40])
def test_state_that_has_a_set_of_texts_opens_in_another_process(python, count):
    script = f"""
import turbine
from turbine import functions as fn
from turbine.planner.fingerprints import fingerprints_of
node = fn.is_in("a", set({WORDS[:count]})).node
print(fingerprints_of([*node.args, node], for_storage=True)[node])"""
    assert python(script, PYTHONHASHSEED=1) == python(script, PYTHONHASHSEED=2)


def test_aggregates_share_equal_lists_and_tell_others_apart():
    lists = [
        pa.array(range(5000)),
        pa.array(range(5000)),
        pa.array([*range(2500), -1, *range(2501, 5000)]),
    ]
    counts = (agg.Sum(fn.cast(fn.is_in(A, each), "i64")) for each in lists)
    totals = turbine.Aggregator(agg.Multi(*(c.alias(f"n{i}") for i, c in enumerate(counts))))
    totals.update({"a": [1, 2500, 2500]})
    assert totals.result().to_pylist() == [{"n0": 3, "n1": 3, "n2": 1}]


@pytest.mark.parametrize("count", [20, 668, 669, 5000])
def test_a_long_list_prints_its_two_ends(count):
    members = [number % 10 for number in range(count)]
    assert repr(fn.is_in(A, pa.array(members))) == repr(as_tuple(members))
    program = turbine.compile(fn.is_in(A, range(count)), schema="a:i64")
    assert len(program.explain() + program.explain(stage="source")) < 3000
