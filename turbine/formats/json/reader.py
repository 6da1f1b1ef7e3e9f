"""`JsonReader`, which turns documents into columns. A document is one JSON object, and one row.

The native decoder reads the documents that fit the current types. It declines any other to the
general reader, which is made of the converters. Only that widens a type, or says what is wrong with
a document. It reads everything while the native decoder would have to wait for a compiler.
"""

import contextlib
from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.arrow import arrays
from turbine.dtypes import BINARY, STR, WIDE, DType
from turbine.formats.json import inference, parsing
from turbine.formats.json.decoder import DecodedDocuments, NativeDecoder, take_rows
from turbine.formats.json.nested import RecordConverter, converters_for
from turbine.formats.json.parsing import Document, MalformedError
from turbine.formats.json.scalars import MismatchError
from turbine.native.json.documents import decode_documents
from turbine.native.switchover import Switchover

Errors: TypeAlias = dict[int, MalformedError | MismatchError]
Positions: TypeAlias = Sequence[int] | NDArray[np.int64]

NO_FIELDS = pa.struct([])

_PIECE_DOCUMENTS = 1000  # few enough that their Python objects stay in the CPU's cache
_SAMPLE_DOCUMENTS = 1000
# An installed package has the native decoder's routines ready. Without that, as in a checkout, they
# are compiled once this many bytes have been read.
_SWITCHOVER = Switchover(decode_documents, threshold=1 << 24)
_DECODE_ERRORS = (ValueError, RecursionError, ArithmeticError)  # the last is for a long exponent


class JsonRows(NamedTuple):
    """The result of reading documents. One that is None or blank gives no row and no error."""

    columns: dict[str, pa.Array]
    kept: Positions  # the position of each row's document
    errors: Errors  # by the document's position, in order


