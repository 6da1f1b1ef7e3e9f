"""`Lookup`, a table that expressions read by key, and that can change between batches."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, columns, encodings
from turbine.arrow.inferred import ConversionError
from turbine.arrow.tables import cast_batch
from turbine.errors import ExpressionError, MissingColumnError, suggest
from turbine.expr.node import Node, column
from turbine.expr.wrapper import Expr, Plain, as_subject
from turbine.forking import StateLocks, cached_property
from turbine.functions.types.promotion import promote
from turbine.lookups.index import KeyIndex
from turbine.lookups.keys import KeyType
from turbine.lookups.locking import ReadWriteLock
from turbine.lookups.table import Contents, KeyedTable
from turbine.planner.columns import References
from turbine.runtime.inputs import as_table
from turbine.runtime.interrupts import interrupts_held
from turbine.runtime.program import Program

Keys: TypeAlias = Expr | Plain | Sequence[Expr | Plain]

_LEAST_ROOM = 1024  # rows


class Lookup:
    """A table that programs and aggregators probe by key, inside their kernels.

    `key` names one column or several. The latest row for a key wins, and a row with a null in its
    key is left out. A lookup can be shared by threads, and pickled.
    """

    def __init__(self, table: Any, key: str | Sequence[str]) -> None:
        given = as_table(table)
        self.key = [key] if isinstance(key, str) or not isinstance(key, Sequence) else list(key)
        if not self.key or not all(isinstance(name, str) for name in self.key):
            raise ExpressionError(f"key is the name of a column, or a list of names, not {key!r}")
        given = _selected(given, [*self.key, *given.column_names]).select(given.column_names)
        self.schema = pa.schema(
            (field.name, field.type if field.type == dtypes.JSON else dtypes.logical(field.type))
            for field in given.schema
        )
        keys = [KeyType.of(name, self.schema.field(name).type) for name in self.key]
        self._table = _ChangingTable(keys, self.schema)
        self._table.load(self._conformed(given))

    def contains(self, key: Keys) -> Expr:
        """Return whether the table has a key. A null is never there, so this is never null."""
        return Expr(self._table.node("contains", self._nodes(key)))

    def get(self, key: Keys, column: str) -> Expr:
        """Return a column's value in the row that has a key, or null if there is no such row."""
        if column not in self.schema.names:
            hint = suggest(str(column), self.schema.names, "columns")
            raise MissingColumnError(f"the lookup has no column named {column!r}; {hint}")
        return Expr(self._table.node("get", self._nodes(key), column))

    def _nodes(self, key: Keys) -> list[Node]:
        given = list(key) if isinstance(key, list | tuple) else [key]
        if len(given) != len(self.key):
            raise ExpressionError(
                f"the lookup's key is {self.key!r}, so give as many values, and not {len(given)}"
            )
        return list(map(as_subject, given))

    def update(self, rows: Any) -> None:
        """Add rows, which replace any that have their keys. They need every column of the table."""
        self._table.append(self._conformed(_selected(as_table(rows), self.schema.names)))

    def delete(self, keys: Any) -> None:
        """Remove the rows with some keys, given as a list, an array, or a table of key columns."""
        is_table = isinstance(keys, pa.Table | pa.RecordBatch | Mapping) or columns.is_frame(keys)
        if not is_table:
            if len(self.key) > 1 or not columns.is_column(keys):
                listed = "a list of keys, or " * (len(self.key) == 1)
                raise ExpressionError(f"give {listed}a table with the columns {self.key!r}")
            keys = {self.key[0]: keys}
        self._table.erase(as_table(keys, self._table.finder.references))

    def _conformed(self, rows: pa.Table) -> list[pa.Array]:
        """Return the columns of some rows, in the table's own types."""
        return [_as_type(rows[each.name], each, each.name in self.key) for each in self.schema]

    def to_arrow(self) -> pa.Table:
        """Return a copy of the rows, in the order in which they were written."""
        held = map(arrays.narrow, self._table.copy_rows())
        return pa.Table.from_arrays(
            [
                values.cast(field.type) if field.type == dtypes.JSON else values
                for values, field in zip(held, self.schema, strict=True)
            ],
            self.schema.names,
        )

    def __len__(self) -> int:
        return len(self._table.contents.index)

    def __repr__(self) -> str:
        key = self.key[0] if len(self.key) == 1 else self.key
        return f"turbine.Lookup(<{len(self):,} rows of {self.schema.names!r}>, key={key!r})"


