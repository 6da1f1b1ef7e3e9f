"""Reading any kind of Arrow list in one layout, and making lists, maps and structs.

A nested array is *plain* if, at every depth, its lists have 32-bit offsets, its fields may be null
and its values have no special encoding. Every nested result of a function is plain.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.arrow.arguments import as_array, intersection, mask
from turbine.dtypes import BINARY, I32, STR, DType
from turbine.errors import TurbineError
from turbine.lazy import pc
from turbine.native import interop
from turbine.native.nested import layout
from turbine.native.nested.columns import LANES, ListColumn

MOST_ITEMS = 2**31 - 1  # in all the lists of one array

_LIST, _LARGE, _FIXED = pa.list_(STR).id, pa.large_list(STR).id, pa.list_(STR, 1).id
_LIST_IDS = {_LIST, _LARGE, _FIXED, pa.list_view(STR).id, pa.large_list_view(STR).id}
_OFFSET_TYPES = {_LIST: np.int32, pa.map_(STR, STR).id: np.int32, _LARGE: np.int64}
_PLAIN_IDS = {dtype.id for dtype in (*dtypes.MACHINE_TYPES, STR, BINARY)}

_list_of = functools.lru_cache(256)(pa.list_)


def is_list(dtype: DType) -> bool:
    """Return whether a type is any of Arrow's five kinds of list."""
    return dtype.id in _LIST_IDS


def is_container(dtype: DType) -> bool:
    """Return whether a type is a list, a map or a struct."""
    return bool(is_list(dtype) or pat.is_map(dtype) or pat.is_struct(dtype))


def plain_type(dtype: DType, keeps_json: bool = False) -> DType:
    """Return the type that `plain` gives, but with any `json` in it if it `keeps_json`."""
    if keeps_json and dtypes.is_json(dtype):
        return dtypes.JSON
    dtype = dtypes.logical(dtype)
    if pat.is_decimal(dtype) and dtype.byte_width < 16:
        return pa.decimal128(dtype.precision, dtype.scale)
    if is_list(dtype):
        return pa.list_(plain_type(dtype.value_type, keeps_json))
    if pat.is_map(dtype):
        return pa.map_(plain_type(dtype.key_type), plain_type(dtype.item_type, keeps_json))
    if pat.is_struct(dtype):
        return pa.struct([(field.name, plain_type(field.type, keeps_json)) for field in dtype])
    return dtype


def with_json(dtype: DType, sources: Sequence[DType]) -> DType:
    """Return a plain type whose text is `json` wherever it is in all the types that it is from."""
    sources = [plain_type(each, keeps_json=True) for each in sources if each != dtypes.NULL]
    if not any(map(arrays.has_json, sources)):
        return dtype
    if any(plain_type(each).id != dtype.id for each in sources):
        return dtype
    if pat.is_list(dtype):
        return pa.list_(with_json(dtype.value_type, [each.value_type for each in sources]))
    if pat.is_map(dtype):
        return pa.map_(dtype.key_type, with_json(dtype.item_type, [s.item_type for s in sources]))
    if pat.is_struct(dtype) and all(each.names == dtype.names for each in sources):
        fields = (with_json(f.type, [s[n].type for s in sources]) for n, f in enumerate(dtype))
        return pa.struct(zip(dtype.names, fields, strict=True))
    return dtypes.JSON if all(map(dtypes.is_json, sources)) else dtype


def plain(values: pa.Array) -> pa.Array:
    """Decode an array at every depth."""
    if values.type.id in _PLAIN_IDS:
        return values
    values = arrays.narrow(encodings.plain(values))
    dtype = values.type
    if dtype == plain_type(dtype):
        return values
    if pat.is_decimal(dtype):
        return values.cast(plain_type(dtype))
    if pat.is_struct(dtype):
        fields = [values.field(number) for number in range(dtype.num_fields)]
        return structs(fields, dtype.names, arrays.validity(values))
    if not is_container(dtype):
        raise TurbineError("nested values hold over 2 GiB of text; pass fewer rows at a time")
    lists = Lists.of(values)
    return lists.to_maps() if pat.is_map(dtype) else lists.to_array()


def structs(
    fields: Sequence[pa.Array], names: Sequence[str], validity: pa.Buffer | None = None
) -> pa.Array:
    """Return a plain array of structs that has at least one field."""
    fields = list(map(plain, fields))
    dtype = pa.struct([(name, field.type) for name, field in zip(names, fields, strict=True)])
    return pa.Array.from_buffers(dtype, len(fields[0]), [validity], children=fields)


def join(parts: Sequence[pa.Array]) -> pa.Array:
    """Concatenate arrays that have one plain type, whatever their encodings."""
    within_limit(sum(map(len, parts)))
    return arrays.join(list(map(plain, parts)))


