"""For each Arrow type, how JSON values become a column of it.

msgspec decodes a message straight into a shape's `annotation`. The few that it refuses are decoded
without types and offered to `conform`, which also takes what fits exactly in another spelling.
"""

import datetime as dt
import decimal
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from types import GenericAlias
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, DATE, F32, F64, I64, NULL, STR, DType
from turbine.errors import ExpressionError
from turbine.expr.printer import shorten
from turbine.formats.json.writing import is_spellable
from turbine.runtime.program import Program

MOST_FIELDS, DEEPEST = 1000, 32  # of inferred types; the fields of all depths count together
_LIMITS = f"the limits on inferred types ({MOST_FIELDS:,} fields, nested {DEEPEST} deep)"


def _spell(value: Any) -> str:
    return str(value) if type(value) is decimal.Decimal else msgspec.json.encode(value).decode()


class MisfitError(ValueError):
    """A value does not fit its field's type."""

    def __init__(self, value: Any, wanted: str, *path: str) -> None:
        nested = "a list" if type(value) is list else "an object" if type(value) is dict else ""
        self.shown, self.wanted = nested or shorten(_spell(value), 80), wanted
        self.path = list(path)

    def __str__(self) -> str:
        return (
            f"the field {'.'.join(self.path)!r} is {self.shown}, which does not fit {self.wanted}"
        )


class Shape:
    def __init__(self, dtype: DType, annotation: Any) -> None:
        self.dtype, self.annotation = dtype, annotation
        self.is_direct = True  # whether decoding into the annotation finds every field

    def conform(self, value: Any) -> Any:
        """What decoding into the annotation would give. The value is not None."""
        try:
            return msgspec.convert(value, self.annotation)
        except msgspec.ValidationError:
            raise self.misfit(value) from None

    def column(self, values: list[Any]) -> pa.Array:
        """It may still find a misfit."""
        try:
            return pa.array(values, self.dtype)
        except (pa.ArrowInvalid, TypeError):
            raise self.misfit(values[0]) from None

    def misfit(self, value: Any) -> MisfitError:
        return MisfitError(value, dtypes.name(self.dtype))


class _Integer(Shape):
    def __init__(self, dtype: DType) -> None:
        self._least, self._most = dtypes.bounds(dtype)
        bounds = msgspec.Meta(
            ge=self._least, le=min(self._most, 2**63 - 1)
        )  # as far as it can check
        super().__init__(dtype, Annotated[int, bounds])

    def conform(self, value: Any) -> Any:
        # Past 2**53, a float may be the rounding of what the message said.
        is_small = type(value) in (float, decimal.Decimal) and -(2**53) < value < 2**53
        is_whole = is_small and value == int(value)
        if not (is_whole or type(value) is int) or not self._least <= value <= self._most:
            raise self.misfit(value)
        return int(value)


def is_exact_float(number: int) -> bool:
    return abs(number) < 2**1023 and float(number) == number


class _Float(Shape):
    def __init__(self, dtype: DType) -> None:
        exact, largest = 2 ** (24 if dtype == F32 else 53), float(np.finfo(np.float32).max)
        real = Annotated[float, msgspec.Meta(ge=-largest, le=largest)] if dtype == F32 else float
        super().__init__(dtype, real | Annotated[int, msgspec.Meta(ge=-exact, le=exact)])

    def conform(self, value: Any) -> Any:
        if type(value) is int and self.dtype == F64 and is_exact_float(value):
            return float(value)
        if type(value) is decimal.Decimal and math.isinf(value):
            raise self.misfit(value)
        return super().conform(value)


class _Decimal(Shape):
    def column(self, values: list[Any]) -> pa.Array:
        return super().column([None if v is None else self._rescaled(v) for v in values])

    def _rescaled(self, value: decimal.Decimal) -> decimal.Decimal:
        try:
            return arrays.rescaled(value, self.dtype)
        except decimal.DecimalException:
            raise self.misfit(value) from None


