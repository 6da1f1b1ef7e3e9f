"""Generates a native decoder for a writer's schema, a reader's schema and the columns' types.

The steps follow the writer's schema, and build arrays of the values as Avro stores them. Those are
then converted a column at a time, to what `reading` gives for the same records.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings, nested
from turbine.arrow.building import BatchBuilder, ColumnSpec
from turbine.dtypes import BINARY, BOOL, DATE, I32, I64, STR, DType
from turbine.formats.avro import reading, scalars
from turbine.formats.avro.schema import AvroType
from turbine.native.codecs import avro_decoder as native
from turbine.native.codecs.avro_decoder import DecodeStep

Convert = Callable[[pa.Array], pa.Array]

# A named type is expanded wherever it is used, so a small schema can need any number of steps.
_MAX_STEPS = 100_000
_MAX_BYTES = dtypes.NARROW_LIMIT // 2  # the bytes or items of more might overflow 32-bit offsets


class Bodies(NamedTuple):
    """Records of one schema, as ranges of a buffer."""

    data: pa.Buffer
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    positions: NDArray[np.int64]  # of their messages in the batch

    def select(self, chosen: Any) -> "Bodies":
        """Return the records that a NumPy index chooses."""
        return Bodies(self.data, self.starts[chosen], self.ends[chosen], self.positions[chosen])


class _TooLargeError(Exception):
    """A schema needs too many steps."""


class GeneratedAvroDecoder:
    """Decodes the records of one writer's schema to an array of structs."""

    def __init__(self, written: AvroType, reader: AvroType, dtype: DType) -> None:
        generator = _Generator()
        spec = generator.value(written, reader, dtype)
        generator.add(native.END)
        self._builder = BatchBuilder([spec])
        for step in generator.steps:  # until now a column has been the number of its builder
            step.column = step.column and self._builder.builders[step.column].address
        self._steps = DecodeStep.array(generator.steps)

    def decode(self, bodies: Bodies) -> tuple[pa.Array, NDArray[np.bool_]]:
        """Return the rows of the records that are accepted, and flags that say which those are."""
        data, starts, ends, _ = bodies
        count, size = len(starts), int((ends - starts).sum())
        is_accepted = np.zeros(count, np.bool_)
        with self._builder.batch(count, size):
            native.decode_messages(
                self._steps[0],
                self._builder.root,
                data.address,
                starts.ctypes.data,
                ends.ctypes.data,
                count if size <= _MAX_BYTES else 0,
                is_accepted.ctypes.data,
            )
            (rows,), failed = self._builder.finish()
        if failed:
            is_accepted[np.flatnonzero(is_accepted)[failed]] = False
            rows = rows.take(np.delete(np.arange(len(rows)), failed))
        return rows, is_accepted


def generate_decoder(
    written: AvroType, reader: AvroType, dtype: DType
) -> GeneratedAvroDecoder | None:
    """Return a decoder, or None if the schema is too large or too deep for one."""
    with contextlib.suppress(RecursionError, _TooLargeError):
        return GeneratedAvroDecoder(written, reader, dtype)
    return None


