"""Opening a file for the columns that some expressions need."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from turbine.errors import suggest
from turbine.formats.delimited import read_delimited, read_header
from turbine.formats.json.files import field_names, read_json_lines
from turbine.formats.parquet import read_parquet
from turbine.formats.source import FileError, Reader, ReadOptions, Source, Wanted, format_of
from turbine.planner.columns import References
from turbine.profiling import READING, timed, timing
from turbine.progress import counted


def open_source(
    path: Path,
    references: References,
    options: ReadOptions,
    *,
    format: str | None = None,
    everything: bool = False,
) -> Source:
    """`format` overrides the extension. With `everything` the source has all the file's columns,
    and `references` only help to find a CSV's header.
    """
    if format is not None and format not in _READERS:
        raise FileError(f"unknown format {format!r}; {suggest(format, _READERS, 'formats')}")
    read = _READERS[format or format_of(path)]
    with _explaining(path, options), timing(READING):
        source = read(path, Wanted(references, everything), options)

    def explained(reader: Reader) -> Reader:
        return functools.partial(_read_explaining, path, options, reader)

    def split(count: int) -> list[Reader]:
        assert source.split
        with _explaining(path, options):
            return list(map(explained, source.split(count)))

    def batches() -> Iterable[pa.RecordBatch]:
        return counted(READING, timed(READING, explained(source.batches)()), source.rows)

    return replace(source, batches=batches, split=source.split and split)


def _read_explaining(path: Path, options: ReadOptions, reader: Reader) -> Iterator[pa.RecordBatch]:
    with _explaining(path, options):
        yield from reader()


def column_names(path: Path, hints: References, options: ReadOptions, format: str) -> list[str]:
    """Without finding their types. The `hints` help to find a CSV's header."""
    wanted = Wanted(hints, everything=True)
    with _explaining(path, options):
        if format == "csv":
            return read_header(path, wanted, options).names
        if format == "jsonl":
            return field_names(path, options)
        return list(_READERS[format](path, wanted, options).schema.names)


@contextlib.contextmanager
def _explaining(path: Path, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileError(f"there is no file {path}") from None
    except UnicodeError:
        problem = f"it is not {options.encoding} text; name its encoding, such as cp1252 or utf-16"
        raise FileError(f"cannot read {path}: {problem}") from None
    except RecursionError:
        raise FileError(f"cannot read {path}: its values are nested too deeply") from None
    except (FileError, OSError, pa.ArrowException) as error:
        raise FileError(f"cannot read {path}: {error}") from None


def _read_arrow(path: Path, wanted: Wanted, options: ReadOptions) -> Source:
    mapped = pa.memory_map(str(path))
    is_file = mapped.read_at(6, 0) == b"ARROW1"
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(mapped).read_all()
    table = table.select(list(wanted.among(table.column_names)))
    table.validate(full=True)  # kernels trust the offsets and lengths that the file states
    return Source(table.schema, table.to_batches, rows=len(table))


_READERS = {
    "parquet": read_parquet,
    "arrow": _read_arrow,
    "csv": read_delimited,
    "jsonl": read_json_lines,
}
