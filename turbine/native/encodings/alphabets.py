"""Vector code for a constant set of bytes: marking its members, and mapping them to other bytes.

A set is cut into runs of consecutive bytes, each of which takes one comparison on any CPU.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from turbine.native import Address
from turbine.native.masks import lanes_as_bits
from turbine.native.routines import intrinsic
from turbine.native.simd import LINE

if TYPE_CHECKING:
    from llvmlite.ir import Value

    from turbine.native.emitter import Emitter

DIGITS, UPPER_CASE = b"0123456789", bytes(range(ord("A"), ord("Z") + 1))
LETTERS = UPPER_CASE + UPPER_CASE.lower()


def in_each_lane(like: Value, number: int) -> Value:
    """Return a constant vector of the same type as another."""
    return like.type([number] * like.type.count)


def load_bytes(code: Emitter, address: Value, count: int = LINE) -> Value:
    return code.load_at(address, code.vector(code.i8, count))


def _runs(mapping: Mapping[int, int]) -> Iterator[tuple[int, int, int]]:
    """Yield the first key, the length and the first value of each run in which both count up."""
    numbered = enumerate(sorted(mapping))
    for _, run in itertools.groupby(numbered, lambda at: (at[1] - at[0], mapping[at[1]] - at[0])):
        (_, first), *rest = run
        yield first, 1 + len(rest), mapping[first]


def _is_in_run(code: Emitter, vector: Value, first: int, length: int) -> Value:
    above = code.sub(vector, in_each_lane(vector, first))
    return code.icmp_unsigned("<", above, in_each_lane(vector, length))


def marks(code: Emitter, line: Value, members: Iterable[int]) -> Value:
    """Return a word that marks the bytes of a line that are in a set."""
    runs = _runs({member: member for member in members})
    tests = (_is_in_run(code, line, first, length) for first, length, _ in runs)
    return lanes_as_bits(code, functools.reduce(code.or_, tests))


def marker(members: Iterable[int]) -> Callable[[Address], int]:
    """Return a native function that marks a set's members in the line at an address."""
    return intrinsic(lambda code, line: marks(code, load_bytes(code, line), members))


def all_but(members: bytes) -> set[int]:
    return set(range(256)).difference(members)


def translated(code: Emitter, vector: Value, mapping: Mapping[int, int]) -> Value:
    """Map each byte of a vector. One that is not a key becomes zero."""
    result = vector.type(None)
    for first, length, value in _runs(mapping):
        moved = code.add(vector, in_each_lane(vector, (value - first) % 256))
        result = code.select(_is_in_run(code, vector, first, length), moved, result)
    return result
