"""The window definitions that users write. Their open windows belong to the handler's state."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Required, TypedDict, Unpack

import pyarrow as pa

from turbine.aggregates import Aggregate, Multi
from turbine.errors import ExpressionError, suggest
from turbine.expr import Expr
from turbine.planner.grouping import Grouping
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.program import as_expr
from turbine.windowing.cells import END, REVISION, START, Cells
from turbine.windowing.layout import WindowLayout
from turbine.windowing.sessions import SessionLayout
from turbine.windowing.sliding import SlidingLayout

MAX_DURATION_MS = 2**50  # 35,000 years, which leaves room for arithmetic on times
MAX_WINDOWS_PER_ROW = 1_000_000  # a week that slides by a second needs 604,800
_OWNED = "_turbine_windows"  # the attribute in which an owner lists its window definitions


class Window(NamedTuple):
    """One key's window, from `start_ms` up to but not including `end_ms`."""

    group: dict[str, Any]
    start_ms: int
    end_ms: int
    revision: int = 0  # how many earlier results this window had; this one replaces them


class Values(SimpleNamespace):
    """The results of a `Multi`, as `values.name` or `values["name"]`."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def keys(self) -> Iterable[str]:
        """Return the names, so that `**values` works."""
        return vars(self).keys()


class WindowHost(Protocol):
    """The part of `TurbineState` that a window definition calls."""

    def _update_window(self, window: "WindowDefinition", data: Any) -> None: ...


class WindowOptions(TypedDict, total=False):
    """The keyword arguments that every kind of window takes."""

    name: Required[str]
    value: Required[Expr | Multi]
    key: Expr | str | Sequence[Expr | str] | None
    on_close: Callable[[Any, Window, Any], Any] | None
    on_close_batch: Callable[[Any, pa.RecordBatch], Any] | None
    time_column: Expr | str
    allowed_lateness_ms: int
    idle_timeout_ms: int | None
    max_future_ms: int
    on_late: Literal["revise", "reject"]


class WindowDefinition:
    """The validated options of a window. It holds no rows itself.

    `owner` is usually the handler, whose windows are then restored as soon as it starts. `lengths`
    holds `size_ms` and `slide_ms`, or `gap_ms`.
    """

    is_persistent: ClassVar[bool]

    def __init__(self, owner: object, lengths: Mapping[str, int], options: WindowOptions) -> None:
        kind = type(self).__name__
        for name in options.keys() - WindowOptions.__annotations__:
            known = [*lengths, *WindowOptions.__annotations__]
            raise ExpressionError(
                f"{kind} has no option {name!r}; {suggest(name, known, 'options')}"
            )
        self.name = options.get("name", "")
        if not isinstance(self.name, str) or not self.name:
            raise ExpressionError(f'{kind} needs a name for its state, as in name="per_minute"')
        self.lengths = {name: _duration(name, ms, least=1) for name, ms in lengths.items()}
        size, slide = (self.lengths.get(name, 1) for name in ("size_ms", "slide_ms"))
        if size > slide * MAX_WINDOWS_PER_ROW:
            raise ExpressionError(
                f"each row would be in {-(-size // slide):,} windows, and the limit is "
                f"{MAX_WINDOWS_PER_ROW:,}; make slide_ms longer or size_ms shorter"
            )
        self.lateness_ms = _duration(
            "allowed_lateness_ms", options.get("allowed_lateness_ms", 5000)
        )
        self.max_future_ms = _duration("max_future_ms", options.get("max_future_ms", 3_600_000))
        timeout = options.get("idle_timeout_ms", 30_000)
        self.idle_timeout_ms = None if timeout is None else _duration("idle_timeout_ms", timeout)
        self.time = as_expr(options.get("time_column", "_kafka_ts_ms"))
        if (on_late := options.get("on_late", "revise")) not in ("revise", "reject"):
            raise ExpressionError(f"on_late is 'revise' or 'reject', not {on_late!r}")
        self.revises = on_late == "revise"

        on_close, on_close_batch = options.get("on_close"), options.get("on_close_batch")
        self.takes_batches = on_close is None
        self.callback: Any = on_close_batch if self.takes_batches else on_close
        if not callable(self.callback) or None not in (on_close, on_close_batch):
            raise ExpressionError(
                f"{kind} needs one callback: on_close(state, window, value) "
                "or on_close_batch(state, batch)"
            )
        totals = Aggregator(options.get("value"), options.get("key"))
        self.keys, self.values = totals.keys, totals.values
        self._is_multi = isinstance(totals.value, Multi)
        for name in {START, END, REVISION} & {*self.keys, *self.values}:
            raise ExpressionError(f"{name!r} is a column of every window's result; rename yours")
        grouping = self.grouping_of(self.values)
        self.references = grouping.references
        if self.lengths.get("size_ms", math.inf) > self.lengths.get("slide_ms", 0):
            grouping.require("merge", "sliding and session windows")
        if hasattr(owner, "__dict__") and not isinstance(owner, type):
            vars(owner).setdefault(_OWNED, []).append(self)

    def update(self, batch: Any, state: WindowHost) -> None:
        """Add the rows of a batch or table. Windows close after the handler has returned."""
        if not hasattr(state, "_update_window"):
            raise ExpressionError(
                f"update() needs the state that the handler was given, not {state!r}; "
                "to feed a window by hand, use turbine.testing.Harness"
            )
        state._update_window(self, batch)

    def grouping_of(self, values: Mapping[str, Aggregate]) -> Grouping:
        """Return a grouping of some values with the keys and the time, to fingerprint it."""
        timed = {name: expr.node for name, expr in {**self.keys, START: self.time}.items()}
        return Grouping(timed, values, None)

    def make_layout(self, values: Mapping[str, Aggregate]) -> WindowLayout:
        """Return an empty layout that computes these values for this kind of window."""
        if "gap_ms" in self.lengths:
            return SessionLayout(self.keys, values, self.lengths["gap_ms"])
        cells = Cells(self.keys, values, {})
        return SlidingLayout(cells, self.lengths["size_ms"], self.lengths["slide_ms"])

    def callback_arguments(self, results: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
        """Yield the arguments that follow `state` in each call of the callback.

        The columns of `results` are the keys, the bounds, the values and perhaps the revision.
        """
        if self.takes_batches:
            yield (results,)
            return
        bounds = len(self.keys)
        first, revision = bounds + 2, bounds + 2 + len(self.values)
        for row in zip(*(column.to_pylist() for column in results.columns), strict=True):
            group = dict(zip(self.keys, row, strict=False))
            window = Window(group, *row[bounds:first], *row[revision:])
            values = zip(self.values, row[first:revision], strict=True)
            yield window, Values(**dict(values)) if self._is_multi else row[first]

    def __repr__(self) -> str:
        lengths = "".join(f", {name}={ms}" for name, ms in self.lengths.items())
        return f"{type(self).__name__}(name={self.name!r}{lengths})"


def owned_by(owner: object) -> list[WindowDefinition]:
    """Return the window definitions that were made with this object as their owner."""
    return list(getattr(owner, _OWNED, ()))


def _duration(name: str, ms: Any, least: int = 0) -> int:
    is_whole = hasattr(ms, "__index__") or (isinstance(ms, float) and ms.is_integer())
    if isinstance(ms, bool) or not is_whole or not least <= ms <= MAX_DURATION_MS:
        raise ExpressionError(
            f"{name} is a whole number of milliseconds from {least} to 2**50, not {ms!r}"
        )
    return int(ms)


class _Tumbling(WindowDefinition):
    def __init__(self, owner: object, *, size_ms: int, **options: Unpack[WindowOptions]) -> None:
        super().__init__(owner, {"size_ms": size_ms, "slide_ms": size_ms}, options)


class _Sliding(WindowDefinition):
    def __init__(
        self, owner: object, *, size_ms: int, slide_ms: int, **options: Unpack[WindowOptions]
    ) -> None:
        super().__init__(owner, {"size_ms": size_ms, "slide_ms": slide_ms}, options)


class _Session(WindowDefinition):
    def __init__(self, owner: object, *, gap_ms: int, **options: Unpack[WindowOptions]) -> None:
        super().__init__(owner, {"gap_ms": gap_ms}, options)


class PersistentTumbling(_Tumbling):
    """Back-to-back windows of `size_ms`, aligned to the epoch. They survive a restart."""

    is_persistent = True


class PersistentSliding(_Sliding):
    """Windows of `size_ms`, one starting every `slide_ms`. They survive a restart."""

    is_persistent = True


class PersistentSession(_Session):
    """Runs of a key's rows that are less than `gap_ms` apart. They survive a restart."""

    is_persistent = True


class InMemoryTumbling(_Tumbling):
    """Like `PersistentTumbling`, but a restart forgets the rows of open windows."""

    is_persistent = False


class InMemorySliding(_Sliding):
    """Like `PersistentSliding`, but a restart forgets the rows of open windows."""

    is_persistent = False


class InMemorySession(_Session):
    """Like `PersistentSession`, but a restart forgets the rows of open sessions."""

    is_persistent = False
