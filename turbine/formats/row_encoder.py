"""`RowEncoder`, which turns the rows of a batch into messages in native code, for any format.

A format describes how it writes a schema as a tree of `ColumnPlan`s. The tree is flattened into the
steps that `native.codecs.encoder` carries out for each row. An encoder accepts or declines a batch;
the format's general route writes what it declines, and words any error.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import DType
from turbine.errors import TurbineError
from turbine.native.codecs import encoder, steps
from turbine.native.codecs.encoder import EncodeJob
from turbine.native.codecs.steps import EncodeStep
from turbine.native.exchange import ArrowArray
from turbine.native.numbers.floats import float_kind
from turbine.native.switchover import Switchover
from turbine.native.text.columns import SLACK

Convert = Callable[[pa.Array], pa.Array]

_CONVERSION_ERRORS = (
    *(pa.ArrowException, TurbineError),
    *(ArithmeticError, LookupError, RecursionError, TypeError, ValueError),
)
_MAX_FIRST_GUESS = 1 << 26  # in bytes; a batch that needs more grows its buffer
_SWITCHOVER = Switchover(encoder.encode_rows, threshold=2_000_000)  # values


@dataclass(frozen=True)
class ColumnPlan:
    """How to write one column. See `EncodeStep` for the fields that have the same names."""

    operation: int
    width: int = 0
    detail: int = 0
    flags: int = 0
    prefix: bytes = b""
    null_text: bytes | None = None  # None if a null is declined
    # If set, the step reads the array that this returns. It may raise to decline the batch.
    convert: Convert | None = None
    # For a struct or a list: what is inside it, what is between its items, and what ends it.
    children: Sequence["ColumnPlan"] = ()
    separator: bytes = b""
    suffix: bytes = b""
    position: int | None = 0  # among its parent's child arrays, or None if it reads no column

    def labelled(self, label: bytes, null_text: bytes | None) -> Self:
        """Return the plan with `label` before each value, and with the text of a null."""
        return replace(self, prefix=label + self.prefix, null_text=null_text)

    def reading(self, position: int, dtype: DType) -> "ColumnPlan":
        """Return the plan as that of one of its parent's child arrays."""
        if pat.is_null(dtype):  # such an array has no buffers
            return constant(self.null_text)
        return replace(self, position=position)


def constant(text: bytes | None) -> ColumnPlan:
    """Return a plan that writes the same bytes for every row, or declines if `text` is None."""
    operation = steps.DECLINE if text is None else steps.CONSTANT
    return ColumnPlan(operation, prefix=text or b"", position=None)


def scalar(operation: int, dtype: DType, detail: int = 0, flags: int = 0) -> ColumnPlan:
    """Return a plan for a column of numbers, times, booleans or text, in any encoding."""
    logical = dtypes.logical(dtype)
    convert: Convert | None = None
    if logical in tuple(dtypes.WIDE):
        width = 4 if dtype == logical else 8
        if dtype not in (logical, dtypes.WIDE[logical]):
            convert = _as_wide
    else:
        width = logical.bit_width // 8
        convert = None if dtype == logical else encodings.plain
    flags |= steps.UNSIGNED if pat.is_unsigned_integer(logical) else 0
    return ColumnPlan(operation, width, detail, flags, convert=convert)


def _as_wide(column: pa.Array) -> pa.Array:
    return arrays.wide(encodings.plain(column))


def converted(plan: ColumnPlan, convert: Convert) -> ColumnPlan:
    """Return a plan that converts a column, and writes the result as a scalar `plan` says."""
    return replace(plan, convert=convert)


def list_of(dtype: DType, item: ColumnPlan, flags: int = 0) -> ColumnPlan:
    """Return a plan for a list, or for a map whose entries are written as `item` says."""
    is_fixed = pat.is_fixed_size_list(dtype)
    return ColumnPlan(
        steps.ENTER_LIST,
        width=0 if is_fixed else 8 if pat.is_large_list(dtype) else 4,
        detail=dtype.list_size if is_fixed else 0,
        flags=flags | (steps.IS_MAP if pat.is_map(dtype) else 0),
        children=[item.reading(0, dtype.field(0).type)],
    )


@dataclass
class _Conversion:
    """A column that is converted before it is encoded, or that has such columns inside it."""

    step: int
    plan: ColumnPlan
    children: list["_Conversion"] = field(default_factory=list)

    def run(self, column: pa.Array, first_row: int) -> Iterator[tuple[int, pa.Array, int]]:
        """Yield each converted array, with its step and with the row at which it starts."""
        if self.plan.convert:
            yield self.step, self.plan.convert(column), first_row
        elif self.plan.operation == steps.ENTER_LIST:
            start, stop = _item_range(column)
            yield from self.children[0].run(column.values[start:stop], start)
        else:
            fields = _fields_of(column)
            for child in self.children:
                yield from child.run(fields[child.plan.position or 0], first_row)


def _item_range(lists: pa.Array) -> tuple[int, int]:
    """Return the part of `lists.values` that the lists cover."""
    if pat.is_fixed_size_list(lists.type):
        size = lists.type.list_size
        return lists.offset * size, (lists.offset + len(lists)) * size
    return (lists.offsets[0].as_py(), lists.offsets[-1].as_py()) if len(lists) else (0, 0)


