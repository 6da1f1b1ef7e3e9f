"""Handles the INT96 timestamps of Spark, Hive and Impala, which have nanoseconds in any year.

No Arrow type holds them all. Arrow reads them as nanoseconds, which wrap round outside the years
1678 to 2261, and such files have no statistics to warn of that. So their values are checked first.
"""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from turbine.formats.files import File, FileError


def columns_past_nanoseconds(
    files: Sequence[tuple[File, pq.FileMetaData]], names: set[str]
) -> set[str]:
    """Return the columns that must be read in microseconds. Raise if that would lose digits."""
    leaves = [
        (name, (file, footer, leaf.path))
        for file, footer in files
        for leaf in map(footer.schema.column, range(footer.num_columns))
        if leaf.physical_type == "INT96"
        for name in names
        if f"{leaf.path}.".startswith(f"{name}.")
    ]
    out_of_range = {name for name, leaf in leaves if not _fits_nanoseconds(*leaf)}
    for name, leaf in leaves:
        if name in out_of_range and not _fits_microseconds(*leaf):
            raise FileError(
                f"column {name!r} has both nanoseconds and years outside 1678 to 2261, "
                "and no timestamp type holds both"
            )
    return out_of_range


def _read(file: File, footer: pq.FileMetaData, path: str, unit: str) -> Iterator[pa.RecordBatch]:
    with file.open_seekable() as opened:
        reader = pq.ParquetFile(
            opened, metadata=footer, pre_buffer=False, coerce_int96_timestamp_unit=unit
        )
        yield from reader.iter_batches(columns=[path])


def _fits_nanoseconds(file: File, footer: pq.FileMetaData, path: str) -> bool:
    """Return whether every value of the leaf column at `path` is in the range of nanoseconds."""
    nothing = pa.BufferReader(b"")
    in_ns = pq.ParquetFile(nothing, metadata=footer).read_row_groups([], [path]).schema
    for batch in _read(file, footer, path, "us"):
        try:
            batch.cast(in_ns)
        except pa.ArrowInvalid:
            return False
    return True


def _fits_microseconds(file: File, footer: pq.FileMetaData, path: str) -> bool:
    """Return whether no value has nanoseconds.

    An unchecked cast wraps round just as Arrow's reader does, so only lost digits can differ.
    """
    pairs = zip(_read(file, footer, path, "us"), _read(file, footer, path, "ns"), strict=True)
    return all(us.cast(ns.schema, safe=False).equals(ns) for us, ns in pairs)
