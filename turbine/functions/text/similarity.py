"""Measures of how alike two texts are. They compare code points, and letter case counts.

Apart from `hamming` and `jaccard`, they fail a row whose two lengths multiply to more than 10^9.
"""

from collections.abc import Callable

from turbine.dtypes import F64, I64
from turbine.expr import Expr, Operand, Subject, function
from turbine.functions.text.routine_functions import RoutineFunction
from turbine.functions.types.promotion import text
from turbine.ir.values import Value
from turbine.native.text import distances

__all__ = [
    "damerau_levenshtein",
    "hamming",
    "jaccard",
    "jaro_similarity",
    "jaro_winkler_similarity",
    "levenshtein",
]

_TOO_LONG = (
    f"the product of the two lengths is over the limit of {distances.MAX_PRODUCT:,}; "
    "compare shorter parts, such as left(text, 10_000)"
)


def _rule(measure: int, cost: int, reason: str = _TOO_LONG) -> Callable[[Value, Value], Value]:
    dtype = I64 if measure < distances.JACCARD else F64
    call = RoutineFunction(distances.compare, dtype, cost, can_fail=True)
    return lambda a, b: call(text(a), text(b), options=(measure,), null_means=reason)


@function(_rule(distances.LEVENSHTEIN, 30), sql_names=("editdist3",))
def levenshtein(a: Subject, b: Operand) -> Expr:
    """Return the fewest insertions, deletions and substitutions that turn one text into the other.

    >>> evaluate(fn.levenshtein("a", "sitting"), a=["kitten", "sitting"])
    [3, 0]
    """


@function(_rule(distances.DAMERAU, 300))
def damerau_levenshtein(a: Subject, b: Operand) -> Expr:
    """Count edits as `levenshtein` does, where swapping two neighbours is also one edit.

    >>> evaluate(fn.damerau_levenshtein("a", "their"), a=["thier"])
    [1]
    """


@function(
    _rule(distances.HAMMING, 5, "the texts differ in length; levenshtein compares such texts"),
    sql_names=("mismatches",),
)
def hamming(a: Subject, b: Operand) -> Expr:
    """Return the number of positions at which two texts differ. Unequal lengths fail the row.

    >>> evaluate(fn.hamming("a", "GATTACA"), a=["GACTATA"])
    [2]
    """


@function(_rule(distances.JACCARD, 20, "a text is empty; null_if(text, '') gives null instead"))
def jaccard(a: Subject, b: Operand) -> Expr:
    """Return the share of the distinct code points that are in both texts. Empty text fails.

    >>> evaluate(fn.jaccard("a", "luck"), a=["duck"])
    [0.6]
    """


@function(_rule(distances.JARO, 30))
def jaro_similarity(a: Subject, b: Operand) -> Expr:
    """Return Jaro's similarity, from 0 to 1. It is 0 if either text is empty.

    >>> evaluate(fn.round(fn.jaro_similarity("a", "MARHTA"), 3), a=["MARTHA"])
    [0.944]
    """


@function(_rule(distances.JARO_WINKLER, 30))
def jaro_winkler_similarity(a: Subject, b: Operand) -> Expr:
    """Return Jaro's similarity, raised by Winkler's rule if the texts start alike.

    >>> evaluate(fn.round(fn.jaro_winkler_similarity("a", "MARHTA"), 3), a=["MARTHA"])
    [0.961]
    """
