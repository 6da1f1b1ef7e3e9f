"""Skewness and kurtosis, computed in one numerically stable pass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates.definitions import Aggregate, aggregate, sql_aggregate
from turbine.aggregates.floats import OfFloats
from turbine.aggregates.partials import GroupResultError, PartialState, Types, Values, is_nonzero
from turbine.arrow import arrays
from turbine.expr import Subject
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.ops import Op
from turbine.ir.values import Value
from turbine.native import Floats, inline

__all__ = ["Kurtosis", "Skewness"]

_SLOTS = ("n", "origin", "mean", "squares", "cubes", "fourths")


@inline
def add_moments(
    n: Floats, origin: Floats, mean: Floats, squares: Floats, cubes: Floats, fourths: Floats,
    group: int, count: float, x: float, x_rest: float, m2: float, m3: float, m4: float,
) -> None:  # fmt: skip
    """Merge in `count` values whose mean is `x + x_rest`, by Pébay's formulas.

    `m2`, `m3` and `m4` are the sums of the powers of their deviations.
    """
    before = n[group]
    if before == 0:
        origin[group] = x
    delta = (x - origin[group]) + (x_rest - mean[group])
    # These are how far the new mean is above the old one, and below that of the other values.
    up = delta * (count / (before + count))
    down = delta - up
    own2, own3, moved, added = squares[group], cubes[group], before * up * up, count * down * down
    n[group] = before + count
    mean[group] += up
    squares[group] = own2 + m2 + moved + added
    cubes[group] = own3 + m3 + (3 * m2 + added) * down - (3 * own2 + moved) * up
    fourths[group] += (
        m4 + (4 * m3 + (6 * m2 + added) * down) * down - (4 * own3 - (6 * own2 + moved) * up) * up
    )


@dataclass(frozen=True)
class Moments(OfFloats):
    """The sums of the second to fourth powers of the deviations, with a mean as `Comoment` has."""

    def slots(self, types: Types) -> dict[str, Slot]:
        return dict.fromkeys(_SLOTS, Slot.FLOAT)

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        return [Fold(FoldStep(add_moments), _SLOTS, (1, args[0].data, 0, 0, 0, 0), rows)]

    def merge(self, other: Values) -> list[Fold]:
        inputs = tuple(other[name].data for name in _SLOTS)
        return [Fold(FoldStep(add_moments), _SLOTS, inputs, is_nonzero(other["n"].data))]


class _StandardMoment(Aggregate):
    """A moment that is divided by a power of the standard deviation."""

    partial = Moments()

    def __init__(self, x: Subject, *, sample: bool = False, where: Subject = None) -> None:
        super().__init__(x, where=where, **({"sample": True} if sample else {}))
        self.sample = sample

    def _moment(self, state: PartialState, name: str, power: int) -> NDArray[np.float64]:
        n, sums = state.floats("n"), state.floats(name)
        if len(overflowed := (np.isfinite(state.floats("mean")) > np.isfinite(sums)).nonzero()[0]):
            reason = "a sum of the values' powers overflows f64; scale them down first"
            raise GroupResultError(int(overflowed[0]), reason)
        deviation: NDArray[np.float64] = np.sqrt(state.floats("squares") / n)
        return sums / n / deviation**power


@aggregate()
class Skewness(_StandardMoment):
    """The skewness, which is NaN if all values are equal. `sample=True` needs three values."""

    def finish(self, *states: PartialState) -> pa.Array:
        n, skewness = states[0].floats("n"), self._moment(states[0], "cubes", 3)
        if not self.sample:
            return arrays.from_numbers(skewness, n > 0)
        return arrays.from_numbers(skewness * np.sqrt(n * (n - 1)) / (n - 2), n > 2)


sql_aggregate("skewness")(lambda x: Skewness(x, sample=True))


@aggregate()
class Kurtosis(_StandardMoment):
    """The excess kurtosis, or null if all values are equal. `sample=True` needs four values."""

    def finish(self, *states: PartialState) -> pa.Array:
        n, excess = states[0].floats("n"), self._moment(states[0], "fourths", 4) - 3
        varies = states[0].floats("squares") != 0
        if not self.sample:
            return arrays.from_numbers(excess, varies)
        corrected = ((n + 1) * excess + 6) * (n - 1) / ((n - 2) * (n - 3))
        return arrays.from_numbers(corrected, varies & (n > 3))


sql_aggregate("kurtosis")(lambda x: Kurtosis(x, sample=True))
sql_aggregate("kurtosis_pop")(lambda x: Kurtosis(x))
