"""Random aggregates of random expressions, over rows that are split and merged at random."""

import contextlib
import functools
import math
import operator
import pickle
import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa
import pytest

import turbine
from tests.codegen.cutting import cutting_up
from tests.functions import decimal_oracle
from tests.functions.oracle import FAILED, fit
from tests.fuzz import duck, values
from tests.fuzz.entries import ANY
from tests.fuzz.search import shorter
from tests.fuzz.trees import PLAIN, Grower, describe_rows, in_layout
from turbine import aggregates as agg
from turbine.arrow import arrays


def _numbers(xs):
    return [x for x in xs if x == x] or xs


def _total(xs):
    return sum(map(Fraction, xs)) if all(map(math.isfinite, xs)) else sum(xs)


def _covariance(xs, ys, ddof=0):
    if len(xs) <= ddof:
        return None
    if not all(map(math.isfinite, xs + ys)):
        return math.nan
    products = sum(Fraction(x) * Fraction(y) for x, y in zip(xs, ys, strict=True))
    return (products - _total(xs) * _total(ys) / len(xs)) / (len(xs) - ddof)


def _deviation(xs, ddof=0):
    return (variance := _covariance(xs, xs, ddof)) and math.sqrt(variance)


def _correlation(xs, ys):
    spread = _deviation(xs) * _deviation(ys)
    return _covariance(xs, ys) / spread if spread else math.nan


def _first(xs, by=None, **_):
    """Compute First. Python's `min` and `max` both keep the first of equal values."""
    return xs[min(range(len(xs)), key=lambda n: (by[n] != by[n], by[n])) if by else 0]


def _last(xs, by=None, **_):
    return xs[max(reversed(range(len(xs))), key=lambda n: (by[n] != by[n], by[n])) if by else -1]


def _quantile(xs, q):
    ranked = sorted(_numbers(xs))
    low, share = divmod(q * (len(ranked) - 1), 1)
    around = ranked[int(low)], ranked[math.ceil(low + share)]
    return statistics.fmean(around, [1 - share, share]) if share else float(around[0])


def _key(value):
    """Return a hashable form of a value, in which NaN equals NaN."""
    if isinstance(value, list | tuple | dict):
        return tuple(map(_key, value.values() if isinstance(value, dict) else value))
    return "NaN" if value != value else value


def _place(value):
    """Return a sort key that puts NaN after the numbers, and null after that."""
    return (value is None, value != value, 0 if value is None or value != value else value)


def _listed(xs, by=None, **_):
    return [xs[n] for n in sorted(range(len(xs)), key=lambda n: _place(by and by[n]))]


def _exact_quantile(xs, q, interpolate=True, skip_nan=True):
    if isinstance(q, list):
        return [_exact_quantile(xs, each, interpolate, skip_nan) for each in q]
    ranked = sorted(_numbers(xs) if skip_nan else xs, key=_place)
    if interpolate and not isinstance(xs[0], str | bool):
        position = q * (len(ranked) - 1)
        low, high = (float(ranked[way(position)]) for way in (math.floor, math.ceil))
        return low if low == high else low * (1 - position % 1) + high * (position % 1)
    return ranked[max(math.ceil(Fraction(str(q)) * len(ranked)) - 1, 0)]


def _median_deviation(xs):
    median = _exact_quantile(xs, 0.5)
    return _exact_quantile([abs(x - median) for x in xs], 0.5)


def _tally(xs):
    """Return each distinct value and its count, in the order of their first rows."""
    counts = Counter(map(_key, xs))
    return [(x, counts.pop(key)) for x in xs if (key := _key(x)) in counts]


def _top(xs, k):
    return [x for x, _ in sorted(_tally(xs), key=lambda pair: -pair[1])[:k]]


def _entropy(xs):
    return sum(count * math.log2(len(xs) / count) for _, count in _tally(xs)) / len(xs)


