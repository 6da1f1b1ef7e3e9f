"""What each JSON value becomes. Every test here runs on a file and on a topic."""

import datetime as dt
import decimal
import math

import pyarrow as pa
import pytest

import turbine
from tests.formats.json_inputs import RefusedError, Topic, json_file
from turbine import dtypes
from turbine.formats import FileError

REFUSED = (FileError, RefusedError)
NOVEMBER_14 = dt.datetime(2023, 11, 14, 22, 13, 20)  # 1,700,000,000 s


@pytest.fixture(params=["file", "topic"])
def read(request, tmp_path):
    def from_file(rows, types=None):
        frame = json_file(tmp_path, rows, types=types, infer_dates=False)
        return (frame.select(*dtypes.resolve_schema(types).names) if types else frame).collect()

    def from_topic(rows, types=None):
        return Topic(types).send(rows)

    return from_file if request.param == "file" else from_topic


FITS = [
    ("str", "7", "7"),
    ("str", "-0", "-0"),
    ("str", "12345678901234567890.123", "12345678901234567890.123"),
    ("str", "1.50e+3", "1.50e+3"),
    ("str", "1" * 5000, "1" * 5000),
    ("str", "true", "true"),
    ("str", "NaN", "NaN"),
    ("str", '{"a": [1.10]}', '{"a": [1.10]}'),
    ("json", '{"a": [1.10, "\\ud800", NaN]}', '{"a": [1.10, "\\ud800", NaN]}'),
    ("json", '"é"', '"é"'),
    ("json", "1e999", "1e999"),
    ("i64", "9007199254740993.0", 9007199254740993),
    ("i64", "9.007199254740993e15", 9007199254740993),
    ("i64", '"17"', 17),
    ("i64", '"-007"', -7),
    ("i64", '"9007199254740993"', 9007199254740993),
    ("u64", '"18446744073709551615"', 2**64 - 1),
    ("f64", '"2.5"', 2.5),
    ("f64", '"1e3"', 1000.0),
    ("f64", "-Infinity", -math.inf),
    ("f32", "Infinity", math.inf),
    ("f64", "123456789012345680000", 1.2345678901234568e20),
    ("bool", '"true"', True),
    (pa.decimal128(30, 22), "1.000000000000000000001", decimal.Decimal("1.000000000000000000001")),
    ("ts_s", "1700000000", NOVEMBER_14),
    ("ts_ms", "1700000000123", NOVEMBER_14.replace(microsecond=123_000)),
    ("ts_us", "1700000000000123", NOVEMBER_14.replace(microsecond=123)),
    ("ts_ns", "1700000000000123000", NOVEMBER_14.replace(microsecond=123)),
    ("ts_ms", "1.7e12", NOVEMBER_14),
    ("ts_s", '"1700000000"', NOVEMBER_14),
    ("ts_s", '"20240105"', dt.datetime(2024, 1, 5)),
    ("ts_ms", "-1000", dt.datetime(1969, 12, 31, 23, 59, 59)),
    ("date", "19000", dt.date(2022, 1, 8)),
    ("date", '"2024-01-05T00:00:00.000"', dt.date(2024, 1, 5)),
    ("dur_ms", '"-P1DT0.5S"', -dt.timedelta(1, 0.5)),
    ("dur_s", "1700000000000", dt.timedelta(seconds=1_700_000_000_000)),
    ("dur_ms", '"-1500"', dt.timedelta(seconds=-1.5)),
    (pa.time64("us"), '"23:59:59.000001"', dt.time(23, 59, 59, 1)),
    ("list[i64]", '[1, "2", null]', [1, 2, None]),
    ("list[str]", "[1.0, NaN, [ ]]", ["1.0", "NaN", "[ ]"]),
    ("list[json]", '[{"a":1}, null]', ['{"a":1}', None]),
    ("map[str,list[f64]]", '{"a": [1, Infinity], "b": null}', [("a", [1, math.inf]), ("b", None)]),
    ("map[i64,str]", '{"1": "a", "-2": 3}', [(1, "a"), (-2, "3")]),
    ("map[date,json]", '{"2024-01-05": {}}', [(dt.date(2024, 1, 5), "{}")]),
]


@pytest.mark.parametrize(("dtype", "text", "value"), FITS, ids=lambda each: str(each)[:24])
def test_a_value_in_a_declared_type(read, dtype, text, value):
    # What else a row holds decides which route it takes, and must not change the value.
    others = ["1", "NaN", '"\\ud800"']
    rows = [f'{{"x": {text}, "other": {other}}}' for other in others]
    table = read([*rows, '{"x": null}', "{}"], {"x": dtype})
    assert table["x"].to_pylist() == [value] * len(others) + [None, None]
    assert table["x"].type == dtypes.resolve(dtype)


