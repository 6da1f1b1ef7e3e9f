"""JSON messages to a batch, one message to one row."""

import codecs
import contextlib
import decimal
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, F64, STR, DType
from turbine.errors import TurbineError
from turbine.streaming.inference import widen, with_large_integers_marked
from turbine.streaming.messages import KEY, METADATA, TIME, Messages, metadata_columns
from turbine.streaming.shapes import MisfitError, Record
from turbine.windowing.times import wall_clock

MOST_MISFITS = 20  # beyond the messages that fit; then it is the inferred type that is wrong

_AT_A_TIME = 1000  # messages, so that their objects stay in the CPU's cache
# A tombstone is the TypeError, and an exponent too long for a decimal the ArithmeticError.
_UNDECODABLE = (ValueError, TypeError, RecursionError, ArithmeticError)


class Decoded(NamedTuple):
    batch: pa.RecordBatch
    rejected: dict[int, str]  # the reason, by position among the messages
    skipped: int


class _Piece(NamedTuple):
    kept: Sequence[int]  # the position of each row's message
    columns: dict[str, pa.Array]
    undecodable: dict[int, str]
    misfits: dict[int, str]


class _WidenedError(Exception):
    """The types have changed, so the batch has to be started again."""


class Decoder:
    """With no schema, `types` are inferred, starting from those given."""

    def __init__(self, schema: pa.Schema | None, types: DType | None = None) -> None:
        self.infers = schema is None
        self._excess = 0
        # A declared type may hold more digits than a float, or show that a float dropped some.
        fraction = None if self.infers else decimal.Decimal
        self._decode_object = msgspec.json.Decoder(dict, float_hook=fraction).decode
        self._own_metadata: dict[str, DType] = {}
        declared = pa.struct(field for field in schema or () if field.name not in METADATA)
        self._adopt(types if self.infers and types is not None else declared)

    def _adopt(self, types: DType) -> None:
        self.types = types
        fields = pa.struct([*types, *self._own_metadata.items()])
        self._record = Record(fields, self.infers, {TIME: math.nan}, ignored=METADATA)
        self._decode = msgspec.json.Decoder(self._record.annotation).decode

    def decode(self, messages: Messages) -> Decoded:
        if messages.times is None and not self._own_metadata:
            self._own_metadata = {TIME: F64, KEY: STR}
            self._adopt(self.types)
        values, pieces = messages.values, None
        while pieces is None:
            with contextlib.suppress(_WidenedError):
                pieces = [self._piece(values, start) for start in range(0, len(values), _AT_A_TIME)]
        count = sum(len(piece.kept) for piece in pieces)
        misfits = {n: why for piece in pieces for n, why in piece.misfits.items()}
        self._check_share(misfits, count)
        rejected = misfits | {n: why for piece in pieces for n, why in piece.undecodable.items()}
        kept = None if count == len(values) else [n for piece in pieces for n in piece.kept]
        columns = {
            name: pa.concat_arrays([piece.columns[name] for piece in pieces])
            for name in self._record.fields
        }
        if self.infers:
            self.types = with_large_integers_marked(self.types, columns)
        skipped = len(values) - count - len(rejected)
        return Decoded(
            with_metadata(columns, messages, kept), dict(sorted(rejected.items())), skipped
        )

    def _piece(self, values: Sequence[Any], start: int) -> _Piece:
        some = values[start : start + _AT_A_TIME]
        if self._record.is_direct:
            with contextlib.suppress(*_UNDECODABLE):
                columns = self._record.columns(list(map(self._decode, some)))
                return _Piece(range(start, start + len(some)), columns, {}, {})

        records, objects, undecodable = self._sort_out(enumerate(some, start))
        # The odd ones show that a type may have to change, but the whole batch has a say in how.
        if self._wider(objects.values()) and (wider := self._wider(_objects(values))):
            self._adopt(wider)
            raise _WidenedError
        misfits: dict[int, str] = {}
        for position, each in objects.items():
            try:
                records[position] = self._record.conform(each)
            except MisfitError as error:
                misfits[position] = str(error)
        misfits |= self._find_misfits(records, list(records))
        kept = sorted(records.keys() - misfits.keys())
        return _Piece(kept, self._record.columns([records[n] for n in kept]), undecodable, misfits)

    def _wider(self, objects: Iterable[dict[str, Any]]) -> DType | None:
        if not self.infers:
            return None
        wider = widen(self.types, list(map(_without_metadata, objects)))
        return None if wider == self.types else wider

    def _sort_out(
        self, values: Iterable[tuple[int, Any]]
    ) -> tuple[dict[int, Any], dict[int, dict[str, Any]], dict[int, str]]:
        """The messages that decode into the present types, the other objects, and the rest."""
        records, objects, undecodable = {}, {}, {}
        for position, value in values:
            try:
                if self._record.is_direct:
                    records[position] = self._decode(value)
                    continue
            except _UNDECODABLE:
                pass
            value = value and value.removeprefix(codecs.BOM_UTF8)  # as where two files were joined
            if value and not value.isspace():
                try:
                    objects[position] = self._decode_object(value)
                except _UNDECODABLE as error:
                    undecodable[position] = f"not a JSON object: {_why(error, value)}"
        return records, objects, undecodable

    def _find_misfits(self, records: dict[int, Any], positions: list[int]) -> dict[int, str]:
        """By halves, for the types that only show a misfit when a column is built."""
        try:
            self._record.columns([records[n] for n in positions])
        except MisfitError as error:
            if len(positions) == 1:
                return {positions[0]: str(error)}
            halves = positions[: len(positions) // 2], positions[len(positions) // 2 :]
            return self._find_misfits(records, halves[0]) | self._find_misfits(records, halves[1])
        return {}

    def _check_share(self, misfits: dict[int, str], fits: int) -> None:
        self._excess = max(0, self._excess + len(misfits) - fits)
        if self.infers and misfits and self._excess >= MOST_MISFITS:
            raise TurbineError(
                f"most messages do not fit the types that were inferred: {misfits[min(misfits)]}. "
                "Give subscribe() the fields that the handler needs, as in "
                'schema={"host": "str", "bytes": "f64"}'
            )


def _why(error: Exception, message: bytes) -> str:
    """msgspec gives only the place of a character that it did not expect."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    place = re.search(r"\(byte (\d+)\)$", str(error))
    if place and (word := re.match(rb"NaN|Infinity", message[int(place[1]) :][:8])):
        return f"JSON has no {word[0].decode()} (byte {place[1]}); its writer should send null"
    return str(error)


def _objects(values: Iterable[Any]) -> Iterator[dict[str, Any]]:
    for value in values:
        try:
            yield msgspec.json.decode(value and value.removeprefix(codecs.BOM_UTF8), type=dict)
        except _UNDECODABLE:
            continue


def _without_metadata(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.keys().isdisjoint(METADATA):
        return fields
    return {name: value for name, value in fields.items() if name not in METADATA}


def with_metadata(
    columns: dict[str, pa.Array], messages: Messages, kept: list[int] | None
) -> pa.RecordBatch:
    offsets, times, keys = messages.offsets, messages.times, messages.keys
    if kept is not None:
        offsets = offsets[kept]
    if times is None or keys is None:
        times, keys = _whole_ms(columns.pop(TIME)), columns.pop(KEY).view(BINARY)
    elif kept is not None:
        times, keys = (column.take(pa.array(kept, pa.int64())) for column in (times, keys))
    return pa.record_batch(columns | metadata_columns(messages.partition, offsets, times, keys))


def _whole_ms(times: pa.Array) -> pa.Array:
    """NaN marks a message with no time of its own, which takes the time of reading."""
    given = np.nan_to_num(arrays.numbers(times, np.float64), nan=wall_clock())
    whole = np.floor(np.clip(given, -(2.0**62), 2.0**62)).astype(np.int64)
    return arrays.from_numbers(whole, arrays.is_valid(times))
