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
from turbine import functions as fn
from turbine.aggregates.definitions import as_aggregate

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
    Case(
        "CountDistinct",
        agg.CountDistinct(s),
        "count(DISTINCT s)",
        lambda c: c.s.drop_nulls().n_unique(),
        ("s", "count_distinct"),
        "text",
    ),
    Case(
        "Sum",
        agg.Sum(n).distinct(),
        "sum(DISTINCT n)",
        lambda c: c.n.unique().sum(),
        detail="distinct",
    ),
    Case(
        "Sum",
        as_aggregate(agg.Sum(x) / agg.Sum(y)),
        "sum(x) / sum(y)",
        lambda c: c.x.sum() / c.y.sum(),
        detail="a ratio",
    ),
    Case("CountIf", agg.CountIf(p), "count_if(p)", lambda c: c.p.sum(), ("p", "sum")),
    Case("Median", agg.Median(x), "median(x)", lambda c: c.x.median()),
    Case(
        "Quantile",
        agg.Quantile(i, 0.9),
        "quantile_cont(i, 0.9)",
        lambda c: c.i.quantile(0.9, "linear"),
    ),
    Case(
        "Quantile",
        agg.Quantile(x, [0.5, 0.9, 0.99], interpolate=False),
        "quantile_disc(x, [0.5, 0.9, 0.99])",
        None,
        detail="three discrete",
    ),
    Case(
        "MedianAbsoluteDeviation",
        agg.MedianAbsoluteDeviation(x),
        "mad(x)",
        lambda c: (c.x - c.x.median()).abs().median(),
    ),
    Case(
        "Mode", agg.Mode(i), "mode(i)", lambda c: c.i.drop_nulls().mode(maintain_order=True).first()
    ),
    # DuckDB breaks ties in another way, so only the lengths of the lists are compared.
    Case(
        "ApproxTopK",
        as_aggregate(fn.list_length(agg.ApproxTopK(i, 3))),
        "len(approx_top_k(i, 3))",
        None,
    ),
    Case("Histogram", agg.Histogram(i), "histogram(i)", None),
    Case(
        "Entropy",
        agg.Entropy(i),
        "entropy(i)",
        lambda c: c.i.drop_nulls().unique_counts().entropy(2),
    ),
    Case("List", agg.List(n, skip_nulls=False), "list(n)", lambda c: c.n, ("n", "list")),
    Case(
        "List",
        agg.List(n, order_by="order", skip_nulls=False),
        'list(n ORDER BY "order")',
        lambda c: c.n.sort_by("order"),
        detail="sorted",
    ),
    Case("StringAgg", agg.StringAgg(s), "string_agg(s)", lambda c: c.s.str.join(",")),
    Case("BitAnd", agg.BitAnd(n), "bit_and(n)", lambda c: c.n.bitwise_and()),
    Case("BitOr", agg.BitOr(n), "bit_or(n)", lambda c: c.n.bitwise_or()),
    Case("BitXor", agg.BitXor(n), "bit_xor(n)", lambda c: c.n.bitwise_xor()),
    Case("Product", agg.Product(x / 37), "product(x / 37)", lambda c: (c.x / 37).product()),
    Case("PreciseSum", agg.PreciseSum(x), "fsum(x)", None),
    Case(
        "Skewness",
        agg.Skewness(x, sample=True),
        "skewness(x)",
        lambda c: c.x.skew(bias=False),
        tolerance=1e-6,
    ),
    Case("Kurtosis", agg.Kurtosis(x), "kurtosis_pop(x)", lambda c: c.x.kurtosis(), tolerance=1e-6),
]
