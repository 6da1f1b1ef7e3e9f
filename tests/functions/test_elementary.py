"""The elementary functions, against the C library's in extended precision."""

import math

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import exactly
from tests.fuzz.entries.elementary import ELEMENTARY
from turbine import functions as fn

SPECIAL = [0.0, 5e-324, 1e-310, 0.5, 1.0, 2.0, 710.4, 710.5, 2.0**44, 1.7e308, math.inf, math.nan]

needs_extended_precision = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="a long double is no wider than a double here"
)


def samples(seed, count=3000):
    """Return floats of every size and both signs, with many near 1 and near multiples of pi / 2."""
    draw = np.random.default_rng(seed)
    sizes = np.concatenate(
        [
            *(draw.uniform(0, top, count) for top in (1, 4, 40, 711)),
            2.0 ** draw.uniform(-60, 60, count),
            2.0 ** draw.uniform(-1074, 1024, count),
            1 + draw.choice([-1, 1], count) * 2.0 ** draw.uniform(-53, 0, count),
            np.floor(2.0 ** draw.uniform(0, 44, count)) * (math.pi / 2),
        ]
    )
    return sizes * draw.choice([-1, 1], len(sizes))


def errors_in_ulps(found, exact):
    """Return each result's error. Zeros, infinities and NaN must be just right."""
    nearest = exact.astype(float)
    is_special = ~np.isfinite(nearest) | (exact == 0)
    assert exactly(found[is_special].tolist()) == exactly(nearest[is_special].tolist())
    return abs(found - exact)[~is_special] / np.spacing(abs(nearest[~is_special]))


@pytest.fixture(scope="module")
def program():
    outputs = {name: getattr(fn, name)("x") for name in ELEMENTARY}
    outputs |= {"atan2": fn.atan2("y", "x"), "nextafter": fn.nextafter("x", "y")}
    return turbine.compile(outputs)


@pytest.fixture(scope="module")
def points():
    xs, ys = np.meshgrid(*[[*SPECIAL, *(-value for value in SPECIAL)]] * 2)
    x, y = np.r_[xs.ravel(), samples(0)], np.r_[ys.ravel(), samples(1)]
    return pa.record_batch({"x": x, "y": y})


@needs_extended_precision
@pytest.mark.parametrize("name", [*ELEMENTARY, "atan2"])
def test_within_one_unit_in_the_last_place(program, points, name):
    x, y = (column.to_numpy().astype(np.longdouble) for column in points)
    with np.errstate(all="ignore"):
        exact = np.arctan2(y, x) if name == "atan2" else ELEMENTARY[name](x)
        worst = errors_in_ulps(program(points)[name].to_numpy(), exact).max()
    assert worst < (2 if name == "cot" else 1)  # that of a huge angle is rounded twice


def test_the_next_float_is_pythons(program, points):
    expected = map(math.nextafter, *points.to_pydict().values())
    assert exactly(program(points)["nextafter"]) == exactly(expected)


def test_a_row_does_not_depend_on_the_extreme_rows_beside_it(program, points):
    order = np.random.default_rng(2).permutation(len(points))
    for mixed, apart in zip(program(points.take(order)), program(points).take(order), strict=True):
        assert np.array_equal(mixed, apart, equal_nan=True)


def test_the_root_of_a_cube_is_exact(program):
    roots = np.arange(-200_000.0, 200_000.0, 7)
    assert np.array_equal(program({"x": roots**3, "y": roots})["cbrt"], roots)
