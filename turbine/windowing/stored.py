"""The stored form of a window, and the checks that it fits a definition that may have changed."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from turbine.aggregates import Aggregate
from turbine.errors import TurbineError
from turbine.planner.grouping import Grouping
from turbine.runtime import merging
from turbine.windowing.definitions import WindowDefinition
from turbine.windowing.times import MAX_TIME, MIN_TIME
from turbine.windowing.watermark import StoredWatermark


class IncompatibleStateError(TurbineError):
    """Stored state was made by a different definition, or is damaged."""


class StoredAggregates(msgspec.Struct):
    """Maps a window's values to their partial aggregates, so that some can be added or removed."""

    digests: dict[str, str]  # the fingerprint of each value, with the keys and the time
    partials: dict[str, list[int]]  # the numbers of each value's partials
    arguments: list[int]  # how many arguments each partial has


class WindowHeader(msgspec.Struct):
    """The part of a window's state that a checkpoint stores as JSON."""

    definition: dict[str, Any]  # what `definition_of` returned
    members: StoredAggregates | None  # None for a checkpoint in format 1
    watermark: StoredWatermark
    arrivals: int  # the count that numbers rows for aggregates such as `First`
    depth: int | None  # how many windows come before this one in a chain of callbacks
    is_persistent: bool
    # The early results of windows that end by this time are up to date.
    emitted_until: int = MIN_TIME
    next_id: int = 0  # the id of the next early result
    # For a value that was added later, the last start of a window whose rows it may have missed.
    incomplete_until: dict[str, int] = {}


class StoredWindows(NamedTuple):
    """The state of one window definition in a checkpoint: a header, cells and early results."""

    header: WindowHeader
    cells: pa.Table | None
    emitted: pa.Table | None

    @property
    def has_unemitted_rows(self) -> bool:
        """Whether dropping this state would lose rows that are in no emitted result."""
        header = self.header
        return header.is_persistent and bool(self.cells) and header.emitted_until < MAX_TIME


def definition_of(window: WindowDefinition, values: Mapping[str, Aggregate]) -> dict[str, Any]:
    """Return the parts of a definition that stored state must match, with expressions hashed."""
    return {
        **window.lengths,
        "time_column": window.time.name,
        "key": list(window.keys),
        "value": {name: value.kind for name, value in values.items()},
        "expressions": window.grouping_of(values).fingerprint,
    }


def aggregates_of(
    window: WindowDefinition, values: Mapping[str, Aggregate], cells: Grouping
) -> StoredAggregates:
    """Describe how a window's values are laid out in its cells, for a checkpoint."""
    digests = {name: window.grouping_of({name: v}).fingerprint for name, v in values.items()}
    return StoredAggregates(digests, cells.uses, [len(call.args) for call in cells.partial_calls])


def check_compatible(window: WindowDefinition, header: WindowHeader) -> StoredAggregates:
    """Check that stored state fits a definition, and return the aggregates that it holds.

    Aggregates may have been added or removed. Any other change raises `IncompatibleStateError`.
    """
    then, members = header.definition, header.members
    kept = {name: value for name, value in window.values.items() if name in then.get("value", ())}
    now = definition_of(window, kept or window.values)
    if members and kept:
        then = then | {"value": {name: then["value"][name] for name in kept}}
        digests = (window.grouping_of({name: v}).fingerprint for name, v in kept.items())
        if list(digests) == [members.digests.get(name) for name in kept]:
            then["expressions"] = now["expressions"]
    for name in then | now:
        if then.get(name) == now.get(name):
            continue
        change = f"its {name} was {then.get(name)!r} and is now {now.get(name)!r}"
        if name == "expressions":
            change = "its expressions differ"
        elif name == "value" and not members and kept and kept.keys() < then["value"].keys():
            change += ", and this state is in format 1; run the app once before removing any"
        raise IncompatibleStateError(f"the window {window.name!r} has changed: {change}")
    return members or aggregates_of(window, kept, window.make_layout(kept).cells.table.grouping)


def with_new_aggregates(
    cells: pa.Table, then: StoredAggregates, now: Grouping, kept: Collection[str]
) -> pa.Table:
    """Rearrange stored cells for a new set of aggregates. Those that are new start empty."""
    # A formula may have changed how often it uses each partial.
    sources = {
        new: old
        for name in kept
        for new, old in zip(*map(dict.fromkeys, (now.uses[name], then.partials[name])), strict=True)
    }
    return merging.rearranged(now, cells, sources, then.arguments)
