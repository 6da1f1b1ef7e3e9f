"""`NativeDecoder`, which runs the native JSON decoder for one schema.

It accepts only documents that it can turn into exactly the row that the general reader would give,
and declines the rest. The converters describe what that is, as a tree of `FieldPlan`s.
"""

import ctypes
import os
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.arrow import arrays
from turbine.arrow.building import BatchBuilder
from turbine.formats.json.generated import GeneratedDecoder
from turbine.formats.json.inference import is_unicode
from turbine.formats.json.plans import FieldPlan
from turbine.native import cache, interop
from turbine.native.builders import ColumnBuilder
from turbine.native.json import fields, values
from turbine.native.json.documents import (
    DECODED,
    LEFT_TO_GENERAL_READER,
    DecodingJob,
    decode_documents,
)
from turbine.native.json.fields import DecodedField, FieldTable
from turbine.native.numbers.floats import float_kind
from turbine.native.simd import LINE
from turbine.native.text import buffers

_UNKNOWN_KEYS = 128  # how many keys outside the schema the decoder can learn to expect
# After this many bytes, a generated decoder is loaded if the cache has it.
_BYTES_BEFORE_LOADING = 1 << 20
# After this many, it is compiled. It saves about as much time on these as compiling it takes.
_BYTES_BEFORE_COMPILING = 1 << 32
_NO_POSITIONS = np.empty(0, np.int64)


class DecodedDocuments(NamedTuple):
    """The rows of the accepted documents, and the positions of those and of the declined ones."""

    columns: list[pa.Array]
    accepted: range | NDArray[np.int64]
    declined: NDArray[np.int64]


class NativeDecoder:
    """Decodes documents into the columns of a record."""

    def __init__(self, record: FieldPlan) -> None:
        self._builder = BatchBuilder(record.column.children)
        self._unused_builders = iter(self._builder.builders)
        self._owners: list[object] = []
        capacity = _count_fields(record) + _UNKNOWN_KEYS
        self._fields = (DecodedField * capacity)()  # type: ignore[operator]
        address, seed = ctypes.addressof(self._fields), int.from_bytes(os.urandom(8), signed=True)
        tens: Any = tuple(10**power for power in range(9))
        self.table = FieldTable(address, 0, capacity, seed, float_kind(8).powers, tens)
        self._defaults: list[tuple[ColumnBuilder, float]] = []
        self._add_field(record, parent=0)
        fields.index_fields(self.table)
        self._bytes_decoded = 0
        self._generated: GeneratedDecoder | None = None

    def _new_field(self) -> DecodedField:
        self.table.count += 1
        field: DecodedField = self._fields[self.table.count - 1]
        return field

    def _add_field(self, plan: FieldPlan, parent: int) -> DecodedField:
        """Add a field and its descendants, which take their builders in the same order."""
        field = self._new_field()
        field.kind, field.parent, field.is_declared = plan.kind, parent, plan.is_declared
        field.least, field.most, field.largest = plan.least, plan.most, plan.largest
        field.precision, field.scale = plan.precision, plan.scale
        field.column = (column := next(self._unused_builders)).address
        if plan.default is not None:
            self._defaults.append((column, plan.default))
        children = [self._add_field(child, field.address) for child in plan.children]
        if plan.kind == fields.RECORD:
            skipped = [self._new_field() for _ in plan.ignored]
            field.item, field.is_closed = self._new_field().address, plan.is_closed
            self._name_fields(field, [*plan.names, *plan.ignored], children + skipped)
        elif children:
            field.key, field.item = children[0].address, children[-1].address
        return field

    def _name_fields(
        self, record: DecodedField, names: list[str], members: list[DecodedField]
    ) -> None:
        """Give a record's fields their names, and the record an empty hash table for them."""
        # A name with a lone surrogate becomes bytes that no accepted key can have.
        encoded = [name.encode() if is_unicode(name) else b"\xff" for name in names]
        text = pa.py_buffer(b"".join(encoded) + bytes(LINE))
        slots = np.zeros(4 << len(names).bit_length(), np.int64)
        self._owners += [text, slots]
        record.slots, record.slot_mask, address = slots.ctypes.data, len(slots) - 1, text.address
        for member, name in zip(members, encoded, strict=True):
            member.parent, member.name, member.name_size = record.address, address, len(name)
            address += len(name)

    def decode(self, documents: pa.Array) -> DecodedDocuments:
        """Decode an array of text or bytes that has offsets."""
        count, size = len(documents), arrays.byte_count(documents)
        outcomes = np.zeros(count, np.uint8)
        job = DecodingJob(interop.describe(documents), outcomes.ctypes.data)
        with self._builder.batch(count, size):
            try:
                (self._generated or decode_documents)(job, self.table)
            finally:
                buffers.release(job.padded)
                buffers.release(self.table.scratch)
            rows = self._builder.root.content.size
            for column, value in self._defaults:
                values.fill_missing(column, rows, value)
            columns, failed = self._builder.finish()
        if rows and self._generated is None:
            self._consider_generating(size)
        if rows == count and not failed:
            return DecodedDocuments(columns, range(count), _NO_POSITIONS)
        accepted = np.flatnonzero(outcomes == DECODED)
        if failed:
            outcomes[accepted[failed]] = LEFT_TO_GENERAL_READER
            kept = np.delete(np.arange(rows), failed)
            columns, accepted = [take_rows(column, kept) for column in columns], accepted[kept]
        return DecodedDocuments(
            columns, accepted, np.flatnonzero(outcomes == LEFT_TO_GENERAL_READER)
        )

    def _consider_generating(self, size: int) -> None:
        """Switch to a generated decoder, once that is cheap or enough bytes have passed."""
        before, self._bytes_decoded = self._bytes_decoded, self._bytes_decoded + size
        if self._bytes_decoded >= _BYTES_BEFORE_COMPILING or cache.WARMING in os.environ:
            self.generate().load()
        elif before < _BYTES_BEFORE_LOADING <= self._bytes_decoded:
            generated = GeneratedDecoder(self.table)
            if generated.routine.is_ready:
                self._generated = generated

    def generate(self) -> GeneratedDecoder:
        """Decode from now on with code that is generated for the keys of the latest documents."""
        self._generated = GeneratedDecoder(self.table)
        return self._generated


def _count_fields(plan: FieldPlan) -> int:
    skipped = len(plan.ignored) + (plan.kind == fields.RECORD)
    return 1 + skipped + sum(map(_count_fields, plan.children))


def take_rows(values: pa.Array, rows: NDArray[np.int64]) -> pa.Array:
    """Return the values at some positions, whatever their type."""
    try:
        return values.take(rows)
    except pa.ArrowNotImplementedError:  # Arrow cannot take string views, but can slice any type
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []
        return pa.concat_arrays([values[:0], *(values.slice(run[0], len(run)) for run in runs)])
