"""Comparing with None is a mistake that would otherwise match no row."""

import operator

import pytest

import turbine
from turbine import functions as fn

a = fn.col("a")


@pytest.mark.parametrize(
    "compare",
    [
        *(operator.eq, operator.ne, operator.lt, operator.ge, fn.equal, fn.not_equal),
        lambda a, none: none != a,
        lambda a, none: fn.between(a, 0, none),
    ],
)
def test_a_comparison_with_none_points_to_the_null_tests(compare):
    with pytest.raises(turbine.ExpressionError, match=r"is_null\(...\) or is_not_null\(...\)"):
        compare(a, None)


def test_an_explicit_null_compares_as_in_sql_and_prints_so():
    for expr in (a != fn.lit(None), turbine.parse("a <> NULL")):
        assert turbine.evaluate(expr, a=[1, None]) == [None, None]
        assert repr(expr) == 'col("a") != lit(None)'
