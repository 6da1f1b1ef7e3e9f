"""The first and the last value, by arrival or in the order of another expression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.aggregates import serialising, words
from turbine.aggregates.definitions import Aggregate, PartialCall, aggregate, sql_aggregate
from turbine.aggregates.partials import Columns, Partial, PartialState, Types, Values, is_nonzero
from turbine.arrow import arrays
from turbine.dtypes import I64
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.node import Node
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep, Slot
from turbine.ir.values import Value, constant
from turbine.native import Words, inline
from turbine.native.blobs import ALWAYS, offer_text
from turbine.native.text.comparing import IF_LESS, IF_MORE, IF_SAME

__all__ = ["First", "Last"]

_ONE = constant(1, I64)


@inline
def offer_rank(ranks: Words, seen: Words, group: int, rank: int, wins_ties: int) -> bool:
    """Replace a group's rank by a higher one, and return whether it did."""
    held, offered = np.uint64(ranks[group]), np.uint64(rank)
    if seen[group] and (offered < held if wins_ties else offered <= held):
        return False
    ranks[group], seen[group] = rank, 1
    return True


@inline
def store_value(values: Words, seen: Words, group: int, value: int) -> None:
    values[group], seen[group] = value, 1


@dataclass(frozen=True)
class Pick(Partial):
    """The value of the first or the last row, ordered by `by`, by `then_by` and then by arrival.

    `by` and `then_by` are the optional second and third arguments. A sort key that fits a word is
    stored as its rank, which `words.rank` defines, and any other as its bytes.
    """

    is_first: bool
    typed_columns = ("value", "by", "then_by")
    ordering_args, result_arg = (1,), 0
    is_descending: ClassVar = False  # whether `by` is in descending order

    def accept_at(self, position: int, value: Value) -> Value:
        return serialising.as_key(value) if position else serialising.of_any_type(value)

    def _prefers_least(self, name: str) -> bool:
        """Return whether the row with the least value of the sort key `name` wins."""
        return self.is_first != (self.is_descending and name == "by")

    def slots(self, types: Types) -> dict[str, Slot]:
        slots: dict[str, Slot] = {}
        with_by = types if len(types) > 1 else [*types, I64]  # without `by`, all rows tie on 1
        for name, dtype in zip(self.typed_columns, with_by, strict=False):
            is_blob = not words.fits_word(dtype)
            slots |= {name: Slot.BLOB} if is_blob else {name: Slot.WORD, f"has_{name}": Slot.WORD}
        return slots

    def merge(self, other: Values) -> list[Fold]:
        def store(name: str) -> Fold:
            if not words.fits_word(other[name].type):
                return Fold(
                    FoldStep(offer_text), (name,), (serialising.as_input(other[name]), ALWAYS)
                )
            return Fold(FoldStep(store_value), (name, f"has_{name}"), (other[name].data,))

        def offer(name: str, then: Fold, *, wins_ties: bool) -> Fold:
            """Return the fold that compares a sort key, and runs `then` if the new row wins."""
            by = other[name]
            if not words.fits_word(by.type):
                when = IF_LESS if self._prefers_least(name) else IF_MORE
                inputs = serialising.as_input(by), (when | IF_SAME) if wins_ties else when
                return Fold(FoldStep(offer_text), (name,), inputs, by.valid, then)
            rows = by.valid & is_nonzero(other.get(f"has_{name}", _ONE).data)
            slots = name, f"has_{name}"
            return Fold(FoldStep(offer_rank), slots, (by.data, int(wins_ties)), rows, then)

        if "then_by" not in other:
            return [offer("by", store("value"), wins_ties=not self.is_first)]
        # A row that wins on `by` alone stores its own `then_by`, and so wins the tie that follows.
        return [
            offer("by", store("then_by"), wins_ties=False),
            offer("by", offer("then_by", store("value"), wins_ties=True), wins_ties=True),
        ]

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        columns = {}
        for name, dtype in zip(self.typed_columns, types, strict=False):
            if not words.fits_word(dtype):
                columns[name] = serialising.from_bytes(slots[name], dtype)
            elif name == "value":
                columns[name] = words.from_words(slots[name], slots["has_value"] != 0, dtype)
            else:
                seen, reverse = slots[f"has_{name}"] != 0, self._prefers_least(name)
                columns[name] = words.from_ranks(slots[name], seen, dtype, reverse=reverse)
        return columns

    def load(self, columns: Values) -> Values:
        slots = {"by": replace(_ONE, valid=columns["value"].valid), "has_by": _ONE}
        for name, x in columns.items():
            if not words.fits_word(x.type):
                slots[name] = x
            elif name == "value":
                slots[name] = Value(I64, words.word(x), x.valid)
            else:
                if dtypes.is_float(x.type):  # adding zero turns -0.0 into 0.0, so that they tie
                    x = replace(x, data=ops.ADD(x.data, ops.like(x.data, 0)))
                slots[name] = Value(I64, words.rank(x, reverse=self._prefers_least(name)), x.valid)
        return slots


@dataclass(frozen=True)
class DescendingPick(Pick):
    """A pick whose `by` is in descending order."""

    is_descending: ClassVar = True


class _FirstOrLast(Aggregate):
    """The base class of `First` and `Last`."""

    is_first: ClassVar[bool]

    def __init__(
        self,
        x: Subject,
        by: Subject = None,
        *,
        descending: bool = False,
        skip_nulls: bool = True,
        where: Subject = None,
    ) -> None:
        if isinstance(by, Expr) and by.descending:
            raise ExpressionError("`by` is ascending; instead of desc(), pass descending=True")
        if descending and by is None:
            raise ExpressionError("descending=True reverses the order of `by`, so give one")
        options = {"descending": True} if descending else {}
        options |= {} if skip_nulls else {"skip_nulls": False}
        super().__init__(x, *([] if by is None else [by]), where=where, **options)

    def partial_calls(self) -> Sequence[PartialCall]:
        pick = DescendingPick if self._options.get("descending") else Pick
        (call,) = self.calls_of(pick(self.is_first))
        if "skip_nulls" not in self._options:
            return [call]
        # If the row that wins has a value, it also wins among the rows that have one.
        x, *keys = self.args
        return [call, call._replace(args=(fn.is_null(Expr(x)).node, *keys))]

    def finish(self, *states: PartialState) -> pa.Array:
        values, *flags = (state.columns["value"] for state in states)
        if not flags or flags[0].type == dtypes.NULL or not flags[0].true_count:
            return values
        return values.take(arrays.from_numbers(np.arange(len(values)), ~arrays.flags(flags[0])))

    def arriving_by(self, order: Node) -> Self:
        return self._with_argument(order)


@aggregate()
class First(_FirstOrLast):
    """The value with the least `by`. Without `by`, and on ties, the earliest to arrive."""

    is_first = True


sql_aggregate("arg_min", "argmin", "min_by")(lambda x, by: First(x, by))
sql_aggregate("arg_max", "argmax", "max_by")(lambda x, by: First(x, by, descending=True))
sql_aggregate("arg_min_null")(lambda x, by: First(x, by, skip_nulls=False))
sql_aggregate("arg_max_null")(lambda x, by: First(x, by, descending=True, skip_nulls=False))


@aggregate()
class Last(_FirstOrLast):
    """The value with the greatest `by`. Without `by`, and on ties, the latest to arrive."""

    is_first = False
