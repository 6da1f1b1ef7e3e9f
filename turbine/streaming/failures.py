"""Saying where in a topic a handler failed, and why."""

import pyarrow as pa

from turbine.errors import (
    ComputeError,
    ExpressionError,
    HandlerError,
    MissingColumnError,
    TurbineError,
)
from turbine.streaming.messages import OFFSET
from turbine.streaming.subscription import Subscription
from turbine.windowing.open_windows import ChangedError


class UnwritableError(TurbineError):
    """Some row of a batch cannot be a message. None of the batch has been written."""


def is_the_data(error: Exception) -> bool:
    """Whether other rows might fare better, so that setting these aside makes sense."""
    return not isinstance(error, ExpressionError | ChangedError)


def describe(error: Exception) -> str:
    return error.problem if isinstance(error, ComputeError) else f"{type(error).__name__}: {error}"


def place(subscription: Subscription, partition: int, first: int, last: int) -> str:
    offsets = f"offset {first}" if first == last else f"offsets {first} to {last}"
    topic = f"topic {subscription.topic!r}, partition {partition}"
    return f"in {subscription.name}, at {topic}, {offsets}"


def located(error: Exception, where: str) -> TurbineError:
    if isinstance(error, ChangedError):
        return error
    if isinstance(error, ComputeError):
        return ComputeError(f"{error.problem}\n  {where}", error.row)
    if isinstance(error, TurbineError):
        kind = ExpressionError if isinstance(error, ExpressionError) else TurbineError
        return kind(f"{error}\n  {where}")
    return HandlerError(f"{describe(error)}\n  {where}")


def on_closing(
    error: Exception, subscription: Subscription, name: str, window: object = None
) -> TurbineError:
    which = "" if window is None else f" at {window}"
    return located(error, f"in {subscription}, closing {name!r}{which}")


def on_batch(
    error: Exception, subscription: Subscription, partition: int, batch: pa.RecordBatch
) -> TurbineError:
    """The error with the offset of the row that failed if that is known, or else the batch's."""
    row = error.input if isinstance(error, ComputeError) else None
    offsets = (row if row is not None and OFFSET in row.schema.names else batch)[OFFSET]
    where = place(subscription, partition, offsets[0].as_py(), offsets[-1].as_py())
    if isinstance(error, MissingColumnError) or "does not exist in schema" in str(error):
        where += (
            "\n  No message so far has had that field. If some may lack it, declare it: "
            'subscribe(..., schema={"name": "str", ...})'
            if subscription.schema is None
            else "\n  Only the fields in schema= are decoded"
        )
    return located(error, where)
