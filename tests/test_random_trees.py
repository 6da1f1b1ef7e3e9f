"""Seeded random programs against the oracle. TURBINE_TEST_SEEDS=first:last runs other seeds."""

import hashlib
import math
import operator
import os
import random
import re
from datetime import datetime, timedelta
from typing import NamedTuple

import pyarrow as pa
import pytest

import turbine
from tests import oracle
from tests.layouts import LAYOUTS, exactly
from tests.oracle import FAILED, FLOATS, INTEGERS, strict
from turbine import functions as fn
from turbine.dtypes import resolve
from turbine.planner import schedule

SEEDS = range(*map(int, os.environ.get("TURBINE_TEST_SEEDS", "0:150").split(":")))
WORDS = ["", " 7", "-12", "300", "Bot", "robot 9", "ÉTÉ", "a,b", "0x1", "99999999999999999999"]


class Tree(NamedTuple):
    expr: object  # an expression, or a plain literal
    dtype: str
    values: list  # by the oracle, for each row


class Grower:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rows = self.random.choice([1, 9, 64, 65, 200, 700])
        self.columns = {}
        self.grown = []

    def number(self, dtype):
        draw = self.random
        if dtype in FLOATS:
            odd = [0.0, -0.0, 0.5, 2.5, math.nan, math.inf, -math.inf, 1e30, 2.0**63, 2.0**53]
            usual = [draw.uniform(-50, 50), float(draw.randint(-9, 9))]
            return oracle.fit(draw.choice(odd if draw.random() < 0.15 else usual), dtype)
        low, high = oracle.limits(dtype)
        if draw.random() < 0.1:
            return draw.choice([low, high, high - 1, draw.randint(low, high)])
        return draw.randint(max(low, -9), 9)

    def column(self, dtype):
        name = f"{dtype}_{self.random.randrange(2)}"
        if name not in self.columns:
            draw, share = self.random, self.random.choice([0, 0.1, 0.6])
            value = {
                "bool": lambda: draw.random() < 0.5,
                "str": lambda: draw.choice(WORDS),
                "ts_ms": lambda: draw.randint(-(10**13), 10**13),
            }.get(dtype, lambda: self.number(dtype))
            self.columns[name] = [
                None if draw.random() < share else value() for _ in range(self.rows)
            ]
        return Tree(fn.col(name), dtype, self.columns[name])

    def grow(self, kind, depth):
        """A tree of a "number", "bool" or "str". Some are reused, so that they are shared."""
        earlier = [tree for each, tree in self.grown if each == kind]
        if earlier and self.random.random() < 0.15:
            return self.random.choice(earlier)
        if depth <= 0:
            numeric = self.random.choice([*INTEGERS, *FLOATS, "i64", "i64", "f64", "f64"])
            return self.column(numeric if kind == "number" else kind)
        makers = [name for name in dir(self) if name.startswith((f"{kind}_", "any_"))]
        tree = getattr(self, self.random.choice(makers))(kind, depth - self.random.randint(1, 2))
        self.grown.append((kind, tree))
        return tree

    def pair(self, kind, depth):
        """Two trees and their common type. One may be a plain literal."""
        a, b = self.grow(kind, depth), self.grow(kind, depth)
        if kind != "number":
            return a, b, kind
        if self.random.random() < 0.35:
            value = self.number(self.random.choice(["i8", "i64", "f64"]))
            dtype = oracle.literal_type(value, a.dtype)
            b = Tree(value, dtype, [oracle.fit(value, dtype)] * self.rows)
        a, b = self.random.sample([a, b], 2)
        return a, b, oracle.common(a.dtype, b.dtype)

    def apply(self, build, dtype, function, *trees):
        values = list(map(function, *(tree.values for tree in trees)))
        return Tree(build(*(tree.expr for tree in trees)), dtype, values)

    def converted(self, tree, dtype):
        if dtype == tree.dtype:
            return tree
        return tree._replace(values=list(map(oracle.promoted(lambda x: x, dtype), tree.values)))

    def any_when(self, kind, depth):
        a, b, dtype = self.pair(kind, depth)
        branches = (self.grow("bool", depth), self.converted(a, dtype), self.converted(b, dtype))
        return self.apply(
            lambda c, x, y: fn.when(c).then(x).otherwise(y), dtype, oracle.when, *branches
        )

    def any_coalesce(self, kind, depth):
        a, b, dtype = self.pair(kind, depth)
        return self.apply(
            fn.coalesce, dtype, oracle.coalesce, *(self.converted(t, dtype) for t in (a, b))
        )

    def number_arithmetic(self, kind, depth):
        a, b, dtype = self.pair(kind, depth)
        choices = [
            *((op, op) for op in (operator.add, operator.sub, operator.mul)),
            (operator.mod, oracle.modulo),
            (fn.remainder, oracle.remainder),
            (fn.min2, oracle.propagating_nan(min)),
            (fn.max2, oracle.propagating_nan(max)),
            (operator.floordiv, oracle.floor_divide),
        ]
        build, function = self.random.choice(choices)
        return self.apply(build, dtype, oracle.promoted(function, dtype), a, b)

    number_more_arithmetic = number_yet_more_arithmetic = number_arithmetic

    def number_division(self, kind, depth):
        a, b, dtype = self.pair(kind, depth)
        is_whole, dtype = dtype in INTEGERS, dtype if dtype in FLOATS else "f64"
        quotient = oracle.promoted(oracle.ieee_divide, dtype)
        build, at_zero = self.random.choice(
            [(operator.truediv, FAILED), (fn.divide_or_null, None), (fn.divide_or_zero, 0.0)]
        )
        catches = is_whole or at_zero is not FAILED
        return self.apply(
            build,
            dtype,
            strict(lambda x, y: at_zero if catches and y == 0 else quotient(x, y)),
            a,
            b,
        )

    def number_unary(self, kind, depth):
        a = self.grow(kind, depth)
        build, function = self.random.choice(
            [
                (operator.neg, operator.neg),
                (fn.abs, abs),
                (fn.sign, oracle.sign),
                (fn.floor, oracle.to_whole(math.floor)),
                (fn.ceil, oracle.to_whole(math.ceil)),
                (fn.round, oracle.to_whole(round)),
                (lambda x: fn.round(x, -1), lambda x: round(x, -1)),
            ]
        )
        return self.apply(build, a.dtype, oracle.promoted(function, a.dtype), a)

    def number_cast(self, kind, depth):
        source = self.random.choice(["number", "number", "bool", "str"])
        dtype = self.random.choice(INTEGERS if source == "str" else INTEGERS + FLOATS)

        def convert(value):
            return oracle.cast(value, dtype)

        build, function = self.random.choice(
            [
                (lambda x: fn.cast(x, dtype), strict(convert)),
                (lambda x: fn.cast_or_null(x, dtype), oracle.forgiving(convert, None)),
                (lambda x: fn.cast_or_default(x, dtype, 1), oracle.forgiving(convert, convert(1))),
            ]
        )
        return self.apply(build, dtype, function, self.grow(source, depth))

    def number_from_elsewhere(self, kind, depth):
        if self.random.random() < 0.5:
            return self.apply(fn.length, "i32", strict(len), self.grow("str", depth))
        part = self.random.choice(["year", "month", "day", "hour", "minute", "second"])
        read = strict(lambda ms: getattr(datetime(1970, 1, 1) + timedelta(milliseconds=ms), part))
        return self.apply(getattr(fn, part), "i64", read, self.column("ts_ms"))

    def bool_comparison(self, kind, depth):
        a, b, _ = self.pair(self.random.choice(["number", "number", "str"]), depth)
        test = self.random.choice(oracle.COMPARISONS)
        return self.apply(test, kind, strict(test), a, b)

    def bool_logic(self, kind, depth):
        a, b, _ = self.pair(kind, depth)
        if self.random.random() < 0.3:
            a = self.apply(operator.invert, kind, strict(operator.not_), a)
        build, decisive = self.random.choice([(operator.and_, False), (operator.or_, True)])
        return self.apply(build, kind, oracle.connective(decisive), a, b)

    def bool_predicate(self, kind, depth):
        source, build, function = self.random.choice(
            [
                ("number", fn.is_null, oracle.is_null),
                ("str", fn.is_null, oracle.is_null),
                ("number", fn.is_finite, strict(math.isfinite)),
                (
                    "number",
                    lambda x: fn.is_in(x, [0, 2.5, -3]),
                    strict(lambda x: x in (0, 2.5, -3)),
                ),
                ("number", lambda x: fn.is_in(x, range(40)), strict(lambda x: x in range(40))),
                (
                    "str",
                    lambda x: fn.regex_match(x, "b|7"),
                    strict(lambda x: bool(re.search("b|7", x))),
                ),
            ]
        )
        return self.apply(build, kind, function, self.grow(source, depth))

    def str_unary(self, kind, depth):
        build, function = self.random.choice(
            [
                (fn.lower, str.lower),
                (fn.trim, str.strip),
                (lambda x: fn.substring(x, -3, 2), lambda x: x[-3:][:2]),
                (lambda x: fn.null_if(x, "300"), lambda x: None if x == "300" else x),
                (fn.md5, lambda x: hashlib.md5(x.encode()).hexdigest()),
                (
                    lambda x: fn.regex_extract(x, r"(?P<n>\d+)", "n"),
                    lambda x: (match := re.search(r"\d+", x)) and match[0],
                ),
            ]
        )
        return self.apply(build, kind, strict(function), self.grow(kind, depth))

    def str_concat(self, kind, depth):
        a, b = (
            self.grow(kind, depth),
            self.grow(self.random.choice(["str", "number", "bool"]), depth),
        )
        b = a if b.dtype == "f32" else b
        return self.apply(fn.concat, kind, strict(lambda x, y: x + oracle.cast(y, "str")), a, b)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, monkeypatch):
    if seed % 5 == 0:  # as if it were huge
        monkeypatch.setattr(schedule, "MOST_STEPS", 7)
    grower = Grower(seed)
    draw = grower.random
    kinds = draw.choices(["number", "bool", "str"], [3, 1, 1], k=draw.randint(1, 3))
    trees = {f"out{n}": grower.grow(kind, draw.randint(2, 5)) for n, kind in enumerate(kinds)}
    where = grower.grow("bool", 3) if draw.random() < 0.4 else None
    program = turbine.compile(
        {name: tree.expr for name, tree in trees.items()}, where and where.expr
    )
    batch = pa.record_batch(
        {name: pa.array(v, resolve(name.rpartition("_")[0])) for name, v in grower.columns.items()}
    )

    keep = where.values if where else [True] * grower.rows
    failing = [
        row
        for row, kept in enumerate(keep)
        if kept is FAILED or (kept and any(tree.values[row] is FAILED for tree in trees.values()))
    ]
    good = [row for row in range(grower.rows) if row not in failing]
    for layout in draw.sample(sorted(LAYOUTS), 4):
        if failing:
            with pytest.raises(turbine.ComputeError) as failure:
                program(LAYOUTS[layout](batch))
            assert failure.value.row == failing[0], (program, layout)
        result = program(LAYOUTS[layout](batch.take(pa.array(good, pa.int64()))))
        for name, tree in trees.items():
            expected = [tree.values[row] for row in good if keep[row]]
            assert exactly(result[name]) == exactly(expected), (tree.expr, where, layout)
            if tree.expr.name is None:  # a bare column keeps its encoding
                assert result[name].type == resolve(tree.dtype), tree.expr
