"""The steps that a time format compiles to, and the fields that they fill."""

import enum
from typing import NamedTuple


class Action(enum.IntEnum):
    WORD = 0  # `size` bytes of the word pool from `start`, in any letter case; stores `low`
    NUMBER = 1  # `start` to `size` digits, from `low` to `high`
    SPACES = 2  # at least `start` of them
    FRACTION = 3  # of a second, as nanoseconds
    OFFSET = 4  # Z, +HH, +HHMM or +HH:MM, perhaps with seconds


class Field(enum.IntEnum):
    IGNORED = 0
    YEAR = 1
    MONTH = 2
    DAY = 3
    HOUR = 4
    MINUTE = 5
    SECOND = 6
    NANOS = 7
    OFFSET = 8
    SHORT_YEAR = 9
    HOUR_OF_12 = 10
    IS_PM = 11
    DAY_OF_YEAR = 12
    WEEKDAY = 13  # Monday is 1; Sunday is 0 or 7
    WEEK_FROM_SUNDAY = 14
    WEEK_FROM_MONDAY = 15
    ISO_YEAR = 16
    ISO_WEEK = 17


UNSET = -(2**62)
REJECT = -(2**20)  # a jump that ends the scan in failure


class Step(NamedTuple):
    action: int
    field: int = Field.IGNORED
    start: int = 0
    size: int = 0
    low: int = 0
    high: int = 0
    then: int = 1  # how far to jump after a match
    otherwise: int = REJECT  # and after none


class Place(enum.IntEnum):
    """The words of a fixed form. Most are where a field starts in the text, or else -1."""

    SIZE = 0
    BOUNDS = 1  # the address of each byte's least value, then of how far above that it may be
    NAMES = 2  # the address of 64 words: the months' first three letters, then the weekdays'
    OFFSET = 3  # if there is no sign
    CENTURY = 4
    YEAR = 5
    MONTH = 6
    MONTH_NAME = 7
    DAY = 8
    WEEKDAY_NAME = 9
    HOUR = 10
    MINUTE = 11
    SECOND = 12
    FRACTION = 13
    FRACTION_DIGITS = 14
    SIGN = 15
    OFFSET_MINUTE = 16


FIRST_WEEKDAY = 12
