"""A join gives the rows of a nested loop, whether its probe is fused or it runs as an operator."""

import random
from decimal import Decimal

import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine.operators import matching
from turbine.relational import join_fusion

QUERIES = {
    "inner": "SELECT a.id, y FROM a JOIN b ON {}",
    "left": "SELECT a.id, y FROM a LEFT JOIN b ON {}",
    "semi": "SELECT a.id, NULL AS y FROM a SEMI JOIN b ON {}",
    "anti": "SELECT a.id, NULL AS y FROM a ANTI JOIN b ON {}",
}


@pytest.fixture(params=["fused", "operator"])
def route(request, monkeypatch):
    monkeypatch.setattr(join_fusion, "IS_ENABLED", request.param != "operator")
    monkeypatch.setattr(matching, "PAIRS_AT_A_TIME", 50)


def nested_loop(left, right, how, is_match):
    for a in left:
        found = [b["y"] for b in right if a["k"] is not None and is_match(a, b)]
        if how in ("semi", "anti"):
            found = [None] * (bool(found) == (how == "semi"))
        yield from ((a["id"], y) for y in found or [None] * (how == "left"))


@pytest.mark.parametrize("how", QUERIES)
@pytest.mark.usefixtures("route")
def test_unique_and_repeated_keys(how):
    draw, keys = random.Random(0), [None, *(n**9 for n in range(90))]
    left = [{"id": n, "k": draw.choice(keys)} for n in range(150)]
    conditions = {
        "a.k = b.k": lambda a, b: a["k"] == b["k"],
        "a.k = b.k AND y < id": lambda a, b: a["k"] == b["k"] and b["y"] < a["id"],
    }
    for right_keys in (draw.sample(keys, 60), draw.choices(keys[:20], k=200)):
        right = [{"k": key, "y": draw.randrange(150)} for key in right_keys]
        tables = {"a": pa.Table.from_pylist(left), "b": pa.Table.from_pylist(right)}
        for text, is_match in conditions.items():
            found = tdf.sql(QUERIES[how].format(text), **tables).collect().to_pydict()
            expected = list(nested_loop(left, right, how, is_match))
            assert list(zip(*found.values(), strict=True)) == expected


@pytest.mark.usefixtures("route")
def test_joined_columns_keep_their_types():
    texts = pa.array(["p", None])
    columns = {
        "large": texts.cast(pa.large_string()),
        "view": texts.cast(pa.string_view()),
        "coded": texts.dictionary_encode(),
        "items": [[1], None],
    }
    frame = tdf.from_arrow({"k": [2, 3, 1]}).join({"k": [1, 2], **columns}, on="k", how="left")
    result = frame.collect()
    assert result.schema == frame.schema
    assert result.to_pylist()[2] == {"k": 1, "large": "p", "view": "p", "coded": "p", "items": [1]}


@pytest.mark.usefixtures("route")
def test_a_float_matches_every_decimal_that_it_equals():
    close = pa.array([Decimal(10**20 + n) for n in (0, 1, 10**9)], pa.decimal128(38, 0))
    joined = tdf.from_arrow({"k": [1e20]}).join({"k": close, "n": [0, 1, 2]}, on="k")
    assert joined.collect()["n"].to_pylist() == [0, 1]


def test_a_chain_of_joins_and_its_aggregation_are_one_kernel():
    sales = tdf.from_arrow({"shop": [1, 2, 2, 9], "total": [1.0, 2.0, 4.0, 8.0]})
    shops, cities = {"shop": [1, 2], "city": ["a", "b"]}, {"city": ["a", "b"], "zone": [7, 7]}
    totals = sales.join(shops, on="shop").join(cities, on="city").group_by("zone")
    with turbine.Profile() as profile:
        assert totals.agg(t=agg.Sum("total")).collect().to_pylist() == [{"zone": 7, "t": 7.0}]
    assert str(profile).count("updating the groups") == 1


def test_a_frame_runs_again_and_beside_itself():
    count = 20_000  # enough for the values to be narrowed
    values = {"k": range(count), "y": [n % 300 - 200 for n in range(count)]}
    frame = tdf.from_arrow({"k": [5, -1, count - 1]}).join(values, on="k")
    expected = {"k": [5, count - 1], "y": [-195, values["y"][-1]]}
    assert frame.collect().to_pydict() == expected
    unfinished = frame.to_batches()
    assert next(unfinished).to_pydict() == frame.collect().to_pydict() == expected
    assert frame.collect().to_pydict() == expected
