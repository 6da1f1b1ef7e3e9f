"""Adapts `JsonReader` to files: it reads only the wanted fields, and raises at the first error."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine.arrow import arrays
from turbine.dtypes import NULL, DType
from turbine.formats.blocks import check_utf8, reading_threads
from turbine.formats.files import File, FileError, wrapping_read_errors
from turbine.formats.json import inference, parsing
from turbine.formats.json.documents import JsonPiece
from turbine.formats.json.generated import GeneratedDecoder
from turbine.formats.json.nested import PastLimitsError
from turbine.formats.json.parsing import MalformedError
from turbine.formats.json.reader import NO_FIELDS, JsonReader, JsonRows
from turbine.formats.json.scalars import MismatchError
from turbine.formats.json.writing import is_valid_struct_field
from turbine.formats.source import ReadOptions, WantedColumns
from turbine.formats.spool import Chunk
from turbine.runtime.threads import map_ahead

# A wide file may have this many times the fields of its longest row. Any more would be nearly all
# nulls, which take memory that grows as the square of the file.
_MAX_SPARSENESS = 20


@dataclass
class JsonChunk(Chunk):
    columns: dict[str, pa.Array]


@dataclass(frozen=True, eq=False)
class _Fields:
    """The fields that are being read, with `JsonReader`s for them, one for each thread at work."""

    declared: DType = NO_FIELDS
    inferred: DType = NO_FIELDS
    # The only other fields that a row may have, so that a new name is noticed as a mismatch. With
    # None, any other field is skipped.
    ignored: tuple[str, ...] | None = ()
    used: frozenset[str] = frozenset()  # the inferred fields that the query names
    max_fields: int = inference.MAX_FIELDS
    _idle: list[JsonReader] = field(default_factory=list, init=False)

    def take_reader(self) -> JsonReader:
        try:
            return self._idle.pop()
        except IndexError:
            return JsonReader(
                self.declared,
                self.inferred,
                others="skip" if self.ignored is None else "refuse",
                ignored=self.ignored or (),
                max_fields=self.max_fields,
                used=self.used,
            )

    def read(self, documents: pa.Array) -> tuple[JsonRows, "_Fields"]:
        """Return the rows, and the fields in whose types they are, which are wider if need be."""
        reader = self.take_reader()
        rows = reader.read(documents)
        is_same = reader.inferred.equals(self.inferred, check_metadata=True)
        fields = self if is_same else replace(self, inferred=reader.inferred)
        fields._idle.append(reader)
        return rows, fields


class _ReadAhead(NamedTuple):
    """What a thread found out about a piece, before the pieces ahead of it were all read."""

    file: int
    piece: JsonPiece
    max_fields: int
    fields: _Fields
    rows: JsonRows | None = None  # the piece's rows, if they fit the `fields` as they were


def _max_fields_for(piece: JsonPiece) -> int:
    """Return how many fields a file that has this piece may have."""
    if not len(piece.documents):
        return 0
    # The number of colons is an upper bound on the number of fields in the longest row.
    longest = piece.documents[int(np.diff(arrays.offsets(piece.documents)).argmax())]
    return _MAX_SPARSENESS * int(longest.as_py().count(b":"))


class FileReader:
    """Reads pieces of files.

    Names match in any letter case, so fields are chosen as they appear. New names are looked for
    until every wanted one has appeared, or to the end if the reader `lists_names`.
    """

    def __init__(
        self, wanted: WantedColumns, options: ReadOptions, *, lists_names: bool = False
    ) -> None:
        self._wants_all, self._mentioned = wanted.everything, wanted.folded_names()
        self._awaited = {reference.name for reference in wanted.references.columns}
        self._options, self._lists_names = options, lists_names or wanted.everything
        self.names: dict[str, None] = {}  # the names of the fields so far, wanted or not
        self.has_all_names = False  # whether no later name can matter
        self._fields = _Fields()

    @property
    def inferred(self) -> DType:
        return self._fields.inferred

    @property
    def types(self) -> dict[str, DType]:
        return self._fields.take_reader().types

    def read_all(
        self, files: Sequence[File], pieces: Iterable[tuple[int, JsonPiece]]
    ) -> Iterator[JsonChunk]:
        """Yield the rows of each piece, which comes with the position of its file.

        Threads read ahead in the fields as they then are. Their work is used only if those did not
        change, so the result is the same as with one thread.
        """

        def attempt(work: tuple[int, JsonPiece]) -> _ReadAhead:
            file, piece = work
            fields, may_read = self._fields, self._notices_new_names
            with wrapping_read_errors(files[file].name):
                check_utf8(piece.data)
                ahead = _ReadAhead(file, piece, _max_fields_for(piece), fields)
                if not may_read:
                    return ahead
                rows, wider = fields.read(piece.documents)
            return ahead._replace(rows=rows) if wider is fields and not rows.errors else ahead

        for file, piece, max_fields, fields, rows in map_ahead(attempt, pieces, reading_threads()):
            self._allow_fields(max_fields)
            if rows is None or fields is not self._fields:
                with wrapping_read_errors(files[file].name):
                    rows = self._read(piece)
            yield JsonChunk(file, len(rows.kept), rows.columns)

    def generate_decoder(self, piece: JsonPiece) -> GeneratedDecoder:
        """Read a piece, and return the decoder that is generated for rows like its own."""
        self._allow_fields(_max_fields_for(piece))
        self._read(piece)
        native = self._fields.take_reader().native
        native.decode(piece.documents)
        return native.generate()

    @property
    def _notices_new_names(self) -> bool:
        """Whether any new name that matters would be a mismatch, so that none need be listed."""
        return self.has_all_names or bool(self.names and self._fields.ignored is not None)

    def _allow_fields(self, max_fields: int) -> None:
        if max_fields > self._fields.max_fields:
            self._fields = replace(self._fields, max_fields=max_fields)

    def _read(self, piece: JsonPiece) -> JsonRows:
        """Return the rows of a piece, or raise a `FileError` that names the first bad line."""
        if not self._notices_new_names:
            self._add_fields(piece)
        rows, self._fields = self._fields.read(piece.documents)
        if rows.errors and not self.has_all_names and self._add_fields(piece):
            rows, self._fields = self._fields.read(piece.documents)
        if rows.errors:
            position, error = next(iter(rows.errors.items()))
            raise self._as_file_error(error, piece, position)
        return rows

    def _add_fields(self, piece: JsonPiece) -> bool:
        """Register the names that first appear in this piece, and return whether there are any."""
        found = parsing.member_names(piece.documents.to_pylist())
        if not (new := [name for name in found if name not in self.names]):
            return False
        self.names |= dict.fromkeys(new)
        declared, inferred = list(self._fields.declared), list(self.inferred)
        for name in filter(self._is_wanted, new):
            if not inference.is_unicode(name):
                raise FileError(f"the name of the field {name!r} has half of a surrogate pair")
            dtype = self._options.type_of(name)
            (inferred if dtype is None else declared).append(pa.field(name, dtype or NULL))
        if len(inferred) > self._fields.max_fields:
            raise FileError(
                f"its rows have over {self._fields.max_fields:,} different fields, and each has "
                "few of them; select the columns that you need"
            )
        is_missing = self._awaited - self.names.keys() or self._options.types_not_among(self.names)
        has_all_names = not (self._lists_names or is_missing)
        self._fields = replace(
            self._fields,
            declared=pa.struct(declared),
            inferred=pa.struct(inferred),
            ignored=None if has_all_names else self._names_to_ignore(),
            used=frozenset(f.name for f in inferred if f.name.casefold() in self._mentioned),
        )
        self.has_all_names = has_all_names
        return True

    def _is_wanted(self, name: str) -> bool:
        return self._wants_all or name.casefold() in self._mentioned

    def _names_to_ignore(self) -> tuple[str, ...] | None:
        """Return the unwanted names, or None if a reader cannot be given them all."""
        names = tuple(name for name in self.names if not self._is_wanted(name))
        are_plain = all(is_valid_struct_field(n) and inference.is_unicode(n) for n in names)
        return names if are_plain and len(names) <= inference.MAX_FIELDS else None

    def _as_file_error(
        self, error: MalformedError | MismatchError, piece: JsonPiece, position: int
    ) -> FileError:
        line = f"line {piece.lines[position]}"
        if isinstance(error, MalformedError):
            text = piece.documents[position].as_py().decode()
            return FileError(f"{line} is {error}: {text.strip()[:100]}")
        if error.path[0] in self._fields.declared.names:
            return FileError(f"{line}: {error}")
        choices = "json" if isinstance(error, PastLimitsError) else "str or json"
        advice = f"give {error.path[0]!r} a type, such as {choices}, with types= (--types)"
        return FileError(f"{line}: {error}; {advice}")
