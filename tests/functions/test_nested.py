"""Lists in each of Arrow's layouts and of each type, long lists, and lambdas."""

import datetime as dt
import pickle
import random
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

a, b, k = map(fn.col, "abk")


def run(exprs, **columns):
    result = turbine.compile(exprs)(pa.record_batch(columns))
    result.validate(full=True)
    return result


def in_each_layout(rows, items):
    """Yield some pairs, of which the second is null, with other items round and beneath them."""
    nulls = pa.array([False, True, False])
    offsets, starts, sizes = [2, 4, 6, 8], [2, 0, 6], [2, 5, 2]
    yield pa.array(rows, pa.list_(items.type))
    yield pa.ListArray.from_arrays(offsets, items, mask=nulls)
    yield pa.LargeListArray.from_arrays(offsets, items, mask=nulls)
    yield pa.FixedSizeListArray.from_arrays(
        items, 2, mask=pa.array([0, 0, 1, 0, 0], "i1").cast("bool")
    )[1:4]
    yield pa.ListViewArray.from_arrays(starts, sizes, items, mask=nulls)
    yield pa.LargeListViewArray.from_arrays(starts, sizes, items, mask=nulls)
    yield pa.ListArray.from_arrays(offsets, items.dictionary_encode(), mask=nulls)