def _product(xs):
    if not all(map(math.isfinite, xs)):
        return math.prod(x if not math.isfinite(x) else (x > 0) - (x < 0) for x in xs)
    exact = math.prod(map(Fraction, xs))
    return exact if abs(exact) < 2**1024 else math.inf * (1 if exact > 0 else -1)


def _standard_moment(xs, power):
    """Return the skewness or the excess kurtosis."""
    if not all(map(math.isfinite, xs)):
        return math.nan
    exact = [Fraction(float(x)) for x in xs]
    mean = sum(exact) / len(xs)
    variance, moment = (sum((x - mean) ** n for x in exact) / len(xs) for n in (2, power))
    if not variance:
        return math.nan if power == 3 else None
    return moment / variance / math.sqrt(variance) if power == 3 else moment / variance**2 - 3


def _bits(combine, sql):
    return Entry((("integer",),), functools.partial(functools.reduce, combine), sql)


class Entry(NamedTuple):
    kinds: tuple  # the kinds of type that each argument may have
    compute: Callable  # takes each argument's values, from the rows where none is null
    sql: str | None = None
    options: tuple = ({},)
    degree: int | None = None  # the result's degree in its arguments, if it is inexact
    of_none: object = None
    least_args: int = 2  # the arguments past this many are optional
    is_sorted: bool = False  # whether the second argument is its `order_by`, which may be null


_NUMBER, _DDOF = ("number",), ({"ddof": 0}, {"ddof": 1})
_EVERY, _NULLS = (*ANY, "list", "struct"), ({}, {}, {"skip_nulls": False})
_QUANTILES = (
    {"q": 0.3},
    {"q": [1, 0.5, 0], "skip_nan": False},
    {"q": [0.07, 0.5], "interpolate": False},
    {"q": [n / 30 for n in range(31)]},
)
_DISTINCT = Entry((ANY,), lambda xs: len(set(map(_key, xs))), "count(DISTINCT {0})", of_none=0)
ENTRIES = {
    "Count": Entry(((*ANY, "list"),), len, "count({0})", of_none=0),
    "Sum": Entry((("number", "number", "bool"),), _total, "sum({0})", degree=1),
    "Mean": Entry((_NUMBER,), lambda xs: _total(xs) / len(xs), "avg({0})", degree=1),
    "Min": Entry((ANY,), lambda xs: min(_numbers(xs)), "min({0})"),
    "Max": Entry((ANY,), lambda xs: max(_numbers(xs)), "max({0})"),
    "AnyTrue": Entry((("bool",),), any, "bool_or({0})"),
    "AllTrue": Entry((("bool",),), all, "bool_and({0})"),
    "Variance": Entry(
        (_NUMBER,), lambda xs, **ddof: _covariance(xs, xs, **ddof), "var_$({0})", _DDOF, 2
    ),
    "StdDev": Entry((_NUMBER,), _deviation, "stddev_$({0})", _DDOF, 1),
    "Covariance": Entry((_NUMBER, _NUMBER), _covariance, "covar_$({0}, {1})", _DDOF, 2),
    "Correlation": Entry((_NUMBER, _NUMBER), _correlation, "corr({0}, {1})", degree=0),
    "First": Entry((_EVERY, ANY), _first, "arg_min({0}, row({1}, place))", _NULLS, least_args=1),
    "Last": Entry((_EVERY, ANY), _last, "arg_max({0}, row({1}, place))", _NULLS, least_args=1),
    "CountDistinct": _DISTINCT,
    "ApproxCountDistinct": _DISTINCT,  # both sketches are exact for so few values
    "TDigestQuantile": Entry((_NUMBER,), _quantile, None, ({"q": 0}, {"q": 0.3}, {"q": 1}), 1),
    "Quantile": Entry((_NUMBER,), _exact_quantile, None, _QUANTILES),
    "Median": Entry((("number", "str", "bool"),), functools.partial(_exact_quantile, q=0.5)),
    "MedianAbsoluteDeviation": Entry((_NUMBER,), _median_deviation, degree=1),
    "List": Entry((_EVERY, ANY), _listed, None, _NULLS, least_args=1, is_sorted=True),
    "StringAgg": Entry(
        (("str",), ANY),
        lambda *columns, separator=",": separator.join(_listed(*columns)),
        options=({}, {"separator": ""}, {"separator": " é "}),
        least_args=1,
        is_sorted=True,
    ),
    "Mode": Entry((_EVERY,), lambda xs: _top(xs, 1)[0]),
    "ApproxTopK": Entry((_EVERY,), _top, None, ({"k": 1}, {"k": 4})),  # exact for so few values
    "Histogram": Entry((ANY,), lambda xs: sorted(_tally(xs), key=lambda pair: _place(pair[0]))),
    "Entropy": Entry((ANY,), _entropy, "entropy({0})", degree=0, of_none=0),
    "CountIf": Entry((("bool",),), sum, "count_if({0})", of_none=0),
    "BitAnd": _bits(operator.and_, "bit_and({0})"),
    "BitOr": _bits(operator.or_, "bit_or({0})"),
    "BitXor": _bits(operator.xor, "bit_xor({0})"),
    "Product": Entry((_NUMBER,), _product, degree=0),
    "PreciseSum": Entry((_NUMBER,), _total, "fsum({0})", degree=1),
    "Skewness": Entry((_NUMBER,), functools.partial(_standard_moment, power=3), degree=0),
    "Kurtosis": Entry((_NUMBER,), functools.partial(_standard_moment, power=4), degree=0),
}