def allocate_positions(count: int) -> pa.Buffer:
    """Allocate a routine's buffer of 32-bit positions or offsets, with room to write too many."""
    return pa.allocate_buffer(4 * (within_limit(count) + LANES + 1))


def within_limit(count: int) -> int:
    if count > MOST_ITEMS:
        raise TurbineError(
            f"the lists of one batch have {count:,} items, and the limit is {MOST_ITEMS:,}; "
            "pass fewer rows at a time"
        )
    return count


def offsets_for(sizes: NDArray[Any]) -> pa.Buffer:
    within_limit(int(sizes.sum(dtype=np.int64)))
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return pa.py_buffer(offsets)


def last_offset(offsets: pa.Buffer, rows: int) -> int:
    """Return the number of items, given offsets from `allocate_positions`."""
    return memoryview(offsets).cast("i")[rows]


def _spans_all(offsets: pa.Buffer, rows: int, items: int) -> bool:
    """Return whether 32-bit offsets run from the first of some items to the last."""
    ends = memoryview(offsets)[: 4 * rows + 4].cast("i")
    return ends[0] == 0 and ends[rows] == items


def take(values: pa.Array, positions: pa.Array) -> pa.Array:
    """Return the values at some 32-bit positions. Only a position among flat values may be null."""
    if interop.can_gather(dtype := values.type):
        return interop.gather(values, positions)
    if dtype.id not in _OFFSET_TYPES or positions.null_count:
        return encodings.take(values, positions)
    taken = Lists.of(values).take_rows(arrays.numbers(positions, np.int32))
    return taken.to_maps() if pat.is_map(dtype) else taken.to_array()


