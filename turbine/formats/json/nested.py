"""Converters for lists, maps and records, and the choice of a converter for a type."""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from types import GenericAlias
from typing import Any

import msgspec
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, JSON, NULL, STR, DType
from turbine.errors import ExpressionError
from turbine.formats.json import inference, parsing, scalars, times
from turbine.formats.json.plans import FieldPlan
from turbine.formats.json.scalars import Converter, MismatchError
from turbine.formats.json.writing import is_valid_struct_field
from turbine.native.json.fields import LIST, MAP, RECORD

_LIMITS = (
    f"the limits on inferred types ({inference.MAX_FIELDS:,} fields, "
    f"nested {inference.MAX_DEPTH} deep)"
)


class PastLimitsError(MismatchError):
    """A value has no type, because inferring one would have exceeded the limits."""

    def __init__(self, text: bytes) -> None:
        super().__init__(text, _LIMITS)


def converter_for(field: pa.Field, is_declared: bool) -> Converter:
    """Return the converter for a field.

    A declared type also accepts other spellings of its values. An inferred type widens instead.
    """
    dtype = field.type
    if dtype == NULL:
        return Converter(NULL, None) if is_declared else _UntypedConverter(NULL, None)
    if dtype == BOOL:
        return scalars.BoolConverter(is_declared)
    if dtype == STR:
        return scalars.StringConverter(is_declared)
    if dtype == JSON:
        return scalars.RawJsonConverter()
    if dtype == BINARY:
        return Converter(BINARY, bytes)  # msgspec decodes Base64
    if dtypes.is_integer(dtype):
        seen = None if is_declared else inference.integers_seen(field)
        return scalars.IntegerConverter(dtype, is_declared, seen)
    if dtype in (F32, F64):
        return scalars.FloatConverter(dtype, is_declared)
    if pat.is_decimal(dtype):
        return scalars.DecimalConverter(dtype)
    if dtypes.is_timestamp(dtype):
        return times.TimestampConverter(dtype)
    if dtype == DATE:
        return times.DateConverter()
    if pat.is_time(dtype):
        return times.TimeOfDayConverter(dtype)
    if dtypes.is_duration(dtype):
        return times.DurationConverter(dtype)
    if pat.is_struct(dtype) or pat.is_map(dtype) or pat.is_list(dtype):
        return _nested_converter(dtype, is_declared)
    plain = pa.list_(dtype.value_field) if pat.is_large_list(dtype) else dtypes.logical(dtype)
    # A batch may have more values than a narrow index can number.
    is_narrow = pat.is_dictionary(dtype) and dtype.index_type.bit_width < 32
    if plain == dtype or is_narrow or pat.is_float16(dtype) or pat.is_run_end_encoded(dtype):
        raise ExpressionError(f"JSON cannot be decoded as {dtype}")
    plain = JSON if isinstance(dtype, pa.JsonType) else plain
    return _CastingConverter(dtype, converter_for(field.with_type(plain), is_declared))


def _nested_converter(dtype: DType, is_declared: bool) -> Converter:
    """Return a converter for a nested type. An inferred type is rebuilt without its metadata."""
    if pat.is_list(dtype):
        item = converter_for(dtype.value_field, is_declared)
        return _ListConverter(dtype if is_declared else pa.list_(item.dtype), item)
    if pat.is_map(dtype):
        if pat.is_nested(dtype.key_type):
            raise ExpressionError(f"JSON cannot be decoded as {dtype}, as its keys are text")
        key, item = (converter_for(f, is_declared) for f in (dtype.key_field, dtype.item_field))
        return _MapConverter(dtype if is_declared else pa.map_(STR, item.dtype), key, item)
    fields = converters_for(dtype, is_declared)
    return RecordConverter(fields, dtype if is_declared else None, is_closed=not is_declared)


