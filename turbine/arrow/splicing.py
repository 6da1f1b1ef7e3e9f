"""Making lists out of runs of other lists' items: slicing them, joining them and choosing them."""

import ctypes
from collections.abc import Sequence

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arguments, arrays, lists
from turbine.arrow.lists import Lists
from turbine.native import interop
from turbine.native.nested import layout
from turbine.native.nested.columns import ListColumn
from turbine.native.text.columns import SLACK


class _Splice:
    """The buffers for a routine that makes `rows` lists, of up to `most` items from some columns.

    The routine copies the items if it can, and otherwise writes their positions.
    """

    def __init__(
        self, parts: Sequence[Lists], rows: int, most: int, *, may_copy: bool = True
    ) -> None:
        self._items, self._rows = [part.items for part in parts], rows
        dtype = self._items[0].type
        copies = may_copy and dtypes.is_native(dtype)
        for items in self._items:
            copies = copies and items.type == dtype and not items.null_count
        self.width = dtype.bit_width // 8 if copies else 0
        self.offsets = lists.allocate_positions(rows)
        self.out = pa.allocate_buffer((self.width or 4) * lists.within_limit(most) + SLACK)
        self.columns, first = list[ListColumn](), 0
        for part in parts:
            column = part.describe_items(rows) if self.width else part.describe(rows)
            column.first_item, first = first, first + len(part.items)
            self.columns.append(column)

    def finish(self, validity: pa.Buffer | None) -> pa.Array:
        rows, items = self._rows, self._items[0]
        if self.width:
            count = lists.last_offset(self.offsets, rows)
            items = pa.Array.from_buffers(items.type, count, [None, self.out], 0)
            return Lists(rows, self.offsets, items, validity).to_array()
        items = lists.join(self._items) if len(self._items) > 1 else items
        return (
            Lists(rows, self.offsets, items, validity).rearranged(self.offsets, self.out).to_array()
        )


def _item_count(part: Lists, rows: int) -> int:
    """Return the items that a column has in some rows, which a constant has in each."""
    return len(part.items) * (1 if part.rows == rows else rows)


def slices(
    values: pa.Array | pa.Scalar, start: pa.Array | pa.Scalar, stop: pa.Array | pa.Scalar, step: int
) -> pa.Array:
    """Slice each list as Python does, by bounds of i64."""
    column, rows = Lists.of(values), arguments.row_count(values, start, stop)
    splice = _Splice([column], rows, _item_count(column, rows), may_copy=step == 1)
    starts, stops = (
        arguments.describe_integers(start, rows),
        arguments.describe_integers(stop, rows),
    )
    offsets, out = splice.offsets.address, splice.out.address
    layout.slice_lists(offsets, out, splice.width, splice.columns[0], starts, stops, step)
    return splice.finish(arguments.all_valid(values, start, stop))


def concatenated(parts: Sequence[Lists], rows: int, validity: pa.Buffer | None = None) -> pa.Array:
    """Join each row's lists, whose items have one plain type."""
    splice = _Splice(parts, rows, sum(_item_count(part, rows) for part in parts))
    columns = ListColumn.array(splice.columns)
    offsets, out = splice.offsets.address, splice.out.address
    layout.concat_lists(offsets, out, splice.width, ctypes.addressof(columns), len(parts), rows)
    return splice.finish(validity)


def chosen(index: pa.Array, choices: Sequence[pa.Array | pa.Scalar]) -> pa.Array:
    """Return each row's list from the choice that its 32-bit index names."""
    parts, rows = list(map(Lists.of, choices)), len(index)
    longest_constant = max((len(part.items) for part in parts if part.rows != rows), default=0)
    most = sum(len(part.items) for part in parts if part.rows == rows) + rows * longest_constant
    splice = _Splice(parts, rows, most)
    for column, part in zip(splice.columns, parts, strict=True):
        column.valid_rows = part.validity.address if part.validity else 0
    columns, validity = ListColumn.array(splice.columns), interop.allocate(rows, 1)
    layout.choose_lists(
        splice.offsets.address,
        splice.out.address,
        splice.width,
        ctypes.addressof(columns),
        arrays.address(index),
        rows,
        validity.address,
    )
    return splice.finish(validity)
