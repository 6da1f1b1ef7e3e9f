"""The bitwise and, or and exclusive or of integers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from turbine.aggregates import words
from turbine.aggregates.definitions import UnaryAggregate, aggregate
from turbine.aggregates.partials import Columns, Partial, Types, Values
from turbine.dtypes import I64
from turbine.functions.types import promotion
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.values import Value, constant
from turbine.native import Words, inline

__all__ = ["BitAnd", "BitOr", "BitXor"]


@inline
def set_bits(bits: Words, group: int, value: int) -> None:
    bits[group] |= value


@inline
def set_all_bits(bits: Words, values: Words, count: int) -> None:
    union = bits[0]
    for row in range(count):
        union |= values[row]
    bits[0] = union


@inline
def flip_bits(bits: Words, group: int, value: int) -> None:
    bits[group] ^= value


@inline
def flip_all_bits(bits: Words, values: Words, count: int) -> None:
    parity = bits[0]
    for row in range(count):
        parity ^= values[row]
    bits[0] = parity


_SET, _FLIP = FoldStep(set_bits, set_all_bits), FoldStep(flip_bits, flip_all_bits)


@dataclass(frozen=True)
class Bits(Partial):
    """The bits of all the values, combined. Slots start as zero, so "and" sets the clear bits."""

    operation: Literal["and", "or", "xor"]
    typed_columns = ("value",)

    def accept(self, value: Value) -> Value:
        return promotion.any_integer(value)

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"bits": Slot.WORD, "seen": Slot.WORD}

    def merge(self, other: Values) -> list[Fold]:
        steps = {"bits": _FLIP if self.operation == "xor" else _SET, "seen": _SET}
        return [Fold(steps[name], (name,), (x.data,), x.valid) for name, x in other.items()]

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        bits = ~slots["bits"] if self.operation == "and" else slots["bits"]
        return {"value": words.from_words(bits, slots["seen"] != 0, types[0])}

    def load(self, columns: Values) -> Values:
        x = columns["value"]
        bits = ops.NOT(words.word(x)) if self.operation == "and" else words.word(x)
        return {"bits": Value(I64, bits, x.valid), "seen": replace(constant(1, I64), valid=x.valid)}


@aggregate(sql_names=("bit_and",))
class BitAnd(UnaryAggregate):
    """The bits that are set in every integer, in its type."""

    partial = Bits("and")


@aggregate(sql_names=("bit_or",))
class BitOr(UnaryAggregate):
    """The bits that are set in any integer, in its type."""

    partial = Bits("or")


@aggregate(sql_names=("bit_xor",))
class BitXor(UnaryAggregate):
    """The bits that are set in an odd number of the integers, in their type."""

    partial = Bits("xor")
