"""A case for each function and aggregate, spelled for Turbine, DuckDB, Polars and pyarrow."""

import hashlib
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from turbine import aggregates as agg
from turbine import functions as fn


class Case(NamedTuple):
    """One function or aggregate, as Turbine has it and as each peer that has it does."""

    function: str  # its name in `turbine.functions` or `turbine.aggregates`
    expr: Any
    sql: str | None  # for DuckDB
    polars: Callable[[Any], Any] | None  # takes `pl.col`, or a namespace of Series
    # For a function, this takes a namespace of arrays. For an aggregate, it is pyarrow's tuple.
    arrow: Any = None
    detail: str = ""  # tells apart the cases of one function
    tolerance: float = 1e-9
    # Where no peer has the function, this computes it for one value in plain Python.
    python: Callable[[Any], Any] | None = None

    @property
    def name(self) -> str:
        return f"{self.function}, {self.detail}" if self.detail else self.function

    @property
    def columns(self) -> list[str]:
        return sorted(set(re.findall(r'col\("(\w+)"\)', repr(self.expr))))


# `samples.py` generates a column for each of these names.
x, y, z, i, j, n, p, q, s, t = map(fn.col, "xyzijnpqst")
ZERO, ONE, TEN, NINETY, NULL = map(pa.scalar, (0.0, 1.0, 10.0, 90.0, None))
WORD, SPACE, MINUTE = pa.scalar("Safari 4242"), pa.scalar(" "), pa.scalar(60_000, pa.duration("ms"))
FEW_NUMBERS, MANY_NUMBERS = [7, 200, 404], list(range(0, 1000, 10))
FEW_TEXTS, MANY_TEXTS = ["Safari 4242", "news 77", "of 1"], [f"Safari {k}" for k in range(200)]
ISO = "%Y-%m-%d %H:%M:%S"


def _is_in(column: str, members: list[Any], detail: str) -> Case:
    listed, array = ", ".join(map(repr, members)), pa.array(members)
    return Case(
        "is_in",
        fn.is_in(column, members),
        f"{column} IN ({listed})",
        lambda c: getattr(c, column).is_in(members),
        lambda c: _keeping_nulls(pc.is_in(getattr(c, column), array), getattr(c, column)),
        detail,
    )


def _keeping_nulls(result: pa.Array, values: pa.Array) -> pa.Array:
    """Make the result null wherever the input is, as SQL does and `pc.is_in` does not."""
    return pc.if_else(values.is_valid(), result, NULL) if values.null_count else result


def _operator(name: str, symbol: str, method: str, a: str, b: str, detail: str = "") -> Case:
    return Case(
        name,
        getattr(fn, name)(fn.col(a), fn.col(b)),
        f"{a} {symbol} {b}",
        lambda c: getattr(getattr(c, a), f"__{method}__")(getattr(c, b)),
        hasattr(pc, name) and (lambda c: pc.call_function(name, [getattr(c, a), getattr(c, b)])),
        detail,
    )


def _unary(name: str, column: str, sql: str = "", arrow: str = "") -> Case:
    return Case(
        name,
        getattr(fn, name)(column),
        f"{sql or name}({column})",
        lambda c: getattr(getattr(c, column), name)(),
        lambda c: pc.call_function(arrow or name, [getattr(c, column)]),
    )


def _time_part(name: str, column: str = "ts", detail: str = "") -> Case:
    return Case(
        name,
        getattr(fn, name)(column),
        f"{name}({column})",
        lambda c: getattr(getattr(c, column).dt, name)(),
        lambda c: getattr(pc, name)(getattr(c, column)),
        detail,
    )


def _cast(column: str, dtype: str, sql: str, polars: Any, arrow: Any, detail: str) -> Case:
    return Case(
        "cast",
        fn.cast(column, dtype),
        f"{column}::{sql}",
        lambda c: getattr(c, column).cast(polars),
        arrow and (lambda c: getattr(c, column).cast(arrow)),
        detail,
    )


def _regex_match(pattern: str, detail: str) -> Case:
    return Case(
        "regex_match",
        fn.regex_match(s, pattern),
        f"regexp_matches(s, '{pattern}')",
        lambda c: c.s.str.contains(pattern),
        lambda c: pc.match_substring_regex(c.s, pattern),
        detail,
    )


