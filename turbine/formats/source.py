"""The interface that the reader of each format implements.

A reader is a function of the files, the `WantedColumns` and the `ReadOptions`, which returns
`OpenedFiles`. These give the rows of all the files, in order, under one schema. A reader opens each
file through `File`, and so knows nothing of paths, URLs or compression.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pyarrow as pa

from turbine.dtypes import DType
from turbine.errors import TurbineError, suggest
from turbine.formats.files import FileError
from turbine.planner.columns import References
from turbine.runtime.selection import Selection

# A function that reads some rows from their start each time that it is called.
Reader = Callable[[], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class ReadOptions:
    """The user's options for reading files, and hints from the query that reads them."""

    # Declared types, by column name in any letter case.
    types: Mapping[str, DType] = field(default_factory=dict)
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None  # the decimal mark, or None to detect it
    # This and the next two options are for CSV. None means that it is detected.
    header: bool | None = None
    separator: str | None = None
    skip_rows: int | None = None
    infer_dates: bool = True  # whether JSON's text may become dates and timestamps
    times: frozenset[str] = frozenset()  # the columns that will be read as times, in lower case
    encoded: bool = False  # whether text that is stored as a dictionary may be returned as one
    # Whether a reader of text may guess the types from the first rows, and stream the rest. Its
    # batches raise `WrongGuessError` unless the whole file has those types.
    may_guess: bool = False
    may_stop_early: bool = False  # whether the query has a limit that may leave rows unread
    warned: set[str] | None = None  # the warnings that this run has logged, if it may read twice

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)  # this also refuses codecs that are not for text
        except (LookupError, TypeError):
            raise FileError(f"unknown encoding {self.encoding!r}") from None
        if self.decimal not in (None, ".", ","):
            raise FileError(f"decimal= is '.' or ',', not {self.decimal!r}")
        if not isinstance(self.header, bool | None):
            raise FileError(
                f"header= is True or False, not {self.header!r}; skip_rows= tells where it is"
            )
        if self.skip_rows is not None and (type(self.skip_rows) is not int or self.skip_rows < 0):
            raise FileError(f"skip_rows= is a number of lines, not {self.skip_rows!r}")
        if self.separator is not None:
            check_separator(self.separator)

    def types_not_among(self, columns: Iterable[str]) -> list[str]:
        """Return the names in `types` that match none of these columns, in any letter case."""
        known = set(map(str.lower, columns))
        return [name for name in self.types if name.lower() not in known]

    def type_of(self, column: str) -> DType | None:
        """Return the declared type of a column, preferring a name that matches in letter case."""
        matches = (dtype for name, dtype in self.types.items() if name.lower() == column.lower())
        return self.types.get(column, next(matches, None))


class WrongGuessError(TurbineError):
    """A later row may not have the types that were guessed from the first rows of a file."""


def unknown_column_error(name: str, columns: Sequence[str]) -> FileError:
    return FileError(
        f"types= (--types) names {name!r}, which is not a column; "
        f"{suggest(name, columns, 'columns')}"
    )


def check_separator(separator: object) -> None:
    is_character = isinstance(separator, str) and len(separator) == 1 and separator.isascii()
    if not is_character or separator in ('"', "\r", "\n", "\0"):
        raise FileError(
            f"separator= is one ASCII character, and no quote or line break, not {separator!r}"
        )


@dataclass(frozen=True)
class WantedColumns:
    """The columns to load: those that some expressions mention, or else everything."""

    references: References
    everything: bool
    # The folder keys, with a value for each file.
    keys: Mapping[str, pa.Array] = field(default_factory=dict)

    def folded_names(self) -> set[str]:
        """Return the names that the expressions mention, case-folded."""
        return {reference.name.casefold() for reference in self.references.columns}

    def select(self, names: Sequence[str]) -> dict[int, str]:
        """Return the columns to read, by position.

        If none is wanted, the first column is read anyway, to count the rows.
        """
        return self.mentioned(names) or dict(enumerate(names[:1]))

    def mentioned(self, names: Sequence[str]) -> dict[int, str]:
        """Return the wanted columns among `names`, by position."""
        if self.everything:
            return dict(enumerate(names))
        found = self.references.locate([*names, *(key for key in self.keys if key not in names)])
        return {position: names[position] for position in found if position < len(names)}

    def keys_of(self, file: int) -> dict[str, pa.Scalar]:
        """Return the value of each folder key for the file at this position."""
        return {name: values[file] for name, values in self.keys.items()}


@dataclass(frozen=True)
class OpenedFiles:
    """Opened files, as a schema and batches.

    Each call of `batches` gives all the rows, in order.
    """

    schema: pa.Schema
    batches: Reader
    notes: Mapping[str, str] = field(default_factory=dict)  # why a column was left as text
    # Splits the rows into about the given number of parts, each of which can be pickled.
    split: Callable[[int], Sequence[Reader]] | None = None
    num_rows: int | None = None  # None if only reading the batches would tell
    is_guess: bool = False  # whether the schema is certain only once all the batches were read
    # Opens the same files with the same schema, for a query that needs only some of their rows.
    select: "Callable[[Selection], OpenedFiles] | None" = None
    explain: Callable[[], str] = str  # gives lines that say what it skips
