"""Functions of *graphemes*: what a reader sees as one character, such as a letter and its accents.

CR and LF together are one grapheme only in text that is not all ASCII, as in DuckDB.
"""

import functools

from turbine.dtypes import I64, STR
from turbine.expr import Expr, Integer, OptionalInteger, Subject, function
from turbine.functions.text.grapheme_classes import grapheme_rules
from turbine.functions.text.routine_functions import RoutineFunction, integer_argument
from turbine.functions.text.slicing import right_rule, substring_rule
from turbine.functions.types.promotion import text
from turbine.ir.text import Prepared
from turbine.ir.values import Value
from turbine.native.text import graphemes

__all__ = ["left_grapheme", "length_grapheme", "reverse", "right_grapheme", "substring_grapheme"]

_RULES = (Prepared(grapheme_rules, ()),)

_reverse = RoutineFunction(graphemes.reverse, STR, cost=5)
_count = RoutineFunction(graphemes.count_graphemes, I64, cost=5)
_slice = RoutineFunction(graphemes.slice_graphemes, STR, cost=5)


def _cut(a: Value, start: Value | int, count: Value | int) -> Value:
    return _slice(text(a), integer_argument(start), integer_argument(count), options=_RULES)


@function(lambda a: _reverse(text(a), options=_RULES))
def reverse(a: Subject) -> Expr:
    """Reverse the order of the graphemes, so that accents stay on their letters.

    >>> evaluate(fn.reverse("a"), a=["stressed", "🇳🇴🇸🇪"])
    ['desserts', '🇸🇪🇳🇴']
    """


@function(lambda a: _count(text(a), options=_RULES))
def length_grapheme(a: Subject) -> Expr:
    """Return the number of graphemes in the text.

    >>> evaluate(fn.length_grapheme("a"), a=["e\\u0301", "🇳🇴🇸🇪"])
    [1, 2]
    """


@function(functools.partial(substring_rule, _cut))
def substring_grapheme(a: Subject, start: Integer, length: OptionalInteger = None) -> Expr:
    """Do as `substring` does, but count in graphemes.

    >>> evaluate(fn.substring_grapheme("a", 1, 1), a=["🇳🇴🇸🇪🇫🇮"])
    ['🇸🇪']
    """


@function(lambda a, count: _cut(a, 0, count))
def left_grapheme(a: Subject, count: Integer) -> Expr:
    """Do as `left` does, but count in graphemes.

    >>> evaluate(fn.left_grapheme("a", 1), a=["🇳🇴🇸🇪"])
    ['🇳🇴']
    """


@function(functools.partial(right_rule, _cut))
def right_grapheme(a: Subject, count: Integer) -> Expr:
    """Do as `right` does, but count in graphemes.

    >>> evaluate(fn.right_grapheme("a", 1), a=["🇳🇴🇸🇪"])
    ['🇸🇪']
    """
