"""What readers and writers share."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TextIO

import pyarrow as pa

from turbine.dtypes import DType
from turbine.errors import TurbineError
from turbine.planner.columns import References

FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
COMPRESSIONS = (".gz", ".bz2", ".zst", ".lz4")

Reader = Callable[[], Iterable[pa.RecordBatch]]


class FileError(TurbineError):
    """A file cannot be read or written as what it claims to be."""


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
    """Some columns of a file. Each call of `batches` gives all the rows, in order."""

    schema: pa.Schema
    batches: Reader
    notes: Mapping[str, str] = field(default_factory=dict)  # why a column was left as text
    split: Callable[[int], Sequence[Reader]] | None = None  # into about so many, which pickle
    rows: int | None = None  # if they are known without reading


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


def open_text(path: Path, encoding: str) -> TextIO:
    encoding = "utf-8-sig" if encoding == "utf-8" else encoding
    return io.TextIOWrapper(pa.input_stream(str(path)), encoding, newline="")
