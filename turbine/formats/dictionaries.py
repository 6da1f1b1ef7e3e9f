"""Dictionary columns in the form that Arrow's writers take."""

import pyarrow as pa
import pyarrow.compute as pc


def without_null_entries(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The same values, with each null among the indices and none in a dictionary."""
    for position, column in enumerate(batch.columns):
        if pa.types.is_dictionary(column.type) and column.dictionary.null_count:
            is_kept = column.dictionary.is_valid()
            moved_to = pc.subtract(pc.cumulative_sum(is_kept.cast(pa.int64())), 1)
            indices = pc.if_else(is_kept, moved_to, None).take(column.indices)
            column = pa.DictionaryArray.from_arrays(
                indices.cast(column.type.index_type),
                column.dictionary.drop_null(),
                ordered=column.type.ordered,
            )
            batch = batch.set_column(position, batch.field(position), column)
    return batch
