"""Products, and sums that make up for their own rounding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from turbine.aggregates.counts import add, add_if_nonzero, count_values, counting_calls
from turbine.aggregates.definitions import PartialCall, UnaryAggregate, aggregate
from turbine.aggregates.partials import Partial, PartialState, Types, Values, is_nonzero
from turbine.aggregates.sums import add_float, checked_totals
from turbine.arrow import arrays
from turbine.dtypes import F64
from turbine.functions.types import promotion
from turbine.functions.types.conversion import convert
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.ops import Op
from turbine.ir.values import Value
from turbine.native import Floats, Words, inline
from turbine.native.bits import unlikely

__all__ = ["PreciseSum", "Product"]

_SCALE_BITS = 500  # two factors within this power of two of 1 have a product that f64 holds
_LARGE, _SMALL = 2.0**_SCALE_BITS, 2.0**-_SCALE_BITS


@dataclass(frozen=True)
class OfFloats(Partial):
    """A partial that takes any number as an f64."""

    def accept(self, value: Value) -> Value:
        return convert(promotion.number(value), F64)


@inline
def _scaled(value: float, exponents: Words, group: int) -> float:
    """Bring a value between `_SMALL` and `_LARGE`, and make up for it in a group's exponent."""
    while _LARGE <= abs(value) < math.inf:
        value *= _SMALL
        exponents[group] += _SCALE_BITS
    while 0 < abs(value) <= _SMALL:
        value *= _LARGE
        exponents[group] -= _SCALE_BITS
    return value


@inline
def multiply_by(products: Floats, exponents: Words, seen: Words, group: int, value: float) -> None:
    held = products[group] if seen[group] else 1.0
    product = held * value
    if unlikely(not _SMALL < abs(product) < _LARGE):
        product = _scaled(held * _scaled(value, exponents, group), exponents, group)
    products[group], seen[group] = product, 1


@dataclass(frozen=True)
class ScaledProduct(OfFloats):
    """A product as a float and a power of two, so that the order of rows cannot overflow it."""

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"product": Slot.FLOAT, "exponent": Slot.RARE_WORD, "seen": Slot.WORD}

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        return [Fold(FoldStep(multiply_by), tuple(self.slots(())), (args[0].data,), rows)]

    def merge(self, other: Values) -> list[Fold]:
        folds = self.update([other["product"]], is_nonzero(other["seen"].data))
        return [*folds, add_if_nonzero("exponent", other["exponent"].data)]


@aggregate(sql_names=("product",))
class Product(UnaryAggregate):
    """The product, as f64."""

    partial = ScaledProduct()

    def finish(self, *states: PartialState) -> pa.Array:
        (state,) = states
        products = np.ldexp(state.floats("product"), state.integers("exponent"))
        return arrays.from_numbers(products, state.integers("seen") != 0)


@inline
def add_precisely(totals: Floats, errors: Floats, group: int, value: float) -> None:
    """Add to a total, and add to its error what was lost in rounding, by Knuth's two-sum."""
    before = totals[group]
    add_float(totals, group, value)
    added = totals[group] - before
    errors[group] += (before - (totals[group] - added)) + (value - added)


@dataclass(frozen=True)
class CompensatedTotal(OfFloats):
    """A sum of floats, and the sum of its rounding errors."""

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"sum": Slot.FLOAT, "error": Slot.FLOAT}

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        return [Fold(FoldStep(add_precisely), ("sum", "error"), (args[0].data,), rows)]

    def merge(self, other: Values) -> list[Fold]:
        errors = Fold(FoldStep(add), ("error",), (other["error"].data,))
        return [*self.update([other["sum"]], other["sum"].valid), errors]


@aggregate(sql_names=("fsum", "kahan_sum", "sumkahan"))
class PreciseSum(UnaryAggregate):
    """The total as f64, added with about twice the precision of `Sum`."""

    def partial_calls(self) -> Sequence[PartialCall]:
        return [*counting_calls(self), *self.calls_of(CompensatedTotal())]

    def finish(self, *states: PartialState) -> pa.Array:
        rows, skipped, total = states
        sums = checked_totals(total, "sum")
        corrected = np.where(np.isfinite(sums), sums + total.floats("error"), sums)
        return arrays.from_numbers(corrected, count_values(rows, skipped) > 0)