class _Generator:
    """Appends the steps that read a type, and returns the spec of the column that they build.

    A `dtype` of None means that the value is skipped, and then the spec is not used.
    """

    def __init__(self) -> None:
        self.steps: list[DecodeStep] = []
        self._columns = 0  # builders are numbered depth first, and the root is number 0
        self._open_records: list[AvroType] = []

    def add(self, operation: int, dtype: DType | None = None, **fields: int) -> DecodeStep:
        """Append a step, which writes to the next column if there is a `dtype`."""
        if len(self.steps) > _MAX_STEPS:
            raise _TooLargeError
        self.steps.append(DecodeStep(operation, self._next_column(dtype), **fields))
        return self.steps[-1]

    def _next_column(self, dtype: DType | None) -> int:
        self._columns += dtype is not None
        return 0 if dtype is None else self._columns

    def value(self, written: AvroType, reader: AvroType, dtype: DType | None) -> ColumnSpec:
        if written.kind == "null":
            return self._nulls(dtype)
        if written.kind == "union":
            return self._union(written, reader, dtype)
        reader = reading.counterpart(written, reader)
        if written.kind == "record":
            return self._record(written, reader, dtype)
        if written.children:
            return self._blocks(written, reader, dtype)
        return self._scalar(written, dtype)

    def _nulls(self, dtype: DType | None) -> ColumnSpec:
        """Return the spec of a column that no step sets."""
        self._next_column(dtype)
        return ColumnSpec(BOOL, convert=lambda built: pa.nulls(len(built), dtype))

    def _declined(self, dtype: DType | None) -> ColumnSpec:
        self.add(native.DECLINE)
        return self._nulls(dtype)

    def _union(self, written: AvroType, reader: AvroType, dtype: DType | None) -> ColumnSpec:
        branches, start = written.branches, len(self.steps)
        if any(branch.kind == "union" for branch in branches):  # the specification forbids this
            return self._declined(dtype)
        if len(branches) == 1 and len(written.children) == 2:
            spec = self.value(branches[0], reader, dtype)
            first = self.steps[start]
            first.null_mark = 2 if written.children[0] is branches[0] else 0
            first.null_jump = len(self.steps) - start
            return spec
        # Each branch has a column of its own in a struct, and they are merged afterwards.
        column, specs, exits = self._next_column(dtype), [], []
        self.add(native.UNION, high=len(written.children))
        entries = [self.add(native.JUMP) for _ in written.children]
        for number, branch in enumerate(written.children):
            entries[number].jump = len(self.steps) - (start + 1 + number)
            if branch.kind != "null":
                self.add(native.RECORD).column = column
                specs.append(self.value(branch, reader, dtype))
            exits.append((len(self.steps), self.add(native.JUMP)))
        for place, step in exits:
            step.jump = len(self.steps) - place
        if dtype is None:
            return ColumnSpec(BOOL)
        built = pa.struct([("", dtype)] * len(specs))
        return ColumnSpec(built, specs, functools.partial(_merge_branches, dtype))

    def _record(self, written: AvroType, reader: AvroType, dtype: DType | None) -> ColumnSpec:
        if dtype is None and written in self._open_records:
            return self._declined(None)
        if dtype is not None and not pat.is_struct(dtype):
            return self._declined(dtype)
        targets: dict[str | None, list[pa.Field]] = {}
        for field in dtype or ():
            targets.setdefault(reading.written_name(field.name, written, reader), []).append(field)
        try:
            defaults = {
                field.name: reading.field_to_array([{}], written, reader, field)
                for field in targets.get(None, ())
            }
        except scalars.MISMATCHES:
            return self._declined(dtype)
        self.add(native.RECORD, dtype)
        self._open_records.append(written)
        specs: list[ColumnSpec] = []
        fields: list[pa.Field] = []
        for name, member in written.fields.items():
            fields += targets.get(name, ())
            specs += self._field(member.type, reader, targets.get(name, ()))
        self._open_records.pop()
        built = pa.struct(fields)
        if dtype is None or built == dtype:
            return ColumnSpec(built, specs)
        return ColumnSpec(built, specs, functools.partial(_with_defaults, dtype, defaults))

    def _field(
        self, written: AvroType, reader: AvroType, targets: Sequence[pa.Field]
    ) -> list[ColumnSpec]:
        """Read a field once for each column that has its value, under its own name or an alias."""
        specs: list[ColumnSpec] = []
        mark = len(self.steps)
        if not targets:
            self.value(written, written, None)
        elif len(targets) > 1:
            self.add(native.MARK)
        for field in targets:
            if specs:
                self.add(native.REWIND, jump=mark - len(self.steps))
            newer = reader.fields.get(field.name)
            specs.append(self.value(written, newer.type if newer else written, field.type))
        return specs

    def _blocks(self, written: AvroType, reader: AvroType, dtype: DType | None) -> ColumnSpec:
        """Read an array or a map."""
        is_map, start, specs = written.kind == "map", len(self.steps), []
        if dtype is not None and not (_is_map_of_text(dtype) if is_map else arrays.is_list(dtype)):
            return self._declined(dtype)
        enter = self.add(native.ENTER_BLOCKS, dtype)
        if is_map:
            key_type = None if dtype is None else dtype.key_type
            specs.append(self._scalar(AvroType("string", "string"), key_type))
        item_type = None if dtype is None else reading.inner_type(dtype)
        specs.append(self.value(written.children[0], reader.children[0], item_type))
        enter.jump = len(self.steps) - start
        self.add(native.NEXT_ITEM, high=is_map, jump=1 - enter.jump).column = enter.column
        if dtype is None or is_map or dtype == pa.list_(item_type):
            return ColumnSpec(dtype, specs)
        return ColumnSpec(pa.list_(item_type), specs, _or_null(lambda a: a.cast(dtype), dtype))

    def _scalar(self, written: AvroType, dtype: DType | None) -> ColumnSpec:
        kind, definition = written.kind, written.definition
        built, convert = (BINARY, None) if dtype is None else _stored_form(written, dtype)
        if kind in ("int", "long", "enum"):
            low, high = dtypes.bounds(I32 if kind == "int" or built == I32 else I64)
            if kind == "enum":
                low, high = 0, len(definition["symbols"]) - 1
            self.add(native.INTEGER, dtype, low=low, high=high)
        elif kind in ("float", "double"):
            self.add(native.NUMBER, dtype, high=4 if kind == "float" else 8)
        elif kind == "boolean":
            self.add(native.BOOLEAN, dtype)
        elif kind == "string":
            self.add(native.TEXT, dtype, high=-1)
        elif kind == "fixed" and not scalars.has_usable_size(written):
            return self._declined(dtype)
        else:
            operation = native.DECIMAL if pat.is_decimal(built) else native.BYTES
            self.add(operation, dtype, high=definition["size"] if kind == "fixed" else -1)
        return ColumnSpec(built, convert=None if convert is None else _or_null(convert, dtype))


