"""`BatchBuilder`, which gives a native decoder its column builders and wraps what it writes.

Each batch's buffers come from Arrow's pool, in sizes that the previous batch suggests. So a decoder
usually writes straight into the arrays that are returned. See `native.builders` for its side.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine.arrow.arrays import is_valid
from turbine.dtypes import BINARY, BOOL, NARROW_LIMIT, NULL, STR, DType
from turbine.errors import TurbineError
from turbine.native import builders
from turbine.native.builders import BOOLEAN, FIXED, LIST, STRUCT, TEXT, ColumnBuilder
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.columns import SLACK

_HEADROOM = 1.125  # how much larger than the previous batch suggests a buffer is made


class ColumnSpec(NamedTuple):
    """A column to build: of nulls, fixed-width values, narrow text or bytes, or a nested type.

    `convert` turns the built array into its final form, which is the type that its parent's `dtype`
    has for it. It returns null for a value that it cannot convert, and that fails the record.
    """

    dtype: DType
    children: Sequence["ColumnSpec"] = ()  # a map has two, for its keys and its values
    convert: Callable[[pa.Array], pa.Array] | None = None

    @classmethod
    def of(cls, dtype: DType) -> "ColumnSpec":
        """Return the spec of a type whose values need no conversion."""
        parent = dtype.field(0).type if pat.is_map(dtype) else dtype
        return cls(dtype, [cls.of(parent.field(n).type) for n in range(parent.num_fields)])


class BuiltBatch(NamedTuple):
    """The arrays that a decoder wrote."""

    columns: list[pa.Array]
    failed: list[int]  # in order, the records with a value that a `convert` turned into null


class BatchBuilder:
    """Builds batches of some columns, one batch at a time.

    `builders` holds the root and then each column, depth first, at addresses that never change.
    """

    def __init__(self, columns: Sequence[ColumnSpec]) -> None:
        spec = ColumnSpec(pa.list_(NULL), columns)
        self.builders = (ColumnBuilder * _count(spec))()  # type: ignore[operator]
        self.root: ColumnBuilder = self.builders[0]
        self._tree = _Column(spec, iter(self.builders), owner=None)
        self._input_size = 1

    @contextmanager
    def batch(self, records: int, input_size: int) -> Iterator[None]:
        """Start a batch, which the block decodes and then takes with `finish`.

        The arguments are estimates. The buffers are sized in proportion to `input_size`, which is
        in any unit, such as the bytes to decode.
        """
        scale = _HEADROOM * input_size / self._input_size
        try:
            self.root.content.expected = records
            for child in self._tree.children:
                child.allocate(records, scale)
            self._input_size = max(input_size, 1)
            if not builders.start_columns(self.root):
                raise MemoryError("there is not enough memory to decode a batch")
            yield
        finally:
            had_memory = builders.release_columns(self.root)
        if not had_memory:
            raise MemoryError("there is not enough memory to decode a batch")

    def finish(self) -> BuiltBatch:
        """Return the arrays of the records that have been written."""
        builders.finish_columns(self.root)
        failed: set[int] = set()
        records = self.root.content.size
        columns = [child.finish(records, failed) for child in self._tree.children]
        return BuiltBatch(columns, sorted(failed))


def _count(spec: ColumnSpec) -> int:
    return 1 + sum(map(_count, spec.children))


def _layout_and_width(dtype: DType) -> tuple[int, int]:
    dtype = getattr(dtype, "storage_type", dtype)
    if dtype in (STR, BINARY):
        return TEXT, 4
    if pat.is_list(dtype) or pat.is_map(dtype):
        return LIST, 4
    if pat.is_struct(dtype) or dtype == NULL:
        return STRUCT, 0
    return (BOOLEAN, 1) if dtype == BOOL else (FIXED, dtype.byte_width)


class _LentBuffer:
    """Memory from Arrow's pool that a `TextBuffer` writes to, unless it outgrows it."""

    def __init__(self, native: TextBuffer) -> None:
        self.native = native
        self._memory: pa.Buffer | None = None

    def allocate(self, size: int) -> None:
        self._memory = memory = pa.allocate_buffer(size + SLACK, resizable=True)
        self.native.data, self.native.capacity = memory.address, size + SLACK

    def take(self) -> pa.Buffer:
        """Return what was written, in a buffer that wastes little memory."""
        native, memory, self._memory = self.native, self._memory, None
        size = native.size
        if memory is None or native.is_owned:
            memory = pa.allocate_buffer(size)
            ctypes.memmove(memory.address, native.data, size)
        else:
            memory.resize(size, shrink_to_fit=2 * (size + 4096) < native.capacity)
        return memory


class _Column:
    """The Python side of one `ColumnBuilder`. It takes the next of `unused`, as its children do."""

    def __init__(
        self, spec: ColumnSpec, unused: Iterator[ColumnBuilder], owner: ColumnBuilder | None
    ) -> None:
        self._spec = spec
        self._builder = builder = next(unused)
        self._layout, self._width = builder.layout, builder.width = _layout_and_width(spec.dtype)
        builder.owner = owner.address if owner else 0
        builder.descendants = _count(spec) - 1
        self._values, self._states = _LentBuffer(builder.values), _LentBuffer(builder.states)
        self._content = _LentBuffer(builder.content)
        self._last_size = 0  # the bytes of text, or the items, in the previous batch
        owner = builder if self._layout == LIST else owner
        self.children = [_Column(child, unused, owner) for child in spec.children]

    def allocate(self, rows: int, scale: float) -> None:
        """Allocate buffers for some rows, and for `scale` times the previous batch's content."""
        self._states.allocate(rows)
        self._values.allocate(rows * self._width)
        expected, self._last_size = int(self._last_size * scale), 0
        if self._layout == TEXT:
            self._content.allocate(expected)
        elif self._layout == LIST:
            rows = self._content.native.expected = expected
        for child in self.children:
            child.allocate(rows, scale)

    def finish(self, rows: int, failed: set[int]) -> pa.Array:
        """Return the array, and add to `failed` the rows in which a conversion failed."""
        dtype, _, convert = self._spec
        layout, nulls = self._layout, self._builder.null_count
        buffers: list[pa.Buffer] = [self._states.take() if nulls else None]
        children = None
        if layout != STRUCT:
            buffers.append(self._values.take())
        if layout in (TEXT, LIST):
            self._last_size = self._content.native.size
            if self._last_size > NARROW_LIMIT:
                raise TurbineError("a column of one batch is over 2 GiB; use smaller batches")
        if layout == TEXT:
            buffers.append(self._content.take())
        elif layout == LIST:
            children = self._finish_items(np.frombuffer(buffers[1], np.int32), failed)
        elif layout == STRUCT:
            children = [child.finish(rows, failed) for child in self.children]
        if layout == STRUCT and not children and dtype == NULL:
            return pa.nulls(rows)
        built = pa.Array.from_buffers(dtype, rows, buffers, nulls, children=children)
        if convert is None:
            return built
        converted = convert(built)
        if converted.null_count > nulls:
            failed.update(np.flatnonzero(is_valid(built) & ~is_valid(converted)).tolist())
        return converted

    def _finish_items(self, offsets: NDArray[np.int32], failed: set[int]) -> list[pa.Array]:
        """Return the child array of a list or a map."""
        failed_items: set[int] = set()
        items = [child.finish(self._last_size, failed_items) for child in self.children]
        if failed_items:
            failed.update((np.searchsorted(offsets, list(failed_items), "right") - 1).tolist())
        if len(items) == 1:
            return items
        entry = self._spec.dtype.field(0).type
        return [pa.Array.from_buffers(entry, self._last_size, [None], children=items)]
