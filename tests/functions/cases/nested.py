"""Lists, structs and maps. A case that has several functions gives a struct of their results."""

import math

import pyarrow as pa

from tests.functions.case import MAX, MIN, OVERFLOW, UNFIT, ZERO, F, Fails, N, T, a, b, case, of
from turbine import functions as fn
from turbine.dtypes import resolve

NAN = math.nan
NUMBERS = [[3, 1, N, 3], [], N, [N], [7]]


def several(*results, **columns):
    """Return the case of some expressions, each given with its dtype and its expected values."""
    exprs, types, values = zip(*results, strict=True)
    names = [f"f{number}" for number in range(len(exprs))]
    dtype = pa.struct(zip(names, map(resolve, types), strict=True))
    expected = [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]
    return case(fn.struct_pack(**dict(zip(names, exprs, strict=True))), dtype, expected, **columns)


CASES = [
    several(
        (a.list_sum(), "i64", [7, N, N, N, 7]),
        (a.list_avg(), "f64", [7 / 3, N, N, N, 7.0]),
        (a.list_min(), "i64", [1, N, N, N, 7]),
        (a.list_count(), "i32", [3, 0, N, 0, 1]),
        (a.length(), "i32", [4, 0, N, 1, 1]),
        (a.list_contains(b), "bool", [T, F, N, N, F]),
        (a.list_position(b), "i32", [1, N, N, 0, N]),
        (a.list_sort(nulls_first=True), "list[i64]", [[N, 1, 3, 3], [], N, [N], [7]]),
        (a.list_distinct(), "list[i64]", [[3, 1], [], N, [], [7]]),
        (a.list_intersect([7, 3]), "list[i64]", [[3], [], N, [], [7]]),
        (a.list_has_any([1, N]), "bool", [T, F, N, F, F]),
        (a.list_has_all([3, N, 1]), "bool", [T, F, N, F, F]),
        a=NUMBERS,
        b=[1, 1, 1, N, 1],
    ),
    several(
        (a[b:], "list[i64]", [[1, N, 3], [], N, N, [7]]),
        (a[::-2], "list[i64]", [[3, 1], [], N, [N], [7]]),
        (a.list_reverse(), "list[i64]", [[3, N, 1, 3], [], N, [N], [7]]),
        (a.list_append(b), "list[i64]", [[3, 1, N, 3, 1], [0], [0], [N, N], [7, MIN]]),
        (
            a.list_prepend(0).list_concat([9])[-2:],
            "list[i64]",
            [[3, 9], [0, 9], [0, 9], [N, 9], [7, 9]],
        ),
        (fn.concat(a, [0]), "list[i64]", [[3, 1, N, 3, 0], [0], N, [N, 0], [7, 0]]),
        (fn.list_value(a, [b]).flatten()[-2:], "list[i64]", [[3, 1], [0], [0], [N, N], [7, MIN]]),
        (a.array_to_string("-"), "str", ["3-1-3", "", N, N, "7"]),
        (a.coalesce([]), "list[i64]", [[3, 1, N, 3], [], [], [N], [7]]),
        (a >= [3, 1, 9], "bool", [T, F, N, T, T]),
        a=NUMBERS,
        b=[1, 0, 0, N, MIN],
    ),
    several(
        (a.list_sort(), "list[f64]", [[-math.inf, 0.0, -0.0, NAN, NAN], [NAN]]),
        (a.list_distinct(), "list[f64]", [[NAN, 0.0, -math.inf], [NAN]]),
        (a.list_min(), "f64", [-math.inf, NAN]),
        (a.list_max(), "f64", [NAN, NAN]),
        (a.list_contains(NAN), "bool", [T, T]),
        a=[[NAN, 0.0, -math.inf, -0.0, NAN], [NAN]],
    ),
    several(
        (a["x"], "i64", [1, N, N]),
        (a[b], "i64", [2, N, N]),
        (a.map_contains(b), "bool", [T, N, N]),
        (a.map_keys(), "list[str]", [["x", "y"], [], N]),
        (a.map_entries().map_from_entries().map_values(), "list[i64]", [[1, 2], [], N]),
        (fn.lit({"y": 5}, "map[str,i8]")[b], "i8", [5, N, N]),
        (fn.list_value(b), "list[str]", [["y"], [N], ["x"]]),
        a=of("map[str,i64]", [("x", 1), ("y", 2)], [], N),
        b=["y", N, "x"],
    ),
    case(
        a.list_sum(),
        "i64",
        [MAX - 1, OVERFLOW, MIN, OVERFLOW],
        a=[[MAX, MAX, MIN], [MAX, 1], [MIN], [MIN, -1]],
    ),
    case(
        a.list_transform(lambda x, i: b // x + i),
        "list[i64]",
        [[6, N, 4], ZERO, [], N, [N]],
        a=[[1, N, 3], [1, 0], [], N, [0]],
        b=[6, 6, 6, 6, N],
    ),
    case(
        a.list_filter(lambda x: x.upper() != b),
        "list[str]",
        [["b"], [], N],
        a=[["a", N, "b"], ["a"], N],
        b=["A", N, "A"],
    ),
    case(
        a.list_reduce(lambda total, x: total * b + x),
        "i64",
        [123, 4, N, Fails("empty"), OVERFLOW],
        a=[[1, 2, 3], [4], N, [], [MAX, 1]],
        b=[10] * 5,
    ),
    case(a.cast("list[i8]"), "list[i8]", [[1, N], UNFIT, N], a=[["1", N], ["1", "300"], N]),
    case(
        fn.map_from_lists(a, [1, 2]),
        "map[str,i64]",
        [[("x", 1), ("y", 2)], *[Fails("each key")] * 3, N],
        a=[["x", "y"], ["x", "x"], ["x", N], ["x"], N],
    ),
    case(
        fn.list_range(a, b, 2**62),
        "list[i64]",
        [[MIN, -(2**62), 0, 2**62], [], N],
        a=[MIN, 1, N],
        b=[MAX, 1, 1],
    ),
    case(
        a.list_distance([0, 0]),
        "f32",
        [5.0, Fails("length"), Fails("null"), N],
        a=of("list[f32]", [3, 4], [3], [3, N], N),
    ),
]
