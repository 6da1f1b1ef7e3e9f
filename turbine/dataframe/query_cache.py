"""Remembers the frames of recent queries, so that running one again costs no parsing or planning.

No result is kept. A frame is forgotten as soon as any table that it was bound to is dropped.
"""

import contextlib
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import pyarrow as pa

from turbine.dataframe.frame import DataFrame
from turbine.relational import rewrites
from turbine.relational.plan import LateralJoin, Scan, sources_of, steps_of
from turbine.relational.sources import FrameSource, MemorySource, listing_once, version_of

_MOST_QUERIES, _LONGEST_QUERY = 64, 20_000  # the second is in characters

# The most recently used come last. The weak references are to the tables, and evict the entry.
_frames: dict[Hashable, tuple[DataFrame, list[weakref.ref[Any]]]] = {}


def remembered(
    query: str,
    bindings: Mapping[str, Any],
    translate: Callable[[str, Mapping[str, Any]], DataFrame],
) -> DataFrame:
    """Return the frame that `translate` makes of the bindings, or has made of the same before."""
    are_immutable = all(type(value) in (DataFrame, pa.Table) for value in bindings.values())
    if not (are_immutable and isinstance(query, str) and len(query) <= _LONGEST_QUERY):
        return translate(query, bindings)
    frames = (value for value in bindings.values() if isinstance(value, DataFrame))
    bound = [source for frame in frames for source in sources_of(frame.relation)]
    with listing_once(bound):
        if (version := version_of(bound)) is None:
            return translate(query, bindings)
        key = query, *bindings, *map(id, bindings.values()), version, *rewrites.PASSES
        if (entry := _frames.pop(key, None)) is None:
            frame = translate(query, {name: _stand_in(value) for name, value in bindings.items()})
    if entry is None:
        if not _is_repeatable(frame, bound):
            return frame
        evict = _frames.pop  # the module's names may be gone when a table is dropped at exit
        entry = frame, [weakref.ref(each, lambda _: evict(key, None)) for each in bindings.values()]
    _frames[key] = entry
    if len(_frames) > _MOST_QUERIES:
        with contextlib.suppress(KeyError, RuntimeError, StopIteration):  # another thread was first
            del _frames[next(iter(_frames))]
    return entry[0]


def _stand_in(table: DataFrame | pa.Table) -> DataFrame | pa.Table:
    """Return the same rows as another object, which a plan can hold without keeping this alive."""
    return table.slice(0) if isinstance(table, pa.Table) and table.num_columns else table


def _is_repeatable(frame: DataFrame, bound: list[FrameSource]) -> bool:
    """Return whether translating again would give the same plan.

    A file that is not `bound` may get other columns unnoticed, and the name of a table function may
    be registered anew.
    """
    return all(
        isinstance(step.source, MemorySource) or (step.source in bound and not step.is_stream)
        if isinstance(step, Scan)
        else not isinstance(step, LateralJoin)
        for step in steps_of(frame.relation)
    )
