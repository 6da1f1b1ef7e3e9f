"""The aggregates that keep values, on each kind of type, and at sizes past those of the fuzzer."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from turbine import Aggregator
from turbine import aggregates as agg
from turbine.aggregates import serialising


def row_of(value, *batches):
    """Return the result for some batches of `x`, each of which has its own aggregator at first."""
    totals = Aggregator(value)
    for x in batches:
        part = totals.blank()
        part.update({"x": x})
        totals.merge(part.to_arrow() if len(batches) > 1 else part)
    return totals.result()


NESTED = pa.array(
    [None, {"a": [True, None], "m": [("k", Decimal("-1.5"))], "e": {}}, {"a": [], "m": None}, {}],
    pa.struct(
        {
            "a": pa.large_list(pa.bool_()),
            "m": pa.map_(pa.string(), pa.decimal128(30, 1)),
            "e": pa.struct([]),
        }
    ),
)
IDS = pa.array([uuid.UUID(int=n).bytes for n in (3, 2**120, 3)], pa.uuid())


@pytest.mark.parametrize(
    "values",
    [
        NESTED,
        NESTED[2:],
        NESTED[:0],
        IDS,
        pa.array([[1.5, None], None, [0, 2]], pa.list_(pa.float32(), 2))[1:],
        pa.array([["a view of some length", None], []], pa.list_(pa.string_view())),
        pa.array([[None], None]),
        pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
        pa.ListArray.from_arrays([0, 2], pa.array(["a", "a"]).dictionary_encode()),
    ],
    ids=lambda values: str(values.type)[:20],
)
def test_any_value_comes_back_from_its_bytes(values):
    found = serialising.from_bytes(serialising.to_bytes(values), serialising.canonical(values.type))
    found.validate(full=True)
    assert found.to_pylist() == values.to_pylist()


KEPT = agg.Multi(first=agg.First("x"), all=agg.List("x"), mode=agg.Mode("x"))


def test_nested_values_follow_a_batch_of_nulls():
    (found,) = row_of(KEPT, pa.nulls(1), NESTED, NESTED[2:3]).to_pylist()
    _, one, two, three = NESTED.to_pylist()
    assert found == {"first": one, "all": [one, two, three, two], "mode": two}


def test_decimals_widen_and_stay_exact():
    large = Decimal(f"{10**30}.5")
    values = agg.Multi(*KEPT.members.values(), median=agg.Median("x"), n=agg.CountDistinct("x"))
    narrow, wide = (
        [Decimal("2.50"), Decimal("-1.25")],
        [large, Decimal("2.5"), large, large.copy_negate()],
    )
    (found,) = row_of(values, narrow, wide).to_pylist()
    assert found["all"] == narrow + wide
    assert (found["first"], found["mode"], found["median"]) == (Decimal("2.5"),) * 3
    assert found["n"] == len({*narrow, *wide})


def test_durations_widen():
    values = agg.Multi(
        all=agg.List("x"), mad=agg.MedianAbsoluteDeviation("x"), n=agg.CountDistinct("x")
    )
    batches = pa.array([1, 4], pa.duration("s")), pa.array([1000, 2000], pa.duration("ms"))
    seconds = [dt.timedelta(seconds=n) for n in (1, 4, 1, 2, 0.5)]
    assert row_of(values, *batches).to_pylist() == [{"all": seconds[:4], "mad": seconds[4], "n": 3}]


def test_categories_keep_their_order():
    levels = pa.DictionaryArray.from_arrays([2, 0, 1, 2], ["low", "mid", "high"], ordered=True)
    found = row_of(agg.Multi(m=agg.Median("x"), all=agg.List("x", order_by="x").distinct()), levels)
    assert found.to_pylist() == [{"m": "mid", "all": ["low", "mid", "high"]}]
    assert found["m"].type.ordered and found["all"].type.value_type.ordered


def test_quantiles_of_large_groups():
    draw, quantiles = np.random.default_rng(0), [0, 0.01, 0.5, 0.999, 1]
    x = np.concatenate([draw.normal(size=20_000), np.arange(5_000), np.zeros(5_000)])
    (found,) = row_of(agg.Quantile("x", quantiles), x)["value"].to_pylist()
    assert found == pytest.approx(np.quantile(x, quantiles), rel=1e-12)


def test_the_top_values_are_found_in_bounded_memory():
    noise = np.arange(100, 400_100)
    noise[200_000::50], noise[300_001::100] = 7, 3  # these start late, and are rare
    totals = Aggregator(agg.ApproxTopK("x", 2))
    totals.update({"x": noise})
    assert totals.result()["value"].to_pylist() == [[7, 3]]
    assert totals.to_arrow().nbytes < 100_000


def test_products_and_precise_sums_lose_nothing_on_the_way():
    values = agg.Multi(product=agg.Product("x"), total=agg.PreciseSum("x"))
    (found,) = row_of(values, [1e300, 1.0, -1e300], [1e-300, 1e-300]).to_pylist()
    assert found == {"product": pytest.approx(-1), "total": 1}
