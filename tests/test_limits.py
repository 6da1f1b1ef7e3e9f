"""Large input works, and input past a limit is refused at little cost."""

import pickle
import sys

import pytest

import turbine
from turbine import ExpressionError
from turbine import aggregates as agg
from turbine import dataframe as tdf
from turbine import functions as fn

a, ONE = fn.col("a"), {"a": [1]}


def test_forty_doublings_work_in_aggregates_frames_and_sql():
    doubled = a
    for _ in range(40):
        doubled = doubled + doubled
    frame = tdf.from_arrow(ONE).group_by(k=doubled).agg(v=agg.Sum(doubled)).sort("k")
    assert frame.collect().to_pylist() == [{"k": 2**40, "v": 2**40}]
    assert len(frame.explain()) < 10_000
    assert len(pickle.dumps(turbine.Aggregator(agg.Sum(doubled)))) < 10_000
    steps = ", ".join(f"a{n} + a{n} AS a{n + 1}" for n in range(40))
    assert tdf.sql(f"SELECT a AS a0, {steps} FROM t", t=ONE).collect()["a40"][0].as_py() == 2**40


def test_sql_may_be_long_and_deep():
    limit = sys.getrecursionlimit()
    branches = " ".join(f"WHEN a = {n} THEN {n * n}" for n in range(2000))
    assert turbine.evaluate(turbine.parse(f"CASE {branches} END"), a=[1999]) == [1999**2]
    for before, after in [("upper(", ")"), ("(", ")"), ("CASE WHEN true THEN ", " END")]:
        assert turbine.evaluate(turbine.parse(before * 100 + "a" + after * 100), a=["X"]) == ["X"]
    query = "SELECT a + 1 AS a FROM (" * 100 + "SELECT a FROM t" + ")" * 100
    assert tdf.sql(query + " LIMIT " + "9" * 30, t=ONE).collect().to_pylist() == [{"a": 101}]
    assert sys.getrecursionlimit() == limit


REFUSALS = """
import functools, resource, turbine
from turbine import dataframe as tdf, functions as fn
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
def refuse(words, make):
    try:
        make()
    except turbine.ExpressionError as error:
        assert words in str(error), error
    else:
        raise AssertionError(words)
for start, end, levels in [("(", ")", 101), ("abs(", ")", 10_000), ("- ", "", 10_000),
                           ("date(", ")", 60), ("array[", "]", 60), ("struct(", ")", 60)]:
    refuse("nested too deeply", lambda: turbine.parse(start * levels + "a" + end * levels))
refuse("nested too deeply", lambda: tdf.sql("SELECT 1 FROM t" + " JOIN t" * 60))
refuse("limit is 1,000,000", lambda: turbine.parse("a + " * 250_000 + "a"))
refuse("fits no type", lambda: turbine.parse(" * ".join(["9" * 100] * 100)))
a = fn.col("a")
refuse("limit is 250,000", lambda: turbine.compile(sum([a] * 250_000, a)))
frame = functools.reduce(tdf.DataFrame.limit, [5] * 101, tdf.from_arrow({"a": [1]}))
refuse("limit is 100", frame.collect)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before)
"""


def test_what_is_past_a_limit_is_refused_under_a_cap(python):
    assert float(python(REFUSALS)) < 5


def test_a_plan_may_have_a_hundred_stages():
    frame = tdf.from_arrow(ONE)
    for _ in range(50):
        frame = frame.select(a=a + 1).sort(a)
    assert frame.collect().to_pylist() == [{"a": 51}]
    with pytest.raises(ExpressionError, match="101 stages"):
        frame.limit(1).collect()
