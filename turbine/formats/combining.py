"""Combines files that carry their own schemas, and their folders' keys, into one table."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings, tables
from turbine.arrow.inferred import ConversionError
from turbine.errors import suggest
from turbine.formats.files import FileError
from turbine.formats.skipping import selectable
from turbine.formats.source import OpenedFiles, ReadOptions, WantedColumns
from turbine.formats.spool import group_batches

# Some rows of a text file: the position of the file among the files, and the columns.
FileChunk = tuple[int, list[pa.Array]]
# Reads text files. Given the positions of the only files that are needed, it may skip the others.
FileChunks = Callable[[Container[int] | None], Iterable[FileChunk]]

# Chunks are joined until they reach either of these sizes, as each batch has a fixed cost.
_BATCH_ROWS, _BATCH_BYTES = 1 << 12, 1 << 20


def all_names(schemas: Sequence[pa.Schema]) -> list[str]:
    """Return the names of all the columns, in the order in which they first appear."""
    names: list[str] = schemas[0].names
    if all(schema.names == names for schema in schemas):
        return names  # a name may repeat within a file
    return list({name: None for schema in schemas for name in schema.names})


def combined_schema(
    schemas: Sequence[pa.Schema], wanted: WantedColumns, options: ReadOptions
) -> pa.Schema:
    """Return the schema of the wanted columns. A column that a file lacks is null for that file."""
    names = all_names(schemas)
    keys = [key for key in wanted.keys if key not in names]
    if unknown := options.types_not_among(keys):
        hint = f"; {suggest(unknown[0], keys, 'keys')}" if keys else ""
        raise FileError(
            f"it has its own types, so cast {unknown[0]!r} instead; types= (--types) is only for "
            f"the keys of folders{hint}"
        )
    are_alike = all(schema.equals(schemas[0]) for schema in schemas)
    key_fields = _key_fields(wanted, names)
    stored = wanted.mentioned(names) if key_fields else wanted.select(names)
    fields = [
        schemas[0].field(position) if are_alike else _common_field(name, schemas)
        for position, name in stored.items()
    ]
    return pa.schema([*fields, *key_fields])


def _common_field(name: str, schemas: Sequence[pa.Schema]) -> pa.Field:
    """Return a field that holds the column of this name from every file."""
    fields = [schema.field(n) for schema in schemas for n in schema.get_all_field_indices(name)]
    if len({field.type for field in fields}) > 1:
        fields = [field.with_type(_decoded(field.type)) for field in fields]
    one_column_schemas = [pa.schema([field.with_nullable(True)]) for field in fields]
    try:
        return tables.concat_tables(
            [pa.Table.from_batches([], each) for each in one_column_schemas]
        ).field(0)
    except (ConversionError, pa.ArrowException):
        types = " and ".join(dict.fromkeys(str(field.type) for field in fields))
        raise FileError(f"column {name!r} is {types} in different files") from None


def _decoded(dtype: pa.DataType) -> pa.DataType:
    """Return a dictionary's or a view's plain type.

    An ordered dictionary stays, to keep its order.
    """
    is_unordered = pa.types.is_dictionary(dtype) and not dtype.ordered
    return dtypes.logical(dtype) if is_unordered or arrays.is_view(dtype) else dtype


def _key_fields(wanted: WantedColumns, stored: Sequence[str]) -> list[pa.Field]:
    """Return the fields of the wanted folder keys, except those that the files also store."""
    mentioned = wanted.folded_names()
    return [
        pa.field(name, values.type)
        for name, values in wanted.keys.items()
        if name not in stored and (wanted.everything or name.casefold() in mentioned)
    ]


def conform_batch(
    batch: pa.RecordBatch, schema: pa.Schema, keys: Mapping[str, pa.Scalar]
) -> pa.RecordBatch:
    """Convert a batch of one file to the combined schema. `keys` come from that file's folders."""
    if batch.schema.equals(schema):
        return batch
    stored = set(batch.schema.names)
    # If the batch's columns begin the schema, match them by position, since names may repeat.
    is_prefix = schema.names[: batch.num_columns] == batch.schema.names
    columns = []
    for position, field in enumerate(schema):
        if field.name in stored:
            values = batch.column(position if is_prefix else field.name)
        elif field.name in keys:
            values = arrays.repeat(keys[field.name], len(batch))
        else:
            values = pa.nulls(len(batch), field.type)
        if values.type != field.type and values.type != _decoded(values.type):
            values = encodings.plain(values)  # Arrow cannot decode a dictionary of views
        columns.append(values if values.type == field.type else values.cast(field.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def with_keys(stored: pa.Schema, chunks: FileChunks, wanted: WantedColumns) -> OpenedFiles:
    """Return the chunks of some text files as one table, with the wanted folder keys added."""
    schema = pa.schema([*stored, *_key_fields(wanted, stored.names)])

    def batches(files: Sequence[int] | None) -> Iterator[pa.RecordBatch]:
        kept = None if files is None else set(files)
        each = (
            conform_batch(pa.record_batch(columns, schema=stored), schema, wanted.keys_of(file))
            for file, columns in chunks(kept)
            if kept is None or file in kept
        )
        for group in group_batches(each, _BATCH_ROWS, _BATCH_BYTES):
            yield pa.concat_batches(group) if len(group) > 1 else group[0]

    return selectable(schema, batches, wanted.keys, stored.names)
