"""The order of rows by several keys, which sorts, top-k and window functions share.

The order is stable. NaN is the greatest number, the two zeros are equal, text goes by its bytes,
and an ordered dictionary by its categories.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.errors import ExpressionError
from turbine.functions.types import categories
from turbine.native import interop, sorting
from turbine.native.text.columns import TextColumn

Rows: TypeAlias = NDArray[np.int64]
# A part of a key, which is either signed integers that have its order, or text.
_Digits: TypeAlias = NDArray[np.integer] | TextColumn

_SIGN = np.int64(-(2**63))
_ROWS_PER_ENTRY = 4


class SortKey(NamedTuple):
    values: pa.Array
    descending: bool = False
    nulls_first: bool = False


class Ordering(NamedTuple):
    order: Rows  # the positions of the rows, in sorted order
    is_first: NDArray[np.bool_]  # for each place in that order, whether its keys are new


def check_sortable(dtype: pa.DataType) -> None:
    dtype = dtypes.logical(dtype)
    if pa.types.is_nested(dtype) or pa.types.is_interval(dtype):
        raise ExpressionError(f"cannot sort by a {dtype}")


def sort_order(keys: Sequence[SortKey], limit: int | None = None) -> Rows:
    """Return the positions of the rows in sorted order, or of only the first `limit`."""
    return sort_rows(keys, limit).order


def sort_rows(keys: Sequence[SortKey], limit: int | None = None) -> Ordering:
    """Sort by one or more keys of equal length, and also tell which neighbours are tied."""
    count = len(keys[0].values)
    limit = count if limit is None else min(limit, count)
    order, is_first = np.arange(count, dtype=np.int64), np.zeros(count, np.bool_)
    is_first[:1] = True
    space = pa.allocate_buffer(8 * 6 * (count + 2))  # most of it is never touched
    areas = (space.address + 8 * (count + 2) * number for number in range(5))
    state = sorting.Sorting(order.ctypes.data, is_first.ctypes.data, count, limit, *areas)
    for key in keys:
        if is_first[: min(limit + 1, state.count)].all():
            break
        for digits, is_reversed in _digits_to_sort(key):
            if isinstance(digits, TextColumn):
                sorting.sort_by_text(state, digits, -is_reversed)
            else:
                words = np.ascontiguousarray(digits, np.int64)
                sorting.sort_by_words(state, words.ctypes.data, -is_reversed)
    return Ordering(order[:limit], is_first[:limit])


def dense_ranks(keys: Sequence[SortKey]) -> Rows:
    """Return for each row the number of distinct keys that sort before its own."""
    order, is_first = sort_rows(keys)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.cumsum(is_first) - 1
    return ranks


def order_words(values: pa.Array) -> Rows | None:
    """Return integers that sort and tie as some values do, if that is cheap. A null gives 0."""
    if not (dtypes.is_native(values.type) or dtypes.is_decimal(values.type)):
        return None
    *upper, last = (np.asarray(each, np.int64) for each in _digits(values))
    words = last ^ _SIGN if upper else last
    if values.null_count:
        is_valid = arrays.is_valid(values)
        words, upper = words * is_valid, [each * is_valid for each in upper]
    fits = len(upper) < 2 and all(np.array_equal(each, words >> 63) for each in upper)
    return np.ascontiguousarray(words) if fits else None


def rows_before(
    keys: Sequence[SortKey], bound: Iterable[pa.Array], *, or_tied: bool = False
) -> Rows:
    """Return the rising positions of the rows that sort before one row, `or_tied` with it.

    `bound` has that row's keys. A row is left out only if it is sure not to be wanted.
    """
    found, tied = [], None
    for key, last in zip(keys, bound, strict=True):
        if not can_compare(key.values.type, last.type):
            found.append(np.arange(len(key.values)) if tied is None else tied)
            break
        if tied is not None:
            key = key._replace(values=encodings.take(key.values, arrays.from_numbers(tied)))
        signs = _compare(key, last)
        before, equal = np.flatnonzero(signs < 0), np.flatnonzero(signs == 0)
        found.append(before if tied is None else tied[before])
        if not len(tied := equal if tied is None else tied[equal]):
            break
    else:
        found += [tied] if or_tied and tied is not None else []
    return found[0] if len(found) == 1 else np.sort(np.concatenate(found))


def can_compare(a: pa.DataType, b: pa.DataType) -> bool:
    """Return whether the digits of two arrays have one meaning, as ranks of categories do not."""
    is_ordered = dtypes.is_ordered(a) or dtypes.is_ordered(b)
    return dtypes.logical(a) == dtypes.logical(b) and not is_ordered


def _compare(key: SortKey, bound: pa.Array) -> NDArray[np.int8]:
    """Return -1, 0 or 1 for each row, as it sorts before, with or after one value."""
    values, of_null = key.values, -1 if key.nulls_first else 1
    if _is_repetitive(values) and not values.null_count:
        of_entries = _compare(key._replace(values=values.dictionary), bound)
        return of_entries.take(arrays.numbers(values.indices, _integers(values.indices.type)))
    values, bound = _comparable(values), _comparable(bound)
    if bound.null_count:
        return arrays.is_valid(values).view(np.int8) * np.int8(-of_null)
    signs = None
    for digits, last in zip(_digits(values), _digits(bound), strict=True):
        if isinstance(digits, TextColumn):
            assert isinstance(last, TextColumn)
            own = np.empty(len(values), np.int8)
            sorting.compare_with_text(own.ctypes.data, digits, last)
        else:
            assert not isinstance(last, TextColumn)
            own = (digits > last[0]).view(np.int8) - (digits < last[0]).view(np.int8)
        signs = own if signs is None else np.where(signs, signs, own)
    assert signs is not None
    if key.descending:
        signs = -signs
    return np.where(arrays.is_valid(values), signs, of_null) if values.null_count else signs


def _is_repetitive(values: pa.Array) -> bool:
    """Return whether an array is a dictionary whose entries are much less work than its rows."""
    is_encoded = pa.types.is_dictionary(values.type)
    return is_encoded and 0 < len(values.dictionary) * _ROWS_PER_ENTRY < len(values)


def _integers(dtype: pa.DataType) -> str:
    """Return NumPy's name for the integers that a type is stored as."""
    return f"{'u' if pa.types.is_unsigned_integer(dtype) else 'i'}{dtype.byte_width}"


