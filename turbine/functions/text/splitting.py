"""Splitting text at a literal separator, and replacing a literal."""

import ctypes
import dataclasses
from collections.abc import Callable, Iterable, Sequence

import pyarrow as pa

from turbine.arrow import arrays, encodings
from turbine.arrow.arguments import as_column, row_count
from turbine.dtypes import STR
from turbine.functions.text import literals
from turbine.functions.text.literals import Literal
from turbine.functions.text.routine_functions import RoutineFunction, text_argument
from turbine.functions.text.slicing import MAX_POSITION
from turbine.functions.types import promotion
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, constant_text, found, integer, prepared, routine_call
from turbine.ir.values import Value, from_array, keep_where, vector
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.text import lists, searching, separators
from turbine.native.text.columns import TextColumn
from turbine.native.text.lists import TextLists

TEXTS = pa.list_(STR)

_REPLACE = routine_call(separators.replace, STR, cost=12)
_SPLIT_PART = routine_call(separators.split_part, STR, cost=6)


@array_function(cost=60, keeps_nulls=True)
def _replace_with_arrow(values: pa.Array, old: str, new: str) -> pa.Array:
    if not old:  # Arrow's plain call would never finish
        return pc.replace_substring_regex(arrays.wide(values), "", new.replace("\\", "\\\\"))
    return pc.replace_substring(arrays.wide(values), old, new)


def _fuse_replace(text: Fused, old: str, new: str) -> Fused:
    needle = prepared(literals.needle_for, Literal(old.encode()))
    return Fused(_REPLACE(text.data, needle, constant_text(new)), text.valid)


_replace = dataclasses.replace(_replace_with_arrow, cost=12, reads_encoded=True, fuse=_fuse_replace)


_replace_each = RoutineFunction(searching.replace_each, STR, cost=15)


def replace(text: Value, old: Value | str, new: Value | str) -> Value:
    """Replace every occurrence of `old` with `new`."""
    if isinstance(old, Value) or isinstance(new, Value):
        return _replace_each(text, text_argument(old), text_argument(new))
    function = _replace if old and Literal(old.encode()).is_short else _replace_with_arrow
    return vector(function, STR, text, options=(old, new))


@array_function(cost=20, keeps_nulls=True, reads_encoded=True)
def split(values: pa.Array, separator: str, max_splits: int) -> pa.Array:
    """Split each text into a list. A `max_splits` of -1 sets no limit."""
    literal, text = Literal(separator.encode()), interop.describe(values)
    if not literal.is_short or interop.byte_count(text) + text.rows > arrays.NARROW_LIMIT:
        narrow = arrays.narrow(encodings.plain(values))
        return pc.split_pattern(narrow, separator, max_splits=max_splits)
    needle, list_offsets = literals.needle_for(literal), interop.allocate(text.rows, 32)
    max_parts = text.rows + separators.count_candidates(text, needle)
    builder = interop.TextBuilder(STR, max_parts, text.byte_count)
    size = separators.split(builder.output, list_offsets.address, text, needle, max_splits)
    parts = builder.finish(memoryview(list_offsets).cast("i")[text.rows], size, None)
    buffers = [arrays.validity(values), list_offsets]
    return pa.Array.from_buffers(TEXTS, text.rows, buffers, children=[parts])


@array_function(cost=25)
def _split_each(
    values: pa.Array | pa.Scalar, cuts: pa.Array | pa.Scalar, max_splits: int
) -> pa.Array:
    """Split each text at its own separator, or at an empty one into its code points."""
    count = row_count(values, cuts)
    values, cuts = as_column(values, count), as_column(cuts, count)
    described = interop.describe(cuts)
    result = lists_of_parts(
        keep_where.call(cuts.is_valid(), values) if cuts.null_count else values,
        lambda out, column: lists.split_each(out, column, described, max_splits),
    )
    if result is not None:
        return result

    def parts(value: str | None, separator: str | None) -> list[str] | None:
        if value is None or separator is None:
            return None
        return value.split(separator, max_splits) if separator else list(value)

    return as_lists(map(parts, values.to_pylist(), cuts.to_pylist()))


