"""The classes that a user's function may derive from, to have resources or an accumulator."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class FunctionContext(NamedTuple):
    """What `open` is told."""

    name: str
    worker: int  # from 0
    concurrency: int


class UserFunction:
    def open(self, context: FunctionContext) -> Any:
        """Called once, before the first row."""

    def close(self) -> Any:
        """Called once after `open`, when the work has ended or failed."""


class ScalarFunction(UserFunction):
    """Define `eval`, which takes a row's arguments and returns its result."""

    eval: Callable[..., Any]


class AsyncScalarFunction(UserFunction):
    """Define `async def eval`. `open` and `close` may be async too, and run in the same loop."""

    eval: Callable[..., Any]


class TableFunction(UserFunction):
    """Define `eval`, which takes a row's arguments and yields or returns rows.

    `end_partition()`, if it is defined, may emit more after the last row of a partition.
    """

    eval: Callable[..., Any]


class AggregateFunction(UserFunction, abc.ABC):
    """Define `accumulate(accumulator, *args)` too, and perhaps `retract`, which undoes it.

    They change the accumulator in place, or if it is a number or a tuple, return the next one.
    """

    accumulate: Callable[..., Any]
    retract: Callable[..., Any]

    @abc.abstractmethod
    def create_accumulator(self) -> Any:
        """The state of a group with no rows."""

    @abc.abstractmethod
    def get_value(self, accumulator: Any) -> Any:
        """A group's result. It must leave the accumulator as it is."""

    def merge(self, accumulator: Any, accumulators: Iterable[Any]) -> Any:
        """Add others to an accumulator, in any order. Sliding and session windows need this."""
        raise NotImplementedError


def defines(source: Any, method: str) -> bool:
    """Whether a class or its instance has a method beyond what these bases give."""
    found = getattr(source if isinstance(source, type) else type(source), method, None)
    return found is not None and found is not getattr(AggregateFunction, method, None)