def converters_for(struct: DType, is_declared: bool) -> dict[str, Converter]:
    """Return the converter for each field of a struct type, by name."""
    converters = {field.name: converter_for(field, is_declared) for field in struct}
    if len(converters) < struct.num_fields:
        raise ExpressionError(f"two fields of {struct} have one name")
    return converters


class _UntypedConverter(Converter):
    """Converts an inferred field that has only been null."""

    def _convert_fallback(self, text: bytes) -> Any:
        raise PastLimitsError(text)


class _CastingConverter(Converter):
    """Converts to a type such as a dictionary, by building its plain values and then casting."""

    def __init__(self, dtype: DType, plain: Converter) -> None:
        super().__init__(dtype, plain.annotation)
        self._plain, self.is_direct = plain, plain.is_direct

    @property
    def nullable(self) -> Any:
        return self._plain.nullable

    def convert(self, text: bytes) -> Any:
        return self._plain.convert(text)

    def to_array(self, values: list[Any]) -> pa.Array:
        plain = self._plain.to_array(values)
        try:
            return (plain.storage if plain.type == JSON else plain).cast(self.dtype)
        except pa.ArrowInvalid:  # the bytes do not have the length that the type fixes
            first = next(value for value in values if value is not None)
            raise self.mismatch(msgspec.json.encode(first)) from None

    def plan(self) -> FieldPlan:
        if self._plain.dtype == BINARY:  # the cast may fail
            return super().plan()
        return self._plain.plan().cast_to(self.dtype)


class _ListConverter(Converter):
    """Converts an array to a list."""

    def __init__(self, dtype: DType, item: Converter) -> None:
        super().__init__(dtype, GenericAlias(list, item.nullable))
        self._item, self.is_direct = item, item.is_direct

    def _convert_fallback(self, text: bytes) -> Any:
        if not text.startswith(b"["):
            raise self.mismatch(text)
        return list(map(self._item.convert, parsing.items(text)))

    def to_array(self, values: list[Any]) -> pa.Array:
        items = self._item.to_array(list(itertools.chain.from_iterable(filter(None, values))))
        return pa.ListArray.from_arrays(_offsets(values), items, self.dtype, mask=_nulls(values))

    def plan(self) -> FieldPlan:
        return FieldPlan(LIST, self.dtype, children=[self._item.plan()])


class _MapConverter(Converter):
    """Converts an object to a map."""

    def __init__(self, dtype: DType, key: Converter, item: Converter) -> None:
        super().__init__(dtype, GenericAlias(dict, (str, item.nullable)))
        self._key, self._item, self.is_direct = key, item, item.is_direct

    def _convert_fallback(self, text: bytes) -> Any:
        if not text.startswith(b"{"):
            raise self.mismatch(text)
        members = parsing.members(text)
        if not all(map(inference.is_unicode, members)):
            raise self.mismatch(text, "a key is not valid Unicode")
        return {key: self._item.convert(item) for key, item in members.items()}

    def to_array(self, values: list[Any]) -> pa.Array:
        present = list(filter(None, values))
        items = self._item.to_array([item for value in present for item in value.values()])
        return pa.MapArray.from_arrays(
            _offsets(values), self._keys(present), items, self.dtype, mask=_nulls(values)
        )

    def plan(self) -> FieldPlan:
        if self._key.dtype != STR:  # keys that differ as text may be equal
            return super().plan()
        return FieldPlan(MAP, self.dtype, children=[self._key.plan(), self._item.plan()])

    def _keys(self, objects: list[dict[str, Any]]) -> pa.Array:
        texts = [key for each in objects for key in each]
        if self._key.dtype == STR:
            return pa.array(texts, STR)
        keys = self._key.to_array([self._key.convert(msgspec.json.encode(key)) for key in texts])
        owners = (number for number, each in enumerate(objects) for _ in each)
        if len(set(zip(owners, keys.to_pylist(), strict=True))) < len(keys):
            raise self.mismatch(b"{}", "two of its keys are equal")
        return keys