# These aggregates read a decimal as the nearest float.
_OF_FLOATS = ("Variance", "StdDev", "Covariance", "Correlation", "TDigestQuantile", "Skewness")
_OF_DECIMALS = ("Count", "Sum", "Mean", "Min", "Max", "First", "Last", "CountDistinct", "List")
_OF_DECIMALS += ("ApproxCountDistinct", "Mode", "Histogram", "Kurtosis", *_OF_FLOATS)


def _counted(name, columns, options):
    """Return the columns of the rows that an aggregate does not skip."""
    skipped = slice("skip_nulls" in options, 1 if ENTRIES[name].is_sorted else None)
    rows = [row for row in zip(*columns, strict=True) if None not in row[skipped]]
    return list(map(list, zip(*rows, strict=True)))


def summary(name, columns, **options):
    """Compute an aggregate of some columns' values, in plain Python."""
    entry, counted = ENTRIES[name], _counted(name, columns, options)
    return entry.compute(*counted, **options) if counted else entry.of_none


def aggregate_of(name, args, **options):
    """Build the aggregate that `summary` computes."""
    if ENTRIES[name].is_sorted:
        return getattr(agg, name)(args[0], order_by=args[1:], **options)
    return getattr(agg, name)(*args, **options)


class Value(NamedTuple):
    name: str
    args: list
    options: dict
    where: object
    is_distinct: bool = False

    def build(self):
        where = self.where and self.where.expr
        value = aggregate_of(self.name, [a.expr for a in self.args], where=where, **self.options)
        return value.distinct() if self.is_distinct else value

    def rows_among(self, rows):
        """Return the rows that pass its filter, or with `is_distinct`, the first of each value."""
        rows = [row for row in rows if not self.where or self.where.values[row]]
        if not self.is_distinct:
            return rows
        firsts = {}
        for row in rows:
            firsts.setdefault(_key(self.args[0].values[row]), row)
        return list(firsts.values())

    def check(self, rows, found, *, asks_duckdb):
        entry, args, rows = ENTRIES[self.name], self.args, self.rows_among(rows)
        if "skip_nulls" in self.options or entry.is_sorted:
            asks_duckdb = False
        else:
            rows = [row for row in rows if all(arg.values[row] is not None for arg in args)]
        columns = [[arg.values[row] for row in rows] for arg in args]
        if self.name in _OF_FLOATS:
            columns = [[float(x) if isinstance(x, Decimal) else x for x in xs] for xs in columns]
        is_ordinary = all(duck.is_ordinary(x) for column in columns for x in column)
        is_rounded = entry.degree is not None and isinstance(found, float)
        numbers = (x for xs in columns for x in _numbers(xs)) if self.name != "Entropy" else ()
        largest = float(max(map(abs, (1, *numbers)))) if is_rounded else 1
        if largest > 1e100 and self.name not in ("Sum", "Mean"):
            return  # what overflows depends on the order
        expected = summary(self.name, columns, **self.options)
        if args[0].dtype == "f32" and self.name in ("Quantile", "Median"):
            expected = pa.scalar(expected).cast(_like(expected, pa.float32())).as_py()
        answers = {"Turbine": found}
        if asks_duckdb and entry.sql and is_ordinary and rows and largest < 1e6:
            sql = entry.sql.replace("$", "samp" if self.options.get("ddof") else "pop")
            dtype = args[0].dtype if self.name in ("Min", "Max", "First", "Last") else "f64"
            (answers["DuckDB"],) = duck.ask(
                sql if args[1:] else sql.replace("{1}, ", ""), args, rows, dtype
            )
        if is_rounded and expected is not None:
            precision = 1e-6 if (args[0].dtype, self.name[:6]) == ("f32", "Median") else 1e-9
            slack = precision * min(largest, 1e300) ** entry.degree
            expected = pytest.approx(float(expected), rel=1e-9, abs=slack, nan_ok=True)
        for engine, answer in answers.items():
            assert answer == expected or _key(answer) == _key(expected), (
                f"{self.build()!r} of {columns} is {answer!r} in {engine}, not {expected!r}"
            )