def _blake2b(text: str | None) -> int | None:
    return text and int.from_bytes(
        hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True
    )


_COMPARISONS = [
    ("equal", "=", "eq"), ("not_equal", "!=", "ne"), ("less", "<", "lt"),
    ("less_equal", "<=", "le"), ("greater", ">", "gt"), ("greater_equal", ">=", "ge"),
]  # fmt: skip

NUMBERS = [
    _operator("add", "+", "add", "i", "j"),
    _operator("subtract", "-", "sub", "x", "y"),
    _operator("multiply", "*", "mul", "x", "y"),
    _operator("multiply", "*", "mul", "i", "j", "integers"),
    _operator("divide", "/", "truediv", "x", "y"),
    _operator("floor_divide", "//", "floordiv", "i", "j")._replace(
        arrow=lambda c: pc.divide(c.i, c.j)
    ),
    _operator("modulo", "%", "mod", "i", "j"),
    _operator("modulo", "%", "mod", "hashed", "j", "of large integers"),
    _operator("remainder", "%", "mod", "i", "j"),
    *(_operator(*names, "x", "y") for names in _COMPARISONS),
    _operator("and_", "AND", "and", "p", "q")._replace(arrow=lambda c: pc.and_kleene(c.p, c.q)),
    _operator("or_", "OR", "or", "p", "q")._replace(arrow=lambda c: pc.or_kleene(c.p, c.q)),
    Case("not_", ~p, "NOT p", lambda c: ~c.p, lambda c: pc.invert(c.p)),
    Case("negate", -x, "-x", lambda c: -c.x, lambda c: pc.negate(c.x)),
    Case(
        "divide_or_null",
        fn.divide_or_null(x, y),
        "x / nullif(y, 0)",
        lambda c: pl.when(c.y != 0).then(c.x / c.y),
        lambda c: pc.if_else(pc.equal(c.y, ZERO), NULL, pc.divide(c.x, c.y)),
    ),
    Case(
        "divide_or_zero",
        fn.divide_or_zero(x, y),
        "if(y = 0, 0, x / y)",
        lambda c: pl.when(c.y == 0).then(0).otherwise(c.x / c.y),
        lambda c: pc.if_else(pc.equal(c.y, ZERO), ZERO, pc.divide(c.x, c.y)),
    ),
    *(_unary(name, "z") for name in ("abs", "sign", "floor", "ceil", "round", "exp")),
    *(_unary(name, "x") for name in ("sqrt", "log10")),
    _unary("log", "x", "ln", "ln"),
    _unary("log2", "x")._replace(polars=lambda c: c.x.log(2)),
    _unary("is_finite", "z", "isfinite"),
    _unary("is_nan", "z", "isnan"),
    Case(
        "round",
        fn.round(z, 2),
        "round(z, 2)",
        lambda c: c.z.round(2),
        lambda c: pc.round(c.z, 2),
        "2 digits",
    ),
    Case("pow", x**y, "pow(x, y)", lambda c: c.x**c.y, lambda c: pc.power(c.x, c.y)),
    Case(
        "min2",
        fn.min2(x, y),
        "if(x < y, x, y + 0 * x)",
        lambda c: pl.when(c.x < c.y).then(c.x).when(c.x >= c.y).then(c.y),
        lambda c: pc.min_element_wise(c.x, c.y, skip_nulls=False),
    ),
    Case(
        "max2",
        fn.max2(x, y),
        "if(x > y, x, y + 0 * x)",
        lambda c: pl.when(c.x > c.y).then(c.x).when(c.x <= c.y).then(c.y),
        lambda c: pc.max_element_wise(c.x, c.y, skip_nulls=False),
    ),
    Case(
        "clip", fn.clip(x, 10, 90), "if(x < 10, 10, if(x > 90, 90, x))", lambda c: c.x.clip(10, 90)
    ),
    Case(
        "between",
        fn.between(x, 10, 90),
        "x BETWEEN 10 AND 90",
        lambda c: c.x.is_between(10, 90),
        lambda c: pc.and_(pc.greater_equal(c.x, TEN), pc.less_equal(c.x, NINETY)),
    ),
    _is_in("i", FEW_NUMBERS, "3 numbers"),
    _is_in("i", MANY_NUMBERS, "100 numbers"),
    Case(
        "when",
        fn.when(p).then(x).otherwise(y),
        "if(p, x, y)",
        lambda c: pl.when(c.p).then(c.x).otherwise(c.y),
        lambda c: pc.if_else(c.p.fill_null(False), c.x, c.y),
    ),
    Case(
        "coalesce",
        fn.coalesce(x, y, z),
        "coalesce(x, y, z)",
        lambda c: pl.coalesce(c.x, c.y, c.z),
        lambda c: pc.coalesce(c.x, c.y, c.z),
    ),
    Case(
        "if_null",
        fn.if_null(x, 0),
        "ifnull(x, 0)",
        lambda c: c.x.fill_null(0),
        lambda c: pc.coalesce(c.x, ZERO),
    ),
    Case(
        "null_if",
        fn.null_if(x, 1.0),
        "nullif(x, 1)",
        lambda c: pl.when(c.x != 1).then(c.x),
        lambda c: pc.if_else(pc.equal(c.x, ONE), NULL, c.x),
    ),
    Case("is_null", fn.is_null(x), "x IS NULL", lambda c: c.x.is_null(), lambda c: c.x.is_null()),
    Case(
        "is_not_null",
        fn.is_not_null(x),
        "x IS NOT NULL",
        lambda c: c.x.is_not_null(),
        lambda c: c.x.is_valid(),
    ),
    _cast("n", "f64", "DOUBLE", pl.Float64, "f8", "integer to float"),
    _cast("n", "i32", "INT", pl.Int32, "i4", "narrowing"),
    _cast("n", "str", "TEXT", pl.String, "str", "integer to text"),
    _cast("x", "str", "TEXT", pl.String, "str", "float to text"),
    _cast("digits", "i64", "BIGINT", pl.Int64, "i8", "text to integer"),
    _cast("decimals", "f64", "DOUBLE", pl.Float64, "f8", "text to float"),
    Case(
        "cast_or_null",
        fn.cast_or_null("digits", "i16"),
        "try_cast(digits AS SMALLINT)",
        lambda c: c.digits.cast(pl.Int16, strict=False),
    ),
    Case(
        "cast_or_default",
        fn.cast_or_default(n, "i16", 0),
        "if(n IS NULL, NULL, ifnull(try_cast(n AS SMALLINT), 0))",
        lambda c: pl.when(c.n.is_not_null()).then(c.n.cast(pl.Int16, strict=False).fill_null(0)),
    ),
    Case(
        "field",
        fn.field("point", "x"),
        "point.x",
        lambda c: c.point.struct.field("x"),
        lambda c: pc.struct_field(c.point, 0),
    ),
    Case(
        "list_get",
        fn.list_get("items", 1),
        "items[2]",
        lambda c: c.items.list.get(1),
        lambda c: pc.list_element(c.items, 1),
    ),
    Case(
        "list_length",
        fn.list_length("items"),
        "len(items)",
        lambda c: c.items.list.len(),
        lambda c: pc.list_value_length(c.items),
    ),
]