MISMATCHES = [
    ("i64", '"17.5"', "does not fit i64"),
    ("i64", '""', "does not fit i64"),
    ("i64", '"1_000"', "does not fit i64"),
    ("i64", "NaN", "is NaN, which does not fit i64"),
    ("i8", '"128"', "does not fit i8"),
    ("u64", '"18446744073709551616"', "does not fit u64"),
    ("f64", '"9007199254740993"', "does not fit f64"),
    ("f64", "1e999", "does not fit f64"),
    ("str", '"\\ud800"', "half of a surrogate pair"),
    ("ts_us", "1700000000123", "counts microseconds.*looks like milliseconds; declare.*ts_ms"),
    ("ts_ns", "1700000000123", "looks like milliseconds"),
    ("ts_s", "1700000000123", "looks like milliseconds"),
    ("ts_s", '"1700000000123"', "looks like milliseconds"),
    ("ts_s", "500000000000", "outside the years 1 to 9999"),
    ("ts_ms", "1700000000", "looks like seconds"),
    ("ts_ms", "1700000000000123", "looks like microseconds"),
    ("ts_ms", '"20240105120000"', "does not fit ts_ms"),
    ("ts_s", "1700000000.5", "does not fit ts_s"),
    ("date", "1700000000123", "counts days.*looks like milliseconds"),
    ("date", '"15/03/2024"', "must be ISO 8601.*declare str"),
    ("date", "20240105", "outside the years 1 to 9999"),
    ("date", '"2024-01-05T10:00"', "does not fit date"),
    ("dur_s", '"PT1.5S"', "does not fit"),
    ("dur_s", '"1 month"', "does not fit"),
    (pa.time64("us"), '"00:00:00.0000015"', "does not fit"),
    (pa.binary(2), '"AA=="', "does not fit"),
    ("list[ts_us]", "[1700000000123]", "looks like milliseconds"),
    ("list[i64]", '{"a": 1}', r"is an object, which does not fit list\[i64\]"),
    ("map[i64,i64]", '{"1": 1, "01": 2}', "two of its keys are equal"),
    ("map[str,i64]", '{"\\ud800": 1}', "a key"),
]


@pytest.mark.parametrize(("dtype", "text", "words"), MISMATCHES, ids=lambda each: str(each)[:24])
def test_a_value_that_its_declared_type_does_not_hold(read, dtype, text, words):
    for other in ("1", "NaN"):
        with pytest.raises(REFUSED, match=f"the field 'x' .*{words}"):
            read(["{}", f'{{"x": {text}, "other": {other}}}'], {"x": dtype})


def test_spellings_may_mix_in_one_column(read):
    rows = [
        {"n": "17", "s": 7, "at": 1_700_000_000, "day": 19_000},
        {"n": 18, "s": "x", "at": "2023-11-14T22:13:20", "day": "2022-01-08T00:00"},
        {"n": 19.0, "s": 0.5, "at": "1700000000", "day": "2022-01-08"},
    ]
    assert read(rows, "n:i64,s:str,at:ts_s,day:date").to_pydict() == {
        "n": [17, 18, 19],
        "s": ["7", "x", "0.5"],
        "at": [NOVEMBER_14] * 3,
        "day": [dt.date(2022, 1, 8)] * 3,
    }


def test_a_time_of_day_keeps_its_nanoseconds(read):
    table = read([{"x": "00:00:00.000001501"}], {"x": pa.time64("ns")})
    assert table["x"].cast(pa.int64()).to_pylist() == [1501]


def test_nan_and_infinity_are_floats(read):
    table = read([{"x": 1, "s": "NaN"}, {"x": math.nan, "l": [-math.inf]}, {"x": math.inf}])
    expected = {"x": [1.0, math.nan, math.inf], "s": ["NaN", None, None]}
    assert repr(table.to_pydict()) == repr(expected | {"l": [None, [-math.inf], None]})


@pytest.mark.parametrize(
    "junk",
    ['"\\ud800"', '{"\\udc00": 1}', '[1, "a"]', "1e999", "1" * 5000, "[" * 100 + "]" * 100],
    ids=lambda junk: junk[:12],
)
def test_a_field_that_nothing_uses_may_hold_anything(read, junk):
    rows = ['{"k": 1, "junk": 1}', f'{{"junk": {junk}, "k": 2, "\\ud800\\"": 1}}']
    assert read(rows, "k:i64").to_pydict() == {"k": [1, 2]}


def test_dates_are_looked_for_only_in_files_and_only_if_asked(tmp_path):
    rows = [{"at": "2023-11-14T22:13:20"}]
    assert json_file(tmp_path, rows).collect().to_pylist() == [{"at": NOVEMBER_14}]
    assert json_file(tmp_path, rows, types="at:str").collect().to_pylist() == rows
    assert json_file(tmp_path, rows, infer_dates=False).collect().to_pylist() == rows
    assert Topic().send(rows).to_pylist() == rows


def test_the_names_of_nested_types():
    schema = dtypes.resolve_schema("a:map[str, list[ts_ms[+01:00]]], b[0]:List[json],c:i8")
    assert schema == pa.schema(
        {
            "a": pa.map_(pa.string(), pa.list_(pa.timestamp("ms", "+01:00"))),
            "b[0]": pa.list_(pa.json_()),
            "c": pa.int8(),
        }
    )
    assert [dtypes.resolve(dtypes.name(dtype)) for dtype in schema.types] == schema.types
    for mistake in ("list", "list[]", "list[i8,i8]", "map[str]", "map[null,i8]", "list[i9]"):
        with pytest.raises(turbine.ExpressionError, match="unknown dtype"):
            dtypes.resolve(mistake)