class _Timestamp(Shape):
    """ISO 8601 text or epoch milliseconds, no finer than the type's unit."""

    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype, str | _Integer(I64).annotation)
        text, ms = fn.col("text"), fn.col("ms")
        digits = len(str(dtypes.TICKS_PER_SECOND[dtype.unit])) - 1
        self._from_text = Program(
            fn.cast_or_null(
                fn.when(~fn.regex_match(text, rf"[.,]\d{{{digits},}}[1-9]")).then(text), dtype
            )
        )
        self._from_ms = Program(
            fn.cast_or_null(fn.when(ms % (1 if digits else 1000) == 0).then(ms), dtype)
        )

    def column(self, values: list[Any]) -> pa.Array:
        texts = pa.array([v if type(v) is str else None for v in values], STR)
        numbers = pa.array([v if type(v) is int else None for v in values], I64)
        times = pc.coalesce(
            self._from_text(pa.record_batch({"text": texts})),
            self._from_ms(pa.record_batch({"ms": numbers})),
        )
        if times.null_count > values.count(None):
            lost = (v for v, time in zip(values, times, strict=True) if not time.is_valid)
            raise self.misfit(next(value for value in lost if value is not None))
        return times


class _TimeOfDay(Shape):
    def column(self, values: list[Any]) -> pa.Array:
        times = super().column(values)
        for value, held in zip(values, times.to_pylist(), strict=True):
            if value != held:  # Arrow drops an offset, and digits finer than the unit
                raise self.misfit(value)
        return times


class _Encoded(Shape):
    """A type such as a dictionary, which is built as its values are and then cast."""

    def __init__(self, dtype: DType, plain: Shape) -> None:
        super().__init__(dtype, plain.annotation)
        self._plain, self.is_direct = plain, plain.is_direct

    def conform(self, value: Any) -> Any:
        return self._plain.conform(value)

    def column(self, values: list[Any]) -> pa.Array:
        return self._plain.column(values).cast(self.dtype)


def _or_null(shape: Shape) -> Any:
    return shape.annotation and shape.annotation | None


def _within(name: str, call: Callable[[Any], Any], value: Any) -> Any:
    try:
        return call(value)
    except MisfitError as error:
        error.path.insert(0, name)
        raise


def _nulls_in(values: list[Any]) -> pa.Array:
    return pa.array([value is None for value in values], BOOL)


class _List(Shape):
    def __init__(self, dtype: DType, item: Shape) -> None:
        super().__init__(dtype, GenericAlias(list, _or_null(item)))
        self._item, self.is_direct = item, item.is_direct

    def conform(self, value: Any) -> Any:
        if type(value) is not list:
            raise self.misfit(value)
        return [None if item is None else self._item.conform(item) for item in value]

    def column(self, values: list[Any]) -> pa.Array:
        items = self._item.column(list(itertools.chain.from_iterable(filter(None, values))))
        return pa.ListArray.from_arrays(_offsets(values), items, self.dtype, mask=_nulls_in(values))


def _offsets(values: list[Any]) -> pa.Array:
    return pa.array([0, *itertools.accumulate(len(value or ()) for value in values)], pa.int32())


class _Map(Shape):
    def __init__(self, dtype: DType, item: Shape) -> None:
        super().__init__(dtype, GenericAlias(dict, (str, _or_null(item))))
        self._item, self.is_direct = item, item.is_direct

    def conform(self, value: Any) -> Any:
        if type(value) is not dict:
            raise self.misfit(value)
        return {key: None if v is None else self._item.conform(v) for key, v in value.items()}

    def column(self, values: list[Any]) -> pa.Array:
        present = list(filter(None, values))
        keys = pa.array([key for value in present for key in value], STR)
        items = self._item.column([item for value in present for item in value.values()])
        return pa.MapArray.from_arrays(
            _offsets(values), keys, items, self.dtype, mask=_nulls_in(values)
        )


@functools.cache
def _gatherer(number: int) -> Any:
    """Python reads an attribute that is spelt out in half the time that `attrgetter` takes."""
    return eval(f"lambda records: [record.f{number:d} for record in records]")