TIMES = [
    *map(_time_part, ("year", "month", "day", "hour", "minute", "second")),
    _time_part("hour", "zoned", "in a time zone"),
    Case(
        "weekday",
        fn.weekday("ts"),
        "isodow(ts) - 1",
        lambda c: c.ts.dt.weekday() - 1,
        lambda c: pc.day_of_week(c.ts),
    ),
    Case(
        "epoch_ms",
        fn.epoch_ms("ts"),
        "epoch_ms(ts)",
        lambda c: c.ts.dt.epoch("ms"),
        lambda c: c.ts.view(pa.int64()),
    ),
    *(
        Case(
            "date_trunc",
            fn.date_trunc("ts", unit),
            f"date_trunc('{unit}', ts)",
            lambda c, every=every: c.ts.dt.truncate(every),
            lambda c, unit=unit: pc.floor_temporal(c.ts, unit=unit),
            unit,
        )
        for unit, every in (("hour", "1h"), ("month", "1mo"))
    ),
    Case(
        "date_add",
        fn.date_add("ts", 60_000),
        "ts + INTERVAL 1 MINUTE",
        lambda c: c.ts + timedelta(minutes=1),
        lambda c: pc.add(c.ts, MINUTE),
    ),
    Case(
        "date_diff",
        fn.date_diff("ts", "since"),
        "date_diff('ms', since, ts)",
        lambda c: (c.ts - c.since).dt.total_milliseconds(),
        lambda c: pc.subtract(c.ts, c.since).view(pa.int64()),
    ),
    Case(
        "format_ts",
        fn.format_ts("ts", ISO),
        f"strftime(ts, '{ISO}')",
        lambda c: c.ts.dt.strftime(ISO),
    ),
    Case(
        "parse_ts",
        fn.parse_ts("stamp", ISO),
        f"strptime(stamp, '{ISO}')",
        lambda c: c.stamp.str.to_datetime(ISO, time_unit="ms", cache=False),
        lambda c: c.stamp.cast(pa.timestamp("ms")),
    ),
    Case(
        "parse_ts_or_null",
        fn.parse_ts_or_null("stamp", ISO),
        "try_cast(stamp AS TIMESTAMP)",
        lambda c: c.stamp.str.to_datetime(ISO, time_unit="ms", strict=False, cache=False),
        lambda c: pc.strptime(c.stamp, ISO, "ms", error_is_null=True),
    ),
]

