"""Sorting and selecting among the values that the groups have collected."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import serialising, words
from turbine.aggregates.records import Integers, Runs
from turbine.arrow import arrays
from turbine.dtypes import U64, is_float
from turbine.functions.decimals.types import is_wide
from turbine.lazy import pc
from turbine.native.sketches import selection
from turbine.native.sketches.records import SIGN
from turbine.native.table import SEED

_MOST_SELECTED = 24  # for more places than this in each group, sorting the groups is quicker


def has_word_keys(values: pa.Array) -> bool:
    """Return whether the sort keys of some values are made from their words, and are not ranks."""
    if not is_wide(values.type):
        return words.fits_word(values.type)
    low, high = words.halves(values)
    return bool(np.array_equal(low >> 63, high))


def sort_keys(values: pa.Array) -> Integers:
    """Return integers in the order of some values. A null's may be anything.

    Any NaN must be canonical. If it `has_word_keys`, `from_sort_keys` reverses this. The array is
    followed by room for `select` to read.
    """
    keys = np.empty(len(values) + selection.SLACK, np.int64)[: len(values)]
    if not has_word_keys(values):
        ranks = pc.rank(serialising.to_bytes(values), tiebreaker="dense")
        keys[:] = arrays.numbers(ranks, np.int64)
        return keys
    return _flipped(words.to_words(values), values.type, keys)


def from_sort_keys(keys: Integers, present: NDArray[np.bool_], dtype: pa.DataType) -> pa.Array:
    return words.from_words(_flipped(keys, dtype, np.empty_like(keys)), present, dtype)


def numbers_of(keys: Integers, dtype: pa.DataType) -> NDArray[np.float64]:
    """Return the numbers of some type that have these sort keys, as floats."""
    bits = _flipped(keys, dtype, np.empty_like(keys))
    kind = np.float64 if is_float(dtype) else np.uint64 if dtype == U64 else np.int64
    return bits.view(kind).astype(np.float64, copy=False)


def _flipped(bits: Integers, dtype: pa.DataType, out: Integers) -> Integers:
    """Flip the bits that keep words from sorting as signed integers. Doing it again undoes it."""
    if is_float(dtype):
        np.right_shift(bits, 63, out)
        out &= ~SIGN
        out ^= bits
    else:
        np.bitwise_xor(bits, SIGN if dtype == U64 else 0, out)
    return out


def column_keys(values: pa.Array, *, descending: bool) -> list[Integers]:
    """Return the keys by which to sort a column, with its nulls last."""
    keys = ~sort_keys(values) if descending else sort_keys(values)
    if not values.null_count:
        return [keys]
    is_valid = arrays.is_valid(values)
    return [(~is_valid).astype(np.int64), np.where(is_valid, keys, keys[is_valid.argmax()])]


def sort_order(runs: Runs, keys: Iterable[Integers]) -> Integers:
    """Return the indices that sort the items of each run by some keys. Ties keep their order.

    An item's run, keys and index are packed into one word, as NumPy sorts those with vectors.
    """
    count = int(runs.offsets[-1])
    if not count:
        return np.empty(0, np.int64)
    packed, used = _narrowed(runs.rows())
    for each in (*keys, np.arange(count)):
        key, bits = _narrowed(each)
        if used + bits > 64:
            key, bits = _densely_ranked(key)
        if used + bits > 64:
            packed, used = _densely_ranked(packed)
        packed <<= np.uint64(bits)
        packed |= key
        used += bits
    packed.sort()
    packed &= np.uint64((1 << bits) - 1)
    return packed.view(np.int64)


def _narrowed(keys: Integers) -> tuple[NDArray[np.uint64], int]:
    """Return the distance of each key from the least, and the bits that those need."""
    distances = (keys - keys.min()).view(np.uint64)
    return distances, int(distances.max()).bit_length()


def _densely_ranked(keys: NDArray[np.uint64]) -> tuple[NDArray[np.uint64], int]:
    return _narrowed(np.unique(keys, return_inverse=True)[1])


def select(runs: Runs, keys: Integers, places: Integers) -> Integers:
    """Return the keys that sorting would put at some places in each run.

    `keys` come from `sort_keys`, and `places` has a row for each run. An empty run gives anything.
    """
    if places.shape[1] > _MOST_SELECTED and len(keys):
        in_order = keys[sort_order(runs, [keys])]
        return in_order.take(runs.offsets[:-1, None] + places, mode="clip")
    found = places.copy()
    scratch = np.empty(runs.sizes.max(initial=0) + selection.SLACK, np.int64)
    source = keys.ctypes.data, runs.offsets.ctypes.data, len(found)
    selection.select_in_groups(
        *source, found.ctypes.data, found.shape[1], scratch.ctypes.data, SEED
    )
    return found
