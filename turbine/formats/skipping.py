"""Skips the files whose folders' keys fail a query's filter, whatever their format."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from turbine.expr.node import Node
from turbine.formats.source import OpenedFiles
from turbine.runtime.selection import RowTest, Selection


def kept_files(
    keys: Mapping[str, pa.Array], stored: Collection[str], conditions: Sequence[Node]
) -> list[int] | None:
    """Return the positions of the files whose keys pass the conditions, or None for all files.

    A column that is `stored` in the files takes the place of a key with its name.
    """
    kept = None
    for test in map(RowTest, conditions if keys else ()):
        if all(name in keys and name not in stored for name in test.names):
            passed = test.passing([keys[name] for name in test.names])
            kept = passed if kept is None else np.intersect1d(kept, passed)
    return None if kept is None else kept.tolist()


def skipped_note(kept: int, total: int, what: str = "files by their folders") -> str:
    """Return the line of `explain` that says how many things are skipped, if any are."""
    return f"skip {total - kept:,} of {total:,} {what}\n" if kept < total else ""


def selectable(
    schema: pa.Schema,
    batches: Callable[[Sequence[int] | None], Iterable[pa.RecordBatch]],
    keys: Mapping[str, pa.Array],
    stored: Collection[str],
) -> OpenedFiles:
    """Return a source that skips files by their keys. `batches` reads some files, or else all."""

    def select(selection: Selection) -> OpenedFiles:
        kept = functools.cache(lambda: kept_files(keys, stored, selection.of_files))

        def explain() -> str:
            files = kept()
            return "" if files is None else skipped_note(len(files), len(next(iter(keys.values()))))

        return OpenedFiles(
            schema, lambda: batches(kept()), select=select if keys else None, explain=explain
        )

    return select(Selection())
