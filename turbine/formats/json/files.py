"""JSON Lines, one object to a row."""

import collections
import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa

from turbine.dtypes import STR, DType
from turbine.formats.files import File, FileError
from turbine.formats.inference import typed_source
from turbine.formats.source import ReadOptions, Source, Wanted
from turbine.formats.spool import Spool, SpooledTable
from turbine.progress import SCANNING, counted

_PIECE_CHARACTERS = 1 << 20  # small, as Python's objects take many times the room of their text
_DECODER = msgspec.json.Decoder()


def read_json_lines(files: Sequence[File], wanted: Wanted, options: ReadOptions) -> Source:
    # Values stay Python's until the last line is seen, as any line may change a field's type.
    pieces: Spool[tuple[int, dict[str, list[Any]]]] = Spool()
    kinds: dict[str, _Kinds] = collections.defaultdict(_Kinds)
    mentioned = wanted.folded_names()
    names: dict[str, None] = {}
    file_rows = [0] * len(files)

    def all_records() -> Iterator[list[dict[str, Any]]]:
        for position, file in enumerate(files):
            for records in filter(None, _records(file, options)):
                file_rows[position] += len(records)
                yield records

    for records in counted(SCANNING, all_records()):
        present = {name: None for record in records for name in record}
        names |= present
        # A field which no expression uses may hold anything.
        kept = [name for name in present if wanted.everything or name.casefold() in mentioned]
        columns = {name: _values(records, name, options) for name in kept}
        for name, values in columns.items():
            kinds[name].add(values)
        pieces.append((len(records), columns))
    if not any(file_rows):
        raise FileError("it has no rows")
    schema = pa.schema(_field(name, kinds[name]) for name in wanted.among(list(names)).values())
    batches = (
        pa.record_batch({f.name: _array(f, columns.get(f.name, [None] * rows)) for f in schema})
        for rows, columns in pieces.read()
    )
    source = typed_source(SpooledTable(schema, batches), options, separator=None)
    return replace(source, file_rows=file_rows)


def field_names(files: Sequence[File], options: ReadOptions) -> list[str]:
    records = (each for file in files for some in _records(file, options) for each in some)
    return list({name: None for record in records for name in record})


def _records(file: File, options: ReadOptions) -> Iterator[list[dict[str, Any]]]:
    first = 1
    with file.open_text(options.encoding) as text:
        while lines := text.readlines(_PIECE_CHARACTERS):
            yield [_record(line, n) for n, line in enumerate(lines, first) if not line.isspace()]
            first += len(lines)


def _record(line: str, number: int) -> dict[str, Any]:
    try:
        try:
            record = _DECODER.decode(line)
        except ValueError:
            record = json.loads(line)  # slower, but it knows NaN and Infinity
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        problem = f"line {number} is not one whole JSON object, as JSON Lines requires"
        raise FileError(f"{problem}: {line.strip()[:100]}")
    return record


def _values(records: list[dict[str, Any]], name: str, options: ReadOptions) -> list[Any]:
    values = [record.get(name) for record in records]
    if options.type_of(name) != STR:
        return values
    return [v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values]


class _Kinds:
    """The types that a field's values have had, at every depth."""

    def __init__(self) -> None:
        self._types: set[type] = set()
        self._is_past_i64 = False
        self._items: _Kinds | None = None
        self._fields: dict[str, _Kinds] = collections.defaultdict(_Kinds)

    def add(self, values: list[Any]) -> None:
        types = set(map(type, values)) - {type(None)}
        self._types |= types
        if types == {int}:
            self._is_past_i64 |= max(filter(None, values), default=0) >= 2**63
        elif types == {list}:
            self._items = self._items or _Kinds()
            self._items.add([item for value in values for item in value or ()])
        elif types == {dict}:
            for key in {key: None for value in values for key in value or ()}:
                self._fields[key].add([value.get(key) for value in values if value])

    def dtype(self) -> DType:
        if self._types == {int} and self._is_past_i64:
            return pa.uint64()
        return pa.array([self._example()]).type

    def _example(self) -> Any:
        """One value that stands for them all. Types must not mix: Arrow would read true as 1.0."""
        types = {float} if self._types == {int, float} else self._types
        if len(types) > 1:
            raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in types))}")
        if self._items:
            return [self._items._example()]
        if self._fields:
            return {key: kinds._example() for key, kinds in self._fields.items()}
        return next(iter(types))() if types else None


def _field(name: str, kinds: _Kinds) -> pa.Field:
    with _in_one_type(name):
        return pa.field(name, kinds.dtype())


def _array(field: pa.Field, values: list[Any]) -> pa.Array:
    with _in_one_type(field.name):
        return pa.array(values, field.type)


@contextlib.contextmanager
def _in_one_type(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise FileError(f"no one type holds the field {name!r}: {error}") from None
