"""Functions that cut text down to a part of it. They count in code points."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Integer, OptionalInteger, OptionalText, Subject, function
from turbine.expr.node import Node
from turbine.functions.text.routine_functions import RoutineFunction, integer_argument
from turbine.functions.types.promotion import on_text, text
from turbine.ir import ops
from turbine.ir.text import Fused, integer, prepared, routine_call
from turbine.ir.values import Failure, Value, strict
from turbine.lazy import pc
from turbine.native.text import characters as routines
from turbine.native.text import searching
from turbine.native.text.characters import BOTH, LEFT, RIGHT

__all__ = ["left", "ltrim", "right", "rtrim", "substring", "trim"]

MAX_POSITION = 2**40  # beyond the end of any text, yet safe to add to

# A rule that gives `a[start:][:count]` in some unit, where either number may be negative.
Cut = Callable[[Value, Value | int, Value | int], Value]

_SUBSTRING = routine_call(routines.substring, STR, cost=3)
_slice_each = RoutineFunction(routines.slice_each, STR, cost=4)


def _fuse_slice(a: Fused, start: int, length: int) -> Fused:
    return Fused(_SUBSTRING(a.data, integer(start), integer(length)), a.valid)


@on_text(STR, cost=4, reads_encoded=True, fuse=_fuse_slice)
def _slice(values: pa.Array, start: int, length: int) -> pa.Array:
    return arrays.per_value(lambda value: value[start:][:length], values, STR)


def cut_code_points(a: Value, start: Value | int, count: Value | int) -> Value:
    if isinstance(start, int) and isinstance(count, int) and count >= 0:
        return _slice(a, max(-MAX_POSITION, min(start, MAX_POSITION)), min(count, MAX_POSITION))
    return _slice_each(text(a), integer_argument(start), integer_argument(count))


def substring_rule(cut: Cut, a: Value, start: Value | int, length: Value | int | None) -> Value:
    if isinstance(length, Value):
        length = integer_argument(length)
        fails = Failure(ops.LESS(length.data, ops.like(length.data, 0)), "the length is negative")
        length = strict(length.type, length.data, length, fails=fails)
    elif length is not None and length < 0:
        raise ExpressionError(f"the length is {length}, and cannot be negative")
    return cut(a, start, MAX_POSITION if length is None else length)


def right_rule(cut: Cut, a: Value, count: Value | int) -> Value:
    if isinstance(count, int):
        return cut(a, -count, MAX_POSITION if count else 0)
    count = integer_argument(count)
    n, zero, far = count.data, ops.like(count.data, 0), ops.like(count.data, MAX_POSITION)
    start = ops.select(ops.LESS(n, ops.like(n, -MAX_POSITION)), far, ops.NEGATE(n))
    length = ops.select(ops.EQUAL(n, zero), zero, far)
    return cut(a, replace(count, data=start), replace(count, data=length))


@function(functools.partial(substring_rule, cut_code_points), sql_names=("substr",))
def substring(a: Subject, start: Integer, length: OptionalInteger = None) -> Expr:
    """Return `a[start:][:length]`, counted in code points from 0.

    A negative start counts from the end, and a negative length is an error.

    >>> evaluate(fn.substring("a", 1, 3), a=["turbine", "é"])
    ['urb', '']
    """


@function(lambda a, count: cut_code_points(a, 0, count))
def left(a: Subject, count: Integer) -> Expr:
    """Return the first `count` code points, or if that is negative, all but the last `-count`.

    >>> evaluate(fn.left("a", fn.col("n")), a=["turbine", "turbine"], n=[3, -1])
    ['tur', 'turbin']
    """


@function(functools.partial(right_rule, cut_code_points))
def right(a: Subject, count: Integer) -> Expr:
    """Return the last `count` code points, or if that is negative, all but the first `-count`.

    >>> evaluate(fn.right("card", 4), card=["4000123412349876", "12"])
    ['9876', '12']
    """


_TRIM = routine_call(routines.trim, STR, cost=3)
_trim_each = RoutineFunction(searching.trim_each, STR, cost=10)


@functools.cache
def _white_space() -> str:
    return "".join(filter(str.isspace, map(chr, range(0x3001))))  # the ideographic space is last


@functools.lru_cache(maxsize=32)
def character_set(characters: str | None) -> routines.CharacterSet:
    """Return the native table of some characters, or of Unicode white space for None."""
    points = list(map(ord, _white_space() if characters is None else characters))
    table = np.bincount(np.array(points, np.int64), minlength=256) > 0
    return routines.CharacterSet(table.ctypes.data, len(table), _owners=table)


def _fuse_trim(a: Fused, characters: str | None, ends: int) -> Fused:
    return Fused(_TRIM(a.data, prepared(character_set, characters), integer(ends)), a.valid)


@on_text(STR, cost=5, reads_encoded=True, fuse=_fuse_trim)
def _trim(values: pa.Array, characters: str | None, ends: int) -> pa.Array:
    call = {LEFT: pc.utf8_ltrim, RIGHT: pc.utf8_rtrim, BOTH: pc.utf8_trim}[ends]
    return call(values, _white_space() if characters is None else characters)


def _trim_rule(ends: int, a: Value, characters: Value | str | None) -> Value:
    if isinstance(characters, Value):
        return _trim_each(text(a), text(characters), options=(ends,))
    return _trim(a, characters, ends)


def _as_replacement(anchored: str, node: Node) -> Node | None:
    """Return the call that stands in stored state for trimming constant characters at one end."""
    if (characters := node.options.get("characters")) is None:
        return None
    codes = "".join(f"\\x{{{ord(each):x}}}" for each in characters)
    pattern = anchored.format(codes and f"[{codes}]+")
    return Node("regex_replace", node.args, {"pattern": pattern, "replacement": ""})


@function(functools.partial(_trim_rule, BOTH))
def trim(a: Subject, characters: OptionalText = None) -> Expr:
    """Remove Unicode white space, or else the given characters, from both ends of the text.

    >>> evaluate(fn.trim("a"), a=["  a b\\n"])
    ['a b']
    """


@function(functools.partial(_trim_rule, LEFT), stored_as=functools.partial(_as_replacement, "^{}"))
def ltrim(a: Subject, characters: OptionalText = None) -> Expr:
    """Trim only the start of the text.

    >>> evaluate(fn.ltrim("a", "0"), a=["00700"])
    ['700']
    """


@function(functools.partial(_trim_rule, RIGHT), stored_as=functools.partial(_as_replacement, "{}$"))
def rtrim(a: Subject, characters: OptionalText = None) -> Expr:
    """Trim only the end of the text.

    >>> evaluate(fn.rtrim("a"), a=[" a \\n"])
    [' a']
    """
