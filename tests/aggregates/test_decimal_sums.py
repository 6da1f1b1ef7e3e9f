"""The state of aggregates of decimals, as its types widen and as it is stored."""

import pickle
from decimal import Decimal

import pyarrow as pa
import pytest

import turbine
from tests.functions.case import of
from turbine import Aggregator, ComputeError, ExpressionError, dataframe
from turbine import aggregates as agg
from turbine import functions as fn

x = fn.col("x")
VALUES = agg.Multi(total=agg.Sum(x), mean=agg.Mean(x), most=agg.Max(x))


def test_integers_and_decimals_of_any_scale_share_a_state():
    columns = [
        pa.nulls(1),
        of("i64", 2**63 - 1, 2**63 - 1),
        of("decimal(4,1)", Decimal("0.5")),
        of("decimal(30,3)", Decimal("-0.125"), 10**25),
    ]
    totals, merged = Aggregator(VALUES), Aggregator(VALUES)
    for column in columns:
        totals.update({"x": column})
        (part := totals.blank()).update({"x": column})
        merged.merge(part.to_arrow())
    total = 2**64 - 2 + 10**25
    expected = {"total": Decimal(f"{total}.375"), "mean": total / 5, "most": 10**25}
    for each in (totals, pickle.loads(pickle.dumps(merged))):
        assert each.result().to_pylist() == [expected]
        assert each.result().schema.field("total").type == pa.decimal128(38, 3)
    totals.update({"x": [0.5]})
    assert totals.result()["total"].to_pylist() == [float(total)]


def test_only_the_final_total_has_to_fit():
    totals, largest = Aggregator(agg.Sum(x)), 10**38 - 1
    totals.update({"x": of("decimal(38,0)", *[largest] * 100)})
    with pytest.raises(ComputeError, match=rf"the total {100 * largest} overflows decimal\(38,0\)"):
        totals.result()
    totals.update({"x": of("decimal(38,0)", *[-largest] * 99)})
    assert totals.result()["value"].to_pylist() == [largest]


def test_a_row_that_overflows_counts_only_if_the_filter_keeps_it():
    totals = Aggregator(agg.Sum(x * x), where="keep")
    prices = of("decimal(15,2)", Decimal("1.5"), 10**12, None)
    totals.update({"x": prices, "keep": [True, False, True]})
    with pytest.raises(ComputeError, match="row 1"):
        totals.update({"x": prices, "keep": [True, True, True]})
    assert totals.result()["value"].to_pylist() == [Decimal("2.25")]


def test_keys_stay_apart_and_together_as_they_widen():
    counts = Aggregator(agg.Count(), key="x")
    counts.update({"x": of("decimal(4,1)", Decimal("1.5"), None)})
    counts.update({"x": of("decimal(38,2)", Decimal("1.5"), Decimal(f"{150 + 2**64}e-2"), None)})
    assert [row["value"] for row in counts.result().sort_by("x").to_pylist()] == [2, 1, 2]
    with pytest.raises(ExpressionError, match="both a decimal and a float"):
        counts.update({"x": [1.5]})


@pytest.mark.parametrize("dtype", [pa.decimal32(5, 2), pa.decimal128(38, 2)], ids=str)
def test_a_frame_sorts_by_decimals(dtype):
    values = [Decimal(number * 7919 % 1000 - 500) / 100 for number in range(1000)]
    frame = dataframe.from_arrow({"x": pa.array(values, dtype)}).sort(x.desc())
    assert frame.collect()["x"].to_pylist() == sorted(values, reverse=True)
    assert frame.limit(3).collect()["x"].to_pylist() == sorted(values, reverse=True)[:3]


@turbine.udf(return_dtype=pa.decimal128(9, 2))
def price(x):
    return x


@pytest.mark.parametrize(
    ("expr", "released"),
    [
        (x * Decimal("0.10"), "be8aa20237f0a42ecda032abfabbeae6"),
        (turbine.parse("x * 0.10 + (x IN (0.5, 1.25))::INT"), "0f76443995d0f0b7d8f853f937163b48"),
        (fn.is_in(x, [Decimal(n) / 8 for n in range(40)]), "53642b2bacb41249d35bfc283c61a626"),
        (fn.cast(price(x), "f64"), "fdb7615c36c1a2394fbbcf2fb6f643ad"),
        (fn.lit(pa.scalar(Decimal("1.50"))).cast("f64"), "c2466b32b22067d6f30214f85003b1e3"),
    ],
    ids=["literal", "SQL", "list", "type", "scalar"],
)
def test_stored_state_has_the_fingerprint_that_it_had_when_decimals_were_floats(expr, released):
    metadata = Aggregator(agg.Sum(expr)).to_arrow().schema.metadata
    assert metadata[b"turbine.grouping"].decode() == released


def test_literals_that_are_one_float_are_not_one_decimal():
    near = {"a": Decimal("0.1"), "b": Decimal("0.10000000000000000001")}
    totals = Aggregator(agg.Multi(**{name: agg.Sum(x * each) for name, each in near.items()}))
    totals.update({"x": [1]})
    assert totals.result().to_pylist() == [near]


def test_an_aggregate_of_the_user_takes_decimals_as_its_hints_say():
    @turbine.udaf(return_dtype="str")
    class Latest(dataframe.AggregateFunction):
        def create_accumulator(self):
            return []

        def accumulate(self, latest, exact: Decimal, rounded: float):
            latest[:] = exact, rounded

        def get_value(self, latest):
            return repr(latest)

    totals = Aggregator(Latest(x, x))
    totals.update({"x": [Decimal("0.10")]})
    assert totals.result()["value"].to_pylist() == ["[Decimal('0.10'), 0.1]"]
