"""The catalog of aggregates, one module per family. Each module lists them in `__all__`."""

# ruff: noqa: F403

from typing import TYPE_CHECKING, NoReturn

from turbine.aggregates.bits import *
from turbine.aggregates.counts import *
from turbine.aggregates.definitions import AGGREGATES
from turbine.aggregates.definitions import Aggregate as Aggregate
from turbine.aggregates.definitions import Multi as Multi
from turbine.aggregates.distinct import *
from turbine.aggregates.exact_quantiles import *
from turbine.aggregates.extremes import *
from turbine.aggregates.first_last import *
from turbine.aggregates.floats import *
from turbine.aggregates.frequencies import *
from turbine.aggregates.higher_moments import *
from turbine.aggregates.lists import *
from turbine.aggregates.moments import *
from turbine.aggregates.quantiles import *
from turbine.aggregates.sums import *
from turbine.expr.advice import unknown_name

if not TYPE_CHECKING:
    __all__ = sorted(["Aggregate", "Multi", *AGGREGATES])

    def __getattr__(name: str) -> NoReturn:
        raise (
            AttributeError(name) if name.startswith("_") else unknown_name(__name__, name, __all__)
        )
