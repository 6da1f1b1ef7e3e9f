"""Grows random typed expressions, along with the values that the oracle gives for them."""

import random
from dataclasses import dataclass

import pyarrow as pa

from tests.arrow.layouts import LAYOUTS, guarded
from tests.functions import oracle
from tests.functions.oracle import FLOATS, INTEGERS
from tests.fuzz import decimals, values
from tests.fuzz.entries import ENTRIES
from turbine import functions as fn
from turbine.expr.node import CATALOG

_DTYPES = {
    "number": [*INTEGERS, *FLOATS, "i64", "i64", "f64", "f64"],
    "integer": INTEGERS,
    "time": values.TIMES,
    "decimal": decimals.TYPES,
}


@dataclass(frozen=True, eq=False)
class Tree:
    expr: object  # an expression, or a plain literal
    dtype: str
    values: list  # the expected value in each row
    args: tuple = ()
    sql: str | None = None  # the last step in DuckDB, with {0} for its first argument
    is_exact: bool = True

    def walk(self):
        return list(dict.fromkeys([*(tree for arg in self.args for tree in arg.walk()), self]))


class Grower:
    decimal_share = 0.1  # how often a function that gives another type is applied to decimals

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.rows = self.draw.choice([9, 70, 200])
        self.columns = {}
        self.entries, self._grown, self._depth = list(ENTRIES.values()), [], 0

    def given(self, name, dtype, make):
        if name not in self.columns:
            self.columns[name] = Tree(
                fn.col(name), dtype, values.column(self.draw, make, self.rows)
            )
        return self.columns[name]

    def column(self, kind):
        dtype = self.draw.choice(_DTYPES.get(kind, [kind]))
        name = f"{dtype}_{self.draw.randrange(3 if dtype == 'str' else 2)}"
        return self.given(name, dtype, values.maker(self.draw, dtype))

    def constant(self, value, dtype):
        """Return a plain Python value as an argument."""
        return Tree(value, dtype, [value] * self.rows)

    def grow(self, kind, depth):
        """Return a tree of a kind, or of any for None. Some are reused, and so shared."""
        earlier = [tree for each, tree in self._grown if each == kind]
        if earlier and self.draw.random() < 0.3:
            return self.draw.choice(earlier)
        fitting = [e for e in self.entries if kind is None or (kind in e.kinds and e.is_exact)]
        if depth <= 0 or not fitting:
            return self.column(kind)
        (entry,) = self.draw.choices(fitting, [entry.weight for entry in fitting])
        kind, outer = kind or self.draw.choice(entry.kinds), self._depth
        self._depth = depth - self.draw.randint(1, 2)
        tree = entry.make(self, entry.name, kind)
        self._depth = outer
        if entry.is_exact:
            self._grown.append((kind, tree))
        return tree

    def arg(self, *kinds):
        return self.grow(self.draw.choice(kinds), self._depth)

    def pair(self, *kinds):
        """Return two trees and their common type. One may be a plain literal."""
        a = self.arg(kind := self.draw.choice(kinds))
        if kind == "time":
            return a, self.column(a.dtype), a.dtype
        if self.draw.random() < 0.65 or kind == "bool":
            b = self.arg(kind)
        elif kind == "str":
            value = self.draw.choice([v for v in a.values if isinstance(v, str)] or [""])
            b = Tree(fn.lit(value), kind, [value] * self.rows)
        else:
            value = values.number(self.draw, self.draw.choice(["i8", "i64", "f64"]))
            dtype = oracle.literal_type(value, a.dtype)
            b = Tree(value, dtype, [oracle.fit(value, dtype)] * self.rows)
        a, b = self.draw.sample([a, b], 2)
        return a, b, oracle.common(a.dtype, b.dtype) if kind == "number" else kind

    def apply(self, name, dtype, function, trees, *options, sql=None, build=None, **named):
        expr = (build or CATALOG[name].build)(*(tree.expr for tree in trees), *options, **named)
        found = list(map(function, *(tree.values for tree in trees)))
        return Tree(expr, dtype, found, tuple(trees), sql, ENTRIES[name].is_exact)

    def batch(self):
        columns = {
            name: values.array(each.values, each.dtype) for name, each in self.columns.items()
        }
        for name in columns:
            if name.startswith("decimal") and name.endswith("_1"):
                columns[name] = decimals.in_other_width(columns[name])
        return pa.record_batch(columns)

    def layout(self):
        """Choose a layout's name, and perhaps a side on which its buffers touch a guard page."""
        return self.draw.choice(sorted(LAYOUTS)), self.draw.choice([None, "start", "end", "end"])


PLAIN = "plain", None


def in_layout(batch, rows, layout):
    name, side = layout
    data = LAYOUTS[name](batch.take(pa.array(rows, pa.int64())))
    return guarded(data, side) if side else data


def describe_rows(columns, trees, rows):
    """Describe the columns that some trees read, in the first few of some rows."""
    used = {tree for root in trees for tree in root.walk()}
    found = {name: [t.values[r] for r in rows[:8]] for name, t in columns.items() if t in used}
    return f"{len(rows)} rows {found}"