TEXT = [
    Case(
        "equal",
        s == "Safari 4242",
        "s = 'Safari 4242'",
        lambda c: c.s == "Safari 4242",
        lambda c: pc.equal(c.s, WORD),
        "a constant",
    ),
    _operator("equal", "=", "eq", "s", "t", "two texts"),
    _operator("less", "<", "lt", "s", "t", "two texts"),
    _is_in("s", FEW_TEXTS, "3 texts"),
    _is_in("s", MANY_TEXTS, "200 texts"),
    Case(
        "lower",
        fn.lower(s),
        "lower(s)",
        lambda c: c.s.str.to_lowercase(),
        lambda c: pc.utf8_lower(c.s),
    ),
    Case(
        "upper",
        fn.upper(s),
        "upper(s)",
        lambda c: c.s.str.to_uppercase(),
        lambda c: pc.utf8_upper(c.s),
    ),
    Case(
        "length",
        fn.length(s),
        "length(s)",
        lambda c: c.s.str.len_chars(),
        lambda c: pc.utf8_length(c.s),
    ),
    Case(
        "trim",
        fn.trim(s),
        "trim(s)",
        lambda c: c.s.str.strip_chars(),
        lambda c: pc.utf8_trim_whitespace(c.s),
    ),
    Case(
        "concat",
        fn.concat(s, t, sep=" "),
        "s || ' ' || t",
        lambda c: pl.concat_str(c.s, c.t, separator=" "),
        lambda c: pc.binary_join_element_wise(c.s, c.t, SPACE),
    ),
    Case(
        "starts_with",
        fn.starts_with(s, "Safari"),
        "prefix(s, 'Safari')",
        lambda c: c.s.str.starts_with("Safari"),
        lambda c: pc.starts_with(c.s, "Safari"),
    ),
    Case(
        "ends_with",
        fn.ends_with(s, "42"),
        "suffix(s, '42')",
        lambda c: c.s.str.ends_with("42"),
        lambda c: pc.ends_with(c.s, "42"),
    ),
    Case(
        "contains",
        fn.contains(s, "robot"),
        "contains(s, 'robot')",
        lambda c: c.s.str.contains("robot", literal=True),
        lambda c: pc.match_substring(c.s, "robot"),
    ),
    Case(
        "substring",
        fn.substring(s, 2, 6),
        "substring(s, 3, 6)",
        lambda c: c.s.str.slice(2, 6),
        lambda c: pc.utf8_slice_codeunits(c.s, 2, 8),
    ),
    Case(
        "replace",
        fn.replace(s, " ", "%20"),
        "replace(s, ' ', '%20')",
        lambda c: c.s.str.replace_all(" ", "%20", literal=True),
        lambda c: pc.replace_substring(c.s, " ", "%20"),
    ),
    Case(
        "split",
        fn.split(s, " "),
        "string_split(s, ' ')",
        lambda c: c.s.str.split(" "),
        lambda c: pc.split_pattern(c.s, " "),
    ),
    Case(
        "list_get",
        fn.list_get(fn.split(s, " "), 1),
        "split_part(s, ' ', 2)",
        lambda c: c.s.str.split_exact(" ", 1).struct.field("field_1"),
        lambda c: pc.list_element(pc.split_pattern(c.s, " ", max_splits=2), 1),
        "of a split",
    ),
    Case(
        "when",
        fn.when(p).then(s).otherwise(t),
        "if(p, s, t)",
        lambda c: pl.when(c.p).then(c.s).otherwise(c.t),
        lambda c: pc.if_else(c.p.fill_null(False), c.s, c.t),
        "texts",
    ),
    _regex_match("robot|feed|reader", "literals"),
    _regex_match(r"Safari \d+5\b", "a literal and more"),
    _regex_match(r"[a-f]\s\d*[05]\b", "no literal"),
    Case(
        "regex_extract",
        fn.regex_extract(s, r"(?P<word>[A-Z][a-z]+) \d", "word"),
        None,  # DuckDB gives "" for no match
        lambda c: c.s.str.extract(r"([A-Z][a-z]+) \d"),
        lambda c: pc.struct_field(pc.extract_regex(c.s, r"(?P<word>[A-Z][a-z]+) \d"), 0),
    ),
    Case(
        "regex_replace",
        fn.regex_replace(s, r"\d+", "#"),
        r"regexp_replace(s, '\d+', '#', 'g')",
        lambda c: c.s.str.replace_all(r"\d+", "#"),
        lambda c: pc.replace_substring_regex(c.s, r"\d+", "#"),
    ),
    Case("md5", fn.md5(s), "md5(s)", None),
    Case("sha256", fn.sha256(s), "sha256(s)", None),
    Case("hash64", fn.hash64(s), None, None, python=_blake2b),
]
FUNCTIONS = [*NUMBERS, *TIMES, *TEXT]

