"""Partials: the mergeable pieces of state, such as a count or a total, that aggregates are made of.

A partial keeps named *slots*, each a 64-bit word of a group's record. It says how rows update its
slots, how another group's slots merge into them, and how they turn into Arrow columns and back.

Updating and merging are both *folds*: calls of a native step function on a group's slots, once for
each row. So one code generator serves both, and threads, pickles, windows and checkpoints all work
for any partial.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import words
from turbine.aggregates.texts import Blobs
from turbine.arrow import arrays
from turbine.dtypes import DType
from turbine.ir import ops
from turbine.ir.folds import Fold, Slot
from turbine.ir.ops import FALSE, TRUE, Op
from turbine.ir.values import Value
from turbine.native.text.columns import TextColumn

Types: TypeAlias = Sequence[DType]
Columns: TypeAlias = Mapping[str, pa.Array]
Values: TypeAlias = Mapping[str, Value]
SlotReader: TypeAlias = Callable[[str], NDArray[np.int64]]  # reads a named slot of each group


def _as_column(name: str, slot: Any) -> pa.Array:
    if isinstance(slot, np.ndarray):
        return arrays.from_numbers(slot)
    return slot.copy() if isinstance(slot, Blobs) else slot


class SlotColumns(Columns):
    """A column for each slot, which is made only when it is read. Many results need none."""

    def __init__(
        self, slots: Mapping[str, Any], convert: Callable[[str, Any], pa.Array] = _as_column
    ) -> None:
        self.slots, self._convert = slots, convert
        self._made: dict[str, pa.Array] = {}

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self._made:
            self._made[name] = self._convert(name, self.slots[name])
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self.slots

    def __iter__(self) -> Iterator[str]:
        return iter(self.slots)

    def __len__(self) -> int:
        return len(self.slots)


@dataclass(frozen=True)
class Partial:
    """A piece of each group's state. A subclass defines at least `slots`, `update` and `merge`.

    Where a method takes `types`, they are the types of the arguments, widened to hold those of
    every batch so far. Stored state identifies a partial by its `repr` and holds its exported
    columns by name, so neither may change once it is released.
    """

    # For each argument, the exported column that has its type, and is cast when that widens.
    typed_columns: ClassVar[tuple[str, ...]] = ()
    holds_lists: ClassVar[bool] = False  # whether those columns have lists of that type instead
    takes_nulls: ClassVar[bool] = False  # whether `update` also gets the rows with a null argument
    # Whether it holds each value in the type that it came in, and so cannot equate 0.1 as a decimal
    # with 0.1 as a float.
    keeps_values_apart: ClassVar[bool] = False
    takes_blobs_in_place: ClassVar[bool] = False  # whether `export` gets `Blobs`, and not a copy
    # Ordered categories need to know which arguments rows are ordered by, and which is the result.
    ordering_args: ClassVar[tuple[int, ...]] = ()
    result_arg: ClassVar[int | None] = None

    def accept(self, value: Value) -> Value:
        """Check an argument's type, and convert it to one that the state can have."""
        return words.storable(value)

    def accept_at(self, position: int, value: Value) -> Value:
        """Do what `accept` does, for a partial that treats its arguments differently."""
        return self.accept(value)

    def input_type(self, given: DType, held: DType) -> DType:
        """Return the type in which `update` takes an argument.

        `given` is the argument's type in this batch, and `held` is the state's, which may be wider.
        """
        return held

    def slots(self, types: Types) -> dict[str, Slot]:
        """Return the name and the kind of each word that it keeps for a group."""
        raise NotImplementedError

    def update(self, args: Sequence[Value], rows: Op) -> list[Fold]:
        """Return the folds that add the `rows`, which pass the filter and have no null argument.

        By default, a row is merged as if it were a group whose `typed_columns` hold the arguments.
        """
        named = zip(self.typed_columns, args, strict=False)
        return self.merge(self.load({name: replace(arg, valid=rows) for name, arg in named}))

    def merge(self, other: Values) -> list[Fold]:
        """Return the folds that add the slots of another group, whose rows came later.

        Their inputs may combine those slots with operators. Other arithmetic belongs in the step.
        """
        raise NotImplementedError

    def export(self, slots: Mapping[str, Any], types: Types) -> Columns:
        """Turn slots into Arrow columns. Numbers come as NumPy arrays, and blobs as binary ones."""
        return SlotColumns(slots)

    def load(self, columns: Values) -> Values:
        """Turn exported columns back into slots."""
        return columns

    def widen(self, columns: Columns, types: Types) -> Columns:
        """Adapt exported columns to wider types. The caller casts the `typed_columns`."""
        return columns

    def is_valid(self, columns: Columns) -> bool:
        """Return whether stored columns, whose types are right, can safely be merged."""
        return True

    def peek(self, read: SlotReader) -> NDArray[np.int64]:
        """Return the integer that each group holds, without the cost of an export."""
        raise NotImplementedError


class PartialState(NamedTuple):
    """The exported columns of a partial, with a row for each group, and its arguments' types."""

    columns: Columns
    types: Types
    has_ranks: bool = False  # whether its first argument is held as the ranks of ordered categories

    def integers(self, name: str) -> NDArray[np.int64]:
        return self._numbers(name, np.int64)

    def floats(self, name: str) -> NDArray[np.float64]:
        return self._numbers(name, np.float64)

    def blobs(self, name: str) -> TextColumn:
        """Describe a slot of a partial that `takes_blobs_in_place`, without copying it."""
        assert isinstance(self.columns, SlotColumns)
        column: TextColumn = self.columns.slots[name].describe()
        return column

    def _numbers(self, name: str, dtype: Any) -> NDArray[Any]:
        if type(self.columns) is SlotColumns:
            numbers: NDArray[Any] = self.columns.slots[name].view(dtype)
            return numbers
        return arrays.numbers(self.columns[name], dtype)


class GroupResultError(Exception):
    """A group's result cannot be computed. The arguments are the group's row and the reason."""


def is_nonzero(data: Op) -> Op:
    """Return the op for `data != 0`, which is a constant if `data` is a literal."""
    if data.kind is ops.Kind.LITERAL:
        return TRUE if data.detail else FALSE
    return ops.NOT_EQUAL(data, ops.like(data, 0))
