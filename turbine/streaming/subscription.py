"""What `subscribe` is told: a handler, its topics and its options."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import pyarrow as pa

from turbine.errors import ExpressionError
from turbine.expr import Expr

OnError = Literal["raise", "dead_letter"]
Guarantee = Literal["at_least_once", "exactly_once"]


@dataclass(frozen=True)
class Subscription:
    handler: Any
    name: str
    topic: str
    publish_to: str | None = None
    schema: pa.Schema | None = None
    batch_size: int = 10_000
    output_key: Expr | None = None
    dead_letter: str | None = None
    on_error: OnError = "raise"

    def __post_init__(self) -> None:
        for topic in (self.topic, *self.outputs):
            if not isinstance(topic, str) or not re.fullmatch(r"(?!\.\.?$)[\w.-]{1,249}", topic):
                raise ExpressionError(
                    f"{topic!r} is no topic name; one has up to 249 letters, digits, dots, "
                    "hyphens and underscores"
                )
        if self.topic == self.dead_letter:
            raise ExpressionError(f"{self.name} would read again what it rejects to {self.topic!r}")
        if type(self.batch_size) is not int or not 1 <= self.batch_size <= 1_000_000:
            raise ExpressionError(f"batch_size is from 1 to 1,000,000, not {self.batch_size!r}")
        if self.output_key is not None and self.publish_to is None:
            raise ExpressionError("output_key needs publish_to")
        check_choice("on_error", self.on_error, OnError)
        if isinstance(self.handler, type) and not hasattr(self.handler, "process"):
            raise ExpressionError(f"the class {self.name} needs a method process(batch, state)")
        if not isinstance(self.handler, type):
            entry_point(self.handler)

    @property
    def outputs(self) -> list[str]:
        return [topic for topic in (self.publish_to, self.dead_letter) if topic is not None]

    def __str__(self) -> str:
        return f"{self.name} on {self.topic!r}"


def check_choice(option: str, given: object, choices: Any) -> None:
    if given not in get_args(choices):
        raise ExpressionError(
            f"{option} is {' or '.join(map(repr, get_args(choices)))}, not {given!r}"
        )


def name_of(handler: Any) -> str:
    handler = getattr(handler, "func", handler)  # of a partial
    return str(getattr(handler, "__name__", type(handler).__name__))


def entry_point(handler: Any) -> Callable[[pa.RecordBatch, Any], Any]:
    """A function or an instance of a handler class, as a function of a batch and the state."""
    call = getattr(handler, "process", handler)
    if not callable(call) or inspect.iscoroutinefunction(call) or inspect.isgeneratorfunction(call):
        raise ExpressionError(
            "a handler is a class with process(batch, state), or a plain function of (batch) "
            f"or (batch, state), not {handler!r}"
        )
    signature = inspect.signature(call)
    positional = [p for p in signature.parameters.values() if p.kind <= p.VAR_POSITIONAL]
    takes_state = any(p.default is p.empty or p.name == "state" for p in positional[1:2])
    try:
        signature.bind(*[None] * (1 + takes_state))
    except TypeError:
        raise ExpressionError(
            f"{name_of(handler)} takes {signature}, but a handler takes (batch) or (batch, state)"
        ) from None
    return call if takes_state else lambda batch, state: call(batch)