def _is_map_of_text(dtype: DType) -> bool:
    return pat.is_map(dtype) and dtype.key_type in (STR, dtypes.WIDE[STR])


def _stored_form(written: AvroType, dtype: DType) -> tuple[DType, Convert | None]:
    """Return the type that the steps build for a scalar, and its conversion to `dtype`, if any."""
    stored = scalars.stored_type(written)
    if written.kind == "enum":
        symbols = pa.array(written.definition["symbols"], STR)
        return I32, lambda indices: scalars.cast_exactly(encodings.take(symbols, indices), dtype)
    if dtype == stored or (not written.logical and stored in (I32, I64) and dtype in (I32, I64)):
        return dtype, None
    if not written.logical:
        return stored, lambda built: scalars.cast_exactly(built, dtype)
    if written.logical in scalars.TIMES or _is_decimal128(written):
        own = scalars.column_type(written)
        if own == dtype and (own == DATE or dtypes.is_timestamp(own)):  # any count is valid
            return own, None
        return own, lambda built: scalars.validated_as(built, dtype)
    return stored, lambda built: scalars.to_array(built.to_pylist(), written, dtype)


def _is_decimal128(written: AvroType) -> bool:
    if written.logical != "decimal":
        return False
    size = written.definition["size"] if written.kind == "fixed" else 0
    return bool(written.definition["precision"] <= 38 and size <= 16)


def _or_null(convert: Convert, dtype: DType) -> Convert:
    """Wrap a conversion so that it gives null for each value that it raises for."""

    def in_halves(built: pa.Array) -> pa.Array:
        if built.null_count < len(built):
            with contextlib.suppress(*scalars.MISMATCHES):
                return convert(built)
            if half := len(built) // 2:
                return pa.concat_arrays([in_halves(built[:half]), in_halves(built[half:])])
        return pa.nulls(len(built), dtype)

    return in_halves


def _merge_branches(dtype: DType, branches: pa.Array) -> pa.Array:
    """Return, for each row of a struct, the value of the one field that is not null."""
    rows, parts = len(branches), [branches.field(n) for n in range(branches.type.num_fields)]
    places = np.full(rows, -1)
    for number, part in enumerate(parts):
        (own,) = arrays.is_valid(part).nonzero()
        places[own] = number * rows + own
    return pa.concat_arrays([*parts, pa.nulls(0, dtype)]).take(
        arrays.from_numbers(places, places >= 0)
    )


def _with_defaults(dtype: DType, defaults: dict[str, pa.Array], built: pa.Array) -> pa.Array:
    """Put a struct's fields in the order of `dtype`, and add those that the writer lacks."""
    rows = len(built)
    zeros = arrays.from_numbers(np.zeros(rows if defaults else 0, np.int32))
    columns = [
        defaults[name].take(zeros) if name in defaults else built.field(name)
        for name in dtype.names
    ]
    return nested.structs(columns, list(dtype), rows, built.is_null() if built.null_count else None)
