"""Reading and writing Parquet, Arrow, CSV and JSON Lines files."""

from turbine.files.formats import COMPRESSIONS, FileError, ReadOptions, Source, format_of, is_text
from turbine.files.reading import column_names, open_source
from turbine.files.writing import as_cells, write_csv, write_file

__all__ = [
    "COMPRESSIONS",
    "FileError",
    "ReadOptions",
    "Source",
    "as_cells",
    "column_names",
    "format_of",
    "is_text",
    "open_source",
    "write_csv",
    "write_file",
]
