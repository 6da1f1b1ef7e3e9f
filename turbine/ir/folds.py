"""Folds: how the rows of a batch change the state of their groups."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from turbine.ir.ops import TRUE, Op

CHUNK = 64  # rows that are staged and folded at a time, so that a mask of them is one word


class Slot(enum.Enum):
    """What a column of state holds. Each is eight bytes a group, and starts as zero."""

    WORD = enum.auto()
    RARE_WORD = enum.auto()  # one that most data leaves at zero
    FLOAT = enum.auto()
    BLOB = enum.auto()  # the address of bytes on the heap


class Text(NamedTuple):
    """An array of text or bytes, which scalar code reads in place."""

    array: Op


@dataclass(frozen=True)
class Step:
    """A scalar helper, called as `name([table,] *states, group, *inputs)`."""

    name: str
    routines: tuple[str, ...] = ()  # the precompiled routines that it reaches through the table
    # Only for a step of one input that zero leaves unchanged: the helper that takes a whole chunk.
    at_once: str | None = None
    # For such a step with keys: `check(*states, groups, kept, values)`, called after each chunk.
    check: str | None = None


class Fold(NamedTuple):
    step: Step
    states: tuple[str, ...]
    inputs: tuple[Op | Text | int, ...]
    rows: Op = TRUE
    then: "Fold | None" = None  # for the rows where the step returns true
