"""Functions that make text longer. A row fails if it would grow by more than 16 MiB."""

import functools

from turbine.dtypes import STR
from turbine.expr import Expr, Integer, Subject, Text, function
from turbine.functions.text.routine_functions import (
    RoutineFunction,
    integer_argument,
    text_argument,
)
from turbine.functions.types.promotion import text
from turbine.ir.values import Value
from turbine.native.text import padding
from turbine.native.text.characters import LEFT, RIGHT

__all__ = ["lpad", "repeat", "rpad"]

_TOO_LONG = f"the text would grow by more than the limit of {padding.MAX_ADDED_BYTES >> 20} MiB"

pad = RoutineFunction(padding.pad, STR, cost=6, can_fail=True)
_repeat = RoutineFunction(padding.repeat, STR, cost=6, can_fail=True)


def _pad_rule(ends: int, a: Value, width: Value | int, fill: Value | str) -> Value:
    reason = _TOO_LONG if fill and isinstance(fill, str) else f"the fill is empty, or {_TOO_LONG}"
    args = text(a), integer_argument(width), text_argument(fill)
    return pad(*args, options=(ends, True), null_means=reason)


@function(functools.partial(_pad_rule, LEFT))
def lpad(a: Subject, width: Integer, fill: Text = " ") -> Expr:
    """Bring text to `width` code points by repeating `fill` before it. Longer text loses its end.

    >>> evaluate(fn.lpad("a", 4, "0"), a=["42", "123456"])
    ['0042', '1234']
    """


@function(functools.partial(_pad_rule, RIGHT))
def rpad(a: Subject, width: Integer, fill: Text = " ") -> Expr:
    """Bring text to `width` code points by repeating `fill` after it. Longer text loses its end.

    >>> evaluate(fn.rpad("a", 6, ". "), a=["tea"])
    ['tea. .']
    """


@function(lambda a, count: _repeat(text(a), integer_argument(count), null_means=_TOO_LONG))
def repeat(a: Subject, count: Integer) -> Expr:
    """Repeat the text. A count below 1 gives empty text.

    >>> evaluate(fn.repeat(fn.lit("*"), fn.col("stars")), stars=[3, 0])
    ['***', '']
    """
