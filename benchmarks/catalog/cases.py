"""Each function and aggregate as Turbine, DuckDB, Polars and pyarrow have it."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from turbine import aggregates as agg
from turbine import functions as fn


class Case(NamedTuple):
    expr: Any
    sql: str | None
    polars: Callable[[Any], Any] | None  # takes `pl.col`, or where it can, a namespace of Series
    arrow: Any = None  # takes a namespace of arrays
    detail: str = ""
    tolerance: float = 1e-9
    python: Callable[[Any], Any] | None = None  # of one value, where no peer has the function

    @property
    def name(self) -> str:
        own = self.expr.kind if isinstance(self.expr, agg.Aggregate) else self.expr.node.function
        return f"{own}, {self.detail}" if self.detail else own


x, y, z, i, j, n, p, q, s, t = map(fn.col, "xyzijnpqst")
ZERO, ONE, TEN, NINETY, NO_FLOAT = map(pa.scalar, (0.0, 1.0, 10.0, 90.0, None))
WORD, SPACE, MINUTE = pa.scalar("Safari 4242"), pa.scalar(" "), pa.scalar(60_000, pa.duration("ms"))
FEW, MANY = [7, 200, 404], list(range(0, 1000, 10))
FEW_WORDS, MANY_WORDS = ["Safari 4242", "news 77", "of 1"], [f"Safari {k}" for k in range(200)]
ISO = "%Y-%m-%d %H:%M:%S"


def _member(column: str, members: list[Any], detail: str) -> Case:
    listed, array = ", ".join(map(repr, members)), pa.array(members)
    return Case(
        fn.is_in(column, members),
        f"{column} IN ({listed})",
        lambda c: getattr(c, column).is_in(members),
        lambda c: _keeping_nulls(pc.is_in(getattr(c, column), array), getattr(c, column)),
        detail,
    )


def _keeping_nulls(result: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(values.is_valid(), result, NO_FLOAT) if values.null_count else result


def _operator(name: str, symbol: str, method: str, a: str, b: str, detail: str = "") -> Case:
    return Case(
        getattr(fn, name)(fn.col(a), fn.col(b)),
        f"{a} {symbol} {b}",
        lambda c: getattr(getattr(c, a), f"__{method}__")(getattr(c, b)),
        hasattr(pc, name) and (lambda c: pc.call_function(name, [getattr(c, a), getattr(c, b)])),
        detail,
    )


def _unary(name: str, column: str, sql: str = "", arrow: str = "") -> Case:
    return Case(
        getattr(fn, name)(column),
        f"{sql or name}({column})",
        lambda c: getattr(getattr(c, column), name)(),
        lambda c: pc.call_function(arrow or name, [getattr(c, column)]),
    )


def _part(name: str, column: str = "ts", detail: str = "") -> Case:
    return Case(
        getattr(fn, name)(column),
        f"{name}({column})",
        lambda c: getattr(getattr(c, column).dt, name)(),
        lambda c: getattr(pc, name)(getattr(c, column)),
        detail,
    )


def _cast(column: str, dtype: str, sql: str, polars: Any, arrow: Any, detail: str) -> Case:
    return Case(
        fn.cast(column, dtype),
        f"{column}::{sql}",
        lambda c: getattr(c, column).cast(polars),
        arrow and (lambda c: getattr(c, column).cast(arrow)),
        detail,
    )


def _match(pattern: str, detail: str) -> Case:
    return Case(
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
    _operator("divide", "/", "truediv", "x", "y"),
    _operator("floor_divide", "//", "floordiv", "i", "j")._replace(
        arrow=lambda c: pc.divide(c.i, c.j)
    ),
    _operator("modulo", "%", "mod", "i", "j"),
    _operator("remainder", "%", "mod", "i", "j"),
    *(_operator(*names, "x", "y") for names in _COMPARISONS),
    _operator("and_", "AND", "and", "p", "q")._replace(arrow=lambda c: pc.and_kleene(c.p, c.q)),
    _operator("or_", "OR", "or", "p", "q")._replace(arrow=lambda c: pc.or_kleene(c.p, c.q)),
    Case(~p, "NOT p", lambda c: ~c.p, lambda c: pc.invert(c.p)),
    Case(-x, "-x", lambda c: -c.x, lambda c: pc.negate(c.x)),
    Case(
        fn.divide_or_null(x, y),
        "x / nullif(y, 0)",
        lambda c: pl.when(c.y != 0).then(c.x / c.y),
        lambda c: pc.if_else(pc.equal(c.y, ZERO), NO_FLOAT, pc.divide(c.x, c.y)),
    ),
    Case(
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
        fn.round(z, 2),
        "round(z, 2)",
        lambda c: c.z.round(2),
        lambda c: pc.round(c.z, 2),
        "2 digits",
    ),
    Case(x**y, "pow(x, y)", lambda c: c.x**c.y, lambda c: pc.power(c.x, c.y)),
    Case(
        fn.min2(x, y),
        "if(x < y, x, y + 0 * x)",
        lambda c: pl.when(c.x < c.y).then(c.x).when(c.x >= c.y).then(c.y),
        lambda c: pc.min_element_wise(c.x, c.y, skip_nulls=False),
    ),
    Case(
        fn.max2(x, y),
        "if(x > y, x, y + 0 * x)",
        lambda c: pl.when(c.x > c.y).then(c.x).when(c.x <= c.y).then(c.y),
        lambda c: pc.max_element_wise(c.x, c.y, skip_nulls=False),
    ),
    Case(fn.clip(x, 10, 90), "if(x < 10, 10, if(x > 90, 90, x))", lambda c: c.x.clip(10, 90)),
    Case(
        fn.between(x, 10, 90),
        "x BETWEEN 10 AND 90",
        lambda c: c.x.is_between(10, 90),
        lambda c: pc.and_(pc.greater_equal(c.x, TEN), pc.less_equal(c.x, NINETY)),
    ),
    _member("i", FEW, "3 numbers"),
    _member("i", MANY, "100 numbers"),
    Case(
        fn.when(p).then(x).otherwise(y),
        "if(p, x, y)",
        lambda c: pl.when(c.p).then(c.x).otherwise(c.y),
        lambda c: pc.if_else(c.p.fill_null(False), c.x, c.y),
    ),
    Case(
        fn.coalesce(x, y, z),
        "coalesce(x, y, z)",
        lambda c: pl.coalesce(c.x, c.y, c.z),
        lambda c: pc.coalesce(c.x, c.y, c.z),
    ),
    Case(
        fn.if_null(x, 0),
        "ifnull(x, 0)",
        lambda c: c.x.fill_null(0),
        lambda c: pc.coalesce(c.x, ZERO),
    ),
    Case(
        fn.null_if(x, 1.0),
        "nullif(x, 1)",
        lambda c: pl.when(c.x != 1).then(c.x),
        lambda c: pc.if_else(pc.equal(c.x, ONE), NO_FLOAT, c.x),
    ),
    Case(fn.is_null(x), "x IS NULL", lambda c: c.x.is_null(), lambda c: c.x.is_null()),
    Case(fn.is_not_null(x), "x IS NOT NULL", lambda c: c.x.is_not_null(), lambda c: c.x.is_valid()),
    _cast("n", "f64", "DOUBLE", pl.Float64, "f8", "integer to float"),
    _cast("n", "i32", "INT", pl.Int32, "i4", "narrowing"),
    _cast("n", "str", "TEXT", pl.String, "str", "integer to text"),
    _cast("x", "str", "TEXT", pl.String, "str", "float to text"),
    _cast("digits", "i64", "BIGINT", pl.Int64, "i8", "text to integer"),
    _cast("decimals", "f64", "DOUBLE", pl.Float64, "f8", "text to float"),
    Case(
        fn.cast_or_null("digits", "i16"),
        "try_cast(digits AS SMALLINT)",
        lambda c: c.digits.cast(pl.Int16, strict=False),
    ),
    Case(
        fn.cast_or_default(n, "i16", 0),
        "if(n IS NULL, NULL, ifnull(try_cast(n AS SMALLINT), 0))",
        lambda c: pl.when(c.n.is_not_null()).then(c.n.cast(pl.Int16, strict=False).fill_null(0)),
    ),
    Case(
        fn.field("point", "x"),
        "point.x",
        lambda c: c.point.struct.field("x"),
        lambda c: pc.struct_field(c.point, 0),
    ),
    Case(
        fn.list_get("items", 1),
        "items[2]",
        lambda c: c.items.list.get(1),
        lambda c: pc.list_element(c.items, 1),
    ),
    Case(
        fn.list_length("items"),
        "len(items)",
        lambda c: c.items.list.len(),
        lambda c: pc.list_value_length(c.items),
    ),
]

TIMES = [
    *map(_part, ("year", "month", "day", "hour", "minute", "second")),
    _part("hour", "zoned", "in a time zone"),
    Case(
        fn.weekday("ts"),
        "isodow(ts) - 1",
        lambda c: c.ts.dt.weekday() - 1,
        lambda c: pc.day_of_week(c.ts),
    ),
    Case(
        fn.epoch_ms("ts"),
        "epoch_ms(ts)",
        lambda c: c.ts.dt.epoch("ms"),
        lambda c: c.ts.view(pa.int64()),
    ),
    *(
        Case(
            fn.date_trunc("ts", unit),
            f"date_trunc('{unit}', ts)",
            lambda c, every=every: c.ts.dt.truncate(every),
            lambda c, unit=unit: pc.floor_temporal(c.ts, unit=unit),
            unit,
        )
        for unit, every in (("hour", "1h"), ("month", "1mo"))
    ),
    Case(
        fn.date_add("ts", 60_000),
        "ts + INTERVAL 1 MINUTE",
        lambda c: c.ts + timedelta(minutes=1),
        lambda c: pc.add(c.ts, MINUTE),
    ),
    Case(
        fn.date_diff("ts", "since"),
        "date_diff('ms', since, ts)",
        lambda c: (c.ts - c.since).dt.total_milliseconds(),
        lambda c: pc.subtract(c.ts, c.since).view(pa.int64()),
    ),
    Case(fn.format_ts("ts", ISO), f"strftime(ts, '{ISO}')", lambda c: c.ts.dt.strftime(ISO)),
    Case(
        fn.parse_ts("stamp", ISO),
        f"strptime(stamp, '{ISO}')",
        lambda c: c.stamp.str.to_datetime(ISO, time_unit="ms", cache=False),
        lambda c: c.stamp.cast(pa.timestamp("ms")),
    ),
    Case(
        fn.parse_ts_or_null("stamp", ISO),
        "try_cast(stamp AS TIMESTAMP)",
        lambda c: c.stamp.str.to_datetime(ISO, time_unit="ms", strict=False, cache=False),
        lambda c: pc.strptime(c.stamp, ISO, "ms", error_is_null=True),
    ),
]

TEXT = [
    Case(
        s == "Safari 4242",
        "s = 'Safari 4242'",
        lambda c: c.s == "Safari 4242",
        lambda c: pc.equal(c.s, WORD),
        "a constant",
    ),
    _operator("equal", "=", "eq", "s", "t", "two texts"),
    _operator("less", "<", "lt", "s", "t", "two texts"),
    _member("s", FEW_WORDS, "3 texts"),
    _member("s", MANY_WORDS, "200 texts"),
    Case(fn.lower(s), "lower(s)", lambda c: c.s.str.to_lowercase(), lambda c: pc.utf8_lower(c.s)),
    Case(fn.upper(s), "upper(s)", lambda c: c.s.str.to_uppercase(), lambda c: pc.utf8_upper(c.s)),
    Case(fn.length(s), "length(s)", lambda c: c.s.str.len_chars(), lambda c: pc.utf8_length(c.s)),
    Case(
        fn.trim(s),
        "trim(s)",
        lambda c: c.s.str.strip_chars(),
        lambda c: pc.utf8_trim_whitespace(c.s),
    ),
    Case(
        fn.concat(s, t, sep=" "),
        "s || ' ' || t",
        lambda c: pl.concat_str(c.s, c.t, separator=" "),
        lambda c: pc.binary_join_element_wise(c.s, c.t, SPACE),
    ),
    Case(
        fn.starts_with(s, "Safari"),
        "prefix(s, 'Safari')",
        lambda c: c.s.str.starts_with("Safari"),
        lambda c: pc.starts_with(c.s, "Safari"),
    ),
    Case(
        fn.ends_with(s, "42"),
        "suffix(s, '42')",
        lambda c: c.s.str.ends_with("42"),
        lambda c: pc.ends_with(c.s, "42"),
    ),
    Case(
        fn.contains(s, "robot"),
        "contains(s, 'robot')",
        lambda c: c.s.str.contains("robot", literal=True),
        lambda c: pc.match_substring(c.s, "robot"),
    ),
    Case(
        fn.substring(s, 2, 6),
        "substring(s, 3, 6)",
        lambda c: c.s.str.slice(2, 6),
        lambda c: pc.utf8_slice_codeunits(c.s, 2, 8),
    ),
    Case(
        fn.replace(s, " ", "%20"),
        "replace(s, ' ', '%20')",
        lambda c: c.s.str.replace_all(" ", "%20", literal=True),
        lambda c: pc.replace_substring(c.s, " ", "%20"),
    ),
    Case(
        fn.split(s, " "),
        "string_split(s, ' ')",
        lambda c: c.s.str.split(" "),
        lambda c: pc.split_pattern(c.s, " "),
    ),
    Case(
        fn.list_get(fn.split(s, " "), 1),
        "split_part(s, ' ', 2)",
        lambda c: c.s.str.split_exact(" ", 1).struct.field("field_1"),
        lambda c: pc.list_element(pc.split_pattern(c.s, " ", max_splits=2), 1),
        "of a split",
    ),
    Case(
        fn.when(p).then(s).otherwise(t),
        "if(p, s, t)",
        lambda c: pl.when(c.p).then(c.s).otherwise(c.t),
        lambda c: pc.if_else(c.p.fill_null(False), c.s, c.t),
        "texts",
    ),
    _match("robot|feed|reader", "literals"),
    _match(r"Safari \d+5\b", "a literal and more"),
    _match(r"[a-f]\s\d*[05]\b", "no literal"),
    Case(
        fn.regex_extract(s, r"(?P<word>[A-Z][a-z]+) \d", "word"),
        None,  # DuckDB gives "" for no match
        lambda c: c.s.str.extract(r"([A-Z][a-z]+) \d"),
        lambda c: pc.struct_field(pc.extract_regex(c.s, r"(?P<word>[A-Z][a-z]+) \d"), 0),
    ),
    Case(
        fn.regex_replace(s, r"\d+", "#"),
        r"regexp_replace(s, '\d+', '#', 'g')",
        lambda c: c.s.str.replace_all(r"\d+", "#"),
        lambda c: pc.replace_substring_regex(c.s, r"\d+", "#"),
    ),
    Case(fn.md5(s), "md5(s)", None),
    Case(fn.sha256(s), "sha256(s)", None),
    Case(fn.hash64(s), None, None, python=_blake2b),
]
FUNCTIONS = [*NUMBERS, *TIMES, *TEXT]

POPULATION = pc.VarianceOptions(ddof=0)
AGGREGATES = [
    Case(agg.Count(x), "count(x)", lambda c: c.x.count(), ("x", "count")),
    Case(agg.Sum(x), "sum(x)", lambda c: c.x.sum(), ("x", "sum")),
    Case(agg.Mean(i), "avg(i)", lambda c: c.i.mean(), ("i", "mean")),
    Case(agg.Min(x), "min(x)", lambda c: c.x.min(), ("x", "min")),
    Case(agg.Max(i), "max(i)", lambda c: c.i.max(), ("i", "max")),
    Case(agg.Max(s), "max(s)", lambda c: c.s.max(), ("s", "max"), "text"),
    Case(agg.Variance(x), "var_pop(x)", lambda c: c.x.var(0), ("x", "variance", POPULATION)),
    Case(agg.StdDev(x), "stddev_pop(x)", lambda c: c.x.std(0), ("x", "stddev", POPULATION)),
    Case(agg.Covariance(x, y), "covar_pop(x, y)", lambda c: pl.cov(c.x, c.y, ddof=0)),
    Case(agg.Correlation(x, y), "corr(x, y)", lambda c: pl.corr(c.x, c.y)),
    Case(agg.AnyTrue(p), "bool_or(p)", lambda c: c.p.any(), ("p", "any")),
    Case(agg.AllTrue(p), "bool_and(p)", lambda c: c.p.all(), ("p", "all")),
    Case(agg.First(x), "any_value(x)", lambda c: c.x.first(ignore_nulls=True), ("x", "first")),
    Case(agg.Last(x, by="order"), 'arg_max(x, "order")', None, detail="by a column"),
    Case(
        agg.CountDistinct(n),
        "count(DISTINCT n)",
        lambda c: c.n.drop_nulls().n_unique(),
        ("n", "count_distinct"),
    ),
    # Estimates agree only as closely as the coarser allows, and DuckDB's counts are rough.
    Case(agg.ApproxCountDistinct(n), "approx_count_distinct(n) * 1e0", None, tolerance=0.9),
    Case(agg.TDigestQuantile(x, 0.9), "approx_quantile(x, 0.9)", None, tolerance=0.3),
]