class Record(Shape):
    """An object. If it `is_closed`, one with any other field than these does not fit."""

    def __init__(
        self,
        dtype: DType,
        is_closed: bool,
        defaults: Mapping[str, Any] | None = None,
        ignored: Sequence[str] = (),
    ) -> None:
        self.fields = {field.name: shape_of(field.type, is_closed) for field in dtype}
        if len(self.fields) < dtype.num_fields:
            raise ExpressionError(f"two fields of {dtype} have one name")
        self._is_closed = is_closed
        annotations = {name: _or_null(shape) for name, shape in self.fields.items()}
        annotations |= {name: Any for name in ignored if name not in self.fields}
        self._attributes = {name: f"f{number}" for number, name in enumerate(annotations)}
        is_direct = all(is_spellable(name) and s.is_direct for name, s in self.fields.items())
        struct = msgspec.defstruct(
            "Record",
            [(f, annotations[n], (defaults or {}).get(n)) for n, f in self._attributes.items()],
            rename={attribute: name for name, attribute in self._attributes.items() if is_direct},
            forbid_unknown_fields=is_closed,
            gc=False,
        )
        super().__init__(dtype, struct)
        self.is_direct = is_direct

    def conform(self, value: Any) -> Any:
        if type(value) is not dict:
            raise self.misfit(value)
        record = self.annotation()
        for name, item in value.items():
            if name in self.fields:
                if item is not None:
                    item = _within(name, self.fields[name].conform, item)
                setattr(record, self._attributes[name], item)
            elif self._is_closed and name not in self._attributes:
                raise MisfitError(item, _LIMITS, name)
        return record

    def columns(self, records: Sequence[Any]) -> dict[str, pa.Array]:
        return {
            name: _within(name, shape.column, _gatherer(number)(records))
            for number, (name, shape) in enumerate(self.fields.items())
        }

    def column(self, values: list[Any]) -> pa.Array:
        empty = self.annotation()
        if not self.fields:
            return pa.array([value and {} for value in values], self.dtype)
        children = self.columns([value or empty for value in values]).values()
        return pa.StructArray.from_arrays(
            list(children), fields=list(self.dtype), mask=_nulls_in(values)
        )


_SIMPLE = {NULL: None, BOOL: bool, STR: str, BINARY: bytes, DATE: dt.date}


class _Uninferred(Shape):
    """Inference gives a type to any value that is within its limits."""

    def misfit(self, value: Any) -> MisfitError:
        return MisfitError(value, _LIMITS)


def shape_of(dtype: DType, is_closed: bool) -> Shape:
    if dtype == NULL and is_closed:
        return _Uninferred(dtype, None)
    if dtype in tuple(_SIMPLE):
        return Shape(dtype, _SIMPLE[dtype])
    if dtypes.is_integer(dtype):
        return _Integer(dtype)
    if dtype in (F32, F64):
        return _Float(dtype)
    if dtypes.is_timestamp(dtype):
        return _Timestamp(dtype)
    if pat.is_time(dtype):
        return _TimeOfDay(dtype, dt.time)
    if pat.is_decimal(dtype):
        return _Decimal(dtype, decimal.Decimal)
    if pat.is_struct(dtype):
        return Record(dtype, is_closed)
    if pat.is_map(dtype) and dtype.key_type == STR:
        return _Map(dtype, shape_of(dtype.item_type, is_closed))
    if pat.is_list(dtype):
        return _List(dtype, shape_of(dtype.value_type, is_closed))
    plain = pa.list_(dtype.value_field) if pat.is_large_list(dtype) else dtypes.logical(dtype)
    is_narrow = pat.is_dictionary(dtype) and dtype.index_type.bit_width < 32  # a batch may not fit
    if plain == dtype or is_narrow or pat.is_float16(dtype) or pat.is_run_end_encoded(dtype):
        raise ExpressionError(f"JSON cannot be decoded as {dtype}")
    return _Encoded(dtype, shape_of(plain, is_closed))
