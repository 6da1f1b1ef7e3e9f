"""Many random expressions in one program, which several batches go through."""

import contextlib
import itertools
import math
from dataclasses import dataclass, replace

import pyarrow as pa

import turbine
from tests.codegen.cutting import cutting_up
from tests.functions.oracle import FAILED
from tests.fuzz import duck, values
from tests.fuzz.entries import ENTRIES
from tests.fuzz.entries.decimals import EXTENDED
from tests.fuzz.search import shorter
from tests.fuzz.trees import PLAIN, Grower, describe_rows, in_layout
from turbine import dtypes
from turbine import functions as fn

_OF_TEXT = """lower upper length trim concat starts_with ends_with contains substring replace split
    regex_match regex_extract regex_replace md5 sha256 hash64 list_get"""
_WITH_TEXT = (
    "and_ or_ not_ when coalesce null_if is_null is_in equal not_equal less cast cast_or_null"
)


def is_same(found, expected, tree):
    if tree.is_exact or not (isinstance(found, float) and isinstance(expected, float)):
        return repr(found) == repr(expected)
    error, least = (3e-7, 1e-44) if tree.dtype == "f32" else (5e-16, 1e-322)
    return repr(found) == repr(expected) or math.isclose(
        found, expected, rel_tol=error, abs_tol=least
    )


@dataclass(frozen=True)
class Expressions:
    name = "expressions"

    grower: Grower
    trees: list
    where: object
    batches: list  # the rows of each, and its layout
    is_cut_up: bool

    @classmethod
    def from_seed(cls, seed):
        grower = Grower(seed)
        draw, count = grower.draw, grower.draw.choice([1, 2, 3, 40])
        depths = [2, 3, 5] if count < 9 else [1, 1, 2, 3]
        trees = [grower.grow(None, draw.choice(depths)) for _ in range(count)]
        if count > 9 and draw.random() < 0.4:  # a step that is also an output cannot be fused away
            trees = [step for tree in trees for step in tree.walk() if step.args]
        trees = list({repr(tree.expr): tree for tree in trees}.values())
        where = grower.grow("bool", 2) if draw.random() < 0.3 else None
        return cls.with_batches(grower, trees, where)

    @classmethod
    def with_batches(cls, grower, trees, where):
        draw, rows = grower.draw, list(range(grower.rows))
        # Send a few rows, then all, then repeats, so that memos meet both old and new values.
        samples = [draw.sample(rows, draw.choice([0, 1, 7, 8, 9])), rows]
        samples += (draw.choices(rows, k=draw.choice([63, 64, 65, 300])) for _ in range(2))
        samples.insert(draw.randrange(5), draw.choices(rows, k=draw.choice([1100, 1100, 5000])))
        layouts = [grower.layout() for _ in range(2)]
        batches = [(sample, draw.choice(layouts)) for sample in samples]
        is_cut_up = len(trees) < 9 and draw.random() < 0.2  # as if it were huge
        return cls(grower, trees, where, batches, is_cut_up)

    def __len__(self):
        return len(self.trees) + bool(self.where)

    def check(self):
        with cutting_up() if self.is_cut_up else contextlib.nullcontext():
            self._check_turbine()
        for tree in dict.fromkeys(step for root in self.trees for step in root.walk() if step.sql):
            self._check_duckdb(tree)

    def _check_turbine(self):
        """Among many, an expression that can fail is computed only where a column asks for it."""
        source, outputs, asked = self.grower.batch(), {}, {}
        for number, tree in enumerate(self.trees):
            outputs[f"out{number}"] = tree.expr
            if len(self.trees) > 3 and FAILED in tree.values:
                asked[tree] = f"ask{number}"
                outputs[f"out{number}"] = fn.when(fn.col(asked[tree])).then(tree.expr)
                safe = pa.array([value is not FAILED for value in tree.values])
                source = source.append_column(asked[tree], safe)
        program = turbine.compile(outputs, self.where and self.where.expr)
        keep = self.where.values if self.where else [True] * len(source)
        bare = [tree for tree in self.trees if tree not in asked]
        fails = [
            kept is FAILED or (kept and any(tree.values[row] is FAILED for tree in bare))
            for row, kept in enumerate(keep)
        ]
        for rows, layout in self.batches:
            good = [row for row in rows if not fails[row]]
            if len(good) < len(rows):
                first = next(place for place, row in enumerate(rows) if fails[row])
                _expect_failure(program, in_layout(source, rows, layout), first)
            result = program(in_layout(source, good, layout))
            result.validate(full=True)
            for found, tree in zip(result.columns, self.trees, strict=True):
                _compare(found, tree, [row for row in good if keep[row]])
        for tree, name in list(asked.items())[:2]:
            rows = [row for row in range(len(source)) if keep[row] and not fails[row]]
            failing = [place for place, row in enumerate(rows) if tree.values[row] is FAILED]
            place, always = source.schema.get_field_index(name), pa.repeat(True, len(source))
            for first in failing[:1]:
                data = in_layout(source.set_column(place, name, always), rows, self.batches[0][1])
                _expect_failure(program, data, first)

    def _check_duckdb(self, tree):
        skips_nulls = tree.sql.startswith(("least", "greatest")) or "BETWEEN" in tree.sql
        rows = [
            row
            for row in sorted({row for rows, _ in self.batches for row in rows})
            if all(duck.is_ordinary(each.values[row]) for each in (tree, *tree.args))
            and not (skips_nulls and tree.values[row] is None)
        ]
        for row, theirs in zip(rows, duck.ask(tree.sql, tree.args, rows, tree.dtype), strict=True):
            ours = tree.values[row]
            assert theirs == ours or is_same(theirs, ours, tree), (
                f"{tree.sql} of {[arg.values[row] for arg in tree.args]} "
                f"is {theirs!r} in DuckDB, and {ours!r} in the oracle"
            )

    def smaller(self):
        if self.where:
            yield replace(self, where=None)
            yield replace(self, where=None, trees=[self.where])
        yield from (replace(self, trees=trees) for trees in shorter(self.trees))
        for number, tree in enumerate(self.trees):
            for arg in (arg for arg in tree.args if arg.args):
                yield replace(self, trees=[*self.trees[:number], arg, *self.trees[number + 1 :]])
        yield from (replace(self, batches=batches) for batches in shorter(self.batches))
        for number, (rows, layout) in enumerate(self.batches):
            simpler = [(rows, PLAIN)] * (layout != PLAIN)
            for batch in (
                *simpler,
                *((fewer, layout) for fewer in itertools.islice(shorter(rows), 30)),
            ):
                yield replace(
                    self, batches=[*self.batches[:number], batch, *self.batches[number + 1 :]]
                )

    def __str__(self):
        roots = [*self.trees, *filter(None, [self.where])]
        lines = [f"{[tree.expr for tree in self.trees]} where {self.where and self.where.expr!r}"]
        lines += (
            f"{how}: {describe_rows(self.grower.columns, roots, rows)}"
            for rows, how in self.batches
        )
        return "\n".join(lines)


