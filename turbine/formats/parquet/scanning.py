"""Reads row groups in threads, and decodes other columns only for the rows that a query keeps."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.expr.node import Node
from turbine.formats.blocks import reading_threads
from turbine.formats.parquet import statistics
from turbine.formats.parquet.footers import Footer
from turbine.formats.parquet.row_groups import Batches, FilePart, RowGroupReader, keep
from turbine.planner.columns import References
from turbine.runtime.ordering import Rows, SortKey, rows_before, sort_order
from turbine.runtime.selection import RowTest, RunningTop, Top
from turbine.runtime.threads import map_ahead

# The greatest share of rows for which picking them out pays, if text is then to be copied, or if
# only numbers are. The query's own filter, which is fused with what follows it, drops the others.
_MOST_BEFORE_TEXT, _MOST_BEFORE_NUMBERS = 0.5, 0.03
_SAMPLE_ROWS = 256


class _Group(NamedTuple):
    part: FilePart
    footer: Footer
    number: int


class _Found(NamedTuple):
    """The rows of a row group that may be among the first, with the columns that were decoded."""

    rows: Rows
    columns: dict[str, pa.Array]


class Scan:
    """Reads files' rows in order. It may leave out those that fail a condition or miss the top."""

    def __init__(
        self, schema: pa.Schema, conditions: Sequence[Node], top: Top | None, *, is_lazy: bool
    ) -> None:
        """If it `is_lazy`, few rows may be read, so it does not decode ahead."""
        self._arguments = schema, conditions, top
        self._schema, self._fields, self._is_lazy = schema, list(schema), is_lazy
        self._texts = {field.name for field in self._fields if _is_wide(field.type)}
        steps: dict[frozenset[str], list[Node]] = {}
        for condition in conditions:
            names = {each.name for each in References([condition]).columns}
            steps.setdefault(frozenset(names & self._texts), []).append(condition)
        # Numbers are tested together and first, as they are the quickest to decode.
        self._tests = [RowTest(_conjunction(steps[texts])) for texts in sorted(steps, key=len)]
        has_bounds = top and all(statistics.has_bounds(schema.field(n).type) for n, _ in top.keys)
        self._top = top if has_bounds else None

    def __reduce__(self) -> tuple[object, ...]:
        return functools.partial(Scan, is_lazy=self._is_lazy), self._arguments

    def batches(self, parts: Sequence[tuple[FilePart, Footer]]) -> Batches:
        def is_by_column(pair: tuple[FilePart, Footer]) -> bool:
            return (bool(self._tests) or not self._is_lazy) and pair[0].suits_columns(pair[1])

        for by_column, run in itertools.groupby(parts, is_by_column):
            if not by_column:
                for part, footer in run:
                    yield from part.stream(self._schema, footer)
                continue
            groups = [_Group(part, footer, n) for part, footer in run for n in part.groups]
            if self._top:
                yield from self._first_rows(groups, self._top)
            elif self._is_lazy or reading_threads() == 1:
                yield from itertools.chain.from_iterable(map(self._read, groups))
            else:
                # The first item is done before any thread starts, so it is an empty one.
                work: list[Iterable[pa.RecordBatch]] = [(), *map(self._read, groups)]
                for batches in map_ahead(list, work, reading_threads()):
                    yield from batches

    def _read(self, group: _Group) -> Batches:
        with group.part.open() as opened:
            reader = RowGroupReader(*group, opened)
            rows, unread = None, set(self._schema.names)
            for test in self._tests:
                unread.difference_update(test.names)
                if unread and (rows is None or len(rows)):
                    is_wide = not unread.isdisjoint(self._texts)
                    most = _MOST_BEFORE_TEXT if is_wide else _MOST_BEFORE_NUMBERS
                    if rows is not None or self._share_kept(test, reader) <= most:
                        rows = self._passing(test, reader, rows)
            yield from reader.batches(self._fields, self._schema, rows)

    def _share_kept(self, test: RowTest, reader: RowGroupReader) -> float:
        """Estimate the share of a row group's rows that pass a test."""
        for name in test.names:
            reader.load(name, None)
        sample = np.arange(0, reader.rows, reader.rows // _SAMPLE_ROWS + 1)
        return len(self._passing(test, reader, sample)) / len(sample)

    def _passing(self, test: RowTest, reader: RowGroupReader, rows: Rows | None) -> Rows:
        fields = map(self._schema.field, test.names)
        passed = test.passing([reader.column_to_test(field, rows) for field in fields])
        return passed if rows is None else rows[passed]

    def _first_rows(self, groups: list[_Group], top: Top) -> Batches:
        """Find the first rows from their keys and tested columns, and then fetch the others.

        Row groups are not visited in order, so a row's position is its last key.
        """
        running = RunningTop([*(descending for _, descending in top.keys), False], top.limit)
        found: dict[int, _Found] = {}

        def search(index: int) -> tuple[int, _Found]:
            return index, self._search(groups[index], top, running)

        for index, new in map_ahead(
            search, self._promising(groups, top, running), reading_threads()
        ):
            if len(new.rows):
                found[index] = new
                running.add(
                    [*(new.columns[name] for name, _ in top.keys), _places(index, new.rows)]
                )
                leading = np.unique(arrays.numbers(running.keys[-1], np.int64) >> 32)
                found = {each: found[each] for each in leading.tolist()}
        places = np.sort(arrays.numbers(running.keys[-1], np.int64)) if found else None

        def fetch(index: int) -> pa.RecordBatch:
            assert places is not None
            rows = places[places >> 32 == index] - (index << 32)
            among, known = np.searchsorted(found[index].rows, rows), found[index].columns
            with groups[index].part.open() as opened:
                reader = RowGroupReader(*groups[index], opened)
                columns = [
                    keep(known[field.name], among)
                    if field.name in known
                    else reader.take_once(field, rows)
                    for field in self._fields
                ]
            return pa.RecordBatch.from_arrays(columns, schema=self._schema)

        yield from map_ahead(fetch, found, reading_threads())

    def _promising(self, groups: list[_Group], top: Top, running: RunningTop) -> Iterator[int]:
        """Yield the row groups from the best first key down, until none can beat the bound."""
        name, descending = top.keys[0]
        dtype = dtypes.logical(self._schema.field(name).type)
        bounds = statistics.bounds_of([(each.footer, each.number) for each in groups], name, dtype)
        best = bounds.greatest if descending else bounds.least
        if descending and dtypes.is_float(dtype):  # any row group may have a NaN
            best = pa.nulls(len(groups), dtype)
        for index in sort_order([SortKey(best, descending, nulls_first=True)]).tolist():
            own, bound = best[index : index + 1], running.bound
            is_known = bound and not own.null_count
            if is_known and len(rows_before([SortKey(bound[0], descending)], [own])):
                return
            yield index

    def _search(self, group: _Group, top: Top, running: RunningTop) -> _Found:
        names = [name for name, _ in top.keys]
        with group.part.open() as opened:
            reader = RowGroupReader(*group, opened)
            rows = None
            if bound := running.bound:
                first = reader.column_to_test(self._schema.field(names[0]), None)
                rows = rows_before([SortKey(first, top.keys[0][1])], bound[:1], or_tied=True)
            for test in self._tests:
                rows = self._passing(test, reader, rows) if rows is None or len(rows) else rows
            if rows is not None and not len(rows):
                return _Found(rows, {})
            keys = [reader.column_to_test(self._schema.field(name), rows) for name in names]
            best = running.best_of(keys)
            rows = best if rows is None else rows[best]
            names += (name for test in self._tests for name in test.names)
            return _Found(rows, {n: reader.column(self._schema.field(n), rows) for n in names})


def _places(index: int, rows: Rows) -> pa.Array:
    """Return numbers for some rows of a row group, which are in order across all row groups."""
    return arrays.from_numbers(rows + (index << 32))


def _is_wide(dtype: pa.DataType) -> bool:
    plain = dtypes.logical(dtype)
    return not (dtypes.is_native(plain) or dtypes.is_decimal(plain))


def _conjunction(conditions: Sequence[Node]) -> Node:
    return functools.reduce(lambda a, b: Node("and_", (a, b)), conditions)
