"""Collecting a group's values into a list, or into one text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from turbine import functions as fn
from turbine.aggregates import ordering, records, serialising, texts, words
from turbine.aggregates.definitions import Aggregate, PartialCall, aggregate, sql_aggregate
from turbine.aggregates.partials import Columns, Partial, PartialState, SlotColumns, Types, Values
from turbine.aggregates.records import Runs
from turbine.arrow import arrays
from turbine.dtypes import BINARY, I64, STR
from turbine.errors import ExpressionError
from turbine.expr import Expr, Subject
from turbine.expr.node import Node
from turbine.expr.printer import to_python
from turbine.ir import ops
from turbine.ir.folds import Fold, FoldStep, Slot, TextInput
from turbine.ir.ops import TRUE, Op, array_function
from turbine.ir.values import Value, vector
from turbine.lazy import pc
from turbine.native.sketches import records as native

__all__ = ["List", "StringAgg"]

OrderBy = Subject | Sequence[Subject]

_MAX_SORT_KEYS = 64


def record_inputs(value: Value, word: Callable[[Value], Op]) -> tuple[Op | TextInput | int, ...]:
    """Return the inputs from which a step writes a record: a tag and a word, or text and a flag."""
    if not words.fits_word(value.type):
        return serialising.as_input(value), 1 if value.valid is TRUE else value.valid
    tag, null_tag, zero = (ops.literal(n, I64) for n in (native.NUMBER_TAG, native.NULL_TAG, 0))
    return ops.select(value.valid, tag, null_tag), ops.select(value.valid, word(value), zero)


def _append_blobs(other: Values) -> list[Fold]:
    step = FoldStep(native.append_bytes)
    return [Fold(step, (name,), (texts.as_input(x),), x.valid) for name, x in other.items()]


@array_function(cost=5)
def _as_blobs(lists: pa.Array, has_nulls: bool) -> pa.Array:
    """Return the blobs that a column of `Collection` was exported from."""
    runs, items = Runs.of(lists)
    if not words.fits_word(items.type):
        return records.write(runs, serialising.to_bytes(items))
    return records.write(runs, items) if has_nulls else runs.blobs(words.to_words(items), 1)


@dataclass(frozen=True)
class Collection(Partial):
    """The arguments of every row, in the order of arrival. Those after the first are sort keys.

    Each has a blob, of plain words if it fits them and is never null, and otherwise of records.
    """

    keeps_nulls: bool = False  # whether it has the rows in which the first argument is null
    typed_columns = ("values", *(f"by{number}" for number in range(_MAX_SORT_KEYS + 1)))
    holds_lists = takes_nulls = takes_blobs_in_place = True
    ordering_args: ClassVar[tuple[int, ...]] = tuple(range(1, len(typed_columns)))
    result_arg = 0

    def accept_at(self, position: int, value: Value) -> Value:
        is_key = position in self.ordering_args
        return serialising.as_key(value) if is_key else serialising.of_any_type(value)

    def _has_nulls(self, name: str) -> bool:
        return self.keeps_nulls or name != "values"

    def slots(self, types: Types) -> dict[str, Slot]:
        return dict.fromkeys(self.typed_columns[: len(types)], Slot.BLOB)

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        rows, folds = rows if self.keeps_nulls else rows & args[0].valid, []
        for position, (name, x) in enumerate(zip(self.typed_columns, args, strict=False)):
            word = words.canonical_word if position in self.ordering_args else words.word
            step: Callable[..., None]
            if not words.fits_word(x.type):
                step, inputs = native.append_text_record, record_inputs(x, word)
            elif self._has_nulls(name):
                step, inputs = native.append_number_record, record_inputs(x, word)
            else:
                step, inputs = native.append_word, (word(x),)
            folds.append(Fold(FoldStep(step), (name,), inputs, rows))
        return folds

    def merge(self, other: Values) -> list[Fold]:
        return _append_blobs(other)

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        def as_lists(name: str, blobs: texts.Blobs) -> pa.Array:
            dtype = types[self.typed_columns.index(name)]
            if words.fits_word(dtype) and self._has_nulls(name):
                runs, items, _ = records.read_numbers(blobs, dtype)
            elif words.fits_word(dtype):
                runs, data = records.words_of(blobs.copy())
                items = words.from_words(data, None, dtype)
            else:
                runs, items, _ = records.read_bytes(*records.words_of(blobs.copy()))
                items = serialising.from_bytes(items, dtype)
            return runs.lists(items)

        return SlotColumns(slots, as_lists)

    def load(self, columns: Values) -> Values:
        return {
            name: vector(_as_blobs, BINARY, lists, options=(self._has_nulls(name),))
            for name, lists in columns.items()
        }

    def is_valid(self, columns: Columns) -> bool:
        return have_equal_lengths(columns)


def have_equal_lengths(columns: Columns) -> bool:
    """Return whether some columns of lists have the same number of items in each row."""
    first, *others = (Runs.of(lists)[0].offsets for lists in columns.values())
    return all(np.array_equal(first, other) for other in others)


class _Collecting(Aggregate):
    """An aggregate of values in some order. Its arguments are `x` and then the sort keys."""

    def __init__(self, x: Subject, order_by: OrderBy, where: Subject, **options: object) -> None:
        keys: Any = () if order_by is None else order_by
        keys = keys if isinstance(keys, list | tuple) else [keys]
        if len(keys) > _MAX_SORT_KEYS:
            raise ExpressionError(
                f"there are {len(keys)} sort keys, and the limit is {_MAX_SORT_KEYS}"
            )
        super().__init__(x, *keys, where=where, **options)
        self._descending = [isinstance(key, Expr) and key.descending for key in keys]

    def arriving_by(self, order: Node) -> Self:
        numbered = self._with_argument(order)
        numbered._descending = [*self._descending, False]
        return numbered

    def _sorted_lists(self, state: PartialState) -> pa.Array:
        lists, *keys = state.columns.values()
        if not keys:
            return lists
        runs, items = Runs.of(lists)
        sort_keys = (
            each
            for key, descending in zip(keys, self._descending, strict=True)
            for each in ordering.column_keys(key.values, descending=descending)
        )
        return runs.lists(items.take(arrays.from_numbers(ordering.sort_order(runs, sort_keys))))

    def _describe_args(self, show: Callable[[Node], str]) -> list[str]:
        x, *keys = map(show, self.args)
        for number, node in enumerate(self.args[1:]):
            if self._descending[number]:
                needs_brackets = to_python(node) != to_python(node, atom=True)
                keys[number] = ("({}).desc()" if needs_brackets else "{}.desc()").format(
                    keys[number]
                )
        return [x, f"order_by=[{', '.join(keys)}]"] if keys else [x]


@aggregate()
class List(_Collecting):
    """A list of the values, sorted by `order_by` and then by arrival. Null sort keys come last."""

    def __init__(
        self,
        x: Subject,
        *,
        order_by: OrderBy = None,
        skip_nulls: bool = True,
        where: Subject = None,
    ) -> None:
        super().__init__(x, order_by, where, **({} if skip_nulls else {"skip_nulls": False}))

    def partial_calls(self) -> Sequence[PartialCall]:
        return self.calls_of(Collection(keeps_nulls="skip_nulls" in self._options))

    def finish(self, *states: PartialState) -> pa.Array:
        return self._sorted_lists(states[0])


sql_aggregate("list", "array_agg")(
    lambda x, *, order_by=None: List(x, order_by=order_by, skip_nulls=False)
)


@dataclass(frozen=True)
class Concatenation(Partial):
    """All the texts, one after another."""

    typed_columns = ("value",)

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"value": Slot.BLOB}

    def merge(self, other: Values) -> list[Fold]:
        return _append_blobs(other)

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        return {"value": texts.from_bytes(slots["value"], STR)}


@aggregate()
class StringAgg(_Collecting):
    """The values as text, in the order of a `List`, with a separator between them."""

    def __init__(
        self, x: Subject, separator: str = ",", *, order_by: OrderBy = None, where: Subject = None
    ) -> None:
        if not isinstance(separator, str):
            raise ExpressionError(
                f'the separator is constant text, such as ", ", not {separator!r}'
            )
        super().__init__(
            x, order_by, where, **({} if separator == "," else {"separator": separator})
        )
        self.separator = separator

    def partial_calls(self) -> Sequence[PartialCall]:
        x, *keys = self.args
        if keys:
            return [PartialCall(Collection(), (fn.cast(Expr(x), STR).node, *keys), self.where)]
        # Each value follows a separator, so that two groups merge with nothing between them.
        separated = fn.concat(fn.lit(self.separator), Expr(x))
        return [PartialCall(Concatenation(), (separated.node,), self.where)]

    def finish(self, *states: PartialState) -> pa.Array:
        if len(self.args) == 1:
            size = len(self.separator.encode())
            return pc.binary_replace_slice(states[0].columns["value"], 0, size, "")
        runs, items = Runs.of(self._sorted_lists(states[0]))
        separator = arrays.wide(arrays.scalar(self.separator, STR))
        return arrays.narrow(pc.binary_join(runs.lists(items.cast(separator.type)), separator))