POPULATION = pc.VarianceOptions(ddof=0)
AGGREGATES = [
    Case("Count", agg.Count(x), "count(x)", lambda c: c.x.count(), ("x", "count")),
    Case("Sum", agg.Sum(x), "sum(x)", lambda c: c.x.sum(), ("x", "sum")),
    Case("Mean", agg.Mean(i), "avg(i)", lambda c: c.i.mean(), ("i", "mean")),
    Case("Min", agg.Min(x), "min(x)", lambda c: c.x.min(), ("x", "min")),
    Case("Max", agg.Max(i), "max(i)", lambda c: c.i.max(), ("i", "max")),
    Case("Max", agg.Max(s), "max(s)", lambda c: c.s.max(), ("s", "max"), "text"),
    Case(
        "Variance",
        agg.Variance(x),
        "var_pop(x)",
        lambda c: c.x.var(0),
        ("x", "variance", POPULATION),
    ),
    Case(
        "StdDev", agg.StdDev(x), "stddev_pop(x)", lambda c: c.x.std(0), ("x", "stddev", POPULATION)
    ),
    Case("Covariance", agg.Covariance(x, y), "covar_pop(x, y)", lambda c: pl.cov(c.x, c.y, ddof=0)),
    Case("Correlation", agg.Correlation(x, y), "corr(x, y)", lambda c: pl.corr(c.x, c.y)),
    Case("AnyTrue", agg.AnyTrue(p), "bool_or(p)", lambda c: c.p.any(), ("p", "any")),
    Case("AllTrue", agg.AllTrue(p), "bool_and(p)", lambda c: c.p.all(), ("p", "all")),
    Case(
        "First",
        agg.First(x),
        "any_value(x)",
        lambda c: c.x.first(ignore_nulls=True),
        ("x", "first"),
    ),
    Case("Last", agg.Last(x, by="order"), 'arg_max(x, "order")', None, detail="by a column"),
    Case(
        "CountDistinct",
        agg.CountDistinct(n),
        "count(DISTINCT n)",
        lambda c: c.n.drop_nulls().n_unique(),
        ("n", "count_distinct"),
    ),
    # Two estimates differ by the error of the less accurate one, and DuckDB's counts are rough.
    Case(
        "ApproxCountDistinct",
        agg.ApproxCountDistinct(n),
        "approx_count_distinct(n) * 1e0",
        None,
        tolerance=0.9,
    ),
    Case(
        "TDigestQuantile",
        agg.TDigestQuantile(x, 0.9),
        "approx_quantile(x, 0.9)",
        None,
        tolerance=0.3,
    ),
]
