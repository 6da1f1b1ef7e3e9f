"""Merging groups into others by their numbers, and so merging a large state on several threads."""

import array
import functools

import numpy as np

from turbine.aggregates import texts
from turbine.codegen.fold_bundles import split_folds
from turbine.codegen.kernels import load_kernel
from turbine.codegen.pair_source import render_pairs
from turbine.ir.folds import Slot
from turbine.native.table import MISSING
from turbine.planner.aggregation import plan_pairs
from turbine.planner.grouping import Grouping, StateTypes
from turbine.runtime.group_state import GroupState, Numbers
from turbine.runtime.merging import Merger
from turbine.runtime.threads import map_in_threads, ranges

_GROUPS_PER_TASK = 1 << 15


class _PairMerge:
    """The kernels that merge groups into others, pair by pair, for state of some types."""

    def __init__(self, grouping: Grouping, types: StateTypes) -> None:
        fold_pass = plan_pairs(grouping, types)
        positions = {name: position for position, name in enumerate(fold_pass.slots, 1)}
        self._blobs = [positions[n] for n, slot in fold_pass.slots.items() if slot is Slot.BLOB]
        self._kernels = []  # each with the positions of its arguments among those of a state
        for part, names in split_folds(fold_pass):
            kernel = load_kernel(render_pairs(part, names)).as_function()
            self._kernels.append((kernel, [0, *map(positions.__getitem__, names)]))

    def __call__(self, target: GroupState, into: Numbers, source: GroupState, of: Numbers) -> None:
        others = source.arguments[:]
        columns = {position: texts.describe_blobs(others[position]) for position in self._blobs}
        for position, column in columns.items():
            others[position] = column.address
        lists = into.ctypes.data, of.ctypes.data
        for kernel, positions in self._kernels:
            words = [
                side[position] for side in (target.arguments, others) for position in positions
            ]
            args = array.array("q", [*words, *lists])
            kernel(args.buffer_info()[0], len(into), target.stride)
        target.check()
        target.mark_changed(into)


pair_merge_for = functools.lru_cache(maxsize=64)(_PairMerge)


def merge_in_threads(merger: Merger, state: GroupState, later: GroupState, threads: int) -> None:
    """Merge in a state of the same types.

    Threads merge the groups that both have, which adds no key. Only the others are added in turn.
    """
    tasks = later.groups // _GROUPS_PER_TASK
    # Blobs share their accounts, and a first look-up of a long key allocates the table for those.
    if tasks < 2 or state.varies_in_size or (later.has_long_keys and not state.has_long_keys):
        merger.merge(state, later.export())
        return
    merge_pairs = pair_merge_for(state.grouping, state.types)

    def merge_known(bounds: tuple[int, int]) -> Numbers:
        groups = np.arange(*bounds)
        found = merger.look_up(state.for_look_ups(), list(later.export_keys(groups).values()))
        is_known = found != MISSING
        merge_pairs(state, found[is_known], later, groups[is_known])
        return np.flatnonzero(~is_known) + bounds[0]

    first, *others = ranges(later.groups, tasks)
    new = [merge_known(first)]
    if 2 * len(new[0]) > first[1]:  # most keys are new, so looking them up would only add work
        new.append(np.arange(first[1], later.groups))
    else:
        new += map_in_threads(merge_known, others, threads)
    merger.merge(state, later.export(np.concatenate(new)))
