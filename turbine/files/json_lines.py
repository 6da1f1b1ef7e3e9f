"""JSON Lines, one object to a row."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from turbine.dtypes import STR, DType
from turbine.files.formats import FileError, ReadOptions, Source, open_text
from turbine.files.inference import typed_source
from turbine.planner.columns import References


def read_json_lines(path: Path, references: References, options: ReadOptions) -> Source:
    # Line by line, so that a field which no expression uses may hold anything.
    mentioned = {reference.name.casefold() for reference in references.columns}
    names: dict[str, bool] = {}
    rows = []
    for record in _records(path, options):
        if not record.keys() <= names.keys():
            names |= {name: name.casefold() in mentioned for name in record}
        rows.append({name: value for name, value in record.items() if names[name]})
    if not rows:
        raise FileError("it has no rows")
    wanted = references.needed(list(names)).values()
    columns = {
        name: _column(name, [row.get(name) for row in rows], options.type_of(name))
        for name in wanted
    }
    return typed_source(columns, options, separator=None)


def _records(path: Path, options: ReadOptions) -> Iterator[dict[str, Any]]:
    with open_text(path, options.encoding) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict):
                problem = f"line {number} is not one whole JSON object, as JSON Lines requires"
                raise FileError(f"{problem}: {line.strip()[:100]}")
            yield record


def _column(name: str, values: list[Any], dtype: DType | None) -> pa.ChunkedArray:
    if dtype == STR:
        values = [
            v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values
        ]
    try:
        is_unsigned = _kinds(values) == {int} and max(value or 0 for value in values) >= 2**63
        array = pa.array(values, pa.uint64() if is_unsigned else None)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError) as error:
        raise FileError(f"no one type holds the field {name!r}: {error}") from None
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _kinds(values: list[Any]) -> set[type]:
    """The types of some values, which must not mix at any depth: Arrow would read true as 1.0."""
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        raise TypeError(f"it mixes {' and '.join(sorted(kind.__name__ for kind in kinds))}")
    if kinds == {list}:
        _kinds([item for value in values for item in value or ()])
    if kinds == {dict}:
        for key in {key for value in values for key in value or ()}:
            _kinds([value.get(key) for value in values if value])
    return kinds
