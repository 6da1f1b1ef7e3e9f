"""The current time, which is one value for a whole call.

It reaches a plan as one more input column, so that no kernel or cached plan holds it. A frame runs
many calls, and *pins* one time for them all.
"""

import contextvars
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa

from turbine.expr import Expr, function
from turbine.expr.node import Node
from turbine.ir import ops
from turbine.ir.values import Value

__all__ = ["now"]

T = TypeVar("T")

COLUMN = ops.column("\0now", pa.timestamp("us", "UTC"))
_pinned = contextvars.ContextVar[Callable[[], int] | None]("now", default=None)


@function(lambda: Value(COLUMN.type, COLUMN))
def now() -> Expr:
    """Return the current time in UTC, as a timestamp in microseconds.

    It is one value for each call of a program, update of an aggregator, or run of a frame.

    >>> evaluate(fn.now() - fn.col("t") > timedelta(days=365), t=[datetime(2020, 1, 1)])
    [True]
    """


def is_read_by(nodes: Iterable[Node]) -> bool:
    return any(node.function == "now" for node in nodes)


def read_clock() -> int:
    """Return the microseconds since 1970."""
    return time.time_ns() // 1000


def moment_of_call() -> int:
    """Return the value of `now` for a call that starts at this point."""
    pinned = _pinned.get()
    return read_clock() if pinned is None else pinned()


def as_column(moment: int, rows: int) -> pa.Array:
    values = pa.py_buffer(np.full(rows, moment, np.int64))
    return pa.Array.from_buffers(COLUMN.type, rows, [None, values], 0)


def pinning(items: Iterator[T], moment: Callable[[], int] | None) -> Iterator[T]:
    """Yield the items. While each is being made, `now` is what `moment` gives, or is not pinned."""
    while True:
        token = _pinned.set(moment)
        try:
            item = next(items)
        except StopIteration:
            return
        finally:
            _pinned.reset(token)
        yield item
