"""Columns whose type is null."""

import pyarrow as pa

from tests.functions.case import (
    F,
    N,
    T,
    a,
    b,
    case,
)
from turbine import functions as fn

NOTHING = pa.nulls(2)

CASES = [
    case(a + 1.5, "f64", [N, N], a=NOTHING),
    case(-a, "i64", [N, N], a=NOTHING),
    case(a == "x", "bool", [N, N], a=NOTHING),
    case(a | b, "bool", [T, N], a=NOTHING, b=[T, F]),
    case(fn.is_null(a), "bool", [T, T], a=NOTHING),
    case(fn.coalesce(a, "x"), "str", ["x", "x"], a=NOTHING),
    case(fn.coalesce(a, a), pa.null(), [N, N], a=NOTHING),
    case(fn.when(a).then(1).otherwise(2), "i64", [2, 2], a=NOTHING),
    case(fn.md5(fn.lower(a)), "str", [N, N], a=NOTHING),
    case(fn.regex_extract(a, "(?P<x>.)", "x"), "str", [N, N], a=NOTHING),
    case(fn.format_ts(a, "%Y"), "str", [N, N], a=NOTHING),
    case(fn.parse_ts(a, "%Y"), "ts_ms", [N, N], a=NOTHING),
    case(fn.cast_or_default(a, "i8", 1), "i8", [N, N], a=NOTHING),
    case(fn.is_in(a, ["x"]), "bool", [N, N], a=NOTHING),
    case(fn.list_length(fn.field(a, "x")), "i32", [N, N], a=NOTHING),
    case(fn.list_get(a, 0) + 1, "i64", [N, N], a=NOTHING),
    case(fn.field(a, "x") * 2.0, "f64", [N], a=[{"x": N}]),
]