def _like(value, dtype):
    return pa.list_(dtype) if isinstance(value, list) else dtype


def _plain(column):
    """Return the values of a result, with integers for the times in its lists and maps too."""

    def as_integer(dtype):
        return pa.type_for_alias(f"int{dtype.bit_width}") if pa.types.is_temporal(dtype) else dtype

    if pa.types.is_nested(column.type):
        return column.cast(arrays.with_leaves(column.type, as_integer)).to_pylist()
    return values.plain(column)


@dataclass(frozen=True)
class Aggregates:
    name = "aggregates"
    decimal_share = 0.25  # of the aggregates that can take decimals

    grower: Grower
    values: list
    keys: list
    where: object
    parts: list  # for each aggregator, the rows and layout of its batches
    merges: list  # which neighbouring aggregators to merge, and in what form
    is_cut_up: bool = False  # whether to plan it as if it were very wide

    @classmethod
    def from_seed(cls, seed):
        grower = Grower(f"aggregates {seed}")
        draw = grower.draw

        def tree(*kinds):
            return grower.grow(draw.choice(kinds), draw.choice([0, 0, 1, 2]))

        def condition():
            return tree("bool") if draw.random() < 0.25 else None

        chosen = []
        for name in [*draw.sample(sorted(ENTRIES), 5), draw.choice(["First", "Last"])]:
            entry = ENTRIES[name]
            kinds = entry.kinds[: draw.randint(entry.least_args, 2)]
            is_exact = name in _OF_DECIMALS and draw.random() < cls.decimal_share
            args = [tree("decimal") if is_exact else tree(*each) for each in kinds]
            is_distinct = len(args) == 1 and draw.random() < 0.15
            chosen.append(Value(name, args, draw.choice(entry.options), condition(), is_distinct))
        keys = [tree("str", "decimal", *ANY) for _ in range(draw.choice([0, 1, 1, 2, 3]))]
        where = condition()
        layouts = [grower.layout() for _ in range(2)]

        def batch():
            count = draw.choice([0, 1, 9, 64, 65, 120])
            return draw.choices(range(grower.rows), k=count), draw.choice(layouts)

        parts = [
            [batch() for _ in range(draw.randint(1, 3))] for _ in range(draw.choice([1, 2, 3, 5]))
        ]
        forms = ["itself", "table", "pickle"]
        merges = [(draw.random(), draw.choice(forms)) for _ in parts]
        return cls(grower, chosen, keys, where, parts, merges, is_cut_up=draw.random() < 0.3)

    def __len__(self):
        return len(self.values)

    @property
    def _trees(self):
        inner = (tree for value in self.values for tree in (*value.args, value.where))
        return list(filter(None, [*inner, *self.keys, self.where]))

    def check(self):
        good = [
            all(t.values[r] is not FAILED for t in self._trees) for r in range(self.grower.rows)
        ]
        parts = [[([r for r in rows if good[r]], how) for rows, how in part] for part in self.parts]
        groups = {} if self.keys else {(): []}
        for row in (row for part in parts for rows, _ in part for row in rows):
            if not self.where or self.where.values[row]:
                groups.setdefault(tuple(_key(k.values[row]) for k in self.keys), []).append(row)
        fitting = [v for v in self.values if not any(_overflows(v, g) for g in groups.values())]
        with cutting_up() if self.is_cut_up else contextlib.nullcontext():
            result = self._merged(fitting, parts).result()
        result.validate(full=True)
        found = list(zip(*map(_plain, result.columns), strict=True))
        assert len(found) == len(groups), f"there are {len(found)} groups, not {len(groups)}"
        for number, row in enumerate(found):
            rows = groups.pop(tuple(map(_key, row[: len(self.keys)])))
            count, *own = row[len(self.keys) :]
            assert count == len(rows), f"a group has {count} rows, not {len(rows)}"
            for value, answer in zip(fitting, own, strict=True):
                value.check(rows, answer, asks_duckdb=number < 2)

    def _merged(self, chosen, parts):
        multi = agg.Multi(n=agg.Count(), **{f"v{n}": v.build() for n, v in enumerate(chosen)})
        keys = [key.expr.alias(f"k{number}") for number, key in enumerate(self.keys)]
        source, totals = self.grower.batch(), []
        for part in parts:
            totals.append(turbine.Aggregator(multi, keys, self.where and self.where.expr))
            for rows, layout in part:
                totals[-1].update(in_layout(source, rows, layout))
        for place, form in self.merges[: len(parts) - 1]:
            other = totals.pop(1 + (left := int(place * (len(totals) - 1))))
            if form != "itself":
                other = other.to_arrow() if form == "table" else pickle.loads(pickle.dumps(other))
            totals[left].merge(other)
        return totals[0]

    def smaller(self):
        yield from (replace(self, values=fewer) for fewer in shorter(self.values))
        yield from (replace(self, keys=fewer) for fewer in shorter(self.keys, 0))
        yield from [replace(self, where=None)] * bool(self.where)
        yield from (replace(self, parts=fewer) for fewer in shorter(self.parts))
        for number, part in enumerate(self.parts):
            (rows, layout), *rest = part
            options = [*shorter(part), *[[(rows, PLAIN), *rest]] * (layout != PLAIN)]
            for other in (*options, *([(fewer, layout), *rest] for fewer in shorter(rows))):
                yield replace(self, parts=[*self.parts[:number], other, *self.parts[number + 1 :]])

    def __str__(self):
        lines = [f"{[v.build() for v in self.values]} by {[key.expr for key in self.keys]}"]
        lines += (f"where {tree.expr!r}" for tree in filter(None, [self.where]))
        for number, part in enumerate(self.parts):
            lines += (
                f"part {number}, {layout}: {describe_rows(self.grower.columns, self._trees, rows)}"
                for rows, layout in part
            )
        return "\n".join(lines)


def _overflows(value, rows):
    """Return whether a result is an exact total that was too large to read."""
    x = value.args[0]
    if value.name == "Sum" and decimal_oracle.is_decimal(x.dtype):
        total = _total([x.values[row] or 0 for row in value.rows_among(rows)])
        return abs(total) >= 10 ** (38 - decimal_oracle.digits(x.dtype)[1])
    if value.name != "Sum" or x.dtype not in ("i64", "u64"):
        return False
    return fit(sum(x.values[row] or 0 for row in value.rows_among(rows)), x.dtype) is FAILED
