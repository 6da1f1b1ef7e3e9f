"""Reading and writing files and messages.

Each format has a package or a module of its own. The other modules serve them all:

- `reading` and `writing` are the entry points for files, and `source` is a reader's interface.
- `paths` finds the `files` that a folder, glob or URL stands for.
- `combining` makes one table of several files and their `folder_keys`.
- `skipping` leaves out the files whose keys fail a filter.
- `versions` tells whether a file has changed, so that its footer can be remembered.
- `blocks` reads the bytes of text files.
- `inference` finds the types of text columns from their `spellings`, and `plain` is its fast path.
- `spool` stores the columns meanwhile, so that a file need not be read again.
"""

from turbine.formats.files import FileError
from turbine.formats.paths import TEXT_FORMATS, find_format, listed, listing_once, shown
from turbine.formats.reading import (
    column_names,
    estimate_rows,
    explain_decoder,
    open_source,
    opens_quickly,
    version_of_files,
)
from turbine.formats.source import OpenedFiles, ReadOptions
from turbine.formats.writing import WriteOptions, write_file, write_text

__all__ = [
    "TEXT_FORMATS",
    "FileError",
    "OpenedFiles",
    "ReadOptions",
    "WriteOptions",
    "column_names",
    "estimate_rows",
    "explain_decoder",
    "find_format",
    "listed",
    "listing_once",
    "open_source",
    "opens_quickly",
    "shown",
    "version_of_files",
    "write_file",
    "write_text",
]
