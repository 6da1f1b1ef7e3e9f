"""DuckDB's functions of numbers."""

import functools
import math
from collections.abc import Callable
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal

from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.sql import typed, typed_times
from turbine.sql.calls.registry import (
    SYNONYMS,
    TRANSLATIONS,
    constant_integer,
    translation,
)
from turbine.sql.constants import EXACT, Term, expression


def _double(term: Term) -> Expr:
    return expression(term) * fn.lit(1.0, "f64")  # unlike a cast, this refuses text


def _float(term: Term) -> Expr:
    """Convert a number to a DOUBLE, unless it is a FLOAT."""
    return expression(term) * 1.0


@translation
def divide(a: Term, b: Term) -> Term:
    return typed.sql_divide(expression(a), expression(b))


@translation
def pow_(a: Term, b: Term) -> Term:
    return fn.pow(_double(a), expression(b))


@translation
def ln(a: Term) -> Term:
    return fn.log(expression(a))


@translation
def log(*args: Term) -> Term:
    if len(args) not in (1, 2):
        raise ExpressionError("log() takes a number, or a base and a number")
    logs = [fn.log10(expression(arg)) for arg in args]
    return logs[0] if len(logs) == 1 else logs[1] / logs[0]


@translation
def pi() -> Term:
    return math.pi


@translation
def isinf(a: Term) -> Term:
    return fn.abs(_double(typed_times.sql_infinity_as_float(expression(a)))) == math.inf


def _rounding(mode: str, of_expression: Callable[[Expr, int], Expr]) -> Callable[..., Term]:
    """Return a function that rounds to some digits. A decimal constant is rounded in `mode`."""

    def rounded(a: Term, ndigits: Term = 0) -> Term:
        digits = constant_integer(ndigits, "the number of digits")
        if isinstance(a, Decimal) and abs(digits) < 100:
            return a.quantize(Decimal(1).scaleb(-digits), mode, EXACT)
        return of_expression(expression(a), digits)

    return rounded


TRANSLATIONS["round"] = _rounding(ROUND_HALF_UP, functools.partial(fn.round, ties="away"))
TRANSLATIONS["round_even"] = _rounding(ROUND_HALF_EVEN, fn.round)
TRANSLATIONS["trunc"] = _rounding(ROUND_DOWN, fn.trunc)
SYNONYMS["roundbankers"] = "round_even"


@translation
def even(a: Term) -> Term:
    number = _double(a)
    return fn.sign(number) * fn.ceil(fn.ceil(fn.abs(number)) / 2) * 2


@translation
def fdiv(a: Term, b: Term) -> Term:
    return fn.floor(_float(a) / expression(b))


@translation
def fmod(a: Term, b: Term) -> Term:
    return _float(a) % expression(b)


@translation
def atan2(y: Term, x: Term) -> Term:
    return fn.atan2(_double(y), _double(x))


def _of_double(function: Callable[[Expr], Expr]) -> Callable[[Term], Term]:
    return lambda a: function(_double(a))


# The catalog's functions keep a FLOAT's type, and these do not.
_OF_DOUBLES = """sin cos tan cot asin acos atan sinh cosh tanh asinh acosh atanh degrees radians
    cbrt gamma lgamma"""
TRANSLATIONS.update({name: _of_double(getattr(fn, name)) for name in _OF_DOUBLES.split()})


def _skipping_nulls(pick: Callable[[Expr, Expr], Expr]) -> Callable[..., Term]:
    """Extend `pick`, which chooses one of two values, to many values, ignoring nulls."""

    def extreme(first: Term, *rest: Term) -> Term:
        values = map(expression, (first, *rest))
        return functools.reduce(lambda a, b: fn.coalesce(pick(a, b), a, b), values)

    return extreme


TRANSLATIONS["least"] = _skipping_nulls(lambda a, b: typed.sql_nan_last(fn.min2(a, b), a, b))
TRANSLATIONS["greatest"] = _skipping_nulls(fn.max2)
