"""Sorting and selecting among the values that the groups have collected."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine.aggregates import serialising, words
from turbine.aggregates.records import Integers, Runs
from turbine.arrow import arrays
from turbine.dtypes import U64, DType, is_float
from turbine.functions.decimals.types import is_wide
from turbine.lazy import pc
from turbine.native.sketches import selection
from turbine.native.sketches.records import SIGN
from turbine.native.table import SEED
from turbine.native.text.columns import TextColumn

Keys = NDArray[np.uint64]


def has_words(values: pa.Array) -> bool:
    """Return whether each of some values fits a word, as most wide decimals do too."""
    if not is_wide(values.type):
        return words.fits_word(values.type)
    low, high = words.halves(values)
    return bool(np.array_equal(low >> 63, high))


def words_or_ranks(values: pa.Array) -> Integers:
    """Return the words of some values if it `has_words`, and otherwise their dense ranks."""
    if has_words(values):
        return words.to_words(values)
    return arrays.numbers(pc.rank(serialising.to_bytes(values), tiebreaker="dense"), np.int64)


def _flips(dtype: DType) -> tuple[int, int]:
    """Return the bits to flip in a negative word, and in any word, to sort them as signed ones."""
    return ~SIGN if is_float(dtype) else 0, SIGN if dtype == U64 else 0


def as_keys(bits: Integers, dtype: DType) -> Integers:
    """Turn words into signed integers that have their order, or turn those back."""
    if_negative, always = _flips(dtype)
    return bits ^ ((bits >> 63) & if_negative) ^ always if if_negative or always else bits


def sort_keys(values: pa.Array) -> Integers:
    """Return integers in the order of some values, in which any NaN must be canonical."""
    return as_keys(words_or_ranks(values), values.type)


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
    packed, used = runs.rows().astype(np.uint64), len(runs.offsets).bit_length()
    for each in keys:
        packed, used = _joined(packed, used, *_narrowed(each))
    bits = count.bit_length()
    packed, _ = _joined(packed, used, np.arange(count, dtype=np.uint64), bits)
    packed.sort()
    packed &= np.uint64((1 << bits) - 1)
    return packed.view(np.int64)


def _joined(high: Keys, high_bits: int, low: Keys, low_bits: int) -> tuple[Keys, int]:
    """Pack two keys of so many bits into one, which overwrites `high`. Also return its bits."""
    if high_bits + low_bits > 64 and low_bits > 32:
        low, low_bits = _densely_ranked(low)
    if high_bits + low_bits > 64:
        high, high_bits = _densely_ranked(high)
    high <<= np.uint64(low_bits)
    high |= low
    return high, high_bits + low_bits


def _narrowed(keys: Integers) -> tuple[Keys, int]:
    """Return the distance of each key from the least, and the bits that those need."""
    distances = (keys - keys.min()).view(np.uint64)
    return distances, int(distances.max()).bit_length()


def _densely_ranked(keys: Keys) -> tuple[Keys, int]:
    return _narrowed(np.unique(keys, return_inverse=True)[1])


def select(blobs: TextColumn, dtype: DType, places: Integers, centres: Integers | None) -> Integers:
    """Replace places by the `words_or_ranks` that sorting would put there, and return those.

    `places` has a row for each blob of such words. An empty blob gives anything. With the words of
    some `centres`, floats are replaced by their distances from those.
    """
    wanted = places.ctypes.data, places.shape[1], *_flips(dtype)
    address = 0 if centres is None else centres.ctypes.data
    if not selection.select_in_groups(blobs, *wanted, address, SEED):
        raise MemoryError
    return places
