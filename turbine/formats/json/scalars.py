"""Converters from JSON values to Arrow arrays: their interface, and those of the simple types.

The converters are the general reader, and define what each type accepts. A converter has two steps.
The first makes a Python value. msgspec does that for a whole row, guided by each converter's
`annotation`; a row that it refuses goes through `convert`, which also takes other spellings of a
value. The second step, `to_array`, makes a column of those values.

A converter's `plan` tells the native decoder which values it may read in the converter's place.
"""

import contextlib
import decimal
import re
from collections.abc import Callable
from types import GenericAlias
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, F32, F64, I64, JSON, NULL, STR, U64, DType
from turbine.expr.printer import shorten
from turbine.forking import cached_property
from turbine.formats.json.plans import FieldPlan
from turbine.native.json import fields

LARGEST_EXACT = 2**53  # f64 holds every integer up to this one

_NUMBER = re.compile(rb"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?|NaN|-?Infinity")
_NOT_UNICODE = "it is not UTF-8, or has half of a surrogate pair"
_QuotedNumber = Annotated[str, msgspec.Meta(pattern=r"\A-?[0-9]+(\.[0-9]+)?\Z")]


class MismatchError(ValueError):
    """A value does not fit its field's type. `text` is the value's JSON."""

    def __init__(self, text: bytes, wanted: str, advice: str = "") -> None:
        start = text[:400].decode(errors="backslashreplace")
        self.value = {"[": "a list", "{": "an object"}.get(start[:1]) or shorten(start, 80)
        self.wanted, self.advice = wanted, advice
        self.path: list[str] = []  # the path of the field, which the enclosing records fill in

    def __str__(self) -> str:
        field = ".".join(self.path)
        problem = f"the field {field!r} is {self.value}, which does not fit {self.wanted}"
        return f"{problem}: {self.advice}" if self.advice else problem


