"""Opening a file for the columns that some expressions need."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from turbine.errors import suggest
from turbine.formats.delimited import read_delimited, read_header
from turbine.formats.files import File, FileError, explaining_read
from turbine.formats.json.files import field_names, read_json_lines
from turbine.formats.parquet import read_parquet
from turbine.formats.source import Reader, ReadOptions, Source, Wanted, format_of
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
    with explaining_read(str(path)), timing(READING):
        source = read(_files(path), Wanted(references, everything), options)

    def explained(reader: Reader) -> Reader:
        return functools.partial(_read_explaining, path, options, reader)

    def split(count: int) -> list[Reader]:
        assert source.split
        with explaining_read(str(path)):
            return list(map(explained, source.split(count)))

    def batches() -> Iterable[pa.RecordBatch]:
        return counted(
            READING, timed(READING, explained(source.batches)()), sum(source.file_rows) or None
        )

    return replace(source, batches=batches, split=source.split and split)


def _files(path: Path) -> list[File]:
    return [File(fs.LocalFileSystem(), str(path), str(path), path.stat().st_size)]


def _read_explaining(path: Path, options: ReadOptions, reader: Reader) -> Iterator[pa.RecordBatch]:
    with explaining_read(str(path)):
        yield from reader()


def column_names(path: Path, hints: References, options: ReadOptions, format: str) -> list[str]:
    """Without finding their types. The `hints` help to find a CSV's header."""
    wanted = Wanted(hints, everything=True)
    with explaining_read(str(path)):
        if format == "csv":
            return read_header(_files(path)[0], wanted, options).names
        if format == "jsonl":
            return field_names(_files(path), options)
        return list(_READERS[format](_files(path), wanted, options).schema.names)


def _read_arrow(files: Sequence[File], wanted: Wanted, options: ReadOptions) -> Source:
    mapped = pa.memory_map(files[0].path)
    is_file = mapped.read_at(6, 0) == b"ARROW1"
    table = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(mapped).read_all()
    table = table.select(list(wanted.among(table.column_names)))
    table.validate(full=True)  # kernels trust the offsets and lengths that the file states
    return Source(table.schema, table.to_batches, file_rows=[len(table)])


_READERS = {
    "parquet": read_parquet,
    "arrow": _read_arrow,
    "csv": read_delimited,
    "jsonl": read_json_lines,
}
