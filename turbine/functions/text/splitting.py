"""Splitting text at a literal separator, and replacing a literal."""

import dataclasses

import pyarrow as pa

from turbine.arrow import arrays, encodings
from turbine.dtypes import STR
from turbine.functions.text import literals
from turbine.functions.text.literals import Literal
from turbine.ir import ops
from turbine.ir.ops import array_function
from turbine.ir.text import Fused, constant_text, found, integer, prepared, routine_call
from turbine.ir.values import Value, vector
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.text import separators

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


def replace(text: Value, old: str, new: str) -> Value:
    """Replace every occurrence of `old` with `new`."""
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
    return pa.Array.from_buffers(pa.list_(STR), text.rows, buffers, children=[parts])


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


def part_of(parts: Value, index: Value) -> Value | None:
    """Rewrite `list_get(split(text), index)` so that no list is built.

    Return None if `parts` does not come straight from `split`, or if the index is not constant.
    """
    op = parts.data
    if op.kind is not ops.Kind.VECTOR or op.detail is not split or not index.is_constant:
        return None
    if parts.valid is not ops.validity(op) or not Literal(op.options[0].encode()).is_short:
        return None
    whole = dataclasses.replace(parts, type=STR, data=op.args[0])
    separator, max_splits = op.options
    return part(whole, separator, max_splits, index.data.detail)
