"""Operators and functions on aggregates."""

import pytest

import turbine
from turbine import Aggregator, ComputeError, ExpressionError
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.cli.loading import build

ROWS = {"k": ["a", "a", "b"], "tip": [1, 1, 0], "fare": [2, 4, 0]}
tips, fares = agg.Sum("tip"), agg.Sum("fare")


def result(value, rows=ROWS):
    totals = value if isinstance(value, Aggregator) else Aggregator(value, "k")
    totals.update(rows)
    return totals.result().sort_by("k").drop_columns("k").to_pydict()


def test_formulas_share_state_and_take_functions():
    values = agg.Multi(
        (tips / fn.null_if(fares, 0)).round(2).alias("rate"), same=tips == fares, left=10 - tips
    )
    assert result(values) == {"rate": [0.33, None], "same": [False, True], "left": [8, 10]}
    both = Aggregator(agg.Multi(tips=tips, fares=fares), "k")
    assert Aggregator(values, "k").to_arrow().num_columns == both.to_arrow().num_columns


def test_a_filter_reaches_every_operand():
    assert result(agg.Multi(n=tips + fares, where=fn.col("fare") > 2)) == {"n": [5, None]}


def test_in_the_command_line():
    assert result(build(["10 - sum(tip) + 0 * sum(fare) AS n"], ["k"], None)) == {"n": [8, 10]}


def test_aggregates_are_still_compared_and_hashed_by_identity():
    assert tips in [None, "tip", 1, fares, tips] and tips not in [fares, agg.Sum("tip")]
    assert {tips: 1, fares: 2}[fares] == 2
    assert tips != fares and not tips != tips  # noqa: SIM202


def test_a_group_that_fails_is_named():
    with pytest.raises(ComputeError, match=r'(?s)by zero.*Sum\(col\("fare"\)\) is 0.*k is "b"'):
        result(tips // fares)


def test_a_formula_of_the_wrong_types_is_refused_before_rows_are_added():
    totals = Aggregator(agg.Max("k") * 2)
    with pytest.raises(ExpressionError, match=r'Max\(col\("k"\)\) \(str\)'):
        totals.update(ROWS)


def test_formulas_print_as_they_are_written():
    formula = (tips.distinct() / agg.List("k", order_by=(-fn.col("tip")).desc())).alias("x")
    written = 'Sum(col("tip")).distinct() / List(col("k"), order_by=[(-col("tip")).desc()])'
    assert repr(Aggregator(formula).value) == f'({written}).alias("x")'
    assert "Sum(" in Aggregator(tips / fares).explain({"tip": "i64", "fare": "i64"})
    assert repr(turbine.parse("sum(tip) / count(*)")) == 'Sum(col("tip")) / Count()'
