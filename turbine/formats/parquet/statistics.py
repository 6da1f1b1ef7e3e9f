"""Finds the row groups in which a condition cannot hold, from their least and greatest values.

A condition becomes one on the bounds, which is then computed like any other expression. So a bound
meets a constant just as a row's value would, whatever their types, units and zones.
"""

import functools
import math
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.errors import TurbineError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node, literal
from turbine.formats.parquet.footers import FlatColumn, Footer
from turbine.planner.columns import References
from turbine.runtime.selection import RowTest

RowGroup = tuple[Footer, int]

_OPPOSITES = {"less": "greater_equal", "greater": "less_equal", "equal": "not_equal"}
_OPPOSITES |= {opposite: name for name, opposite in _OPPOSITES.items()}
_MIRRORS = {"less": "greater", "less_equal": "greater_equal"}
_MIRRORS |= {mirror: name for name, mirror in _MIRRORS.items()}
_MOST_MEMBERS = 16  # of a list that are tried one by one; a longer one counts as its range
_MAX_DEPTH = 24
_BYTES = (dtypes.STR, dtypes.BINARY)
# These writers compared the bytes of a decimal as if each had a sign.
_MISORDERS_DECIMALS = re.compile(r"parquet-cpp(-arrow)? version [0-3]\.|parquet-mr version 1\.\d\.")


class Bounds(NamedTuple):
    """A column's statistics, with a row for each row group. A null means that it is not known.

    No value is outside the bounds, except NaN. They need not be values, as text may be cut short.
    """

    least: pa.Array
    greatest: pa.Array
    has_nulls: pa.Array
    has_values: pa.Array


def bounds_of(groups: Sequence[RowGroup], name: str, dtype: pa.DataType) -> Bounds:
    """Return the statistics of a column that has a logical type, which is not nested."""
    rows = [_statistics(footer, group, name, dtype) for footer, group in groups]
    least, greatest, has_nulls, has_values = zip(*rows, strict=True)
    return Bounds(
        _as_array(least, dtype),
        _as_array(greatest, dtype),
        *(_as_array(flags, dtypes.BOOL) for flags in (has_nulls, has_values)),
    )


def has_bounds(dtype: pa.DataType) -> bool:
    """Return whether statistics can bound the values of a type."""
    plain = dtypes.logical(dtype)
    is_flat = dtypes.is_native(plain) or dtypes.is_decimal(plain) or plain in _BYTES
    return is_flat and not dtypes.is_ordered(dtype)


def _statistics(footer: Footer, group: int, name: str, dtype: pa.DataType) -> tuple[Any, ...]:
    column = footer.flat_column(name)
    # Arrow gives no statistics where it knows that the file's writer got them wrong.
    if column is None or (statistics := column.chunks[group].statistics) is None:
        return None, None, None, None
    bounds = [None, None]
    if statistics.has_min_max and dtypes.logical(column.type) == dtype:
        raws = statistics.min_raw, statistics.max_raw
        bounds = [_as_stored(raw, column, footer) for raw in raws]
    if None in bounds:
        bounds = [None, None]
    if not statistics.has_null_count:
        return *bounds, None, None
    return *bounds, statistics.null_count > 0, statistics.null_count < footer.group_rows[group]


def _as_stored(raw: Any, column: FlatColumn, footer: Footer) -> Any:
    """Return a bound as a number or as bytes, or None if it is of no use."""
    if isinstance(raw, float):
        return None if math.isnan(raw) else raw
    if isinstance(raw, bytes) and dtypes.is_decimal(column.type):
        is_sound = not _MISORDERS_DECIMALS.match(footer.metadata.created_by or "")
        return int.from_bytes(raw, "big", signed=True) if is_sound else None
    if isinstance(raw, bytes) and dtypes.logical(column.type) == dtypes.STR:
        is_whole = raw.decode(errors="ignore").encode() == raw  # it may end within a character
        return raw if is_whole else None
    return raw


def _as_array(values: Sequence[Any], dtype: pa.DataType) -> pa.Array:
    validity = arrays.bitmap(np.array([value is not None for value in values]))
    if dtype in _BYTES:
        data = arrays.from_bytes([value or b"" for value in values]).buffers()[1:]
        dtype = arrays.wide_type(dtype)
    elif dtype == dtypes.BOOL:
        data = [pa.py_buffer(np.packbits(list(map(bool, values)), bitorder="little"))]
    elif dtypes.is_float(dtype):
        data = [pa.py_buffer(np.array([value or 0 for value in values], f"f{dtype.byte_width}"))]
    else:
        size, span = dtype.byte_width, 1 << dtype.bit_width
        data = [pa.py_buffer(b"".join(((v or 0) % span).to_bytes(size, "little") for v in values))]
    return pa.Array.from_buffers(dtype, len(values), [validity, *data])