def _fields_of(structs: pa.Array) -> list[pa.Array]:
    """Return the fields, which are null where the struct is, if they all have bitmaps to say so."""
    if any(pat.is_union(each.type) or pat.is_run_end_encoded(each.type) for each in structs.type):
        return [structs.field(number) for number in range(structs.type.num_fields)]
    fields: list[pa.Array] = structs.flatten()
    return fields


class RowEncoder:
    """Encodes the batches of one schema. Several threads may use it at once."""

    def __init__(self, row: ColumnPlan) -> None:
        """Generate the steps for a row, which is planned as a struct of the batch's columns."""
        self._list: list[EncodeStep] = []
        self._constants = bytearray()
        self._margin = SLACK  # the most that one pass over the steps writes, apart from text
        self._conversion = self._add(replace(row, suffix=b""), -1)
        self._add_step(ColumnPlan(steps.END_ROW, prefix=row.suffix))
        self._padded_constants = pa.py_buffer(bytes(self._constants) + bytes(SLACK))
        for step in self._list:
            step.prefix += self._padded_constants.address
            step.null_text += self._padded_constants.address
        self._steps = EncodeStep.array(self._list)
        has_floats = any(step.operation == steps.JSON_FLOAT for step in self._list)
        self._powers = float_kind(8).powers if has_floats else 0
        self._bytes_per_row = len(self._constants) + 16.0 * len(self._list)

    def _add_step(self, plan: ColumnPlan, parent: int = -1, jump: int = 1) -> EncodeStep:
        start, null_text = len(self._constants), plan.null_text or b""
        self._constants += plan.prefix + null_text
        self._margin += len(plan.prefix) + len(null_text) + steps.MAX_FIXED_BYTES
        self._margin += plan.detail if plan.operation == steps.AVRO_DECIMAL else 0
        step = EncodeStep(
            operation=plan.operation,
            prefix=start,
            prefix_size=len(plan.prefix),
            null_text=start + len(plan.prefix),
            null_size=-1 if plan.null_text is None else len(null_text),
            jump=jump,
            width=plan.width,
            detail=plan.detail,
            flags=plan.flags,
            parent=-1 if plan.convert or plan.position is None else parent,
            child=plan.position or 0,
        )
        self._list.append(step)
        return step

    def _add(self, plan: ColumnPlan, parent: int) -> _Conversion | None:
        """Add the steps of a column, and return what must be converted in it."""
        number = len(self._list)
        step = self._add_step(plan, parent)
        inner = [each for child in plan.children if (each := self._add(child, number))]
        if plan.operation == steps.ENTER_LIST:
            ending = ColumnPlan(steps.NEXT_ITEM, prefix=plan.separator, null_text=plan.suffix)
            self._add_step(ending, jump=number - len(self._list))
        elif plan.suffix:
            self._add_step(constant(plan.suffix))
        step.jump = len(self._list) - number
        return _Conversion(number, plan, inner) if inner or plan.convert else None

    def __call__(self, batch: pa.RecordBatch) -> pa.LargeBinaryArray | None:
        """Return a message for each row, or None to decline the batch, as it does an empty one."""
        rows = len(batch)
        if not rows:
            return None
        sources = [(0, batch, 0)]
        try:
            sources += self._conversion.run(batch.to_struct_array(), 0) if self._conversion else ()
        except _CONVERSION_ERRORS:
            return None
        own_steps = type(self._steps).from_buffer_copy(self._steps)
        exported = [ArrowArray() for _ in sources]
        for (number, source, first_row), array in zip(sources, exported, strict=True):
            source._export_to_c(array.address)
            own_steps[number].column, own_steps[number].first = array.address, -first_row
        offsets = np.zeros(rows + 1, np.int64)
        buffer = pa.py_buffer(offsets)
        job = EncodeJob(
            ctypes.addressof(own_steps), len(own_steps), rows, buffer.address, self._powers
        )
        encoder.bind(job)
        data = self._encode(job)
        if data is None:
            return None
        size = int(offsets[-1])
        self._bytes_per_row = size / rows
        data.resize(size, shrink_to_fit=2 * size < data.size)
        return pa.Array.from_buffers(pa.large_binary(), rows, [None, buffer, data])

    def _encode(self, job: EncodeJob) -> pa.ResizableBuffer | None:
        """Run a job in a buffer that doubles whenever it is full. Return None if it declines."""
        room = min(int(self._bytes_per_row * (1.125 * job.rows + 6)), _MAX_FIRST_GUESS) + SLACK
        data = pa.allocate_buffer(room + self._margin, resizable=True)
        while True:
            job.data, job.limit = data.address, data.address + room
            status = encoder.encode_rows(job)
            if status != steps.FULL:
                return data if status == steps.DONE else None
            room = 2 * room + self._margin
            data.resize(room + self._margin)


def is_worthwhile(batch: pa.RecordBatch) -> bool:
    """Return whether to encode a batch natively, which a few rows must not wait to compile for."""
    return _SWITCHOVER.should_run(batch.num_rows * batch.num_columns)
