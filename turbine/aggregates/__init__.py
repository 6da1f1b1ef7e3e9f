"""Aggregates, for `turbine.Aggregator`."""

from typing import TYPE_CHECKING, NoReturn

from turbine.aggregates.definitions import (
    Aggregate,
    AllTrue,
    AnyTrue,
    ApproxCountDistinct,
    Correlation,
    Count,
    CountDistinct,
    Covariance,
    First,
    Last,
    Max,
    Mean,
    Min,
    Multi,
    StdDev,
    Sum,
    TDigestQuantile,
    Variance,
)
from turbine.expr.advice import unknown_name

__all__ = [
    "Aggregate",
    "AllTrue",
    "AnyTrue",
    "ApproxCountDistinct",
    "Correlation",
    "Count",
    "CountDistinct",
    "Covariance",
    "First",
    "Last",
    "Max",
    "Mean",
    "Min",
    "Multi",
    "StdDev",
    "Sum",
    "TDigestQuantile",
    "Variance",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> NoReturn:
        raise (
            AttributeError(name) if name.startswith("_") else unknown_name(__name__, name, __all__)
        )
