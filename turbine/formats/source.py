"""The interface of a reader.

A reader is a function `(files: Sequence[File], wanted: Wanted, options: ReadOptions) -> Source`.
It gives the rows of all the files, in order, under one schema. It opens each with `File.open` or
`File.open_text`, and so knows nothing of paths, URLs or compression.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pyarrow as pa

from turbine.dtypes import DType
from turbine.formats.files import COMPRESSIONS, FileError
from turbine.planner.columns import References

FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}

Reader = Callable[[], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class ReadOptions:
    """For the formats that do not carry their own types."""

    types: Mapping[str, DType] = field(default_factory=dict)  # by column, in any letter case
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    times: frozenset[str] = frozenset()  # the columns that will be read as times, in lower case
    encoded: bool = False  # whether text may come as the dictionaries that it is stored as

    def type_of(self, column: str) -> DType | None:
        matches = (dtype for name, dtype in self.types.items() if name.lower() == column.lower())
        return self.types.get(column, next(matches, None))


@dataclass(frozen=True)
class Wanted:
    """The columns to load: those that some expressions mention, or else everything."""

    references: References
    everything: bool

    def folded_names(self) -> set[str]:
        return {reference.name.casefold() for reference in self.references.columns}

    def among(self, names: Sequence[str]) -> dict[int, str]:
        """By their position in the file."""
        return dict(enumerate(names)) if self.everything else self.references.needed(names)

    def fields(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema(map(schema.field, self.among(schema.names)))


@dataclass(frozen=True)
class Source:
    """Some columns of some files. Each call of `batches` gives all the rows, in order."""

    schema: pa.Schema
    batches: Reader
    notes: Mapping[str, str] = field(default_factory=dict)  # why a column was left as text
    split: Callable[[int], Sequence[Reader]] | None = None  # into about so many, which pickle
    file_rows: Sequence[int] = ()  # how many rows each file gives


def extension(path: Path) -> str:
    """The extension that tells the format, which may stand before one for compression."""
    suffixes = [suffix.lower() for suffix in path.suffixes if suffix.lower() not in COMPRESSIONS]
    if not suffixes or suffixes[-1] not in FORMATS:
        raise FileError(f"cannot tell the format of {path}; end its name in {', '.join(FORMATS)}")
    if FORMATS[suffixes[-1]] in ("parquet", "arrow") and path.suffix.lower() in COMPRESSIONS:
        raise FileError(f"{path}: only CSV and JSON Lines files can be {path.suffix}")
    return suffixes[-1]


def format_of(path: Path) -> str:
    return "parquet" if path.is_dir() else FORMATS[extension(path)]


def is_text(path: Path) -> bool:
    return format_of(path) in ("csv", "jsonl")
