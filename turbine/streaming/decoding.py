"""Decodes JSON messages to a batch, with one row for each message and the `_kafka_` columns."""

import logging
import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import BINARY, F64, NULL, STR, DType
from turbine.errors import TurbineError
from turbine.formats.json.reader import NO_FIELDS, JsonReader, JsonRows, Positions
from turbine.formats.json.scalars import MismatchError
from turbine.formats.json.times import WrongUnitError
from turbine.streaming.field_use import FieldUse
from turbine.streaming.messages import KEY, METADATA, TIME, Messages, metadata_columns
from turbine.windowing.times import wall_clock

# The schema is blamed, and the app stops, once type mismatches outnumber good rows by this many.
MAX_MISMATCHES = 20

_log = logging.getLogger("turbine")


class DecodedBatch(NamedTuple):
    """The rows that some messages gave, and what became of the other messages."""

    batch: pa.RecordBatch
    rejected: dict[int, str]  # the reason for each rejection, by the message's position
    skipped: int  # the number of tombstones and blank lines


class JsonDecoder:
    """Decodes JSON messages. With no `schema`, it infers the types, starting from `types`.

    Once the fields that the handler is known to `use` have all appeared, it skips the others. If
    the handler comes to use one of those, it decodes every field from then on.
    """

    def __init__(
        self, schema: pa.Schema | None, types: DType | None = None, use: FieldUse | None = None
    ) -> None:
        self.infers = schema is None
        declared = pa.struct(field for field in schema or () if field.name not in METADATA)
        self.types = types if self.infers and types is not None else declared
        self._use = use if self.infers else None
        self._used: set[str] | None = None  # the inferred fields to decode, or None for all
        self._has_stopped_skipping = False
        # Whether the time and the key are fields of the JSON, as they are in a file's lines.
        self._has_metadata_in_payload = False
        self._reader = self._new_reader()
        self._excess_mismatches = 0

    def _new_reader(self) -> JsonReader:
        metadata = [(TIME, F64), (KEY, STR)] if self._has_metadata_in_payload else []
        inferred = (field for field in self.types if self._used is None or field.name in self._used)
        return JsonReader(
            declared=pa.struct(metadata if self.infers else [*self.types, *metadata]),
            inferred=pa.struct(inferred) if self.infers else NO_FIELDS,
            others="infer" if self.infers and self._used is None else "skip",
            ignored=METADATA,
            defaults={TIME: math.nan},
        )

    def _follow_use(self) -> bool:
        """Decode the fields that the handler now uses, and return whether those have changed."""
        if self._use is None or self._has_stopped_skipping:
            return False
        used = self._use.fields([*self.types.names, *METADATA])
        if self._used is not None and (used is None or not used <= self._used):
            used, self._has_stopped_skipping = None, True
        elif self._used is not None or used is None:
            return False
        self._used = used
        self._reader = self._new_reader()
        return True

    @property
    def is_skipping(self) -> bool:
        """Whether the fields that the handler does not use are being left out."""
        return self._used is not None

    def needs_skipped_fields(self) -> bool:
        """Return whether the handler has come to use a field that a partial batch lacks."""
        self._follow_use()
        return self._has_stopped_skipping

    def _add_missing_fields(self) -> bool:
        """Add any used field that may have appeared only while skipped, and return if any was."""
        if self._use is None or not self._has_stopped_skipping:
            return False
        if missing := sorted(self._use.missing_from([*self.types.names, *METADATA])):
            _log.warning("the handler now reads %s, which these messages lack, as null", missing)
            self.types = pa.struct([*self.types, *(pa.field(name, NULL) for name in missing)])
            self._reader = self._new_reader()
        return bool(missing)

    def _read(self, values: pa.Array) -> JsonRows:
        """Read some messages, and keep any types that they widened."""
        before, rows = self._reader.inferred, self._reader.read(values)
        if self._reader.inferred is not before:
            fields = {field.name: field for field in (*self.types, *self._reader.inferred)}
            self.types = pa.struct(fields.values())
        return rows

    def decode(self, messages: Messages) -> DecodedBatch:
        if messages.times is None and not self._has_metadata_in_payload:
            self._has_metadata_in_payload = True
            self._reader = self._new_reader()
        self._follow_use()
        rows = self._read(messages.values)
        if rows.errors and self._follow_use():  # the errors may be in fields that nothing uses
            rows = self._read(messages.values)
        if self._add_missing_fields():
            rows = self._read(messages.values)
        self._check_mismatches(rows)
        left_out = len(messages.values) - len(rows.kept)
        batch = with_metadata(rows.columns, messages, rows.kept if left_out else None)
        rejected = {position: self._reason(error) for position, error in rows.errors.items()}
        return DecodedBatch(batch, rejected, left_out - len(rejected))

    def _reason(self, error: ValueError) -> str:
        """Describe an error, and suggest a schema if the type that did not fit was inferred."""
        if self.infers and isinstance(error, MismatchError):
            return f"{error}; a schema= can declare its type, or leave it out"
        return str(error)

    def _check_mismatches(self, rows: JsonRows) -> None:
        """Raise, instead of rejecting, if most messages fail an inferred type or a time unit."""
        kind = MismatchError if self.infers else WrongUnitError
        mismatches = [error for error in rows.errors.values() if isinstance(error, kind)]
        excess = self._excess_mismatches + len(mismatches) - len(rows.kept)
        self._excess_mismatches = max(0, excess)
        if not mismatches or excess < MAX_MISMATCHES:
            return
        if not self.infers:
            raise TurbineError(f"most messages do not fit the schema: {mismatches[0]}")
        raise TurbineError(
            f"most messages do not fit the types that were inferred: {mismatches[0]}. "
            "Give subscribe() the fields that the handler needs, as in "
            'schema={"host": "str", "bytes": "f64"}'
        )


def with_metadata(
    columns: dict[str, pa.Array], messages: Messages, kept: Positions | None
) -> pa.RecordBatch:
    """Return a batch of `columns` plus the `_kafka_` columns.

    `kept` holds the positions of the messages that gave rows, or is None if all of them did.
    """
    offsets, times, keys = messages.offsets, messages.times, messages.keys
    if kept is not None:
        offsets = offsets[np.asarray(kept, np.int64)]
    if times is None or keys is None:
        times, keys = _whole_ms(columns.pop(TIME)), columns.pop(KEY).view(BINARY)
    elif kept is not None:
        times, keys = (column.take(pa.array(kept, pa.int64())) for column in (times, keys))
    return pa.record_batch(columns | metadata_columns(messages.partition, offsets, times, keys))


def _whole_ms(times: pa.Array) -> pa.Array:
    """Round times down to whole milliseconds. NaN marks a missing time, and becomes the present."""
    given = np.nan_to_num(arrays.numbers(times, np.float64), nan=wall_clock())
    whole = np.floor(np.clip(given, -(2.0**62), 2.0**62)).astype(np.int64)
    return arrays.from_numbers(whole, arrays.is_valid(times))
