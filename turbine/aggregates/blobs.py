"""The base class of partials whose state is a blob, such as a set or a sketch.

A *blob* is a variable-size allocation on the C heap. `turbine.native.blobs` manages them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from turbine.aggregates import texts
from turbine.aggregates.partials import Columns, Partial, Types, Values
from turbine.dtypes import DType
from turbine.ir.folds import Fold, FoldStep, Slot


@dataclass(frozen=True)
class BlobPartial(Partial):
    """A partial with the one slot "blob", whose format does not depend on the argument's type."""

    takes_blobs_in_place = True
    # These are routines. The first is the step that merges in a row of a column of blobs, and the
    # second returns whether such a column, which comes from storage, can safely be read.
    merge_blob: ClassVar[Callable[..., None]]
    are_valid: ClassVar[Callable[..., int]]

    def input_type(self, given: DType, held: DType) -> DType:
        return given

    def slots(self, types: Types) -> dict[str, Slot]:
        return {"blob": Slot.BLOB}

    def merge(self, other: Values) -> list[Fold]:
        blobs, step = other["blob"], FoldStep(type(self).merge_blob)
        return [Fold(step, ("blob",), (texts.as_input(blobs),), blobs.valid)]

    def is_valid(self, columns: Columns) -> bool:
        return bool(type(self).are_valid(texts.describe(columns["blob"])))
