"""DuckDB's operators and functions of bits, and the check that keeps AND, OR and NOT from them."""

from collections.abc import Callable

from turbine import functions as fn
from turbine.expr import Expr
from turbine.sql import typed
from turbine.sql.calls.registry import TRANSLATIONS
from turbine.sql.constants import Term, expression

_CONDITIONS = {
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "is_in", "is_null"),
    *("and_", "or_", "not_"),
}


def _is_condition(a: Expr) -> bool:
    """Return whether an expression is plainly a condition, whatever the types of its columns."""
    is_bitwise = bool(a.node.args) and a.node.args[0].function == "sql_integer"
    return a.node.function in _CONDITIONS and not is_bitwise


def logical(combine: Callable[..., Expr]) -> Callable[..., Term]:
    """Return AND, OR or NOT. If one operand is a condition, the catalog checks the other."""

    def apply(*terms: Term) -> Term:
        first, *rest = operands = list(map(expression, terms))
        return combine(
            first if any(map(_is_condition, operands)) else typed.sql_condition(first), *rest
        )

    return apply


def _bitwise(combine: Callable[..., Expr]) -> Callable[..., Expr]:
    """Return a function of integers. Constants by themselves have 32 bits, if they fit."""

    def apply(*terms: Term) -> Expr:
        is_narrow = all(type(term) is int and abs(term) < 2**31 for term in terms)
        operands = (expression(t).cast("i32") if is_narrow else expression(t) for t in terms)
        return combine(*map(typed.sql_integer, operands))

    return apply


and_, or_, not_ = _bitwise(fn.and_), _bitwise(fn.or_), _bitwise(fn.not_)
shift_left, shift_right = map(_bitwise, (typed.sql_shift_left, typed.sql_shift_right))
TRANSLATIONS["xor"] = lambda a, b: _bitwise(fn.xor)(a, b)
TRANSLATIONS["bit_count"] = lambda a: _bitwise(fn.bit_count)(a)
