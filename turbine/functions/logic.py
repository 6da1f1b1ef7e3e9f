"""Boolean operators, which follow SQL's three-valued logic. On integers they are bitwise."""

import operator
from collections.abc import Callable, Iterator
from typing import cast

from turbine.dtypes import BOOL
from turbine.expr import Expr, Subject, function
from turbine.expr.catalog import F
from turbine.functions.numbers import bits
from turbine.functions.types.promotion import boolean
from turbine.ir.ops import FALSE, TRUE, VALID_AND, VALID_OR, Kind, Op, Primitive
from turbine.ir.values import NEVER, Value, strict

__all__ = ["and_", "not_", "or_"]


def _connective(
    combine: Callable[[Op, Op], Op], of_bits: Primitive, symbol: str, *, decisive: bool
) -> Callable[[F], F]:
    """Return the decorator that declares AND or OR.

    An operand that equals `decisive` decides the row, even if the other is null or fails.
    """

    def decides(side: Value) -> Op:
        return side.valid & (side.data if decisive else ~side.data)

    def rule(a: Value, b: Value) -> Value:
        if bits.are_integers(a, b):
            return bits.bitwise(of_bits, a, b)
        a, b = boolean(a), boolean(b)
        failure = NEVER
        if a.failure.rows is not FALSE:
            failure |= a.failure.only(~decides(b) | b.failure.rows)
        if b.failure.rows is not FALSE:
            failure |= b.failure.only(~decides(a))
        return Value(BOOL, combine(a.data, b.data), validity(a, b), failure)

    def validity(a: Value, b: Value) -> Op:
        if a.valid is b.valid:
            return a.valid
        operands = a.valid, a.data, b.valid, b.data
        is_valid = VALID_OR if decisive else VALID_AND
        # With a constant among them, the formula simplifies when it is written out.
        has_constant = any(op.kind is Kind.LITERAL for op in operands)
        return cast(Op, (is_valid.body if has_constant else is_valid)(*operands))

    def guards(earlier: list[Value]) -> Iterator[Op]:
        yield TRUE
        first = earlier[0]
        yield TRUE if bits.are_integers(first) else ~decides(boolean(first)) | first.failure.rows

    return function(rule, symbol=symbol, guards=guards)


@_connective(operator.and_, bits.AND, "&", decisive=False)
def and_(a: Subject, b: Subject) -> Expr:
    """Return whether both conditions are true. `null & false` is false.

    Of two integers, return the bits that are set in both.

    >>> evaluate(fn.col("a") & fn.col("b"), a=[True, None, None], b=[True, True, False])
    [True, None, False]
    >>> evaluate(fn.col("a") & 0b0110, a=[0b1100, -1])
    [4, 6]
    """


@_connective(operator.or_, bits.OR, "|", decisive=True)
def or_(a: Subject, b: Subject) -> Expr:
    """Return whether either condition is true. `null | true` is true.

    Of two integers, return the bits that are set in either.

    >>> evaluate(fn.col("a") | fn.col("b"), a=[False, None, None], b=[False, True, False])
    [False, True, None]
    >>> evaluate(fn.col("a") | 0b0110, a=[0b1100, -1])
    [14, -1]
    """


def _not(a: Value) -> Value:
    if bits.are_integers(a):
        return strict(a.type, bits.NOT(a.data), a)
    a = boolean(a)
    return strict(BOOL, ~a.data, a)


@function(_not, symbol="~")
def not_(a: Subject) -> Expr:
    """Return the opposite of a condition, or an integer with all the bits of its type flipped.

    >>> evaluate(~fn.col("a"), a=[True, None])
    [False, None]
    >>> evaluate(~fn.col("a"), a=[0, 5])
    [-1, -6]
    """