def _comparable(values: pa.Array) -> pa.Array:
    """Decode an array, unless it is text that routines can read as it is."""
    if isinstance(values, pa.ExtensionArray):
        return _comparable(values.storage)
    if interop.is_flat_text(values.type):
        return values
    values = encodings.plain(values)
    return _comparable(values) if isinstance(values, pa.ExtensionArray) else values


def _digits_to_sort(key: SortKey) -> Iterator[tuple[_Digits, bool]]:
    """Yield the parts of a key from the most significant, each with whether it is descending."""
    values = key.values
    if dtypes.is_ordered(values.type):
        values = categories.own_ranks(values)
    elif _is_repetitive(values):
        ranks = dense_ranks([SortKey(values.dictionary)])
        is_valid = arrays.is_valid(_comparable(values.dictionary))
        values = encodings.take(arrays.from_numbers(ranks, is_valid), values.indices)
    values = _comparable(values)
    if values.null_count == len(values):
        return
    if not values.null_count:
        yield from ((digits, key.descending) for digits in _digits(values))
        return
    is_valid = arrays.is_valid(values)
    yield is_valid.view(np.int8), not key.nulls_first
    for digits in _digits(values):
        yield digits if isinstance(digits, TextColumn) else digits * is_valid, key.descending


def _digits(values: pa.Array) -> list[_Digits]:
    """Return the parts of a `_comparable` array. Those of a null row are arbitrary."""
    dtype = values.type
    if interop.is_flat_text(dtype):
        return [interop.describe(values)]
    check_sortable(dtype)
    if dtype == dtypes.BOOL:
        return [arrays.flags(values).view(np.int8)]
    if dtypes.is_float(dtype):
        floats = arrays.numbers(values, f"f{dtype.byte_width}")
        with np.errstate(invalid="ignore"):  # a signalling NaN
            bits = np.add(floats, 0, dtype=np.float64).view(np.int64)  # which has only one zero
        bits ^= (bits >> 63) & ~_SIGN
        bits[np.isnan(floats)] = ~_SIGN
        return [bits]
    if dtype == dtypes.U64:
        return [arrays.numbers(values, np.int64) ^ _SIGN]
    if dtype.byte_width <= 8:
        return [arrays.numbers(values, _integers(dtype))]
    *lower, top = arrays.numbers(values, f"V{dtype.byte_width}")[:, None].view(np.int64).T
    return [top, *(words ^ _SIGN for words in reversed(lower))]