class RecordConverter(Converter):
    """Converts an object with known fields.

    If it `is_closed`, an object with a field that is neither known nor `ignored` does not fit.
    Otherwise such fields are skipped. `skipped_as` is the annotation of the ignored ones. A missing
    field is null, or else has its value in `defaults`.
    """

    def __init__(
        self,
        fields: Mapping[str, Converter],
        dtype: DType | None = None,
        *,
        is_closed: bool,
        ignored: Collection[str] = (),
        skipped_as: Any = msgspec.Raw,
        defaults: Mapping[str, float] | None = None,
    ) -> None:
        self.fields, self._is_closed, self._defaults = fields, is_closed, defaults or {}
        annotations = {name: converter.nullable for name, converter in fields.items()}
        if is_closed:
            annotations |= {name: skipped_as for name in ignored if name not in fields}
        # Attributes are named by position, so that a user's names never enter generated code.
        self._attributes = {name: f"f{number}" for number, name in enumerate(annotations)}
        self.is_direct = all(map(is_valid_struct_field, annotations)) and all(
            converter.is_direct for converter in fields.values()
        )
        attributes = self._attributes.items()
        struct = msgspec.defstruct(
            "RecordConverter",
            [(f, annotations[name], self._defaults.get(name)) for name, f in attributes],
            rename={f: name for name, f in attributes} if self.is_direct else None,
            forbid_unknown_fields=is_closed,
            gc=False,
        )
        if dtype is None:
            dtype = pa.struct([(name, converter.dtype) for name, converter in fields.items()])
        super().__init__(dtype, struct)

    def _convert_fallback(self, text: bytes) -> Any:
        if not text.startswith(b"{"):
            raise self.mismatch(text)
        return self.from_members(parsing.members(text))

    def from_members(self, members: Mapping[str, bytes]) -> Any:
        """Make a record from the JSON text of each field. This is the general route."""
        record = self.annotation()
        for name, text in members.items():
            try:
                if name in self.fields:
                    setattr(record, self._attributes[name], self.fields[name].convert(text))
                elif not self._is_closed or name in self._attributes:
                    continue
                elif inference.is_unicode(name):
                    raise PastLimitsError(text)
                else:
                    raise MismatchError(text, "any column", "its name is not valid Unicode")
            except MismatchError as error:
                error.path.insert(0, name)
                raise
        return record

    def to_columns(self, records: Sequence[Any]) -> dict[str, pa.Array]:
        """Return an array for each field of the records."""
        columns = {}
        for number, (name, converter) in enumerate(self.fields.items()):
            try:
                columns[name] = converter.to_array(_column_getter(number)(records))
            except MismatchError as error:
                error.path.insert(0, name)
                raise
        return columns

    def to_array(self, values: list[Any]) -> pa.Array:
        if not self.fields:
            return pa.array([value and {} for value in values], self.dtype)
        empty = self.annotation()
        children = self.to_columns([value or empty for value in values]).values()
        return pa.StructArray.from_arrays(
            list(children), fields=list(self.dtype), mask=_nulls(values)
        )

    def plan(self) -> FieldPlan:
        children = [
            converter.plan()._replace(default=self._defaults.get(name))
            for name, converter in self.fields.items()
        ]
        names, known = list(self.fields), list(self._attributes)
        return FieldPlan(
            RECORD,
            self.dtype,
            children=children,
            names=names,
            ignored=known[len(names) :],
            is_closed=self._is_closed,
        )


@functools.cache
def _column_getter(number: int) -> Any:
    """Return a function that lists one field of records. It takes half the time of `attrgetter`."""
    return eval(f"lambda records: [record.f{number:d} for record in records]")


def _nulls(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], BOOL)


def _offsets(values: list[Any]) -> pa.Array:
    return pa.array([0, *itertools.accumulate(len(value or ()) for value in values)], pa.int32())
