"""Makes the intrinsics with which a matcher tests and scans bytes, each for constant classes.

A class is written as a list of bytes and inclusive ranges: `[(48, 57), 95]`. The intrinsics read up
to `OVERREAD` bytes past the end of a row, which `rows.pad_rows` makes safe.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from turbine.native import Address
from turbine.native.masks import lanes_as_bits
from turbine.native.routines import intrinsic

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

Ranges: TypeAlias = Sequence[int | tuple[int, int]]

MAX_SEQUENCE = 32  # the most bytes that one test compares
OVERREAD = 72  # a little over the 64 bytes that checking UTF-8 reads at a time
_STRIDE = 32  # the bytes that a scan takes at a time; most fields of a line are shorter


def as_ranges(members: Collection[int]) -> Ranges:
    """Return a set of bytes as a list of single bytes and inclusive ranges."""
    lows = sorted(byte for byte in members if byte - 1 not in members)
    highs = sorted(byte for byte in members if byte + 1 not in members)
    return [low if low == high else (low, high) for low, high in zip(lows, highs, strict=True)]


def _pairs(ranges: Ranges) -> list[tuple[int, int]]:
    return [(each, each) if isinstance(each, int) else each for each in ranges]


def _lanes_in(code: Emitter, lanes: Value, classes: Sequence[Ranges]) -> Value:
    """Test whether each lane of a vector of bytes is in its own class, which must not be empty."""
    pairs, tests = [_pairs(ranges) for ranges in classes], []
    for turn in range(max(map(len, pairs))):
        lows, highs = zip(*(each[turn % len(each)] for each in pairs), strict=True)
        spans = [high - low for low, high in zip(lows, highs, strict=True)]
        above = code.sub(lanes, lanes.type(list(lows)))
        tests.append(code.icmp_unsigned("<=", above, lanes.type(spans)))
    return functools.reduce(code.or_, tests)


def _mark_members(code: Emitter, at: Value, ranges: Ranges) -> Value:
    """Mark the bytes from `at` on that are in a class. Its complement may take fewer tests."""
    members = {byte for low, high in _pairs(ranges) for byte in range(low, high + 1)}
    others, mask = as_ranges(set(range(256)) - members), code.integer(_STRIDE)
    if not members or not others:
        return mask(-1 if members else 0)
    is_inverted = len(others) < len(ranges)
    lanes = code.load_at(at, code.vector(code.i8, _STRIDE))
    marks = lanes_as_bits(
        code, _lanes_in(code, lanes, [others if is_inverted else ranges] * _STRIDE)
    )
    return code.not_(marks) if is_inverted else marks


def _mark_candidates(code: Emitter, at: Value, classes: Mapping[int, Ranges]) -> Value:
    """Mark the positions from `at` on that have a byte of each class at its offset."""
    marks = (_mark_members(code, code.add(at, code.i64(n)), each) for n, each in classes.items())
    return functools.reduce(code.and_, marks)


def sequence_test(*classes: Ranges) -> Callable[[Address, Address], bool]:
    """Make `test(at, end)`, which says whether the text has a byte of each class in turn."""

    def test(code: Emitter, at: Value, end: Value) -> Value:
        if not all(classes):
            return code.i1(0)
        fits = code.icmp_signed("<=", code.add(at, code.i64(len(classes))), end)
        literal = [each[0] for each in classes if len(each) == 1 and isinstance(each[0], int)]
        if len(literal) == len(classes) <= 8:
            word = code.integer(8 * len(literal))
            expected = word(int.from_bytes(literal, "little"))
            return code.and_(fits, code.icmp_unsigned("==", code.load_at(at, word), expected))
        width = next(each for each in (1, 16, MAX_SEQUENCE) if each >= len(classes))
        padded = [*classes, *itertools.repeat([(0, 255)], width - len(classes))]
        lanes = _lanes_in(code, code.load_at(at, code.vector(code.i8, width)), padded)
        marks = code.bitcast(lanes, code.integer(width))
        return code.and_(fits, code.icmp_signed("==", marks, marks.type(-1)))

    return intrinsic(test, bool)


def _emit_loop(code: Emitter, first: Value, turn: Callable[[Value], tuple[Any, ...]]) -> Any:
    """Emit a loop over positions from `first`, and return the result of its last iteration.

    `turn(position)` emits the body, and returns whether to stop, the next position and a result.
    """
    before, body, after = code.block, code.append_basic_block(), code.append_basic_block()
    code.branch(body)
    code.position_at_end(body)
    position = code.phi(code.i64)
    is_done, following, result = turn(position)
    position.add_incoming(first, before)
    position.add_incoming(following, body)
    code.cbranch(is_done, after, body)
    code.position_at_end(after)
    return result


def forward_scan(
    within: Ranges = ((0, 255),), until: Mapping[int, Ranges] | None = None
) -> Callable[[Address, Address], Address]:
    """Make `scan(at, limit)`, which returns the first position to stop at, or else `limit`.

    It stops at a byte that is not `within` a class, and where each class of `until` has a byte at
    its offset.
    """

    def scan(code: Emitter, at: Value, limit: Value) -> Value:
        def turn(position: Value) -> tuple[Value, ...]:
            stops = code.not_(_mark_members(code, position, within))
            if until:
                stops = code.or_(stops, _mark_candidates(code, position, until))
            following = code.add(position, code.i64(_STRIDE))
            has_stop = code.icmp_unsigned("!=", stops, stops.type(0))
            is_done = code.or_(has_stop, code.icmp_signed(">=", following, limit))
            return is_done, following, (position, stops)

        position, stops = _emit_loop(code, at, turn)
        stop = code.add(position, code.zext(code.cttz(stops, code.i1(0)), code.i64))
        return code.select(code.icmp_signed("<", stop, limit), stop, limit)

    return intrinsic(scan)


def backward_scan(until: Mapping[int, Ranges]) -> Callable[[Address, Address], Address]:
    """Make `scan(floor, at)`, which returns the last position to stop at, or else `floor - 1`.

    It looks from `at` down to `floor`, both included. `until` is as in `forward_scan`.
    """

    def scan(code: Emitter, floor: Value, at: Value) -> Value:
        word = code.i64

        def turn(top: Value) -> tuple[Value, ...]:  # looks at the positions below `top`
            bottom = code.sub(top, word(_STRIDE))
            is_last = code.icmp_signed("<=", bottom, floor)
            bottom = code.select(is_last, floor, bottom)
            wanted = code.sub(code.shl(word(1), code.sub(top, bottom)), word(1))
            stops = code.and_(code.zext(_mark_candidates(code, bottom, until), word), wanted)
            is_done = code.or_(code.icmp_unsigned("!=", stops, word(0)), is_last)
            return is_done, bottom, (bottom, stops)

        bottom, stops = _emit_loop(code, code.add(at, word(1)), turn)
        return code.add(bottom, code.sub(word(63), code.ctlz(stops, code.i1(0))))

    return intrinsic(scan)