class JsonReader:
    """Reads the `declared` fields in their types, and the `inferred` ones in types that widen.

    The `ignored` fields are skipped, and `others` says what becomes of any further field. A missing
    field is null, unless it is an f64 that has one of the `defaults`. `max_fields` and `used` are
    passed to `inference.widen`. One thread at a time may use a reader.
    """

    def __init__(
        self,
        declared: DType = NO_FIELDS,
        inferred: DType = NO_FIELDS,
        *,
        others: Literal["infer", "skip", "refuse"],
        ignored: Collection[str] = (),
        defaults: Mapping[str, float] | None = None,
        max_fields: int = inference.MAX_FIELDS,
        used: Container[str] | None = None,
    ) -> None:
        self._declared = converters_for(declared, is_declared=True)
        self._others, self._ignored, self._defaults = others, ignored, defaults
        self._max_fields, self._used = max_fields, used
        self._set_inferred(inferred)

    def _set_inferred(self, inferred: DType) -> None:
        self.inferred = inferred
        self._native: NativeDecoder | None = None
        self._record = RecordConverter(
            converters_for(inferred, is_declared=False) | self._declared,
            is_closed=self._others != "skip",
            ignored=self._ignored,
            # Only readers of messages infer new fields. Their ignored fields are small, so parsing
            # those is faster than keeping their text.
            skipped_as=Any if self._others == "infer" else msgspec.Raw,
            defaults=self._defaults,
        )

    @property
    def types(self) -> dict[str, DType]:
        """The type of each column."""
        return {name: converter.dtype for name, converter in self._record.fields.items()}

    def read(self, documents: pa.Array | Sequence[Document | None]) -> JsonRows:
        """Convert documents to columns, widening the inferred types if they need it.

        An Arrow array of bytes or text, with offsets of either width, is the fastest input.
        `lines.split_lines` makes one from a buffer of JSON Lines.
        """
        documents, before = _as_array(documents), self.inferred
        decoded = self._decode(documents)
        if self._others != "infer" and not before.num_fields:
            return self._with_declined(documents, decoded)
        # A sample nearly always shows all that must widen, which spares parsing the rest in Python.
        if decoded and self._would_widen_for(documents, decoded.declined[:_SAMPLE_DOCUMENTS]):
            first = np.arange(min(len(documents), _SAMPLE_DOCUMENTS))
            sample = np.union1d(first, decoded.declined[:_SAMPLE_DOCUMENTS])
            self._set_inferred(self._widened(before, documents.take(sample)))
            decoded = self._decode(documents)
        rows = self._with_declined(documents, decoded)
        mismatched = [n for n, error in rows.errors.items() if isinstance(error, MismatchError)]
        if mismatched and (
            self.inferred is not before or self._would_widen_for(documents, mismatched)
        ):
            # The mismatches show that a type must change, but all the documents decide how.
            self._set_inferred(self._widened(before, documents))
            return self._with_declined(documents, self._decode(documents))
        return rows

    def _decode(self, documents: pa.Array) -> DecodedDocuments | None:
        """Run the native decoder, or return None if waiting for the compiler would not pay."""
        if _SWITCHOVER.should_run(arrays.byte_count(documents)):
            return self.native.decode(documents)
        return None

    def _with_declined(self, documents: pa.Array, decoded: DecodedDocuments | None) -> JsonRows:
        """Return the rows of the native decoder, with the general reader's for the rest."""
        if decoded is None:
            return self.read_generally(documents.to_pylist(), range(len(documents)))
        columns, accepted, declined = decoded
        rows = JsonRows(dict(zip(self._record.fields, columns, strict=True)), accepted, {})
        if not len(declined):
            return rows
        rest = self.read_generally(documents.take(declined).to_pylist(), declined.tolist())
        return _merge([rows, rest])

    @property
    def native(self) -> NativeDecoder:
        """The native decoder for the current types."""
        if self._native is None:
            self._native = NativeDecoder(self._record.plan())
        return self._native

    def read_generally(self, documents: list[bytes | None], positions: Sequence[int]) -> JsonRows:
        """Read some documents, at these positions in their batch, with the general reader alone."""
        starts = range(0, max(len(documents), 1), _PIECE_DOCUMENTS)
        pieces = (slice(start, start + _PIECE_DOCUMENTS) for start in starts)
        return _merge([self._to_rows(*self._read_each(documents[p], positions[p])) for p in pieces])

    def _read_each(
        self, documents: list[bytes | None], positions: Sequence[int]
    ) -> tuple[dict[int, Any], Errors]:
        """Decode documents one at a time, and return the records and the errors by position."""
        records, errors = {}, Errors()
        decode = self._record.decode if self._record.is_direct else None
        for position, document in zip(positions, documents, strict=True):
            if decode and document:
                try:
                    records[position] = decode(document)
                    continue
                except _DECODE_ERRORS:
                    pass
            text = document and parsing.without_prefix(document)
            if text and not text.isspace():
                try:
                    records[position] = self._record.from_members(parsing.members(text))
                except (MalformedError, MismatchError) as error:
                    errors[position] = error.with_traceback(None)
        return records, errors

    def _would_widen_for(self, documents: pa.Array, positions: Positions) -> bool:
        if not len(positions):
            return False
        wider = self._widened(self.inferred, documents.take(positions))
        return not wider.equals(self.inferred, check_metadata=True)

    def _widened(self, types: DType, documents: pa.Array) -> DType:
        """Return some inferred types as they would be after widening for these documents."""
        objects = parsing.objects_among(documents.to_pylist())
        if self._others == "infer":
            apart = {*self._declared, *self._ignored}
            fields = [{k: v for k, v in each.items() if k not in apart} for each in objects]
        else:
            names = set(types.names)
            fields = [{k: v for k, v in each.items() if k in names} for each in objects]
        return inference.widen(types, fields, self._max_fields, self._used)

    def _to_rows(self, records: dict[int, Any], errors: Errors) -> JsonRows:
        """Convert records to columns. One that turns out not to fit is added to the errors."""
        with contextlib.suppress(MismatchError):
            return JsonRows(self._record.to_columns(list(records.values())), list(records), errors)
        errors |= self._find_mismatches(records, list(records))
        kept = [position for position in records if position not in errors]
        return JsonRows(self._record.to_columns([records[n] for n in kept]), kept, errors)

    def _find_mismatches(self, records: dict[int, Any], positions: list[int]) -> Errors:
        """Find, by halving, the rows whose mismatch only shows when a whole column is converted."""
        try:
            self._record.to_columns([records[n] for n in positions])
        except MismatchError as error:
            if len(positions) == 1:
                return {positions[0]: error.with_traceback(None)}
        else:
            return {}
        first, second = positions[: len(positions) // 2], positions[len(positions) // 2 :]
        return self._find_mismatches(records, first) | self._find_mismatches(records, second)


def _as_array(documents: pa.Array | Sequence[Document | None]) -> pa.Array:
    """Return documents as an array of bytes that has offsets."""
    if isinstance(documents, pa.Array):
        is_narrow = documents.type in (STR, BINARY)
        dtype = BINARY if is_narrow else WIDE[BINARY]
        return documents if documents.type == dtype else documents.cast(dtype)
    try:
        return pa.array(documents, WIDE[BINARY])
    except UnicodeError:  # some text stands for bytes that are not UTF-8
        return pa.array([each and parsing.as_bytes(each) for each in documents], WIDE[BINARY])


def _merge(parts: list[JsonRows]) -> JsonRows:
    """Combine the results for different documents of a batch, in the order of their positions."""
    errors = dict(sorted(item for part in parts for item in part.errors.items()))
    parts = [part for part in parts if len(part.kept)] or parts[:1]
    if len(parts) == 1:
        return parts[0]._replace(errors=errors)
    kept = np.concatenate([np.asarray(part.kept, np.int64) for part in parts])
    columns = {
        name: pa.concat_arrays([part.columns[name] for part in parts]) for name in parts[0].columns
    }
    if (np.diff(kept) < 0).any():
        order = np.argsort(kept, kind="stable")
        kept, columns = kept[order], {name: take_rows(c, order) for name, c in columns.items()}
    return JsonRows(columns, kept, errors)
