"""The aggregates."""

import polars as pl
import pyarrow.compute as pc

from benchmarks.catalog.case import (
    Case,
    i,
    n,
    p,
    s,
    x,
    y,
)
from turbine import aggregates as agg

POPULATION = pc.VarianceOptions(ddof=0)
CASES = [
    Case("Count", agg.Count(x), "count(x)", lambda c: c.x.count(), ("x", "count")),
    Case("Sum", agg.Sum(x), "sum(x)", lambda c: c.x.sum(), ("x", "sum")),
    Case("Mean", agg.Mean(i), "avg(i)", lambda c: c.i.mean(), ("i", "mean")),
    Case("Min", agg.Min(x), "min(x)", lambda c: c.x.min(), ("x", "min")),
    Case("Max", agg.Max(i), "max(i)", lambda c: c.i.max(), ("i", "max")),
    Case("Max", agg.Max(s), "max(s)", lambda c: c.s.max(), ("s", "max"), "text"),
    Case(
        "Variance",
        agg.Variance(x),
        "var_pop(x)",
        lambda c: c.x.var(0),
        ("x", "variance", POPULATION),
    ),
    Case(
        "StdDev", agg.StdDev(x), "stddev_pop(x)", lambda c: c.x.std(0), ("x", "stddev", POPULATION)
    ),
    Case("Covariance", agg.Covariance(x, y), "covar_pop(x, y)", lambda c: pl.cov(c.x, c.y, ddof=0)),
    Case("Correlation", agg.Correlation(x, y), "corr(x, y)", lambda c: pl.corr(c.x, c.y)),
    Case("AnyTrue", agg.AnyTrue(p), "bool_or(p)", lambda c: c.p.any(), ("p", "any")),
    Case("AllTrue", agg.AllTrue(p), "bool_and(p)", lambda c: c.p.all(), ("p", "all")),
    Case(
        "First",
        agg.First(x),
        "any_value(x)",
        lambda c: c.x.first(ignore_nulls=True),
        ("x", "first"),
    ),
    Case("Last", agg.Last(x, by="order"), 'arg_max(x, "order")', None, detail="by a column"),
    Case(
        "CountDistinct",
        agg.CountDistinct(n),
        "count(DISTINCT n)",
        lambda c: c.n.drop_nulls().n_unique(),
        ("n", "count_distinct"),
    ),
    # Two estimates differ by the error of the less accurate one, and DuckDB's counts are rough.
    Case(
        "ApproxCountDistinct",
        agg.ApproxCountDistinct(n),
        "approx_count_distinct(n) * 1e0",
        None,
        tolerance=0.9,
    ),
    Case(
        "TDigestQuantile",
        agg.TDigestQuantile(x, 0.9),
        "approx_quantile(x, 0.9)",
        None,
        tolerance=0.3,
    ),
]