class Lists(NamedTuple):
    """A column of lists, whose `items` are exactly those of its rows. A null list has none.

    A map is a list of entries. A column with one row may stand for a constant.
    """

    rows: int
    offsets: pa.Buffer  # of 32 bits, from 0
    items: pa.Array  # in any encoding
    validity: pa.Buffer | None = None

    @classmethod
    def of(cls, values: pa.Array | pa.Scalar) -> "Lists":
        values = as_array(values)
        rows, kind, items = len(values), values.type.id, values.values
        if not rows:
            return cls(0, pa.py_buffer(np.zeros(1, np.int32)), items[:0])
        validity = arrays.validity(values)
        if (
            kind == _LIST
            and not values.offset
            and _spans_all(offsets := values.buffers()[1], rows, len(items))
        ):
            lists = cls(rows, offsets, items, validity)
        elif kind == _FIXED:
            bounds = np.arange(values.offset, values.offset + rows + 1) * values.type.list_size
            lists = cls._between(bounds, items, validity)
        elif kind in _OFFSET_TYPES:
            lists = cls._between(
                arrays.numbers(values, _OFFSET_TYPES[kind], rows + 1), items, validity
            )
        else:
            width = np.int32 if pat.is_list_view(values.type) else np.int64
            sizes = np.frombuffer(values.buffers()[2], width, values.offset + rows)[-rows:]
            starts = arrays.numbers(values, width)
            return cls.of_ranges(items, starts, sizes * arrays.is_valid(values), validity)
        if validity and layout.nulls_have_items(lists.offsets.address, rows, validity.address):
            sizes = lists.sizes * lists.is_valid
            return cls.of_ranges(lists.items, lists.bounds[:-1], sizes, validity)
        return lists

    @classmethod
    def _between(cls, bounds: NDArray[Any], items: pa.Array, validity: pa.Buffer | None) -> "Lists":
        """Return the lists that have some offsets, of any width and from any item."""
        first, last = bounds.item(0), bounds.item(-1)
        items = items.slice(first, within_limit(last - first))
        offsets = (bounds - first if first else bounds).astype(np.int32, copy=False)
        return cls(len(bounds) - 1, pa.py_buffer(offsets), items, validity)

    @classmethod
    def of_ranges(
        cls, items: pa.Array, starts: NDArray[Any], sizes: NDArray[Any], validity: pa.Buffer | None
    ) -> "Lists":
        """Return the lists that copy some ranges of items."""
        within_limit(len(items))
        offsets = offsets_for(sizes)
        positions = interop.ranges(sizes, starts.astype(np.int32, copy=False), 1)
        return cls(len(sizes), offsets, take(items, arrays.from_numbers(positions)), validity)

    @classmethod
    def of_each(cls, items: pa.Array, size: int = 1) -> "Lists":
        """Return the lists that each have the next `size` items."""
        offsets = np.arange(0, within_limit(len(items)) + 1, size, dtype=np.int32)
        return cls(len(offsets) - 1, pa.py_buffer(offsets), items)

    @property
    def bounds(self) -> NDArray[np.int32]:
        return np.frombuffer(self.offsets, np.int32, self.rows + 1)

    @property
    def sizes(self) -> NDArray[np.int32]:
        bounds = self.bounds
        return bounds[1:] - bounds[:-1]

    @property
    def is_valid(self) -> NDArray[np.bool_]:
        if self.validity is None:
            return np.ones(self.rows, np.bool_)
        return arrays.flags(mask(self.rows, self.validity))

    def with_items(self, items: pa.Array) -> "Lists":
        """Return lists of the same sizes, with another value for each item."""
        return Lists(self.rows, self.offsets, items, self.validity)

    def only(self, valid: pa.Buffer | None) -> "Lists":
        """Make the lists outside a bitmap null. They keep their items, so this is for results."""
        if valid is None:
            return self
        validity = intersection(self.rows, self.validity, valid)
        return Lists(self.rows, self.offsets, self.items, validity)

    def describe(self, rows: int | None = None) -> ListColumn:
        """Describe the offsets to a routine, which may see a constant as having some `rows`."""
        rows = self.rows if rows is None else rows
        column = ListColumn(self.offsets.address, rows, rows == self.rows)
        column._owners = self
        return column

    def describe_items(self, rows: int | None = None) -> ListColumn:
        """Describe the offsets, the items' nulls and, if they have a fixed size, their values."""
        column, items = self.describe(rows), self.items
        validity, data, *_ = items.buffers()
        if items.null_count:
            column.validity, column.first_bit = validity.address, items.offset
        if len(items) and not interop.is_flat_text(items.type):
            column.values = data.address + items.offset * items.type.byte_width
        return column

    def take_rows(self, rows: NDArray[Any]) -> "Lists":
        validity = None if self.validity is None else arrays.bitmap(self.is_valid[rows])
        return Lists.of_ranges(self.items, self.bounds[rows], self.sizes[rows], validity)

    def repeated(self, rows: int) -> "Lists":
        """Return a constant as a column of some rows. Such a column is returned as it is."""
        return self if self.rows == rows else self.take_rows(np.zeros(rows, np.int32))

    def rearranged(self, offsets: pa.Buffer, positions: pa.Buffer) -> "Lists":
        """Return lists with new offsets, and with the items at some positions."""
        count = last_offset(offsets, self.rows)
        items = take(self.items, pa.Array.from_buffers(I32, count, [None, positions], 0))
        return Lists(self.rows, offsets, items, self.validity)

    def row_numbers(self) -> pa.Array:
        """Return the number of its row for each item."""
        positions = allocate_positions(len(self.items))
        layout.repeat_rows(positions.address, self.describe())
        return pa.Array.from_buffers(I32, len(self.items), [None, positions], 0)

    def count_true(self, marks: pa.Array) -> NDArray[np.int32]:
        """Return how many of each list's items are true, in booleans that have no nulls."""
        return Lists(self.rows, self._offsets_of(marks), marks).sizes

    def count_values(self) -> NDArray[np.int32]:
        """Return how many of each list's items are not null."""
        return Lists(self.rows, self.offsets_of_values(), self.items).sizes

    def offsets_of_values(self) -> pa.Buffer:
        """Return the offsets that the lists would have with no null items."""
        items = self.items if self.items.type.id in _PLAIN_IDS else encodings.plain(self.items)
        return self._offsets_of(items.is_valid()) if items.null_count else self.offsets

    def filter(self, marks: pa.Array) -> "Lists":
        """Keep the items that are true, in booleans that have no nulls."""
        if not len(marks):
            return self
        positions = allocate_positions(len(marks))
        layout.locate_marks(positions.address, marks.buffers()[1].address, marks.offset, len(marks))
        return self.rearranged(self._offsets_of(marks), positions)

    def _offsets_of(self, marks: pa.Array) -> pa.Buffer:
        offsets, scratch = allocate_positions(self.rows), pa.allocate_buffer(len(marks) // 4 + 16)
        bits = marks.buffers()[1].address if len(marks) else 0
        layout.count_marks(offsets.address, self.describe(), bits, marks.offset, scratch.address)
        return offsets

    def as_i32(self, counts: NDArray[np.int32]) -> pa.Array:
        """Return a number for each row as an array, which is null where the list is."""
        return pa.Array.from_buffers(I32, self.rows, [self.validity, pa.py_buffer(counts)])

    def to_array(self) -> pa.Array:
        items = plain(self.items)
        dtype = _list_of(items.type) if items.type.id in _PLAIN_IDS else pa.list_(items.type)
        buffers = [self.validity, self.offsets]
        return pa.Array.from_buffers(dtype, self.rows, buffers, children=[items])

    def to_maps(self) -> pa.Array:
        """Return lists of entries as maps. No entry and no key may be null."""
        keys, values = (plain(self.items.field(number)) for number in range(2))
        offsets = pa.Array.from_buffers(I32, self.rows + 1, [None, self.offsets], 0)
        nulls = None if self.validity is None else pc.invert(mask(self.rows, self.validity))
        return pa.MapArray.from_arrays(offsets, keys, values, mask=nulls)
