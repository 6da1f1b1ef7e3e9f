"""Writing results."""

import json
import math
import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types as pat

from turbine import dtypes
from turbine import functions as fn
from turbine.formats.files import FileError
from turbine.formats.json.writing import as_lines, json_rows
from turbine.formats.source import FORMATS, extension
from turbine.runtime.program import Program

Batches = Iterable[pa.RecordBatch]

_AS_TEXT = Program(fn.cast("cell", "str"))


def write_file(path: Path, schema: pa.Schema, batches: Batches, suffix: str | None = None) -> None:
    """Write the format that the name, or `suffix`, says. The file appears only once it is whole."""
    suffix = suffix or extension(path)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".turbine-") as folder:
            draft = Path(folder, path.name)
            with pa.output_stream(
                str(draft), "detect" if FORMATS[suffix] != "parquet" else None
            ) as sink:
                if FORMATS[suffix] == "csv":
                    write_csv(sink, schema, batches, "\t" if suffix == ".tsv" else ",")
                elif FORMATS[suffix] == "jsonl":
                    for batch in batches:
                        sink.write(as_lines(json_rows(batch)))
                else:
                    _write_binary(sink, suffix, schema, batches)
            os.replace(draft, path)
    except (OSError, pa.ArrowException) as error:
        raise FileError(
            f"cannot write {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _write_binary(sink: BinaryIO, suffix: str, schema: pa.Schema, batches: Batches) -> None:
    if FORMATS[suffix] == "parquet":
        writer = pq.ParquetWriter(sink, schema)
    elif suffix == ".arrows":
        writer = pa.ipc.new_stream(sink, schema)
    else:
        writer = pa.ipc.new_file(sink, schema)
        if any(map(pat.is_dictionary, schema.types)):  # such a file has one for all its batches
            batches = pa.Table.from_batches(batches, schema).unify_dictionaries().to_batches()
    with writer:
        for batch in batches:
            writer.write_batch(batch)


def write_csv(sink: BinaryIO, schema: pa.Schema, batches: Batches, separator: str = ",") -> None:
    def write(rows: Iterable[Iterable[str | None]]) -> None:
        lines = (separator.join(map(quoted, row)) or '""' for row in rows)
        sink.write("".join(f"{line}\n" for line in lines).encode())

    def quoted(cell: str | None) -> str:
        if cell is None or (cell and not special.search(cell)):
            return cell or ""
        return '"{}"'.format(cell.replace('"', '""'))

    special = re.compile(f'["\r\n{separator}]')
    # The header waits for the first batch, so that a run which fails at once prints nothing.
    header: list[Iterable[str | None]] = [schema.names]
    for batch in batches:
        write([*header, *zip(*map(as_cells, batch.columns), strict=True)])
        header = []
    write(header)


def as_cells(values: pa.Array) -> list[str | None]:
    """A column as the text that a person or a CSV reader would want."""
    dtype = dtypes.logical(values.type)
    if (
        dtypes.is_native(dtype)
        or dtype == dtypes.STR
        or pat.is_decimal(dtype)
        or pat.is_time(dtype)
    ):
        return list(_AS_TEXT({"cell": values}).to_pylist())
    items = map(_json_ready, _values(values))
    return [
        v if v is None or isinstance(v, str) else json.dumps(v, ensure_ascii=False) for v in items
    ]


def _values(values: pa.Array) -> list[Any]:
    try:
        return list(values.to_pylist())
    except (OverflowError, ValueError) as error:
        raise FileError(f"cannot write {values.type} as text ({error}); use Parquet") from None


def _json_ready(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        return value.hex()
    return value if value is None or isinstance(value, int | str) else str(value)
