"""Aggregates of large inputs, split and merged, against their stated bounds."""

import numpy as np
import pytest

from benchmarks import tpch
from turbine import Aggregator
from turbine import aggregates as agg
from turbine import functions as fn


def in_parts(value, values, parts):
    totals = Aggregator(value)
    for piece in np.array_split(values, parts):
        part = Aggregator(value)
        part.update({"x": piece})
        totals.merge(part)
    return totals


DISTRIBUTIONS = {
    "uniform": lambda draw, n: draw.random(n),
    "long tail": lambda draw, n: draw.lognormal(0, 3, n),
    "two far clusters": lambda draw, n: draw.normal(0, 1, n) + 1e9 * (draw.random(n) < 0.501),
    "few values": lambda draw, n: draw.poisson(4, n).astype(float),
    "extreme": lambda draw, n: draw.choice([-1e308, 1e308], n) * draw.random(n),
}


@pytest.mark.parametrize("parts", [1, 1000])
@pytest.mark.parametrize("order", ["random", "rising", "falling"])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_rank_error_of_quantiles(distribution, order, parts):
    values = DISTRIBUTIONS[distribution](np.random.default_rng(parts), 1_500_000)
    ranked = np.sort(values)
    bounds = {0: 0, 0.01: 0.001, 0.5: 0.005, 0.99: 0.001, 1: 0}
    multi = agg.Multi(**{str(q): agg.TDigestQuantile("x", q) for q in bounds})
    totals = in_parts(
        multi, {"random": values, "rising": ranked, "falling": ranked[::-1]}[order], parts
    )
    for (q, bound), estimate in zip(
        bounds.items(), totals.result().to_pylist()[0].values(), strict=True
    ):
        below, up_to = (
            np.searchsorted(ranked, estimate, side) / len(ranked) for side in ("left", "right")
        )
        assert below - bound <= q <= up_to + bound, q
    assert totals.to_arrow().nbytes < 32_000  # some 800 centroids, and 2,048 waiting values


@pytest.mark.parametrize(("q", "bound"), [(0.5, 0.005), (0.99, 0.001)])
def test_rank_error_beside_a_long_run_of_ties(q, bound):
    draw = np.random.default_rng(0)
    for share in np.linspace(q + bound, q + 3 * bound, 20):
        values = draw.permutation(np.arange(100_000) > share * 100_000).astype(float)
        assert in_parts(agg.TDigestQuantile("x", q), values, 20).result()["value"][0].as_py() == 0


def test_quantiles_of_small_groups_are_exact():
    draw = np.random.default_rng(0)
    keys = np.repeat(np.arange(1, 200), np.arange(1, 200))
    values = draw.normal(size=len(keys))
    totals = Aggregator(agg.TDigestQuantile("x", 0.3), "k")
    totals.update({"k": keys, "x": values})
    for key, estimate in zip(*totals.result().to_pydict().values(), strict=True):
        assert estimate == pytest.approx(np.quantile(values[keys == key], 0.3), rel=1e-12)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("distinct", [100, 600, 5000, 40_000])
def test_standard_error_of_distinct_estimates(distinct, as_text):
    groups, value = 100, fn.concat(fn.lit("user-"), fn.col("x")) if as_text else "x"
    numbers = np.arange(groups * distinct)
    halves = [Aggregator(agg.ApproxCountDistinct(value), "k") for _ in range(2)]
    for half, rows in zip(
        halves, (numbers[: 2 * len(numbers) // 3], numbers[len(numbers) // 3 :]), strict=True
    ):
        half.update({"k": rows % groups, "x": rows})
    halves[0].merge(halves[1])
    errors = halves[0].result()["value"].to_numpy() / distinct - 1
    assert np.sqrt(np.mean(errors**2)) <= 0.01
    assert abs(errors.mean()) <= 0.003


def test_sketches_of_small_groups_are_small():
    totals = Aggregator(
        agg.Multi(d=agg.ApproxCountDistinct("x"), q=agg.TDigestQuantile("x", 0.5)), "k"
    )
    totals.update({"k": np.arange(30_000) // 3, "x": np.arange(30_000)})
    assert totals.to_arrow().nbytes / 10_000 < 160


def test_exact_distinct_counts_of_many_values():
    numbers = np.random.default_rng(0).integers(0, 300_000, 500_000)
    multi = agg.Multi(n=agg.CountDistinct("x"), s=agg.CountDistinct(fn.cast("x", "str")))
    assert in_parts(multi, numbers, 7).result().to_pylist() == [
        dict.fromkeys("ns", len(set(numbers)))
    ]


def test_tpch_at_scale_one_hundredth():
    lineitem, q1, q6 = tpch.lineitem(0.01, tpch.DECIMAL), tpch.q1(), tpch.q6()
    for batch in lineitem.to_batches(10_000):
        q1.update(batch)
        q6.update(batch)
    assert str(q6.result()["revenue"][0].as_py()) == "1193053.2253"
    ordered = q1.result().sort_by([(flag, "ascending") for flag in tpch.FLAGS])
    assert ordered["count_order"].to_pylist() == [14876, 348, 29181, 14902]