def as_lists(rows: Iterable[Sequence[str | bytes | None] | None]) -> pa.Array:
    return bytes_as_text(pa.array(list(rows), pa.large_list(pa.large_binary())))


def bytes_as_text(lists_of_bytes: pa.Array) -> pa.Array:
    """Return wide lists of bytes as lists of text, which are wide only if they have to be."""
    wide = lists_of_bytes.view(arrays.wide_type(TEXTS))
    fits = arrays.byte_count(wide.values) + len(wide.values) <= arrays.NARROW_LIMIT
    return wide.cast(TEXTS) if fits else wide


def lists_of_parts(
    values: pa.Array, write: Callable[[TextLists, TextColumn], bool]
) -> pa.Array | None:
    """Run a routine that lists parts of each text, which do not overlap.

    Return None if it declines, or if there is too much text for offsets of 32 bits.
    """
    text = interop.describe(values)
    most_items = interop.byte_count(text) + text.rows
    if most_items > arrays.NARROW_LIMIT:
        return None
    builder = interop.TextBuilder(STR, most_items, text.byte_count)
    list_offsets, output = interop.allocate(text.rows, 32), builder.output
    out = TextLists(list_offsets.address, output.offsets, output.data, output.validity)
    ctypes.c_int32.from_address(output.offsets).value = 0
    if not write(out, text):
        return None
    memoryview(list_offsets).cast("i")[text.rows] = out.count
    # A copy frees the room that was kept for items that did not come.
    items = pa.concat_arrays([builder.finish(out.count, out.size, builder.validity)])
    buffers = [arrays.validity(values), list_offsets]
    return pa.Array.from_buffers(TEXTS, text.rows, buffers, children=[items])


def split_rule(a: Value, separator: Value | str, max_splits: int = -1) -> Value:
    """Split text into a list. An empty separator splits it into its code points."""
    limit = max(-1, min(max_splits, MAX_POSITION))
    if isinstance(separator, str) and separator:
        return vector(split, TEXTS, promotion.text(a), options=(separator, limit))
    return vector(_split_each, TEXTS, promotion.text(a), text_argument(separator), options=(limit,))


def _fuse_part(text: Fused, separator: str, max_splits: int, index: int) -> Fused:
    needle = prepared(literals.needle_for, Literal(separator.encode()))
    part = _SPLIT_PART(text.data, needle, integer(index), integer(max_splits))
    return Fused(part, text.valid & found(part))


@array_function(cost=8, reads_encoded=True, fuse=_fuse_part)
def _part(values: pa.Array, separator: str, max_splits: int, index: int) -> pa.Array:
    """Return one part of each split text, or null if it has too few parts."""

    def part(value: str) -> str | None:
        parts = value.split(separator, max_splits)
        return parts[index] if -len(parts) <= index < len(parts) else None

    return arrays.per_value(part, values, STR)


def part(text: Value, separator: str, max_splits: int, index: int) -> Value:
    """Select one part of text that is split at a short separator, or null if it has too few."""
    return vector(_part, STR, text, options=(separator, max_splits, index))


_part_each = RoutineFunction(searching.split_part_each, STR, cost=10, can_fail=True)


def part_of(parts: Value, index: Value) -> Value | None:
    """Rewrite `list_get(split(text), index)` so that no list is built.

    Return None if `parts` does not come straight from `split`.
    """
    op = parts.data
    if op.kind is not ops.Kind.VECTOR or op.detail not in (split, _split_each):
        return None
    if parts.valid is not ops.validity(op):
        return None
    if op.detail is split:
        whole = dataclasses.replace(parts, type=STR, data=op.args[0])
        separator, max_splits = op.options
        if index.is_constant and Literal(separator.encode()).is_short:
            return part(whole, separator, max_splits, index.data.detail)
        return _part_each(whole, text_argument(separator), index, options=(max_splits,))
    whole, cuts = (dataclasses.replace(from_array(arg), type=STR) for arg in op.args)
    result = _part_each(whole, cuts, index, options=op.options)
    failure = parts.failure.only(index.valid | index.failure.rows)
    return dataclasses.replace(result, failure=result.failure | failure)
