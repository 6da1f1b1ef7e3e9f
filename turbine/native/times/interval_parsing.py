"""The routines that parse a chunk of intervals, durations or times of day.

An interval is a series of terms, such as "1 day 2.5 hours" or "3 days, 04:05:06", each with its own
sign. It may end with a clock or with "ago". ISO 8601, such as "P3DT4H", is read too.
"""

import functools
from typing import Annotated

from turbine.native import Address, Struct, Words, inline, memory, routine
from turbine.native.bits import next_row
from turbine.native.memory import byte_at, constant_words
from turbine.native.numbers.parsing import is_space, strip_spaces
from turbine.native.text.chunks import Spans
from turbine.native.text.columns import CHUNK
from turbine.native.times.days import DAY
from turbine.native.times.units import UNIT_NAMES, UNITS

_PLUS, _MINUS, _COLON, _POINT, _COMMA, _ZERO, _LOWER_A, _LOWER_P, _LOWER_T = b"+-:.,0apt"
_NANOS = 10**9
_MAX_DIGITS, _MAX_LETTERS = 18, 12
_LIMIT = 2**62 - 2**40  # the sum of two numbers up to this, and of a carry, cannot overflow
_I64_MAX = 2**63 - 1


def _key_of(word: str) -> int:
    """Pack a word into five bits for each letter, as `_read_word` does."""
    return functools.reduce(lambda key, letter: (key << 5) | (letter & 31), word.encode(), 0)


_AGO, _M, _MONTH = map(_key_of, ("ago", "m", "month"))
_SPELLINGS = len(UNIT_NAMES)
_keys = constant_words(list(map(_key_of, UNIT_NAMES)))
_lengths = constant_words([word for name in UNIT_NAMES.values() for word in UNITS[name][1:]])


class ParsedIntervals(Struct):
    """A chunk of intervals. A duration or a time of day has only ticks."""

    months: Annotated[Words, CHUNK]
    days: Annotated[Words, CHUNK]
    ticks: Annotated[Words, CHUNK]
    found: int = 0


@inline
def _peek(here: Address, end: Address) -> int:
    return byte_at(here) if here < end else 0


@inline
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inline
def _skip_spaces(here: Address, end: Address) -> Address:
    while is_space(_peek(here, end)):
        here += 1
    return here


@inline
def _read_whole(here: Address, end: Address, most_digits: int) -> tuple[Address, int]:
    """Return the address after some digits, and their value, which is -1 if there are none."""
    start, end, value = here, min(end, here + most_digits), 0
    while _is_digit(_peek(here, end)):
        value, here = 10 * value + byte_at(here) - _ZERO, here + 1
    return here, value if here > start else -1


@inline
def _read_fraction(here: Address, end: Address, places: int) -> tuple[Address, int]:
    """Return the address after any point and digits, and the value of so many places of them."""
    if _peek(here, end) != _POINT or not _is_digit(_peek(here + 1, end)):
        return here, 0
    after, value = _read_whole(here + 1, end, places)
    for _ in range(here + 1 + places - after):
        value *= 10
    while _is_digit(_peek(after, end)):
        after += 1
    return after, value


@inline
def _read_word(here: Address, end: Address, most_letters: int) -> tuple[Address, int]:
    """Return the address after some letters, and their key."""
    end, key = min(end, here + most_letters), 0
    while _LOWER_A <= (_peek(here, end) | 32) < _LOWER_A + 26:
        key, here = (key << 5) | (byte_at(here) & 31), here + 1
    return here, key


@inline
def _read_clock(colon: Address, end: Address) -> tuple[Address, int, int]:
    """Read the ":MM" or ":MM:SS.fff" that follows a number of hours.

    Return the address after it, its seconds, which are -1 if it is not valid, and its nanoseconds.
    """
    here, minutes = _read_whole(colon + 1, end, 2)
    is_valid, seconds, nanos = here == colon + 3, 0, 0
    if _peek(here, end) == _COLON:
        here, seconds = _read_whole(here + 1, end, 2)
        is_valid &= here == colon + 6
        here, nanos = _read_fraction(here, end, 9)
    is_valid &= (minutes < 60) & (seconds < 60) & (not _is_digit(_peek(here, end)))
    return here, 60 * minutes + seconds if is_valid else -1, nanos


@inline
def _count_of_unit(key: int, count: int, fraction: int, rounds: bool) -> tuple[int, int, int, int]:
    """Return the months, days, seconds and nanoseconds in a number of the unit with this key.

    The fraction has 18 places. The months are -1 if there is no such unit, or if the number does
    not suit it. If it `rounds`, a larger unit goes to the nearest microsecond, as in DuckDB.
    """
    keys, lengths, index = _keys(), _lengths(), 0
    while index < _SPELLINGS and keys[index] != key:
        index += 1
    if index == _SPELLINGS:
        return -1, 0, 0, 0
    months, days = lengths[4 * index], lengths[4 * index + 1]
    seconds, per_second = lengths[4 * index + 2], lengths[4 * index + 3]
    size = days * DAY + seconds
    nanos = fraction // _NANOS * size + fraction % _NANOS * size // _NANOS if fraction else 0
    if rounds and per_second < 10**6:
        nanos += 500 * per_second
        nanos -= nanos % (1000 * per_second)
    if per_second > 1:
        return 0, 0, count // per_second, (count % per_second * _NANOS + nanos) // per_second
    if count > _LIMIT >> 14 or (months and fraction):  # no unit is 2**14 of its kind
        return -1, 0, 0, 0
    more_days, nanos = nanos // (DAY * _NANOS), nanos % (DAY * _NANOS)  # from part of a week
    return count * months, count * days + more_days, count * seconds, nanos


