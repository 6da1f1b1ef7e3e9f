"""Nulls and failures, in logic and in conditions."""

from datetime import datetime

import pyarrow as pa

from tests.functions.case import (
    MAX,
    OVERFLOW,
    TRUTHS,
    UNFIT,
    ZERO,
    F,
    N,
    T,
    a,
    b,
    c,
    case,
)
from turbine import functions as fn

CASES = [
    case(a + b, "i64", [3, N, N], a=[1, N, 1], b=[2, 2, N]),
    case(a * 0, "i64", [0, N], a=[5, N]),
    case(a == a, "bool", [T, N], a=[5, N]),
    case(a + None, "i64", [N, N], a=[5, N]),
    case(a & b, "bool", [T, F, N, F, F, F, N, F, N], **TRUTHS),
    case(a | b, "bool", [T, T, T, T, F, N, T, N, N], **TRUTHS),
    case(~a, "bool", [F, T, N], a=[T, F, N]),
    case(a & None, "bool", [N, F, N], a=[T, F, N]),
    case(True | a, "bool", [T, T], a=[F, N]),
    case(fn.is_null(a), "bool", [F, T], a=["x", N]),
    case(fn.is_not_null(a / b), "bool", [T, F, ZERO], a=[1, N, 1], b=[1, 0, 0]),
    case(fn.coalesce(a, b, 0), "f64", [1.0, 2.5, 0.0], a=[1, N, N], b=[9.0, 2.5, N]),
    case(fn.coalesce(a, b, "none"), "str", ["x", "y", "none"], a=["x", N, N], b=["z", "y", N]),
    case(fn.if_null(a, b), "bool", [T, T, T, F, F, F, T, F, N], **TRUTHS),
    case(fn.when(a).then(1).otherwise(2), "i64", [1, 2, 2], a=[T, F, N]),
    case(fn.when(a).then(1), "i64", [1, N, N], a=[T, F, N]),
    case(fn.when(a).then(N).otherwise(b), "f64", [N, 2.0], a=[T, F], b=[1.0, 2.0]),
    case(
        fn.when(a > 2).then("hi").when(a > 1).then("mid"),
        "str",
        ["hi", "mid", N, N],
        a=[3, 2, 1, N],
    ),
    case(
        fn.when(a).then(b).otherwise(fn.upper(b)),
        "str",
        ["x", "Y", N],
        a=[T, F, N],
        b=["x", "y", N],
    ),
    case(fn.when(a).then(b), pa.list_(pa.int64()), [[1], N], a=[T, F], b=[[1], [2, 3]]),
    # A row fails only when its result needs the failing value.
    case(fn.when(b != 0).then(a // b).otherwise(-1), "i64", [4, -1], a=[8, 8], b=[2, 0]),
    case(fn.when(b == 0).then(-1).when(a // b > 1).then(1), "i64", [1, -1], a=[8, 8], b=[2, 0]),
    case(fn.when(a // b > 1).then(1).otherwise(1), "i64", [1, ZERO], a=[8, 8], b=[2, 0]),
    case(a // b, "i64", [N, N, ZERO], a=[N, 1, 1], b=[0, N, 0]),
    case(a // b + c, "i64", [N, ZERO], a=[1, 1], b=[0, 0], c=[N, 1]),
    case(fn.coalesce(c, a // b), "i64", [7, ZERO], a=[1, 1], b=[0, 0], c=[7, N]),
    case(fn.coalesce(a // b, 0), "i64", [0, ZERO], a=[N, 1], b=[0, 0]),
    case(1 // fn.coalesce(a, 0), "i64", [1, ZERO], a=[1, N]),
    case((b != 0) & (a // b > 1), "bool", [T, F], a=[8, 8], b=[2, 0]),
    case((b == 0) | (a // b > 9), "bool", [F, T], a=[8, 8], b=[2, 0]),
    case((a // b > 1) & (b != 0), "bool", [T, F], a=[8, 8], b=[2, 0]),
    case(c & (a // b > 1), "bool", [F, ZERO, ZERO], a=[8] * 3, b=[0] * 3, c=[F, N, T]),
    case((a // b > 99) & (a % b > 99), "bool", [F, ZERO], a=[8, 8], b=[1, 0]),
    case(fn.when(a != "-").then(a.cast("i64")), "i64", [5, N, UNFIT], a=["5", "-", "x"]),
    case(a.cast("i64") - b.cast("i64"), "i64", [N, UNFIT], a=["x", "x"], b=[N, "y"]),
    case(
        fn.when(b).then(fn.year(fn.parse_ts(a, "%Y"))), "i64", [2001, N], a=["2001", "?"], b=[T, F]
    ),
    case(fn.when(b != 0).then((a // b).cast("str")), "str", ["4", N], a=[8, 8], b=[2, 0]),
    case(fn.length((a // b).cast("str")), "i32", [1, ZERO], a=[8, 8], b=[2, 0]),
    # The forms that give a null or a default absorb only their own failure.
    case(fn.cast_or_null(a // b, "i8"), "i8", [4, N, ZERO], a=[8, 800, 8], b=[2, 2, 0]),
    case(fn.cast_or_default(a * a, "i8", 0), "i8", [4, 0, N, OVERFLOW], a=[2, 99, N, MAX]),
    case(fn.divide_or_null(a + a, b), "f64", [1.0, N, OVERFLOW], a=[1, 1, MAX], b=[2, 0, 0]),
    case(fn.divide_or_zero(a, b), "f64", [0.0, N, N], a=[1, N, 1], b=[0, 0, N]),
    case(fn.cast_or_default(a, "f64", b), "f64", [1.5, 9.0, N], a=["1.5", "?", N], b=[9, 9, 9]),
    case(
        fn.parse_ts_or_null(fn.cast(a, "str"), "%Y"),
        "ts_ms",
        [datetime(2001, 1, 1), N, UNFIT],
        a=[b"2001", b"x", b"\xff"],
    ),
]
