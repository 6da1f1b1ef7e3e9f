"""The right input of an as-of join, as the sorted times of each group, and searches among them."""

import functools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.dtypes import DType
from turbine.functions.types.promotion import promote
from turbine.native.as_of import TimeRange, find_times, index_times
from turbine.operators.pieces import take_rows
from turbine.operators.words import as_words, converted, is_comparable
from turbine.runtime.group_state import Numbers
from turbine.runtime.ordering import SortKey, sort_order
from turbine.runtime.program import Program


class _Index(NamedTuple):
    """What `find_times` searches, for times that have been converted to one type."""

    ranges: Numbers
    table: Numbers
    times: Numbers


class Timeline:
    """Plain times, none of them null or NaN, in groups that are numbered from 0 with no gaps.

    They are sorted stably by group and time. `order` has the row that each position came from, and
    is None if they were in order already.
    """

    def __init__(self, times: pa.Array, groups: Numbers | None) -> None:
        self.order = _sorted_order(times, groups)
        self.times = times if self.order is None else take_rows(times, self.order)
        sizes = [len(times)] if groups is None else np.bincount(groups)
        self._starts = np.append(0, np.cumsum(sizes))
        self._indexes: dict[DType, _Index | None] = {}

    def find(
        self, wanted: pa.Array, groups: Numbers, *, is_forward: bool, is_strict: bool
    ) -> Numbers:
        """Return the position of the time just before or after each of some, or -1 for none.

        If the search `is_strict`, an equal time does not count. The group -1 has no times.
        """
        if not len(self.times) or wanted.null_count == len(wanted):
            return np.full(len(wanted), -1)
        if wanted.null_count or dtypes.is_float(wanted.type):
            groups = np.where(is_comparable(wanted), groups, -1)
        passes_equal = is_forward == is_strict
        common = promote(dtypes.logical(wanted.type), dtypes.logical(self.times.type))
        assert common is not None
        if common not in self._indexes:
            self._indexes[common] = self._index(common)
        if not (index := self._indexes[common]) or (words := _exact_words(wanted, common)) is None:
            return self._bisect(wanted, groups, passes_equal, is_forward)
        found, groups = np.empty(len(wanted), np.int64), np.ascontiguousarray(groups)
        addresses = [each.ctypes.data for each in (found, words, groups, *index)]
        find_times.releasing_gil(
            *addresses[:3], len(wanted), *addresses[3:], passes_equal, is_forward
        )
        return found

    def _index(self, dtype: DType) -> _Index | None:
        if (words := _exact_words(self.times, dtype)) is None:
            return None
        groups = len(self._starts) - 1
        ranges = np.empty(groups * TimeRange.BYTES // 8, np.int64)
        index = _Index(ranges, np.zeros(len(words) + groups, np.int64), words)
        index_times.releasing_gil(*(each.ctypes.data for each in (*index, self._starts)), groups)
        return index

    def _bisect(
        self, wanted: pa.Array, groups: Numbers, passes_equal: bool, is_forward: bool
    ) -> Numbers:
        """Search for all the times in step, with `<` or `<=` itself. This suits every type."""
        starts = self._starts[groups]
        ends = np.where(groups < 0, starts, self._starts[groups + 1])
        low, high = starts, ends
        while (is_open := low < high).any():
            middle = (low + high) >> 1
            pairs = {"own": take_rows(self.times, middle * is_open), "wanted": wanted}
            is_before = arrays.flags(_comparison(passes_equal)(pa.record_batch(pairs))) & is_open
            low, high = np.where(is_before, middle + 1, low), np.where(is_before, high, middle)
        if is_forward:
            return np.where(low < ends, low, -1)
        return np.where(low > starts, low - 1, -1)


@functools.cache
def _comparison(passes_equal: bool) -> Program:
    return Program((fn.less_equal if passes_equal else fn.less)("own", fn.col("wanted")))


def _exact_words(values: pa.Array, dtype: DType) -> Numbers | None:
    """Return the words of values in another type, or None if converting could change one."""
    if dtypes.is_float(dtype) and dtypes.is_integer(values.type):
        try:
            values = values.cast(dtype)
        except pa.ArrowInvalid:
            return None
    common = converted(values, dtype)
    return as_words(common) if common.null_count == values.null_count else None


def _sorted_order(times: pa.Array, groups: Numbers | None) -> Numbers | None:
    words = as_words(times)
    keys = [] if groups is None else [SortKey(arrays.from_numbers(groups))]
    if words is None or (words[1:] < words[:-1]).any():
        keys.append(SortKey(times))
    return sort_order(keys) if keys else None