@inline
def _read_terms(here: Address, end: Address, rounds: bool) -> tuple[bool, int, int, int, int]:
    """Return whether text is an interval, and its months, days, seconds and nanoseconds.

    The nanoseconds are from 0 to a second, whatever the sign of the whole.
    """
    is_negated = _peek(here, end) == _MINUS and (_peek(here + 1, end) | 32) == _LOWER_P
    here += is_negated
    is_iso, is_after_t = (_peek(here, end) | 32) == _LOWER_P, False
    here += is_iso
    months = days = seconds = nanos = 0
    while True:
        if is_iso and not is_after_t and (_peek(here, end) | 32) == _LOWER_T:
            here, is_after_t = here + 1, True
        first = _peek(here, end)
        sign = -1 if first == _MINUS else 1
        here, count = _read_whole(here + ((first == _MINUS) | (first == _PLUS)), end, _MAX_DIGITS)
        if _peek(here, end) == _COLON and not is_iso:
            here, more_seconds, more_nanos = _read_clock(here, end)
            is_wrong = more_seconds < 0 or count > _LIMIT >> 14 or here < end
            more_months, more_days = -int(is_wrong), 0
            more_seconds += 3600 * min(count, _LIMIT >> 14)
        else:
            here, fraction = _read_fraction(here, end, _MAX_DIGITS)
            here, key = _read_word(_skip_spaces(here, end), end, 1 if is_iso else _MAX_LETTERS)
            key = _MONTH if is_iso and not is_after_t and key == _M else key
            more_months, more_days, more_seconds, more_nanos = _count_of_unit(
                key, count, fraction, rounds
            )
        months, days = months + sign * more_months, days + sign * more_days
        nanos += sign * more_nanos
        seconds, nanos = seconds + sign * more_seconds + nanos // _NANOS, nanos % _NANOS
        if count < 0 or more_months < 0 or max(abs(months), abs(days), abs(seconds)) > _LIMIT:
            return False, 0, 0, 0, 0
        if here == end:
            break
        here = _skip_spaces(here + (byte_at(here) == _COMMA), end)
        if not is_iso and end - here == 3 and _read_word(here, end, 3)[1] == _AGO:
            is_negated = True
            break
    if is_negated:
        return True, -months, -days, -seconds - (nanos > 0), -nanos % _NANOS
    return True, months, days, seconds, nanos


@routine
def parse_intervals(
    out: ParsedIntervals, rows: int, text: Spans, per_second: int, is_duration: bool
) -> None:
    """Read each row as an interval, whose ticks are truncated toward zero.

    A duration has no months, and its days are among its ticks.
    """
    memory.fill(out.address, 0, ParsedIntervals.BYTES)
    most_seconds, step = _I64_MAX // per_second, _NANOS // per_second
    while rows:
        row, rows = next_row(rows)
        start, end = strip_spaces(text.starts[row], text.starts[row] + text.sizes[row])
        is_valid, months, days, seconds, nanos = _read_terms(start, end, not is_duration)
        if not is_valid or (is_duration and (months or abs(days) > _LIMIT // DAY)):
            continue
        if is_duration:
            days, seconds = 0, seconds + days * DAY
        sign = -1 if seconds < 0 else 1
        if seconds < 0:
            seconds, nanos = -seconds - (nanos > 0), -nanos % _NANOS
        part = nanos // step if nanos else 0
        if seconds <= most_seconds and seconds * per_second <= _I64_MAX - part:
            out.months[row], out.days[row] = months, days
            out.ticks[row] = sign * (seconds * per_second + part)
            out.found |= 1 << row


@routine
def parse_times_of_day(out: ParsedIntervals, rows: int, text: Spans, per_second: int) -> None:
    """Read each row as H:MM, with optional seconds and a fraction, which is rounded down."""
    found = 0
    for row in range(CHUNK):
        out.ticks[row] = 0
    while rows:
        row, rows = next_row(rows)
        start, end = strip_spaces(text.starts[row], text.starts[row] + text.sizes[row])
        colon, hours = _read_whole(start, end, 2)
        if 0 <= hours < 24 and _peek(colon, end) == _COLON:
            after, seconds, nanos = _read_clock(colon, end)
            if after == end and seconds >= 0:
                out.ticks[row] = (
                    3600 * hours + seconds
                ) * per_second + nanos * per_second // _NANOS
                found |= 1 << row
    out.found = found
