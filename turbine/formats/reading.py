"""The entry points for reading files of any format."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from turbine.errors import suggest
from turbine.formats.files import File, FileError, wrapping_read_errors
from turbine.formats.folder_keys import folder_keys
from turbine.formats.ipc import ipc_names, ipc_rows_per_byte, read_ipc
from turbine.formats.parquet.reading import parquet_names, parquet_rows, read_parquet
from turbine.formats.paths import TEXT_FORMATS, Paths, find_files, find_format, shown
from turbine.formats.source import OpenedFiles, ReadOptions, WantedColumns
from turbine.formats.versions import version_of
from turbine.lazy import LazyModule
from turbine.planner.columns import References
from turbine.profiling import READING, time_batches, timing
from turbine.progress import count_rows

if TYPE_CHECKING:
    from turbine.formats.csv import reading as csv
    from turbine.formats.json import files as json
    from turbine.planner.explain import ExplainStage
else:
    csv = LazyModule("turbine.formats.csv.reading")
    json = LazyModule("turbine.formats.json.files")

_READERS: dict[str, Callable[..., OpenedFiles]] = {
    "parquet": read_parquet,
    "arrow": read_ipc,
    "csv": lambda *args: csv.read_csv(*args),
    "jsonl": lambda *args: json.read_json(*args),
}
_NAME_READERS: dict[str, Callable[..., list[str]]] = {
    "parquet": parquet_names,
    "arrow": ipc_names,
    "csv": lambda *args: csv.csv_names(*args),
}
_QUICK_BYTES = 16 << 20  # the most uncompressed text that counts as quick to scan
_USUAL_COMPRESSION_RATIO = 16
_SAMPLED_BYTES = 1 << 16


def open_source(
    paths: Paths,
    references: References,
    options: ReadOptions,
    *,
    format: str | None = None,
    everything: bool = False,
) -> OpenedFiles:
    """Open files for the columns in `references`, or for all columns with `everything`.

    `format` overrides the extension.
    """
    if format is not None and format not in _READERS:
        raise FileError(f"unknown format {format!r}; {suggest(format, _READERS, 'formats')}")
    format, name = format or find_format(paths), shown(paths)
    with timing(READING):
        files = find_files(paths, format)
        with wrapping_read_errors(name):
            wanted = WantedColumns(references, everything, folder_keys(files, options))
            source = _READERS[format](files, wanted, options)
    return _reporting(source, name)


def _reporting(source: OpenedFiles, name: str) -> OpenedFiles:
    """Make a source name its files in errors, and report its progress and its time."""

    def with_wrapped_errors() -> Iterator[pa.RecordBatch]:
        with wrapping_read_errors(name):
            yield from source.batches()

    rows, select = source.num_rows, source.select
    return replace(
        source,
        batches=lambda: count_rows(READING, time_batches(READING, with_wrapped_errors()), rows),
        select=select and (lambda selection: _reporting(select(selection), name)),
    )


def estimate_rows(paths: Paths, format: str) -> float:
    """Return about how many rows some files have, from their footers or from the start of one."""
    files = find_files(paths, format, warns=False)
    with wrapping_read_errors(shown(paths)):
        if format == "parquet":
            return parquet_rows(files)
        largest = max(files, key=lambda file: file.size)
        if format == "arrow":
            return ipc_rows_per_byte(largest) * sum(file.size for file in files)
        with largest.open() as stream:
            start = stream.read(_SAMPLED_BYTES)
        return max(1, start.count(b"\n")) / max(1, len(start)) * _text_bytes(files)


def explain_decoder(
    paths: Paths, references: References, options: ReadOptions, stage: "ExplainStage"
) -> str:
    """Show the code that is generated to read some columns. Only JSON has any."""
    if stage == "plan" or find_format(paths) != "jsonl":
        return ""
    files = find_files(paths, "jsonl")
    with wrapping_read_errors(shown(paths)):
        wanted = WantedColumns(references, False, folder_keys(files, options))
        return json.explain_decoder(files, wanted, options, stage)


def column_names(
    paths: Paths, options: ReadOptions, format: str, enough: Collection[str] | None = None
) -> list[str]:
    """Return the names of the columns, without inferring their types.

    JSON has no header, so it is read to its end, or until the names that are `enough` are found.
    """
    files = find_files(paths, format)
    with wrapping_read_errors(shown(paths)):
        keys = folder_keys(files, options)
        if format == "jsonl":
            awaited = None if enough is None else [name for name in enough if name not in keys]
            names = json.field_names(files, options, awaited)
        else:
            names = _NAME_READERS[format](files, options)
        return [*names, *(key for key in keys if key not in names)]


def opens_quickly(paths: Paths, format: str) -> bool:
    """Return whether the schema can be found without reading much."""
    if format not in TEXT_FORMATS:
        return True
    return _text_bytes(find_files(paths, format)) <= _QUICK_BYTES


def _text_bytes(files: Sequence[File]) -> int:
    return sum(file.size * (_USUAL_COMPRESSION_RATIO if file.compression else 1) for file in files)


def version_of_files(paths: Paths, format: str) -> Hashable | None:
    """Return a value that any change to the files or to their list would alter, if there is one."""
    versions = tuple(map(version_of, find_files(paths, format, warns=False)))
    return None if None in versions else versions