def test_every_layout_gives_the_same_results_and_hidden_items_never_fail():
    exprs = {
        "transform": a.list_transform(lambda x: 12 // x),
        "filter": a.list_filter(lambda x: 12 // x > 3),
        "cast": a.cast("list[f64]"),
        "sum": a.list_sum(),
        "max": a.list_max(),
        "sort": a.list_sort(),
        "position": a.list_position(0),
        "joined": a.list_concat(a[1:]),
        "chosen": fn.when(a.is_null()).then([0]).otherwise(a).cast("list[i64]"),
        "nested": fn.list_value(a, a).flatten(),
        "equal": a == [4, 3],
        "product": a.list_dot_product(a),
    }
    expected, *others = (
        run(exprs, a=lists)
        for lists in in_each_layout(
            [[4, 3], None, [1, 6]], pa.array([0, 0, 4, 3, 0, 0, 1, 6, 0, 0])
        )
    )
    assert expected["transform"].to_pylist() == [[3, 4], None, [12, 2]]
    assert expected["chosen"].to_pylist() == [[4, 3], [0], [1, 6]]
    assert all(other.equals(expected) for other in others)


DAY = dt.date(2024, 1, 1)
ASCENDING = {  # three values of each type
    pa.bool_(): [False, True, True],
    pa.int8(): [-1, 0, 1],
    pa.uint64(): [1, 2**63, 2**64 - 1],
    pa.float32(): [-1.5, 0.25, 2.0],
    pa.string_view(): ["a long prefix", "a long prefix!", "é"],
    pa.large_binary(): [b"", b"\0", b"\0\0"],
    pa.date32(): [dt.date(1960, 1, 1), DAY, dt.date.max],
    pa.duration("ms"): [dt.timedelta(n) for n in (-1, 0, 2)],
    pa.decimal128(38, 2): [Decimal("-1e30"), Decimal("-0.01"), Decimal("1e20")],
    pa.decimal64(5, 2): [Decimal("-1.00"), Decimal("0.29"), Decimal("19.99")],
    pa.large_list(pa.string()): [["b"], ["b", "a"], ["b", None]],
    pa.struct({"x": pa.float64(), "s": pa.string()}): [
        {"x": x, "s": s} for x, s in [(-1, "z"), (2, ""), (None, "")]
    ],
}


@pytest.mark.parametrize("dtype", ASCENDING, ids=str)
def test_items_of_any_type(dtype):
    low, middle, high = ASCENDING[dtype]
    exprs = [
        a.list_sort(descending=True),
        a.list_min(),
        a.list_max(),
        a.list_position(b),
        a[:2].list_append(b),
        a.list_filter(lambda x, i: x.is_not_null() & (i > 1)),
        a.list_transform(lambda x: fn.list_value(x, b))[0],
        a[2:].list_concat(a[2:]).list_distinct(),
    ]
    lists = pa.array([[high, None, low, middle], None], pa.list_(dtype))
    result = run({str(n): e for n, e in enumerate(exprs)}, a=lists, b=pa.array([low] * 2, dtype))
    assert [column[0].as_py() for column in result.columns] == [
        *([high, middle, low, None], low, high, 2, [high, None, low]),
        *([low, middle], [high, low], [low, middle]),
    ]
    assert run({"x": a.list_sort()}, a=lists[:0]).num_rows == 0


def test_sums_of_decimals_and_durations_are_exact():
    prices = [list(map(Decimal, ["19.99", "0.29", "1.15"])), [Decimal("-0.01"), None], []]
    assert turbine.evaluate(a.list_sum(), a=prices) == [Decimal("21.43"), Decimal("-0.01"), None]
    assert turbine.evaluate(a.list_avg(), a=prices[1:]) == [-0.01, None]
    assert turbine.evaluate(a.list_sum(), a=[[dt.timedelta(1)] * 2]) == [dt.timedelta(2)]
    most = Decimal(10**38 - 1)
    huge = pa.array([[most] * 4 + [most.copy_negate()] * 3, [most, 1]], pa.list_(pa.decimal128(38)))
    assert turbine.evaluate(a.list_sum().try_(), a=huge) == [most, None]


@pytest.mark.parametrize("as_item", [int, "a long prefix {}".format], ids=["numbers", "texts"])
def test_long_lists_are_sorted_and_searched(as_item):
    draw = random.Random(0)
    rows = [[as_item(draw.randrange(900)) for _ in range(size)] for size in (0, 9, 65, 1000)] * 20
    fixed = rows[3][:300]
    exprs = {
        "sort": a.list_sort(),
        "distinct": a.list_distinct(),
        "common": a.list_intersect(b),
        "listed": a.list_intersect(fixed),
        "found": fn.list_position(fixed, a[0]),
    }
    for row, found in zip(rows, run(exprs, a=rows, b=[fixed] * len(rows)).to_pylist(), strict=True):
        distinct = list(dict.fromkeys(row))
        common = [item for item in distinct if item in set(fixed)]
        place = fixed.index(row[0]) if row and row[0] in fixed else None
        assert list(found.values()) == [sorted(row), distinct, common, common, place]


def test_a_constant_map_is_not_copied_for_each_row():
    codes = fn.lit({n: f"code {n}" for n in range(2000)})
    found = turbine.compile(codes[k])({"k": np.arange(2_000_000)})  # a copy would pass the limit
    assert found[1999].as_py() == "code 1999" and found.null_count == 1_998_000


def test_literals_in_a_list_take_the_type_of_the_other_items():
    schema = {"a": "list[f32]", "b": "list[decimal(5,2)]", "k": "list[date]"}
    exprs = {
        "a": a.list_concat([0.1]),
        "b": b.list_append(Decimal("1.5")),
        "k": k.coalesce(["2024-01-01"]),
    }
    assert turbine.compile(exprs).output_schema(schema) == turbine.dtypes.resolve_schema(schema)


def test_casts_of_nested_values():
    point = pa.struct({"y": pa.string(), "z": pa.int8()})
    exprs = {
        "fixed": a.cast_or_null(pa.list_(pa.float32(), 2)),
        "large": a.cast(pa.large_list(pa.string())),
        "struct": b.cast(point),
    }
    result = run(exprs, a=[[1, 2], [3], None], b=[{"x": 1, "y": 2}, None, {"x": 1}])
    assert result.schema.types == [pa.list_(pa.float32(), 2), pa.large_list(pa.string()), point]
    assert result.to_pydict() == {
        "fixed": [[1.0, 2.0], None, None],
        "large": [["1", "2"], ["3"], None],
        "struct": [{"y": "2", "z": None}, None, {"y": None, "z": None}],
    }


def test_an_expression_is_indexed_but_not_iterable():
    assert repr(a[0]["x"][1:]) == 'list_slice(get_item(get_item(col("a"), 0), lit("x")), 1, None)'
    assert not isinstance(a, Iterable)
    with pytest.raises(TypeError, match="not iterable"):
        list(a)


def test_constants_from_numpy_and_times_that_python_cannot_hold():
    assert turbine.evaluate(a.list_dot_product(np.array([2, 0.5], "f4")), a=[[1, 4]]) == [4.0]
    far = fn.list_value(fn.lit(pa.scalar(2**62, pa.timestamp("ms"))))
    assert turbine.evaluate(far.list_reverse()[0].epoch_ms()) == [2**62]


def test_polars_lists_of_text():
    tags = pa.array([["a", "long enough to be out of line"], []], pa.large_list(pa.string_view()))
    exprs = {"some": a.null_if([]), "text": a.array_to_string("|"), "more": a.coalesce(["x"])[:1]}
    assert run(exprs, a=tags).to_pydict() == {
        "some": [tags[0].as_py(), None],
        "text": ["a|long enough to be out of line", ""],
        "more": [["a"], []],
    }


NESTED = a.list_transform(lambda row, i: row.list_filter(lambda x: x * k > row.list_min() + i))
GRID = {"a": [[[1, 2], None, [3, 9]], None], "k": [1, 0]}


def test_lambdas_nest_and_read_the_outer_parameters():
    assert turbine.evaluate(NESTED, **GRID) == [[[2], None, [9]], None]
    closed = b.list_transform(lambda x: x + 1).list_sum()  # its parameter has the same level
    assert turbine.evaluate(a.list_transform(lambda x: x * closed), a=[[1, 2]], b=[[3]]) == [[4, 8]]


def test_a_lambda_prints_pickles_and_explains():
    body = 'list_filter(x, lambda x1: (x1 * col("k")) > (list_min(x) + i))'
    assert repr(NESTED) == f'list_transform(col("a"), lambda x, i: {body})'
    program = pickle.loads(pickle.dumps(turbine.compile(NESTED)))
    assert program(GRID).to_pylist() == [[[2], None, [9]], None]
    assert f"lambda x, i: {body}" in program.explain()
    assert "for a lambda" in program.explain(stage="source")
    assert "list_transform" in program._repr_html_()


def test_frames_find_and_replace_the_columns_in_a_lambda():
    frame = tdf.from_arrow({"a": [[1, 2], [3]], "n": [1, 2], "unused": [0, 0]})
    frame = frame.with_columns(k=a.list_transform(lambda x: x * fn.col("n")).list_max())
    result = frame.select(r=a.list_transform(lambda x: x + k)).collect()
    assert result.to_pydict() == {"r": [[3, 4], [9]]}


def test_stored_state_knows_a_lambda_by_its_body():
    def total(factor):
        return turbine.Aggregator(agg.Sum(a.list_transform(lambda item: item * factor).list_sum()))

    (first := total(2)).update({"a": [[1, 2], [3]]})
    (second := total(2)).merge(first.to_arrow())
    assert second.result().to_pylist() == [{"value": 12}]
    with pytest.raises(turbine.TurbineError):
        total(3).merge(first.to_arrow())


def test_an_item_fails_only_a_row_that_is_needed():
    quotients, columns = a.list_transform(lambda x: 6 // x), {"a": [[1], [2, 0]], "k": [1, 0]}
    assert turbine.evaluate(fn.when(k > 0).then(quotients), **columns) == [[6], None]
    assert turbine.evaluate(quotients.try_(), **columns) == [[6], None]
    assert turbine.compile(quotients, where=k > 0)(columns).to_pylist() == [[6]]
    with pytest.raises(turbine.ComputeError, match=r"(?s)row 1: division by zero.* is \[2, 0\]"):
        turbine.evaluate(quotients, **columns)


def test_a_failed_column_counts_only_where_an_item_reads_it():
    expr = a.list_transform(lambda x: fn.when(x > 1).then(6 // k))
    assert turbine.evaluate(expr, a=[[], [1], [2]], k=[0, 0, 3]) == [[], [None], [2]]
    with pytest.raises(turbine.ComputeError, match=r'(?s)zero.*where col\("k"\) is 0'):
        turbine.evaluate(expr, a=[[2]], k=[0])


def test_a_lambda_compares_with_ordered_categories():
    level = pa.DictionaryArray.from_arrays([1], ["low", "mid", "high"], ordered=True)
    assert turbine.evaluate(a.list_filter(lambda x: x > k), a=[["low", "high"]], k=level) == [
        ["high"]
    ]


@turbine.udf
def spelled(number: int) -> str:
    return f"{number:03b}"


def test_a_users_function_may_be_in_a_lambda_if_it_takes_only_columns():
    expr = a.list_transform(lambda x: fn.when(x > 1).then(spelled(k)))
    assert turbine.evaluate(expr, a=[[1, 2]], k=[5]) == [[None, "101"]]


def leaked():
    parameters = []
    a.list_transform(lambda x: parameters.append(x))
    return parameters[0] + 1


def nested_lambdas(depth):
    return a.list_transform(lambda x: nested_lambdas(depth - 1)) if depth else 1


def doubled(value, times):
    return doubled(fn.struct_pack(x=value, y=value), times - 1) if times else value


@pytest.mark.parametrize(
    ("words", "build"),
    [
        ("cannot take a lambda's parameter", lambda: a.list_transform(lambda x: spelled(x))),
        ("outside the lambda", leaked),
        ("such as `lambda x: ...`", lambda: a.list_filter(k > 1)),
        ("such as `lambda total, x: ...`", lambda: a.list_reduce(lambda x: x)),
        ("cast the list or the lambda's result", lambda: a.list_reduce(lambda t, x: t / x)),
        ("the limit is 16", lambda: nested_lambdas(17)),
        ("10,000 fields", lambda: doubled(k, 40)),
        ("expected a list", lambda: k.list_sort()),
        ("cannot compare an item of", lambda: a.list_contains("x")),
        ("cannot make a list of", lambda: fn.lit([1, "x"])),
        ("already has a field", lambda: fn.struct_insert({"x": 1}, x=2)),
        ("fields do not match", lambda: fn.lit({"x": 1}, pa.struct({"y": pa.int64()}))),
        ("cannot be 0", lambda: a[::0]),
        ("more than 10,000,000", lambda: fn.list_range(0, k * 10**12)),
    ],
)
def test_mistakes_are_named(words, build):
    with pytest.raises(turbine.TurbineError) as refusal:
        turbine.evaluate(build(), a=[[1]], k=[1])
    assert words in str(refusal.value)


def test_a_batch_with_too_many_items_is_refused_before_they_are_made():
    with pytest.raises(turbine.TurbineError, match="pass fewer rows"):
        turbine.evaluate(fn.list_range(0, k), k=[10**7] * 300)
