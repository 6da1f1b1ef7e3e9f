"""The entry points for writing files. A file appears, on any file system, only once it is whole."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import fs

from turbine.errors import without_secrets
from turbine.formats.files import FileError, compression_of
from turbine.formats.ipc import write_ipc
from turbine.formats.parquet.writing import codec_of, write_parquet, write_partitions
from turbine.formats.paths import TEXT_FORMATS, Location, PathLike, extension, format_of, locate
from turbine.formats.source import check_separator
from turbine.lazy import LazyModule

if TYPE_CHECKING:
    from turbine.formats.csv import writing as csv
    from turbine.formats.json import encoder as json
else:
    csv = LazyModule("turbine.formats.csv.writing")
    json = LazyModule("turbine.formats.json.encoder")

_OBJECT_STORES = ("s3", "gcs")  # on these, an object appears only when its upload is complete


@dataclass(frozen=True)
class WriteOptions:
    """The user's options for writing files."""

    separator: str | None = None  # this option and the next are for CSV
    header: bool = True
    compression: str | None = "snappy"  # this option and the next are for Parquet
    partition_by: Sequence[str] = ()

    def __post_init__(self) -> None:
        codec_of(self.compression)
        if self.separator is not None:
            check_separator(self.separator)


def write_file(
    path: PathLike,
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    format: str | None = None,
    options: WriteOptions = WriteOptions(),
) -> None:
    """Write batches to a file, in `format` or else in the format that its extension indicates."""
    location = locate(path)
    suffix, compression = extension(location.path), compression_of(location.path)
    if format is None:
        format = format_of(location.path, location.name)
        if compression and format not in TEXT_FORMATS:
            raise FileError(f"{location.name}: only CSV and JSON Lines files can be compressed")
    codec = codec_of(options.compression)
    with _publishing(location, is_folder=bool(options.partition_by)) as temporary:
        if options.partition_by:
            write_partitions(temporary, schema, batches, codec, options.partition_by)
        elif format == "parquet":
            write_parquet(temporary, schema, batches, codec)
        elif format == "arrow":
            with pa.output_stream(temporary, None) as sink:
                write_ipc(sink, schema, batches, as_stream=suffix == ".arrows")
        elif format == "csv":
            separator = options.separator or ("\t" if suffix == ".tsv" else ",")
            with pa.output_stream(temporary, compression) as sink:
                csv.write_csv(sink, schema, batches, separator, options.header)
        else:
            with pa.output_stream(temporary, compression) as sink:
                for batch in batches:
                    sink.write(json.json_lines(batch))


def write_text(path: PathLike, text: str) -> None:
    with _publishing(locate(path), is_folder=False) as temporary:
        temporary.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def _publishing(location: Location, *, is_folder: bool) -> Iterator[Path]:
    """Yield a temporary local path, and move it to the location if the block succeeds."""
    local_parent = Path(location.path).parent if location.is_local else None
    try:
        _check_destination(location, is_folder)
        with tempfile.TemporaryDirectory(dir=local_parent, prefix=".turbine-") as folder:
            temporary = Path(folder, "result")
            yield temporary
            if location.is_local:
                os.replace(temporary, location.path)
            else:
                _upload(temporary, location)
    except (FileError, OSError, pa.ArrowException) as error:
        # An error that already names a file came from reading the input, so it is not reworded.
        if isinstance(error, FileError) and error.names_its_file:
            raise
        problem = without_secrets(getattr(error, "strerror", None) or str(error))
        raise FileError(f"cannot write {location.name}: {problem}") from None


def _check_destination(location: Location, is_folder: bool) -> None:
    """Raise unless the location is free or is a file to replace.

    A folder's files are never replaced.
    """
    found = location.filesystem.get_file_info(location.path).type
    if found == fs.FileType.Directory and not is_folder:
        raise FileError("it is a folder")
    if found == fs.FileType.File and is_folder:
        raise FileError("it is a file, and partition_by= writes a folder")
    if found == fs.FileType.Directory:
        inside = location.filesystem.get_file_info(fs.FileSelector(location.path, recursive=True))
        if any(info.is_file or location.is_local for info in inside):
            raise FileError("the folder is not empty; delete it first, or name another")


def _upload(temporary: Path, location: Location) -> None:
    """Copy a result to a remote location, through a hidden name unless it is an object store."""
    filesystem = location.filesystem
    if filesystem.type_name not in _OBJECT_STORES:
        hidden = str(PurePosixPath(location.path).with_name(f".turbine-{uuid.uuid4().hex}"))
        _copy(temporary, filesystem, hidden)
        filesystem.move(hidden, location.path)
    else:
        _copy(temporary, filesystem, location.path)


def _copy(source: Path, filesystem: fs.FileSystem, target: str) -> None:
    """Copy a file or a folder. If that fails, the files that were copied are deleted again."""
    files = [source] if source.is_file() else sorted(filter(Path.is_file, source.rglob("*")))
    with contextlib.ExitStack() as undo:
        for file in files:
            path = PurePosixPath(target, file.relative_to(source).as_posix())
            if source.is_dir() and filesystem.type_name not in _OBJECT_STORES:
                filesystem.create_dir(str(path.parent))
            fs.copy_files(
                str(file),
                str(path),
                source_filesystem=fs.LocalFileSystem(),
                destination_filesystem=filesystem,
            )
            undo.callback(filesystem.delete_file, str(path))
        undo.pop_all()
