"""Folds: descriptions of how the rows of a batch change the state of their groups."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

from turbine.ir.ops import TRUE, Op


class Slot(enum.Enum):
    """The kind of a word of state. Each takes eight bytes in every group, and starts as zero."""

    WORD = enum.auto()
    RARE_WORD = enum.auto()  # a word that most data leaves at zero, and that then takes no memory
    FLOAT = enum.auto()
    BLOB = enum.auto()  # the address of bytes on the heap, as `native.blobs` manages them


class TextInput(NamedTuple):
    """An array of text or bytes. A step receives it as two arguments, the column and the row."""

    array: Op


class FoldStep(NamedTuple):
    """The native function that folds one row into one group, and its optional fast paths.

    It is an `@inline` or a `@routine`, and is called as `function(*slots, group, *inputs)`.
    Each slot is a pointer that `group` indexes. If one is a blob, the `BlobHeap` comes first.
    """

    function: Callable[..., Any]
    # The two fast paths need a step that has one input, and that an input of zero leaves without
    # effect. With no keys, a kernel calls `whole_chunk(*slots, values, count)` once for each chunk,
    # instead of calling `function` for each row.
    whole_chunk: Callable[..., None] | None = None
    # With keys, a kernel calls `check(*slots, groups, kept, values)` after each chunk.
    check: Callable[..., None] | None = None


class Fold(NamedTuple):
    """A step that is applied to some named slots, for the rows where a mask is true."""

    step: FoldStep
    slots: tuple[str, ...]
    inputs: tuple[Op | TextInput | int, ...]
    rows: Op = TRUE
    then: "Fold | None" = None  # a further fold, for the rows where the step returns true

    def with_slots(self, rename: Callable[[str], str]) -> "Fold":
        """Return the same fold with other names for its slots."""
        then = self.then and self.then.with_slots(rename)
        return self._replace(slots=tuple(map(rename, self.slots)), then=then)
