"""JSON messages to a batch, one message to one row."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from turbine.dtypes import BINARY, F64, STR, DType
from turbine.errors import TurbineError
from turbine.functions.support import arrays
from turbine.streaming.inference import widen
from turbine.streaming.messages import KEY, METADATA, TIME, Messages, metadata_columns
from turbine.streaming.shapes import MisfitError, Record
from turbine.windowing.times import wall_clock

MOST_MISFITS = 20  # beyond the messages that fit; then it is the inferred type that is wrong

_UNDECODABLE = (ValueError, TypeError, RecursionError)  # a tombstone is the TypeError
_OWN_METADATA = {TIME: F64, KEY: STR}


class Decoded(NamedTuple):
    batch: pa.RecordBatch
    rejected: dict[int, str]  # the reason, by position among the messages
    skipped: int


class Decoder:
    """With no schema, `types` are inferred, starting from those given."""

    def __init__(self, schema: pa.Schema | None, types: DType | None = None) -> None:
        self.infers = schema is None
        self._excess = 0
        self._declared = [field for field in schema or () if field.name not in METADATA]
        self._adopt(types if self.infers and types is not None else pa.struct(self._declared))

    def _adopt(self, types: DType) -> None:
        self.types = types
        self._record = Record(
            pa.struct([*types, *_OWN_METADATA.items()]), self.infers, {TIME: math.nan}
        )
        self._decode = msgspec.json.Decoder(self._record.annotation).decode

    def decode(self, messages: Messages) -> Decoded:
        if self._record.is_direct:
            try:
                columns = self._record.columns(list(map(self._decode, messages.values)))  # type: ignore[arg-type]
            except _UNDECODABLE:
                pass
            else:
                self._excess = max(0, self._excess - len(messages.values))
                return Decoded(_batch(columns, messages, None), {}, 0)
        return self._decode_with_care(messages)

    def _decode_with_care(self, messages: Messages) -> Decoded:
        values, rejected = messages.values, dict[int, str]()
        records, objects = self._sort_out(values, rejected)
        if self.infers and widen(self.types, _without_metadata(objects)) != self.types:
            objects |= {
                n: msgspec.json.decode(values[n] or b"") for n in records
            }  # they have a say
            self._adopt(widen(self.types, _without_metadata(dict(sorted(objects.items())))))
            records = {}
        misfits: dict[int, str] = {}
        for position, each in objects.items():
            try:
                fields = {
                    n: v for n, v in each.items() if n not in METADATA or _is_own(n, messages)
                }
                records[position] = self._record.conform(fields)
            except MisfitError as error:
                misfits[position] = str(error)
        kept = sorted(records)
        try:
            columns = self._record.columns([records[n] for n in kept])
        except MisfitError:
            misfits |= self._find_misfits(records, kept)
            kept = [n for n in kept if n not in misfits]
            columns = self._record.columns([records[n] for n in kept])
        self._check_share(misfits, len(kept))
        rejected |= misfits
        skipped = len(values) - len(kept) - len(rejected)
        return Decoded(_batch(columns, messages, kept), dict(sorted(rejected.items())), skipped)

    def _sort_out(
        self, values: Sequence[Any], rejected: dict[int, str]
    ) -> tuple[dict[int, Any], dict[int, dict[str, Any]]]:
        """The messages that decode into the present types, and the other objects."""
        records, objects, is_direct = {}, {}, self._record.is_direct
        for position, value in enumerate(values):
            try:
                if is_direct:
                    records[position] = self._decode(value)
                    continue
            except _UNDECODABLE:
                pass
            if value and not value.isspace():
                try:
                    objects[position] = msgspec.json.decode(value, type=dict)
                except _UNDECODABLE as error:
                    rejected[position] = f"not a JSON object: {error}"
        return records, objects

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


def _is_own(name: str, messages: Messages) -> bool:
    return messages.times is None and name in _OWN_METADATA


def _without_metadata(objects: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    return [{n: v for n, v in each.items() if n not in METADATA} for each in objects.values()]


def _batch(
    columns: dict[str, pa.Array], messages: Messages, kept: list[int] | None
) -> pa.RecordBatch:
    offsets, times, keys = messages.offsets, messages.times, messages.keys
    own_times, own_keys = columns.pop(TIME), columns.pop(KEY)
    if kept is not None:
        offsets = offsets[kept]
    if times is None or keys is None:
        times, keys = _whole_ms(own_times), own_keys.view(BINARY)
    elif kept is not None:
        times, keys = (column.take(pa.array(kept, pa.int64())) for column in (times, keys))
    return pa.record_batch(columns | metadata_columns(messages.partition, offsets, times, keys))


def _whole_ms(times: pa.Array) -> pa.Array:
    """NaN marks a message with no time of its own, which takes the time of reading."""
    given = np.nan_to_num(arrays.numbers(times, np.float64), nan=wall_clock())
    whole = np.floor(np.clip(given, -(2.0**62), 2.0**62)).astype(np.int64)
    return arrays.from_numbers(whole, arrays.is_valid(times))
