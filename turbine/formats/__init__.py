"""Reading and writing Parquet, Arrow, CSV and JSON Lines files."""

from turbine.formats.files import COMPRESSIONS, FileError
from turbine.formats.reading import column_names, open_source
from turbine.formats.source import ReadOptions, Source, format_of, is_text
from turbine.formats.writing import as_cells, write_csv, write_file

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
