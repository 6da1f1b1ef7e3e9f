"""Converts dictionary and view columns to the forms that Arrow's writers accept."""

from collections.abc import Iterable

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.lazy import pc


def without_views(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], *, in_dictionaries_only: bool
) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """Cast views, such as the categories of a Polars `Enum`, as Arrow's `take` refuses them."""

    def changed(dtype: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(dtype):
            return pa.dictionary(dtype.index_type, _without_view(dtype.value_type), dtype.ordered)
        return dtype if in_dictionaries_only else _without_view(dtype)

    fields = (field.with_type(arrays.with_leaves(field.type, changed)) for field in schema)
    plain = pa.schema(fields, schema.metadata)
    return plain, batches if plain == schema else (batch.cast(plain) for batch in batches)


def _without_view(dtype: pa.DataType) -> pa.DataType:
    return arrays.wide_type(dtypes.logical(dtype)) if arrays.is_view(dtype) else dtype


def without_null_entries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Move the nulls of each dictionary column from its dictionary to its indices."""
    for position, column in enumerate(batch.columns):
        if pa.types.is_dictionary(column.type) and column.dictionary.null_count:
            is_kept = column.dictionary.is_valid()
            moved_to = pc.subtract(pc.cumulative_sum(is_kept.cast(pa.int64())), 1)
            indices = pc.if_else(is_kept, moved_to, None).take(column.indices)
            column = pa.DictionaryArray.from_arrays(
                indices.cast(column.type.index_type),
                arrays.keep_rows(column.dictionary, is_kept),
                ordered=column.type.ordered,
            )
            batch = batch.set_column(position, batch.field(position), column)
    return batch
