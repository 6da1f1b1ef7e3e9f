"""Converts Arrow arrays to the plain values of Avro types. No value is rounded or left out."""

import contextlib
import itertools
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types as pat

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.dtypes import F64, STR
from turbine.formats.avro import scalars
from turbine.formats.avro.schema import NO_DEFAULT, AvroField, AvroType, tag


def to_values(column: pa.Array, avro: AvroType) -> list[Any]:
    """Convert a column to plain values.

    It raises `TypeError` if the column's type can never fit, and another of `scalars.MISMATCHES` if
    only some value does not.
    """
    column = encodings.plain(column)
    if not column.null_count:
        return _without_nulls(column, avro.branches) if len(column) else []
    if not avro.is_nullable:
        raise ValueError(f"null is not {avro}")
    present = iter(_present_values(column, avro))
    return [next(present) if valid else None for valid in column.is_valid().to_pylist()]


def _present_values(column: pa.Array, avro: AvroType) -> list[Any]:
    """Convert the values that are not null."""
    column = encodings.plain(column)
    try:
        parts = [column.filter(column.is_valid())]
    except pa.ArrowNotImplementedError:  # as for views inside a list
        # The runs stay apart, since Arrow may corrupt dictionaries of floats when it joins them.
        edges = np.flatnonzero(np.diff(arrays.is_valid(column), prepend=False, append=False))
        parts = [column[start:stop] for start, stop in edges.reshape(-1, 2)]
    return [value for part in parts for value in to_values(part, avro)]


def _without_nulls(column: pa.Array, branches: list[AvroType]) -> list[Any]:
    """Convert a column that has no nulls to plain values of one of the `branches`."""
    if len(branches) != 1:
        ranked = sorted(enumerate(branches), key=lambda pair: rank(pair[1], column.type))
        return _in_union(column, ranked)
    (avro,), dtype = branches, column.type
    if avro.kind == "record" and pat.is_struct(dtype):
        return to_records(_fields_of(column), len(column), avro)
    if avro.kind == "array" and arrays.is_list(dtype):
        return _split(to_values(column.flatten(), avro.children[0]), column)
    if avro.kind == "map" and pat.is_map(dtype):
        return _maps(column, avro.children[0])
    if avro.kind == "map" and pat.is_struct(dtype):
        return _structs_as_maps(column, avro.children[0])
    if avro.kind in ("record", "array", "map"):
        raise TypeError(f"{dtypes.name(dtype)} is not {avro}")
    return scalars.to_values(column, avro)


def _fields_of(column: pa.Array) -> dict[str, pa.Array]:
    return dict(zip(column.type.names, column.flatten(), strict=True))


def to_records(columns: dict[str, pa.Array], rows: int, record: AvroType) -> list[dict[str, Any]]:
    """Convert columns to one dict of plain values for each row."""
    for name, column in columns.items():
        if name not in record.fields and pc.any(column.is_valid()).as_py():
            raise ValueError(f"{record} has no field {name!r}")
    fields = []
    for name, field in record.fields.items():
        try:
            given = columns.get(name)
            fields.append(
                [absent_value(field)] * rows if given is None else to_values(given, field.type)
            )
        except scalars.MISMATCHES as error:
            error.add_note(name)
            raise
    if not fields:
        return [{}] * rows
    return [dict(zip(record.fields, row, strict=True)) for row in zip(*fields, strict=True)]


def absent_value(field: AvroField) -> Any:
    """Return the value for a field that has no column: its default, or else null."""
    if field.default is NO_DEFAULT and not field.type.is_nullable:
        raise TypeError("it is missing, and has no default")
    return None if field.default is NO_DEFAULT else field.default


def _split(items: list[Any], lists: pa.Array) -> list[list[Any]]:
    """Cut flattened items into Python lists with the same lengths as those in `lists`."""
    ends = itertools.accumulate(pc.list_value_length(lists).to_pylist(), initial=0)
    return [items[start:end] for start, end in itertools.pairwise(ends)]


def _maps(column: pa.Array, avro: AvroType) -> list[dict[str, Any]]:
    lists = pa.ListArray.from_arrays(column.offsets, column.values)
    keys, items = lists.flatten().flatten()
    entries = list(zip(keys.cast(STR).to_pylist(), to_values(items, avro), strict=True))
    maps = list(map(dict, _split(entries, lists)))
    if sum(map(len, maps)) < len(entries):
        raise ValueError("a map has the same key twice")
    return maps


def _structs_as_maps(column: pa.Array, avro: AvroType) -> list[dict[str, Any]]:
    """Convert structs to maps without their null fields, as a handler's dicts arrive as structs."""
    maps: list[dict[str, Any]] = [{} for _ in range(len(column))]
    for key, items in _fields_of(column).items():
        is_valid = items.is_valid()
        values = _present_values(items, avro)
        for each, value in zip(itertools.compress(maps, is_valid.to_pylist()), values, strict=True):
            each[key] = value
    return maps


def rank(branch: AvroType, dtype: dtypes.DType) -> tuple[bool, ...]:
    """Return a sort key that puts the branch of a value's own type first, and then the nearest."""
    if branch.kind in ("record", "array", "map"):
        return False, False, branch.kind == "map"
    with contextlib.suppress(scalars.NoColumnTypeError):
        own = scalars.column_type(branch)
        kinds = (dtypes.is_integer, dtypes.is_float, dtypes.is_timestamp)
        is_similar = any(kind(own) and kind(dtype) for kind in kinds)
        return own != dtypes.logical(dtype), not is_similar, own != F64
    return True, True, True


def _in_union(column: pa.Array, branches: list[tuple[int, AvroType]]) -> list[Any]:
    """Put each value in the first of the numbered branches that holds it exactly."""
    problem: Exception = TypeError(f"its union has no branch for {dtypes.name(column.type)}")
    for number, branch in branches:
        try:
            return [{tag(number): value} for value in _without_nulls(column, [branch])]
        except TypeError:
            continue
        except scalars.MISMATCHES as error:
            if len(column) > 1:
                half = len(column) // 2
                return _in_union(column[:half], branches) + _in_union(column[half:], branches)
            problem = error
    raise problem