def may_hold(
    conditions: Sequence[Node], groups: Sequence[RowGroup], schema: pa.Schema
) -> NDArray[np.bool_]:
    """Return for each row group whether it may have a row for which all the conditions are true."""
    translator = _Translator(schema)
    on_bounds = _all_of([translator.may_be(True, each) for each in conditions])
    if on_bounds is None:
        return np.ones(len(groups), np.bool_)
    test = RowTest(on_bounds.node)
    columns: dict[str, pa.Array] = {}
    for number, name in enumerate(translator.names):
        dtype = dtypes.logical(schema.field(name).type)
        own = bounds_of(groups, name, dtype)._asdict()
        if dtypes.is_float(dtype):
            own["nan"] = _as_array([math.nan] * len(groups), dtype)
        columns |= {f"{kind} {number}": values for kind, values in own.items()}
    is_kept = np.zeros(len(groups), np.bool_)
    try:
        is_kept[test.passing([columns[name] for name in test.names])] = True
    except TurbineError:  # a member of a list that cannot be compared by order
        is_kept[:] = True
    return is_kept


def _any_of(tests: Sequence[Expr | None]) -> Expr | None:
    known = [test for test in tests if test is not None]
    return functools.reduce(operator.or_, known) if known and len(known) == len(tests) else None


def _all_of(tests: Sequence[Expr | None]) -> Expr | None:
    known = [test for test in tests if test is not None]
    return functools.reduce(operator.and_, known) if known else None


class _Translator:
    """Makes tests on statistics. None is ever null. `None` stands for one that always holds."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self.names: dict[str, int] = {}  # the columns that the tests are about, with their numbers

    def may_be(self, truth: bool, node: Node, depth: int = 0) -> Expr | None:
        """Return a test of whether a condition may be true, or may be false, for some row."""
        if depth > _MAX_DEPTH:
            return None
        if node.function in ("not_", "sql_condition"):
            return self.may_be(truth == (node.function != "not_"), node.args[0], depth + 1)
        if node.function in ("and_", "or_"):
            parts = [self.may_be(truth, each, depth + 1) for each in node.args]
            return _all_of(parts) if truth == (node.function == "and_") else _any_of(parts)
        varying = [each for each in node.args or [node] if References([each]).columns]
        if len(varying) != 1 or varying[0].function != COLUMN:
            return None
        name = varying[0].options["name"]
        if name not in self._schema.names:
            return None
        if not has_bounds(dtype := self._schema.field(name).type):
            return None
        number = self.names.setdefault(name, len(self.names))
        least, greatest, has_nulls, has_values, nan = (
            fn.col(f"{kind} {number}") for kind in (*Bounds._fields, "nan")
        )
        if node.function == "is_null":
            return fn.if_null(has_nulls if truth else has_values, True)
        is_float = dtypes.is_float(dtypes.logical(dtype))
        if not (ranges := list(_in_range(node, truth, varying[0], least, greatest, is_float))):
            return None
        test = fn.if_null(functools.reduce(operator.or_, ranges), True)
        if is_float:
            args = tuple(nan.node if each is varying[0] else each for each in node.args)
            of_nan = Expr(Node(node.function, args, node.options))
            test |= fn.if_null(of_nan if truth else ~of_nan, False)
        return test & fn.if_null(has_values, True)


def _in_range(
    node: Node, truth: bool, column: Node, least: Expr, greatest: Expr, is_float: bool
) -> Iterator[Expr]:
    """Yield tests of which one holds if a value within bounds can give a condition a truth value.

    Yield none if that is not known.
    """
    function, constants = node.function, [each for each in node.args if each is not column]

    def compare(name: str, bound: Expr, constant: Node) -> Expr:
        return Expr(Node(name, (bound.node, constant)))

    def overlaps(low: Node, high: Node) -> Expr:
        return compare("greater_equal", greatest, low) & compare("less_equal", least, high)

    if node is column:
        yield greatest if truth else ~least
    elif function in _OPPOSITES:
        function = function if node.args[0] is column else _MIRRORS.get(function, function)
        if not truth and is_float:  # the opposite of a comparison with NaN is false too
            yield compare("not_equal", Expr(constants[0]), constants[0])
        function = function if truth else _OPPOSITES[function]
        if function == "equal":
            yield overlaps(constants[0], constants[0])
        else:
            bounds = {"less": [least], "greater": [greatest], "not": [least, greatest]}
            yield from (compare(function, b, constants[0]) for b in bounds[function.split("_")[0]])
    elif node.args[0] is not column or not truth:
        return
    elif function == "between":
        yield overlaps(*constants)
    elif function == "starts_with" and isinstance(prefix := node.options.get("prefix"), str):
        start = literal(prefix)
        yield overlaps(start, start) | Expr(Node(function, (least.node,), node.options))
    elif function == "is_in" and not is_float:
        yield from (overlaps(literal(a), literal(b)) for a, b in _ranges(node.options["values"]))


def _ranges(members: Any) -> list[tuple[Any, Any]]:
    """Return a few ranges that cover the members of a list, or none if they are not known."""
    if not isinstance(members, tuple):
        return []
    present = [member for member in members if member is not None]
    if len(present) <= _MOST_MEMBERS:
        return [(member, member) for member in present]
    return [(min(present), max(present))] if all(type(m) is int for m in present) else []
