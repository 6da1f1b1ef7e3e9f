"""Native loops that read integers and times from text, and spell them out again.

Arguments are addresses and counts. Text is Arrow's: 64-bit offsets into one buffer of bytes.
"""

from typing import Any

import numpy as np

from turbine.codegen.jit import helper
from turbine.codegen.memory import bytes_at, copy, int32s_at, words_at
from turbine.functions.support.clock import DAY, ERA, MARCH_OF_YEAR_0
from turbine.functions.support.scan_steps import UNSET, Action, Field, Step

_PLUS, _MINUS, _COLON, _ZERO, _SPACE, _UPPER_A, _LOWER_Z = b"+-:0 Az"
_STEP_WORDS, _FIELDS = len(Step._fields), len(Field)
_I64_MAX = 2**63 - 1


@helper
def _digit(text: Any, at: int, end: int) -> int:
    """The digit at a position, or -1."""
    return text[at] - _ZERO if at < end and _ZERO <= text[at] <= _ZERO + 9 else -1


@helper
def _is_space(byte: int) -> bool:
    return byte == _SPACE or 9 <= byte <= 13


def scan_integers(offsets: int, data: int, rows: int, signed: int, out: int, ok: int) -> int:
    """Decimal digits with an optional sign and surrounding spaces, as i64 or u64."""
    bounds, text = words_at(offsets), bytes_at(data)
    for row in range(rows):
        at, end = bounds[row], bounds[row + 1]
        while at < end and _is_space(text[at]):
            at += 1
        while at < end and _is_space(text[end - 1]):
            end -= 1
        negative = at < end and text[at] == _MINUS
        if at < end and (negative or text[at] == _PLUS):
            at += 1
        # All but the last digit, which fit a signed word for any value of either type.
        head = 0
        while at < end - 1 and head < _I64_MAX // 10 and _digit(text, at, end) >= 0:
            head = head * 10 + _digit(text, at, end)
            at += 1
        last = _digit(text, at, end)
        if signed:
            most_head, most_last = _I64_MAX // 10, 7 + negative
        else:
            most_head, most_last = (0, 0) if negative else (_I64_MAX // 5, 5)
        fits = head < most_head or (head == most_head and last <= most_last)
        bytes_at(ok)[row] = at == end - 1 and last >= 0 and fits
        sign = -1 if negative else 1
        # Unsigned, because Numba assumes that signed arithmetic never wraps.
        words_at(out)[row] = np.uint64(sign * head) * np.uint64(10) + np.uint64(sign * last)
    return 0


@helper
def _two_digits(text: Any, at: int, end: int) -> int:
    tens, units = _digit(text, at, end), _digit(text, at + 1, end)
    return 10 * tens + units if tens >= 0 and units >= 0 else -1


@helper
def _scan_offset(text: Any, at: int, end: int) -> tuple[int, int]:
    if at < end and text[at] | 32 == _LOWER_Z:
        return at + 1, 0
    hours = _two_digits(text, at + 1, end)
    if not 0 <= hours < 24 or (text[at] != _PLUS and text[at] != _MINUS):
        return -1, 0
    sign, seconds, at = (-1 if text[at] == _MINUS else 1), hours * 3600, at + 3
    colon = int(at < end and text[at] == _COLON)
    for unit in (60, 1):
        count = _two_digits(text, at + colon, end)
        if not 0 <= count < 60 or (colon and text[at] != _COLON):
            break
        seconds, at = seconds + count * unit, at + colon + 2
    return at, sign * seconds


@helper
def _folded(byte: int) -> int:
    return byte + 32 if _UPPER_A <= byte < _UPPER_A + 26 else byte + 0


@helper
def _scan_step(step: Any, pool: Any, text: Any, at: int, end: int) -> tuple[int, int]:
    """Where a step's match ends (or -1) and its value."""
    action, start, size, low, high = step[0], step[2], step[3], step[4], step[5]
    count = value = 0
    if action == Action.WORD:
        while count < min(size, end - at) and _folded(text[at + count]) == pool[start + count]:
            count += 1
        return (at + size if count == size else -1), low
    if action == Action.NUMBER:
        while count < size and 0 <= _digit(text, at + count, end) <= high - value * 10:
            value = value * 10 + _digit(text, at + count, end)
            count += 1
        return (at + count if count >= start and value >= low else -1), value
    if action == Action.SPACES:
        while at + count < end and _is_space(text[at + count]):
            count += 1
        return (at + count if count >= start else -1), 0
    if action == Action.FRACTION:
        place = 10**8
        while _digit(text, at + count, end) >= 0 and count < size:
            value += place * _digit(text, at + count, end)
            place, count = place // 10, count + 1
        return (at + count if count else -1), value
    return _scan_offset(text, at, end)


@helper
def _first_of_month(year: int, month: int) -> int:
    """In days since 1970. Month 13 is the next January."""
    year, month = (year - 1, month + 9) if month < 3 else (year, month - 3)
    era, year = year // 400, year % 400
    return (
        MARCH_OF_YEAR_0 + era * ERA + year * 365 + year // 4 - year // 100 + (153 * month + 2) // 5
    )


@helper
def _or(value: int, default: int) -> int:
    return default if value == UNSET else value


@helper
def _date(fields: Any) -> int:
    """The day that the fields name, by the precedence that Python gives them, or UNSET."""
    year, short_year = _or(fields[Field.YEAR.value], 1900), fields[Field.SHORT_YEAR.value]
    if short_year != UNSET:
        year = short_year + (2000 if short_year < 69 else 1900)
    weekday = fields[Field.WEEKDAY.value]
    if fields[Field.DAY_OF_YEAR.value] != UNSET:
        day = _first_of_month(year, 1) + fields[Field.DAY_OF_YEAR.value] - 1
        return day if day < _first_of_month(year, 13) else UNSET
    if fields[Field.ISO_WEEK.value] != UNSET:
        year = fields[Field.ISO_YEAR.value]
        fourth = _first_of_month(year, 1) + 3  # always in week 1
        monday = fourth - (fourth + 3) % 7 + 7 * (fields[Field.ISO_WEEK.value] - 1)
        return monday + (weekday - 1) % 7 if monday + 3 < _first_of_month(year, 13) else UNSET
    week, first_weekday = fields[Field.WEEK_FROM_SUNDAY.value], 0
    if week == UNSET:
        week, first_weekday = fields[Field.WEEK_FROM_MONDAY.value], 1
    if week != UNSET and weekday != UNSET:
        new_year = _first_of_month(year, 1)
        into_week = (new_year + 4 - first_weekday) % 7
        week_start = new_year - into_week + 7 * (week - (week > 0 and into_week == 0))
        return week_start + (weekday - first_weekday) % 7
    month = _or(fields[Field.MONTH.value], 1)
    day = _first_of_month(year, month) + _or(fields[Field.DAY.value], 1) - 1
    return day if day < _first_of_month(year, month + 1) else UNSET


def scan_times(
    offsets: int, data: int, rows: int, steps: int, count: int, pool: int, scratch: int, out: int
) -> int:
    """Fill three rows of `out`: seconds as written, nanoseconds and the offset, or else UNSET."""
    bounds, text = words_at(offsets), bytes_at(data)
    fields, results = words_at(scratch), words_at(out)
    for row in range(rows):
        for field in range(_FIELDS):
            fields[field] = UNSET
        at, end, position = bounds[row], bounds[row + 1], 0
        while 0 <= position < count:
            step = words_at(steps + 8 * _STEP_WORDS * position)
            after, value = _scan_step(step, bytes_at(pool), text, at, end)
            if after >= 0:
                at, fields[step[1]] = after, value
            position += step[6] if after >= 0 else step[7]
        day = _date(fields) if position >= count and at == end else UNSET
        hour = _or(fields[Field.HOUR.value], 0)
        if fields[Field.HOUR_OF_12.value] != UNSET:
            hour = fields[Field.HOUR_OF_12.value] % 12 + 12 * _or(fields[Field.IS_PM.value], 0)
        minute, second = _or(fields[Field.MINUTE.value], 0), _or(fields[Field.SECOND.value], 0)
        results[row] = UNSET if day == UNSET else day * DAY + hour * 3600 + minute * 60 + second
        results[rows + row] = _or(fields[Field.NANOS.value], 0)
        results[2 * rows + row] = fields[Field.OFFSET.value]
    return 0


def spell(pieces: int, count: int, rows: int, offsets: int, data: int) -> int:
    """Join one word per piece into each row's text, and return the total length.

    A piece is four words: the address of its 32-bit indices (0 for none), of its table, the
    table's slot size (a multiple of 16), and the address of its words' lengths.
    """
    size = 0
    for row in range(rows):
        words_at(offsets)[row] = size
        for position in range(count):
            piece = words_at(pieces + 32 * position)
            index = int32s_at(piece[0])[row] if piece[0] else 0
            for chunk in range(0, piece[2], 16):
                copy(data + size + chunk, piece[1] + index * piece[2] + chunk, 16)
            size += int32s_at(piece[3])[index]
    words_at(offsets)[rows] = size
    return size
