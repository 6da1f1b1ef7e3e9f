"""The least and the greatest value, and `AnyTrue` and `AllTrue`, which are those of a condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from turbine import dtypes
from turbine.aggregates import serialising, texts, words
from turbine.aggregates.definitions import (
    Aggregate,
    PartialCall,
    UnaryAggregate,
    aggregate,
    sql_aggregate,
)
from turbine.aggregates.partials import Columns, Partial, SlotReader, Types, Values
from turbine.dtypes import BOOL, I64
from turbine.expr import Subject
from turbine.functions.decimals.types import is_wide
from turbine.functions.types import promotion, uuids
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.text import is_text
from turbine.ir.values import Value, constant
from turbine.native import Words, inline
from turbine.native.blobs import offer_text
from turbine.native.numbers import wide
from turbine.native.text.comparing import IF_LESS, IF_MORE

__all__ = ["AllTrue", "AnyTrue", "Max", "Min"]


@inline
def raise_to(ranks: Words, group: int, rank: int) -> None:
    """Keep the greater of a group's rank and a new one. `words.rank` defines ranks."""
    ranks[group] = max(np.uint64(ranks[group]), np.uint64(rank))  # type: ignore[assignment]


@inline
def raise_to_all(ranks: Words, values: Words, count: int) -> None:
    """Apply `raise_to` to a chunk of ranks, for an aggregator that has no keys."""
    best = np.uint64(ranks[0])
    for row in range(count):
        best = max(best, np.uint64(values[row]))
    ranks[0] = best  # type: ignore[assignment]


@inline
def raise_to_wide(ranks: Words, lows: Words, group: int, rank: int, low: int) -> None:
    """Do what `raise_to` does, for a rank that has a second and less significant word."""
    if wide.is_less((lows[group], ranks[group]), (low, rank)):
        ranks[group], lows[group] = rank, low


_RAISE_TO = FoldStep(raise_to, whole_chunk=raise_to_all)


@dataclass(frozen=True)
class Extreme(Partial):
    """The least or the greatest value. Text is held as it is, and any other value as its rank."""

    is_least: bool
    typed_columns = ("value",)
    ordering_args: ClassVar[tuple[int, ...]] = (0,)
    result_arg: ClassVar[int | None] = 0
    skips_nan: ClassVar = True

    def accept(self, value: Value) -> Value:
        return serialising.as_key(value)

    def slots(self, types: Types) -> dict[str, Slot]:
        if is_text(types[0]) or types[0] == dtypes.UUID:
            return {"text": Slot.BLOB}
        names = ("rank", "low", "seen") if is_wide(types[0]) else ("rank", "seen")
        return dict.fromkeys(names, Slot.WORD)

    def merge(self, other: Values) -> list[Fold]:
        if "text" in other:
            inputs = texts.as_input(other["text"]), IF_LESS if self.is_least else IF_MORE
            return [Fold(FoldStep(offer_text), ("text",), inputs, other["text"].valid)]
        if "low" in other:
            rank, low, seen = other["rank"], other["low"], other["seen"]
            return [
                Fold(FoldStep(raise_to_wide), ("rank", "low"), (rank.data, low.data), rank.valid),
                Fold(_RAISE_TO, ("seen",), (seen.data,), seen.valid),
            ]
        return [Fold(_RAISE_TO, (name,), (v.data,), v.valid) for name, v in other.items()]

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        if "text" in slots:
            return {"value": serialising.from_bytes(slots["text"], types[0])}
        seen = slots["seen"] != 0
        if "low" in slots:
            ranks = slots["rank"], slots["low"]
            return {"value": words.from_wide_ranks(*ranks, seen, types[0], reverse=self.is_least)}
        return {"value": words.from_ranks(slots["rank"], seen, types[0], reverse=self.is_least)}

    def load(self, columns: Values) -> Values:
        x = columns["value"]
        if is_text(x.type):
            return {"text": x}
        if x.type == dtypes.UUID:
            return {"text": uuids.to_bytes(x)}
        seen = replace(constant(1, I64), valid=x.valid)
        if is_wide(x.type):
            high, low = words.wide_rank(x, reverse=self.is_least)
            return {"rank": Value(I64, high, x.valid), "low": Value(I64, low), "seen": seen}
        # A skipped NaN leaves the rank at zero, which reads back as NaN if nothing raises it.
        skips_nan = self.skips_nan and dtypes.is_float(x.type)
        ranked = x.valid & ops.EQUAL(x.data, x.data) if skips_nan else x.valid
        rank = Value(I64, words.rank(x, reverse=self.is_least), ranked)
        return {"rank": rank, "seen": seen}

    def peek(self, read: SlotReader) -> NDArray[np.int64]:
        return words.unrank(read("rank"), I64, reverse=self.is_least)


@dataclass(frozen=True)
class ExtremeWithNan(Extreme):
    """An extreme for which NaN is greater than any number."""

    skips_nan: ClassVar = False


@dataclass(frozen=True)
class Truth(Extreme):
    """The extreme of a condition, where false is less than true."""

    ordering_args, result_arg = (), None

    def accept(self, value: Value) -> Value:
        return promotion.boolean(value)

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        return super().export(slots, [BOOL])


@aggregate(sql_names=("min",))
class Min(UnaryAggregate):
    """The least number, time or text. NaN is skipped unless there is nothing else."""

    partial = Extreme(is_least=True)


@aggregate()
class Max(Aggregate):
    """The greatest number, time or text. NaN is skipped unless there is nothing else.

    With `skip_nan=False`, NaN is greater than any number, as in SQL.
    """

    def __init__(self, x: Subject, *, skip_nan: bool = True, where: Subject = None) -> None:
        super().__init__(x, where=where, **({} if skip_nan else {"skip_nan": False}))

    def partial_calls(self) -> Sequence[PartialCall]:
        extreme = Extreme if self._options.get("skip_nan", True) else ExtremeWithNan
        return self.calls_of(extreme(is_least=False))


sql_aggregate("max")(lambda x: Max(x, skip_nan=False))


@aggregate(sql_names=("bool_or",))
class AnyTrue(UnaryAggregate):
    """Whether a condition holds for some row."""

    partial = Truth(is_least=False)


@aggregate(sql_names=("bool_and",))
class AllTrue(UnaryAggregate):
    """Whether a condition holds for every row."""

    partial = Truth(is_least=True)
