"""Finite floats never give an infinite or NaN result without a word."""

import math
import pickle

import pytest

import turbine
from turbine import aggregates as agg


def feedings(value, values):
    """With and without a key: in one batch, a row at a time, and merged from stored state."""
    for key in (None, "k"):
        whole, by_rows, merged = (turbine.Aggregator(value, key) for _ in range(3))
        whole.update({"x": values, "k": [1] * len(values)})
        for each in values:
            by_rows.update({"x": [each], "k": [1]})
            part = merged.blank()
            part.update({"x": [each], "k": [1]})
            merged.merge(part.to_arrow())
        yield from (whole, by_rows, merged, pickle.loads(pickle.dumps(whole)))


@pytest.mark.parametrize(
    ("value", "values"),
    [
        (agg.Sum("x"), [1e308, 1e308, 1.0]),
        (agg.Mean("x"), [-1e308, -9e307, 1.0] * 30),
        (agg.StdDev("x"), [1e200, -1e200, 1.0]),
        (agg.StdDev("x"), [1e308, -1e308, 1.0]),  # whose very difference overflows
        (agg.Correlation("x", "x"), [1e160, 2e160, 3e160]),
    ],
)
def test_a_total_that_overflows_is_an_error(value, values):
    for totals in feedings(value, values):
        with pytest.raises(turbine.ComputeError, match="overflows f64"):
            totals.result()


@pytest.mark.parametrize(
    ("value", "values", "expected"),
    [
        (agg.Mean("x"), [1e308, -1e308, 3e307], 1e307),
        (agg.Mean("x"), [1.0, -math.inf, 2.0], -math.inf),
        (agg.Mean("x"), [1.0, math.nan, 2.0], math.nan),
        (agg.StdDev("x"), [1e150, -1e150], 1e150),
        (agg.StdDev("x"), [1.0, math.inf, 2.0], math.nan),
        (agg.StdDev("x"), [math.nan, 1.0], math.nan),
    ],
)
def test_other_large_values_and_those_that_are_not_finite_are_no_error(value, values, expected):
    for totals in feedings(value, values):
        assert totals.result()["value"].to_pylist() == [pytest.approx(expected, nan_ok=True)]
