"""Reading and writing Parquet, Arrow, CSV and JSON Lines files."""

from turbine.files.formats import FileError, ReadOptions, Source
from turbine.files.reading import open_source
from turbine.files.writing import as_cells, write_csv, write_file

__all__ = [
    "FileError",
    "ReadOptions",
    "Source",
    "as_cells",
    "open_source",
    "write_csv",
    "write_file",
]
