"""Opening a file for the columns that some expressions need."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from turbine.files.delimited import read_delimited
from turbine.files.formats import FORMATS, FileError, ReadOptions, Source, extension
from turbine.files.json_lines import read_json_lines
from turbine.planner.columns import References


def open_source(path: Path, references: References, options: ReadOptions) -> Source:
    read = _READERS[FORMATS[extension(path)]]
    with _explaining(path, options):
        source = read(path, references, options)

    def batches() -> Iterator[pa.RecordBatch]:
        with _explaining(path, options):
            yield from source.batches()

    return Source(source.schema, batches, source.notes)


@contextlib.contextmanager
def _explaining(path: Path, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileError(f"there is no file {path}") from None
    except UnicodeError:
        problem = f"it is not {options.encoding} text; name its encoding, such as cp1252 or utf-16"
        raise FileError(f"cannot read {path}: {problem}") from None
    except (FileError, OSError, pa.ArrowException) as error:
        raise FileError(f"cannot read {path}: {error}") from None


def _read_parquet(path: Path, references: References, options: ReadOptions) -> Source:
    file = pq.ParquetFile(path)
    names = list(references.needed(file.schema_arrow.names).values())
    schema = pa.schema(map(file.schema_arrow.field, names))
    return Source(schema, lambda: (b.select(names) for b in file.iter_batches(columns=names)))


def _read_arrow(path: Path, references: References, options: ReadOptions) -> Source:
    mapped = pa.memory_map(str(path))
    is_file = mapped.read_at(6, 0) == b"ARROW1"
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(mapped).read_all()
    table = table.select(list(references.needed(table.column_names)))
    table.validate(full=True)  # kernels trust the offsets and lengths that the file states
    return Source(table.schema, table.to_batches)


_READERS = {
    "parquet": _read_parquet,
    "arrow": _read_arrow,
    "csv": read_delimited,
    "jsonl": read_json_lines,
}