class Converter:
    """Converts the values of one type. The base class accepts only what its annotation accepts."""

    # Whether msgspec can decode straight into the annotation. It cannot if some nested field has a
    # name that msgspec does not allow.
    is_direct = True

    def __init__(self, dtype: DType, annotation: Any) -> None:
        self.dtype, self.annotation = dtype, annotation

    @property
    def nullable(self) -> Any:
        """The annotation, extended to allow null."""
        return self.annotation and self.annotation | None

    @cached_property
    def decode(self) -> Callable[[bytes | str], Any]:
        return msgspec.json.Decoder(self.annotation).decode

    def convert(self, text: bytes) -> Any:
        """Return the Python value of some well-formed JSON, or raise `MismatchError`."""
        if text == b"null":
            return None
        if self.is_direct:
            try:
                return self.decode(text)
            except (ValueError, ArithmeticError):
                pass
        return self._convert_fallback(text)

    def _convert_fallback(self, text: bytes) -> Any:
        """Convert a value that msgspec does not decode into the annotation."""
        raise self.mismatch(text)

    def to_array(self, values: list[Any]) -> pa.Array:
        """Make a column of converted values. Some types detect a mismatch only here."""
        return pa.array(values, self.dtype)

    def plan(self) -> FieldPlan:
        """Return how the native decoder reads this type.

        By default it only finds the text of each value, and this converter does the rest.
        """
        if self.dtype == NULL:
            return FieldPlan(fields.NOTHING, NULL)
        return FieldPlan(fields.RAW, BINARY, self._convert_column)

    def _convert_column(self, texts: pa.Array) -> pa.Array:
        """Convert a column of JSON texts, with null for each value that does not fit."""
        return self._convert_texts([text or b"null" for text in texts.to_pylist()])

    def _convert_all(self, texts: list[bytes]) -> list[Any]:
        """Return what `convert` gives for each text, from one call of msgspec if possible."""
        if self.is_direct:
            with contextlib.suppress(ValueError, ArithmeticError):
                array, annotation = b"[%b]" % b",".join(texts), GenericAlias(list, self.nullable)
                return list(msgspec.json.decode(array, type=annotation))
        return list(map(self.convert, texts))

    def _convert_texts(self, texts: list[bytes]) -> pa.Array:
        try:
            return self.to_array(self._convert_all(texts))
        except MismatchError:
            if len(texts) == 1:
                return self.to_array([None])
        halves = texts[: len(texts) // 2], texts[len(texts) // 2 :]
        return pa.concat_arrays(list(map(self._convert_texts, halves)))

    def mismatch(self, text: bytes, advice: str = "") -> MismatchError:
        """Return the error for a value that does not fit this type."""
        return MismatchError(text, dtypes.name(self.dtype), advice)


class BoolConverter(Converter):
    """Converts booleans. If the type is declared, they may also be in quotes."""

    def __init__(self, is_declared: bool) -> None:
        super().__init__(BOOL, bool)
        self._is_declared = is_declared

    def _convert_fallback(self, text: bytes) -> Any:
        if not self._is_declared or text not in (b'"true"', b'"false"'):
            raise self.mismatch(text)
        return text == b'"true"'

    def plan(self) -> FieldPlan:
        return FieldPlan(fields.BOOLEAN, BOOL, is_declared=self._is_declared)


class StringConverter(Converter):
    """Converts strings. If the type is declared, any other value is kept as its JSON text."""

    def __init__(self, is_declared: bool) -> None:
        # Numbers are often declared as text, and a positive integer has only one spelling.
        super().__init__(STR, str | Annotated[int, msgspec.Meta(ge=1)] if is_declared else str)
        self._is_declared = is_declared

    def convert(self, text: bytes) -> Any:
        if self._is_declared and not text.startswith((b'"', b"null")):
            return _as_written(self, text)
        return super().convert(text)

    def _convert_fallback(self, text: bytes) -> Any:
        raise self.mismatch(text, _NOT_UNICODE if text.startswith(b'"') else "")

    def to_array(self, values: list[Any]) -> pa.Array:
        try:
            return pa.array(values, STR)
        except pa.ArrowTypeError:
            return pa.array([None if value is None else str(value) for value in values], STR)

    def plan(self) -> FieldPlan:
        return FieldPlan(fields.TEXT, STR, is_declared=self._is_declared)


class RawJsonConverter(Converter):
    """Keeps any value as its JSON text, exactly as it is written."""

    def __init__(self) -> None:
        super().__init__(JSON, msgspec.Raw)

    @property
    def nullable(self) -> Any:
        return msgspec.Raw

    def _convert_fallback(self, text: bytes) -> Any:
        return text

    def to_array(self, values: list[Any]) -> pa.Array:
        texts = (b"null" if value is None else bytes(value) for value in values)
        kept = [None if text == b"null" else _as_written(self, text) for text in texts]
        return pa.ExtensionArray.from_storage(JSON, pa.array(kept, STR))

    def plan(self) -> FieldPlan:
        return FieldPlan(fields.RAW, JSON)


def _as_written(converter: Converter, text: bytes) -> str:
    """Return a value's JSON text as a string, or raise a mismatch if it is not UTF-8."""
    try:
        return text.decode()
    except UnicodeError:
        raise converter.mismatch(text, _NOT_UNICODE) from None


class _NumberConverter(Converter):
    """The base of the converters for numbers. A declared type also accepts a number in quotes."""

    def __init__(self, dtype: DType, annotation: Any, is_declared: bool) -> None:
        super().__init__(dtype, annotation | _QuotedNumber if is_declared else annotation)
        self._is_declared = is_declared

    def _convert_fallback(self, text: bytes) -> Any:
        digits = text[1:-1] if self._is_declared and text.startswith(b'"') else text
        if _NUMBER.fullmatch(digits):
            with contextlib.suppress(ArithmeticError):  # the exponent may be too long
                if (value := self._exactly(decimal.Decimal(digits.decode()))) is not None:
                    return value
        raise self.mismatch(text)

    def _exactly(self, number: decimal.Decimal) -> Any:
        """Return the number as a value of this type, or None if the type cannot hold it."""
        raise NotImplementedError

    def to_array(self, values: list[Any]) -> pa.Array:
        try:
            return pa.array(values, self.dtype)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            return pa.array(list(map(self._unquoted, values)), self.dtype)

    def _unquoted(self, value: Any) -> Any:
        """Parse a number that was in quotes, and refuse an integer that is too large for u64."""
        number = self.convert(value.encode()) if type(value) is str else value
        if type(number) is int and number >= 2**64:
            raise self.mismatch(str(number).encode())
        return number


class IntegerConverter(_NumberConverter):
    """Converts integers.

    An inferred type accepts only the range `seen`, so that any other value makes it widen.
    """

    def __init__(self, dtype: DType, is_declared: bool, seen: range | None = None) -> None:
        least, most = (seen[0], seen[-1]) if seen else dtypes.bounds(dtype)
        self._least, self._most = least, most
        self._may_become_float = not is_declared and most <= LARGEST_EXACT
        # msgspec cannot check a bound past i64, so `to_array` checks that of u64.
        bounds = msgspec.Meta(ge=least, le=most if most < 2**63 else None)
        super().__init__(dtype, Annotated[int, bounds], is_declared)

    def _exactly(self, number: decimal.Decimal) -> Any:
        if self._may_become_float or not number.is_finite():
            return None
        fits = self._least <= number <= self._most and number == number.to_integral_value()
        return int(number) if fits else None

    def plan(self) -> FieldPlan:
        built, most = (U64, -1) if self.dtype == U64 else (I64, self._most)
        return FieldPlan(
            fields.INTEGER, built, least=self._least, most=most, is_declared=self._is_declared
        ).cast_to(self.dtype)


class FloatConverter(_NumberConverter):
    """Converts floats. A fraction is rounded to the nearest float, but an integer never is."""

    def __init__(self, dtype: DType, is_declared: bool) -> None:
        self._float = np.float32 if dtype == F32 else np.float64
        self._largest = float(np.finfo(self._float).max)
        self._exact = exact = 2**24 if dtype == F32 else LARGEST_EXACT
        in_range = msgspec.Meta(ge=-self._largest, le=self._largest)
        real = Annotated[float, in_range] if dtype == F32 else float
        whole = Annotated[int, msgspec.Meta(ge=-exact, le=exact)]
        super().__init__(dtype, real | whole, is_declared)

    def _exactly(self, number: decimal.Decimal) -> Any:
        value = float(number)
        if not number.is_finite():
            return value
        if abs(value) > self._largest:
            return None
        if number.as_tuple().exponent != 0:
            return value
        held = self._float(value)
        # JavaScript writes a large float as its shortest digits and then zeros.
        is_shortest = self._is_declared and number == decimal.Decimal(str(held))
        return value if is_shortest or number == decimal.Decimal(float(held)) else None

    def plan(self) -> FieldPlan:
        largest = int(np.float64(self._largest).view(np.int64))
        return FieldPlan(
            fields.FLOAT, F64, most=self._exact, largest=largest, is_declared=self._is_declared
        ).cast_to(self.dtype)


class DecimalConverter(Converter):
    """Converts decimals, and refuses one that the type would round."""

    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype, decimal.Decimal)

    def to_array(self, values: list[Any]) -> pa.Array:
        return pa.array([None if v is None else self._rescaled(v) for v in values], self.dtype)

    def plan(self) -> FieldPlan:
        precision, scale = self.dtype.precision, self.dtype.scale
        if not 0 <= scale <= precision <= dtypes.MAX_DIGITS:
            return super().plan()
        built = pa.decimal128(precision, scale)
        plan = FieldPlan(fields.DECIMAL, built, precision=precision, scale=scale, is_declared=True)
        return plan.cast_to(self.dtype)

    def _rescaled(self, value: decimal.Decimal) -> decimal.Decimal:
        if value.is_finite():
            try:
                return arrays.rescale_decimal(value, self.dtype)
            except decimal.DecimalException:
                pass
        raise self.mismatch(str(value).encode())
