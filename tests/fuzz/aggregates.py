"""Random aggregates of random expressions, over rows that are split and merged at random."""

import contextlib
import math
import pickle
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import pytest

import turbine
from tests.codegen.cutting import cutting_up
from tests.functions.oracle import FAILED, fit
from tests.fuzz import duck, values
from tests.fuzz.entries import ANY
from tests.fuzz.search import shorter
from tests.fuzz.trees import PLAIN, Grower, describe_rows, in_layout
from turbine import aggregates as agg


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


def _first(xs, by=None):
    """Compute First. Python's `min` and `max` both keep the first of equal values."""
    return xs[min(range(len(xs)), key=lambda n: (by[n] != by[n], by[n])) if by else 0]


def _last(xs, by=None):
    return xs[max(reversed(range(len(xs))), key=lambda n: (by[n] != by[n], by[n])) if by else -1]


def _quantile(xs, q):
    ranked = sorted(_numbers(xs))
    low, share = divmod(q * (len(ranked) - 1), 1)
    around = ranked[int(low)], ranked[math.ceil(low + share)]
    return statistics.fmean(around, [1 - share, share]) if share else float(around[0])


def _key(value):
    return "NaN" if value != value else value


class Entry(NamedTuple):
    kinds: tuple  # the kinds of type that each argument may have
    compute: Callable  # takes each argument's values, from the rows where none is null
    sql: str | None = None
    options: tuple = ({},)
    degree: int | None = None  # the result's degree in its arguments, if it is inexact
    of_none: object = None


_NUMBER, _DDOF = ("number",), ({"ddof": 0}, {"ddof": 1})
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
    "First": Entry((ANY, ANY), _first, "arg_min({0}, row({1}, place))"),
    "Last": Entry((ANY, ANY), _last, "arg_max({0}, row({1}, place))"),
    "CountDistinct": _DISTINCT,
    "ApproxCountDistinct": _DISTINCT,  # both sketches are exact for so few values
    "TDigestQuantile": Entry((_NUMBER,), _quantile, None, ({"q": 0}, {"q": 0.3}, {"q": 1}), 1),
}


def summary(name, columns, **options):
    """Compute an aggregate of some columns' values, in plain Python."""
    rows = [row for row in zip(*columns, strict=True) if None not in row]
    entry = ENTRIES[name]
    return entry.compute(*map(list, zip(*rows, strict=True)), **options) if rows else entry.of_none


class Value(NamedTuple):
    name: str
    args: list
    options: dict
    where: object

    def build(self):
        where = self.where and self.where.expr
        return getattr(agg, self.name)(*(a.expr for a in self.args), where=where, **self.options)

    def check(self, rows, found, *, asks_duckdb):
        entry, args = ENTRIES[self.name], self.args
        rows = [row for row in rows if not self.where or self.where.values[row]]
        rows = [row for row in rows if all(arg.values[row] is not None for arg in args)]
        columns = [[arg.values[row] for row in rows] for arg in args]
        is_ordinary = all(duck.is_ordinary(x) for column in columns for x in column)
        is_rounded = entry.degree is not None and isinstance(found, float)
        largest = max(abs(x) for xs in columns for x in (1, *_numbers(xs))) if is_rounded else 1
        if largest > 1e100 and self.name not in ("Sum", "Mean"):
            return  # what overflows depends on the order
        expected = summary(self.name, columns, **self.options)
        answers = {"Turbine": found}
        if asks_duckdb and entry.sql and is_ordinary and rows and largest < 1e6:
            sql = entry.sql.replace("$", "samp" if self.options.get("ddof") else "pop")
            dtype = args[0].dtype if self.name in ("Min", "Max", "First", "Last") else "f64"
            (answers["DuckDB"],) = duck.ask(
                sql if args[1:] else sql.replace("{1}, ", ""), args, rows, dtype
            )
        if is_rounded and expected is not None:
            slack = 1e-9 * min(largest, 1e300) ** entry.degree
            expected = pytest.approx(float(expected), rel=1e-9, abs=slack, nan_ok=True)
        for engine, answer in answers.items():
            assert answer == expected or _key(answer) == _key(expected) == "NaN", (
                f"{self.build()!r} of {columns} is {answer!r} in {engine}, not {expected!r}"
            )


@dataclass(frozen=True)
class Aggregates:
    name = "aggregates"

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
            kinds = ENTRIES[name].kinds[: draw.randint(1, 2) if name in ("First", "Last") else 2]
            args = [tree(*each) for each in kinds]
            chosen.append(Value(name, args, draw.choice(ENTRIES[name].options), condition()))
        keys, where = [tree("str", *ANY) for _ in range(draw.choice([0, 1, 1, 2, 3]))], condition()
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
        found = list(zip(*map(values.plain, result.columns), strict=True))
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
    """Return whether a result is a total of integers that was too large to read."""
    (x, *_), where = value.args, value.where
    if value.name != "Sum" or x.dtype not in ("i64", "u64"):
        return False
    return (
        fit(sum(x.values[r] or 0 for r in rows if not where or where.values[r]), x.dtype) is FAILED
    )