def _selected(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    """Return each of some columns once, or raise if one is missing or is there twice."""
    return rows.select(References(map(column, names)).locate(rows.column_names))


def _as_type(values: pa.ChunkedArray, field: pa.Field, is_key: bool) -> pa.Array:
    """Decode a column and convert it to a type, or raise if that would change a value."""
    chunks = [encodings.plain(chunk) for chunk in values.chunks or [pa.nulls(0, values.type)]]
    whole, wanted = arrays.join(chunks), dtypes.logical(field.type)
    given = dtypes.logical(whole.type)
    if whole.type in (wanted, arrays.wide(pa.nulls(0, wanted)).type):
        return whole
    if whole.null_count == len(whole):
        return pa.nulls(len(whole), wanted)
    with contextlib.suppress(ConversionError):
        if wanted != dtypes.NULL and promote(given, wanted) is not None:
            batch = pa.record_batch([whole], [field.name])
            cast = cast_batch(batch, pa.schema([field.with_type(wanted)])).column(0)
            may_round = dtypes.is_float(given) and dtypes.is_float(wanted)
            if not may_round or _fit(whole, cast, is_key):
                return cast
    raise ExpressionError(
        f"the lookup's column {field.name!r} is {dtypes.name(field.type)}, which cannot hold these "
        f"values of {dtypes.name(given)}; cast them, or make the lookup with a wider type"
    )


def _fit(floats: pa.Array, rounded: pa.Array, is_key: bool) -> bool:
    """Return whether floats survived a cast. Values may be rounded, but keys may not."""
    before, after = (each.to_numpy(zero_copy_only=False) for each in (floats, rounded))
    if is_key:
        return np.array_equal(before, after, equal_nan=True)
    return np.array_equal(np.isinf(before), np.isinf(after))


class _ChangingTable(KeyedTable):
    """A table whose new rows are appended. It is rebuilt from its live rows when it is full."""

    lock: ReadWriteLock

    def __init__(self, keys: Sequence[KeyType], schema: pa.Schema) -> None:
        super().__init__(keys, schema)
        self.lock, self._locks = ReadWriteLock(), StateLocks()

    @cached_property
    def finder(self) -> Program:
        return Program(Expr(self.node("find", [column(key.name) for key in self.keys])))

    @contextlib.contextmanager
    def _one_writer(self) -> Iterator[None]:
        self.lock.refuse_readers()
        with self._locks.call:
            yield

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self.lock.writing(), self._locks.change, interrupts_held():
            yield

    def _keys_among(self, values: Sequence[pa.Array]) -> list[pa.Array]:
        return [values[self.schema.names.index(key.name)] for key in self.keys]

    def load(self, values: Sequence[pa.Array]) -> None:
        """Replace all the rows, leaving room for half as many again."""
        capacity = len(values[0]) * 3 // 2 + _LEAST_ROOM
        contents = Contents(KeyIndex(self.keys, self._keys_among(values), capacity), values)
        with self._changing():
            self.show(contents)

    def append(self, values: Sequence[pa.Array]) -> None:
        with self._one_writer():
            index = self.contents.index
            if index.rows + len(values[0]) <= index.capacity:
                with self._changing():  # the index comes last, as until then no new row shows
                    for held, new in zip(self.contents.columns, values, strict=True):
                        held.append(new, index.rows)
                    if index.append(self._keys_among(values)):
                        return
            self.load(list(map(arrays.join, zip(self._live_rows(), values, strict=True))))

    def erase(self, keys: pa.Table) -> None:
        with self._one_writer():
            found = self.finder(keys).combine_chunks()
            rows, index = (
                arrays.numbers(found, np.int64)[arrays.is_valid(found)],
                self.contents.index,
            )
            with self._changing():
                index.erase(rows)
            if index.rows > 4 * len(index) + _LEAST_ROOM:
                self.load(self._live_rows())

    def _live_rows(self) -> list[pa.Array]:
        rows = self.contents.index.live_rows()
        return [held.take(rows) for held in self.contents.columns]

    def copy_rows(self) -> list[pa.Array]:
        return self.lock.guarding(_ChangingTable._live_rows)(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _ChangingTable, (self.keys, self.schema), self.copy_rows()

    def __setstate__(self, values: Sequence[pa.Array]) -> None:
        self.load(values)
