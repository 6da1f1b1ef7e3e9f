"""Routines for Base64, with the standard alphabet and padding of RFC 4648."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from turbine.native import Address, inline, routine
from turbine.native.bits import low_bits
from turbine.native.encodings.alphabets import (
    DIGITS,
    LETTERS,
    in_each_lane,
    load_bytes,
    marks,
    translated,
)
from turbine.native.encodings.rows import convert_rows
from turbine.native.masks import lanes_at
from turbine.native.memory import byte_at, store_word
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE, readable
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.chunks import Spans

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

_LETTERS = dict(enumerate(LETTERS + DIGITS + b"+/"))
_VALUES = {letter: value for value, letter in _LETTERS.items()}
_PADDING = ord("=")
_GROUPS = LINE // 4  # a group is four letters, or three bytes
# Where the six bits of each letter lie: among the four letters, and in the big-endian three bytes.
_PLACES = ((0, 18), (8, 12), (16, 6), (24, 0))


def _move_bits(code: Emitter, line: Value, moves: Iterable[tuple[int, int]]) -> Value:
    """Move fields of six bits within each group of a line, from one place to another."""
    groups = code.bitcast(line, code.vector(code.i32, _GROUPS))
    fields = []
    for old, new in moves:
        field = code.and_(code.lshr(groups, in_each_lane(groups, old)), in_each_lane(groups, 63))
        fields.append(code.shl(field, in_each_lane(groups, new)))
    return code.bitcast(functools.reduce(code.or_, fields), line.type)


@intrinsic
def _write_line(code: Emitter, target: Value, source: Value, size: Value) -> None:
    """Write a line of letters for `size` bytes, which are followed by zeros if under 48."""
    line = load_bytes(code, source)
    end = code.splat(code.trunc(size, code.i8), LINE)
    is_data = code.icmp_signed("<", line.type(list(range(LINE))), end)
    data = code.select(is_data, line, line.type(None))
    groups = lanes_at(code, data, [3 * group + n for group in range(_GROUPS) for n in (2, 1, 0, 0)])
    values = _move_bits(code, groups, [(in_bytes, in_letters) for in_letters, in_bytes in _PLACES])
    code.store_at(target, translated(code, values, _LETTERS))


@intrinsic
def _read_line(code: Emitter, target: Value, source: Value) -> Value:
    """Write the bytes of a line of letters, and mark the characters that are not letters."""
    line = load_bytes(code, source)
    groups = _move_bits(code, translated(code, line, _VALUES), _PLACES)
    places = [4 * group + n for group in range(_GROUPS) for n in (2, 1, 0)]
    code.store_at(target, lanes_at(code, groups, places + places[:_GROUPS]))
    return code.not_(marks(code, line, _VALUES))


@inline
def write_base64(target: Address, start: Address, size: int) -> tuple[Address, int]:
    """Encode one value, as a `Writer` does."""
    groups = (size + 2) // 3
    for group in range(0, groups, _GROUPS):
        left = min(size - 3 * group, LINE)
        _write_line(target + 4 * group, readable(start + 3 * group, left, LINE), left)
    store_word(target + groups + size, _PADDING * 0x0101)
    return target + 4 * groups, 0


@inline
def _read_base64(target: Address, start: Address, size: int) -> tuple[Address, int]:
    faults = size & 3
    if size >= 4:
        is_padded = byte_at(start + size - 1) == _PADDING
        size -= is_padded + (is_padded & (byte_at(start + size - 2) == _PADDING))
    for done in range(0, size, LINE):
        line = readable(start + done, size - done, LINE)
        faults |= _read_line(target + 3 * (done >> 2), line) & low_bits(size - done)
    return target + ((3 * size) >> 2), faults


@routine
def bytes_to_base64(out: Spans, buffer: TextBuffer, rows: int, data: Spans) -> None:
    convert_rows(out, buffer, rows, data, write_base64, 4)


@routine
def base64_to_bytes(out: Spans, buffer: TextBuffer, rows: int, text: Spans) -> None:
    convert_rows(out, buffer, rows, text, _read_base64, 1)
