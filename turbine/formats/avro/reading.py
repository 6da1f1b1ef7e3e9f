"""Converts records of a writer's schema to Arrow arrays, resolved against a reader's schema.

The reader is a newer version of the writer, or the writer itself. It gives the defaults of the
fields that the writer lacks, and the new names of the fields that were renamed.
"""

import contextlib
import functools
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, nested
from turbine.dtypes import NULL, STR, DType
from turbine.formats.avro import scalars
from turbine.formats.avro.scalars import NoColumnTypeError
from turbine.formats.avro.schema import NO_DEFAULT, AvroType, tag

# If a column of one of these logical types already has the underlying type, such as i64 or binary,
# it keeps that type.
_MAY_STAY_PLAIN = ("uuid", "duration", "timestamp-nanos", "local-timestamp-nanos")


def counterpart(written: AvroType, reader: AvroType) -> AvroType:
    """Return the reader's version of one of the writer's types."""
    return next((branch for branch in reader.branches if branch.is_version_of(written)), written)


def written_name(name: str, written: AvroType, reader: AvroType) -> str | None:
    """Return the writer's name for a field, or None if the writer lacks it."""
    aliases = reader.fields[name].definition.get("aliases", ()) if name in reader.fields else ()
    return next((each for each in (name, *aliases) if each in written.fields), None)


def field_names(written: AvroType, reader: AvroType, in_use: Collection[str]) -> list[str]:
    """Return the names of the writer's fields and of those that the reader adds.

    A renamed field also keeps its old name while that is in use.
    """
    sources = {name: written_name(name, written, reader) for name in reader.fields}
    renamed = {old for name, old in sources.items() if old != name and old not in reader.fields}
    kept = [name for name in written.fields if name not in renamed or name in in_use]
    added = [
        name
        for name, source in sources.items()
        if source or reader.fields[name].default is not NO_DEFAULT
    ]
    return list(dict.fromkeys([*added, *kept] if renamed else [*kept, *added]))


def field_type(
    name: str, written: AvroType, reader: AvroType, current: DType, within: tuple[str, ...] = ()
) -> DType | None:
    """Return the type of a field's column, or None for an added field that has no such type.

    `current` is the type that the record has had so far, and `within` names the enclosing records.
    """
    source, before = written_name(name, written, reader), inner_type(current, name)
    if source is not None:
        own = written.fields[source].type
        newer = reader.fields[name].type if name in reader.fields else own
        return _column_type(own, newer, before, (*within, written.name))
    with contextlib.suppress(NoColumnTypeError):
        added = reader.fields[name].type
        return _column_type(added, added, before, (*within, written.name))
    return None


def _column_type(
    written: AvroType, reader: AvroType, current: DType, within: tuple[str, ...]
) -> DType:
    """Return the Arrow type for a writer's type, or raise `NoColumnTypeError`."""
    if written.kind == "union":
        types = {_column_type(branch, reader, current, within) for branch in written.branches}
        if len(types) > 1:
            raise NoColumnTypeError("a union of several types")
        return types.pop() if types else NULL
    reader = counterpart(written, reader)
    if written.kind == "record":
        if written.name in within:
            raise NoColumnTypeError("a record that contains itself")
        names = field_names(written, reader, getattr(current, "names", ()))
        found = {name: field_type(name, written, reader, current, within) for name in names}
        return pa.struct((name, dtype) for name, dtype in found.items() if dtype is not None)
    if written.children:
        inner = _column_type(written.children[0], reader.children[0], inner_type(current), within)
        return pa.list_(inner) if written.kind == "array" else pa.map_(STR, inner)
    if written.logical in _MAY_STAY_PLAIN and current == scalars.stored_type(written):
        return current
    return scalars.column_type(written)


def inner_type(dtype: DType, name: str | None = None) -> DType:
    """Return the type of a struct's field, or of a list's or map's values, or else null."""
    if pat.is_struct(dtype):
        return dtype.field(name).type if name in dtype.names else NULL
    if pat.is_map(dtype):
        return dtype.item_type
    return dtype.value_type if arrays.is_list(dtype) else NULL


def to_array(values: list[Any], written: AvroType, reader: AvroType, dtype: DType) -> pa.Array:
    """Convert plain values to an array of `dtype`. Raise if that would change a value."""
    branches = written.branches
    if all(value is None for value in values):
        return pa.nulls(len(values), dtype)
    if len(branches) > 1:
        return _from_union(values, branches, reader, dtype)
    (written,) = branches
    reader = counterpart(written, reader)
    if written.kind == "record" and pat.is_struct(dtype):
        records, nulls = nested.without_nulls(values, dict.fromkeys(written.fields))
        columns = [field_to_array(records, written, reader, field) for field in dtype]
        return nested.structs(columns, list(dtype), len(records), nulls)
    if written.kind == "record":
        raise TypeError(f"{written} is not {dtypes.name(dtype)}")
    if not written.children:
        return scalars.to_array(values, written, dtype)
    convert = functools.partial(
        to_array, written=written.children[0], reader=reader.children[0], dtype=inner_type(dtype)
    )
    if written.kind == "array" and arrays.is_list(dtype):
        lists, nulls = nested.without_nulls(values, ())
        built = nested.lists(lists, convert, nulls)
        # Arrow's cast to the same type gives items of the null type a wrong length.
        return built if built.type == dtype else built.cast(dtype)
    if written.kind == "map" and pat.is_map(dtype):
        maps, nulls = nested.without_nulls(values, {})
        keys = nested.lists(
            maps, lambda names: scalars.cast_exactly(pa.array(names, STR), dtype.key_type)
        )
        items = convert([item for each in maps for item in each.values()])
        return pa.MapArray.from_arrays(keys.offsets, keys.values, items, dtype, mask=nulls)
    raise TypeError(f"{written} is not {dtypes.name(dtype)}")


def field_to_array(
    records: list[dict[str, Any]], written: AvroType, reader: AvroType, field: pa.Field
) -> pa.Array:
    """Return one field of the records as an array, using the reader's default if needed."""
    source, newer = written_name(field.name, written, reader), reader.fields.get(field.name)
    try:
        if source is not None:
            own = written.fields[source].type
            values = [record[source] for record in records]
            return to_array(values, own, newer.type if newer else own, field.type)
        if newer is None or newer.default is NO_DEFAULT:
            return pa.nulls(len(records), field.type)
        return to_array([newer.default] * len(records), newer.type, newer.type, field.type)
    except scalars.MISMATCHES as error:
        error.add_note(field.name)
        raise


def _from_union(
    values: list[Any], branches: list[AvroType], reader: AvroType, dtype: DType
) -> pa.Array:
    """Convert the values of each branch separately, and then put them back in row order."""
    parts, places, count = [], np.full(len(values), -1), 0
    for number, branch in enumerate(branches):
        key = tag(number)
        rows = [row for row, value in enumerate(values) if value and key in value]
        parts.append(to_array([values[row][key] for row in rows], branch, reader, dtype))
        places[rows] = np.arange(count, count := count + len(rows))
    return pa.concat_arrays(parts).take(arrays.from_numbers(places, places >= 0))
