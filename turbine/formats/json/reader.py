"""`JsonReader`, which turns documents into columns. A document is one JSON object, and one row.

On the fast path, msgspec decodes a document straight into a record of the current types. A document
that it refuses takes the general route, which converts the text of each field in turn. Only that
route widens a type, or says what is wrong with a document.
"""

import contextlib
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec
import pyarrow as pa

from turbine.dtypes import DType
from turbine.formats.json import inference, parsing
from turbine.formats.json.nested import RecordConverter, converters_for
from turbine.formats.json.parsing import Document, MalformedError
from turbine.formats.json.scalars import MismatchError

Errors: TypeAlias = dict[int, MalformedError | MismatchError]

NO_FIELDS = pa.struct([])

_PIECE_DOCUMENTS = 1000  # few enough that their Python objects stay in the CPU's cache
# A document that is None raises TypeError, and too long an exponent raises ArithmeticError.
_DECODE_ERRORS = (ValueError, TypeError, RecursionError, ArithmeticError)


class JsonRows(NamedTuple):
    """The result of reading documents. One that is None or blank gives no row and no error."""

    columns: dict[str, pa.Array]
    kept: Sequence[int]  # the position of each row's document
    errors: Errors  # by the document's position, in order


class JsonReader:
    """Reads the `declared` fields in their types, and the `inferred` ones in types that widen.

    The `ignored` fields are skipped, and `others` says what becomes of any further field. A missing
    field is null, unless it has one of the `defaults`. `max_fields` and `used` are passed to
    `inference.widen`.
    """

    def __init__(
        self,
        declared: DType = NO_FIELDS,
        inferred: DType = NO_FIELDS,
        *,
        others: Literal["infer", "skip", "refuse"],
        ignored: Collection[str] = (),
        defaults: Mapping[str, Any] | None = None,
        max_fields: int = inference.MAX_FIELDS,
        used: Container[str] | None = None,
    ) -> None:
        self._declared = converters_for(declared, is_declared=True)
        self._others, self._ignored, self._defaults = others, ignored, defaults
        self._max_fields, self._used = max_fields, used
        self._set_inferred(inferred)

    def _set_inferred(self, inferred: DType) -> None:
        self.inferred = inferred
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
        if isinstance(documents, pa.Array):
            documents = documents.to_pylist()
        if documents and isinstance(first := documents[0], bytes) and first.startswith(b"\0"):
            # These probably all have a registry's header, which would keep them off the fast path.
            documents = [each and parsing.without_prefix(each) for each in documents]
        may_widen = self._others == "infer" or self.inferred.num_fields > 0
        pieces: list[JsonRows] = []
        while (start := len(pieces) * _PIECE_DOCUMENTS) < len(documents) or not pieces:
            some = documents[start : start + _PIECE_DOCUMENTS]
            if piece := self._read_fast(some, start):
                pieces.append(piece)
                continue
            records, errors = self._read_each(some, start)
            mismatched = [documents[n] for n in errors if isinstance(errors[n], MismatchError)]
            # The mismatches show that a type must change, but all the documents decide how.
            if may_widen and mismatched and self._would_widen_for(mismatched):
                self._set_inferred(self._widened(documents))
                may_widen, pieces = False, []
            else:
                pieces.append(self._to_rows(records, errors))
        return self._concatenate(pieces)

    def _read_fast(self, documents: Sequence[Any], start: int) -> JsonRows | None:
        """Return the rows if msgspec decodes every document into the current types, or None."""
        if self._record.is_direct:
            with contextlib.suppress(*_DECODE_ERRORS):
                columns = self._record.to_columns(list(map(self._record.decode, documents)))
                return JsonRows(columns, range(start, start + len(documents)), {})
        return None

    def _read_each(self, documents: Sequence[Any], start: int) -> tuple[dict[int, Any], Errors]:
        """Decode documents one at a time, and return the records and the errors by position."""
        records, errors = {}, Errors()
        decode = self._record.decode if self._record.is_direct else None
        for position, document in enumerate(documents, start):
            if decode:
                try:
                    records[position] = decode(document)
                    continue
                except _DECODE_ERRORS:
                    pass
            text = document and parsing.without_prefix(document)
            if text and not text.isspace():
                try:
                    record = self._decode_with_nan(text) if decode else None
                    records[position] = record or self._record.from_members(parsing.members(text))
                except (MalformedError, MismatchError) as error:
                    errors[position] = error.with_traceback(None)
        return records, errors

    def _decode_with_nan(self, text: bytes) -> Any:
        """Decode a document that only its `NaN`s kept from the fast path, or return None."""
        if (values := parsing.parse_if_python_wrote(text)) is not None:
            for name in self._ignored:
                if name not in self._declared:
                    values.pop(name, None)
            with contextlib.suppress(*_DECODE_ERRORS):
                return msgspec.convert(values, self._record.annotation)
        return None

    def _would_widen_for(self, documents: Iterable[Document | None]) -> bool:
        return not self._widened(documents).equals(self.inferred, check_metadata=True)

    def _widened(self, documents: Iterable[Document | None]) -> DType:
        """Return the inferred types as they would be after widening for these documents."""
        objects = parsing.objects_among(documents)
        if self._others == "infer":
            apart = {*self._declared, *self._ignored}
            fields = [{k: v for k, v in each.items() if k not in apart} for each in objects]
        else:
            names = set(self.inferred.names)
            fields = [{k: v for k, v in each.items() if k in names} for each in objects]
        return inference.widen(self.inferred, fields, self._max_fields, self._used)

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

    def _concatenate(self, pieces: list[JsonRows]) -> JsonRows:
        columns = {
            name: pa.concat_arrays([piece.columns[name] for piece in pieces])
            for name in self._record.fields
        }
        if all(isinstance(piece.kept, range) for piece in pieces):  # every document gave a row
            return JsonRows(columns, range(sum(len(piece.kept) for piece in pieces)), {})
        kept = [position for piece in pieces for position in piece.kept]
        errors = {position: error for piece in pieces for position, error in piece.errors.items()}
        return JsonRows(columns, kept, dict(sorted(errors.items())))
