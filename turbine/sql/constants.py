"""SQL's exact constants and intervals. Arithmetic on them is folded before they become floats."""

import datetime as dt
import decimal
from decimal import Decimal
from typing import TypeAlias, TypeVar

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import WrittenNumber
from turbine.sql.intervals import Interval

T = TypeVar("T")

EXACT = decimal.Context(prec=200, rounding=decimal.ROUND_HALF_UP)  # for folding decimal constants

# What a piece of SQL translates to: an expression, or a constant that may still be folded.
Term: TypeAlias = Expr | int | Decimal | float | str | dt.date | Interval | list["Term"] | None


def expression(term: Term) -> Expr:
    """Convert a term to an expression."""
    if isinstance(term, Interval):
        return term.as_expression()
    if isinstance(term, list):
        return fn.lit(list(map(expression, term)))
    return term if isinstance(term, Expr) else fn.lit(literal_of(term))


def literal_of(constant: T) -> T | WrittenNumber:
    """Return a constant as a literal. A number such as 0.1 is a float, except beside a decimal."""
    return WrittenNumber(constant, is_decimal=False) if isinstance(constant, Decimal) else constant


def is_exact(term: Term) -> bool:
    return type(term) in (int, Decimal)


def number(text: str) -> int | Decimal | float:
    """Parse a numeric literal: a float if it has an exponent, and otherwise an exact number."""
    try:
        return float(text) if "e" in text.lower() else Decimal(text) if "." in text else int(text)
    except (ValueError, decimal.InvalidOperation):
        raise ExpressionError(f"{text[:50]!r} is not a number") from None