class Texts(Expressions):
    """Rules that mix text with conditions and casts, so that steps are fused and rows skipped."""

    name = "texts"

    @classmethod
    def from_seed(cls, seed):
        grower = Grower(seed)
        draw = grower.draw
        grower.entries = [ENTRIES[name] for name in f"{_OF_TEXT} {_WITH_TEXT}".split()]
        count, trees = draw.choice([1, 2, 4, 30, 200, 200]), {}
        while len(trees) < count:
            tree = grower.grow(None, draw.choice([2, 3, 5] if count < 9 else [1, 2, 3]))
            # In the largest programs each step is an output too, and so is checked on every row.
            for output in tree.walk() if count > 30 else [tree]:
                if output.args and any(step.dtype == "str" for step in output.walk()):
                    trees[repr(output.expr)] = output
        where = grower.grow("bool", 3) if draw.random() < 0.5 else None
        return cls.with_batches(grower, list(trees.values()), where)


class Decimals(Expressions):
    """Expressions of just the functions that take or give decimals."""

    name = "decimals"

    @classmethod
    def from_seed(cls, seed):
        grower = Grower(f"decimals {seed}")
        draw, grower.decimal_share = grower.draw, 0.9
        grower.entries = [ENTRIES[name] for name in EXTENDED]
        grown = (grower.grow(None, draw.choice([1, 2, 3])) for _ in range(draw.choice([1, 3, 12])))
        steps = {repr(step.expr): step for tree in grown for step in tree.walk() if step.args}
        where = grower.grow("bool", 1) if draw.random() < 0.3 else None
        return cls.with_batches(grower, list(steps.values()), where)


def _expect_failure(program, data, row):
    try:
        program(data)
    except turbine.ComputeError as error:
        assert error.row == row, f"row {row} should fail first, not {error}"
    else:
        raise AssertionError(f"row {row} should fail")


def _compare(found, tree, rows):
    expected_type = values.array([], tree.dtype).type
    assert dtypes.logical(found.type) == expected_type, f"{found.type} is not {expected_type}"
    ours = values.plain(found)
    expected = [None if (value := tree.values[row]) is FAILED else value for row in rows]
    if ours != expected or pa.types.is_floating(expected_type):
        for a, b in zip(ours, expected, strict=True):
            assert is_same(a, b, tree), f"{tree.expr!r} gave {a!r}, not {b!r}"
