"""A handler with its state and windows. Consumers and the test harness both drive one."""

import logging
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, Protocol

import pyarrow as pa

from turbine.errors import (
    ComputeError,
    ExpressionError,
    HandlerError,
    MissingColumnError,
    TurbineError,
)
from turbine.streaming import results
from turbine.streaming.checkpoint import HandlerState
from turbine.streaming.decoding import Decoder
from turbine.streaming.messages import OFFSET, Messages
from turbine.streaming.rejects import Rejection, origins
from turbine.streaming.state import TurbineState
from turbine.streaming.subscription import Subscription, entry_point
from turbine.windowing.definitions import Windowing, owned_by
from turbine.windowing.open_windows import ChangedError, OpenWindows

_log = logging.getLogger("turbine")


class Outlet(Protocol):
    def publish(self, batch: pa.RecordBatch) -> None: ...

    def reject(self, rejections: list[Rejection]) -> None: ...


class _FailedError(Exception):
    """The user's code raised this one's cause, and what it had done was undone if it could be."""


class Processor:
    def __init__(
        self,
        subscription: Subscription,
        stored: HandlerState | None,
        outlet: Outlet,
        counts: Counter[str],
    ) -> None:
        self._subscription, self._outlet, self._counts = subscription, outlet, counts
        self._forgives = subscription.on_error == "dead_letter"
        handler = subscription.handler
        self.handler = handler() if isinstance(handler, type) else handler
        self._process = entry_point(self.handler)
        self._decoder = Decoder(subscription.schema, stored and stored.types)
        self.state = TurbineState(self._update_window, stored and stored.values)
        self.partitions: Collection[int] = ()
        # False while a batch is half applied, and for good if it stays so. No checkpoint then.
        self.is_consistent = True
        self._partition: int | None = None
        self._messages: Messages | None = None

        self._windows: dict[str, OpenWindows] = {}
        self._unclaimed = dict(stored.windows) if stored else {}  # until their first update
        for window in owned_by(self.handler):
            self._open(window)
        self._declared = set(self._windows) | (set(stored.declared) if stored else set())
        for name in self._declared & self._unclaimed.keys():
            if self._unclaimed.pop(name).cells:
                raise ChangedError(f"the window {name!r} still has rows, but is no longer defined")
            self._declared.remove(name)

    def _open(self, window: Windowing) -> OpenWindows:
        if window.name not in self._windows:
            self._windows[window.name] = OpenWindows(window, self._unclaimed.get(window.name))
            self._unclaimed.pop(window.name, None)
        if self._windows[window.name].window is not window:
            raise ExpressionError(
                f"two windows are named {window.name!r}; make each once, in the handler's "
                "__init__, under a name of its own"
            )
        return self._windows[window.name]

    def _update_window(self, window: Windowing, data: Any) -> None:
        self._open(window).update(data, self._partition or 0, staged=self._forgives)

    def feed(self, messages: Messages) -> None:
        """Decode and process some messages, and close the windows that they complete."""
        try:
            batch, rejected, skipped = self._decoder.decode(messages)
        except TurbineError as error:
            place = self._place(messages.partition, *messages.offsets[[0, -1]])
            raise TurbineError(f"{error}\n  {place}") from None
        self.process(batch, messages.partition, messages)
        self.is_consistent = False
        self._reject(
            [
                Rejection.of(
                    why,
                    self._subscription.topic,
                    messages.partition,
                    int(messages.offsets[n]),
                    messages.values[n] or b"",
                )
                for n, why in rejected.items()
            ]
        )
        self._counts.update(consumed=len(rejected) + skipped, skipped=skipped)
        self.is_consistent = True

    def process(
        self, batch: pa.RecordBatch, partition: int, messages: Messages | None = None
    ) -> None:
        self._partition, self._messages = partition, messages
        self.is_consistent = False
        pieces = [batch] if batch.num_rows else []
        while pieces:
            piece = pieces.pop()
            try:
                self._publish(self._attempt(self._process, piece, self.state))
            except _FailedError as failure:
                if not self._forgives or isinstance(
                    failure.__cause__, ExpressionError | ChangedError
                ):
                    self.is_consistent = failure.args[0] and piece is batch
                    raise self._explain(failure.__cause__, piece) from failure.__cause__
                if len(piece) == 1:
                    self._reject_rows(piece, [_describe(failure.__cause__)])
                else:
                    pieces += piece[len(piece) // 2 :], piece[: len(piece) // 2]
        self._counts["consumed"] += batch.num_rows
        self._messages = None
        for windows in self._windows.values():
            windows.watermark.advance(self.partitions)
        self._close_windows()

    def _attempt(self, call: Callable[..., Any], *args: Any) -> list[pa.RecordBatch]:
        """Run the user's code, and keep or undo all that it did."""
        try:
            returned = call(*args)
        except Exception as error:
            is_undone = self._forgives or not any(w.is_updated for w in self._windows.values())
            self.state._roll_back()
            for windows in self._windows.values():
                windows.discard()
            raise _FailedError(is_undone) from error
        batches = results.as_batches(returned)
        self.state._commit()
        for name, windows in self._windows.items():
            for rows, reasons in windows.commit() if windows.is_updated else ():
                self._reject_rows(rows, [f"{reason} (window {name!r})" for reason in reasons])
        return batches

    def _explain(self, error: Any, batch: pa.RecordBatch) -> TurbineError:
        """An error that says which messages the handler failed on."""
        if isinstance(error, ChangedError):
            return error
        row = getattr(error, "input", None)
        offsets = (row if row is not None and OFFSET in row.schema.names else batch)[OFFSET]
        place = self._place(self._partition, offsets[0].as_py(), offsets[-1].as_py())
        if isinstance(error, MissingColumnError) or "does not exist in schema" in str(error):
            place += (
                "\n  No message so far has had that field. If some may lack it, declare it: "
                'subscribe(..., schema={"name": "str", ...})'
                if self._decoder.infers
                else "\n  Only the fields in schema= are decoded"
            )
        return _located(error, place)

    def _place(self, partition: int | None, first: int, last: int) -> str:
        offsets = f"offset {first}" if first == last else f"offsets {first} to {last}"
        subscription = self._subscription
        return f"in {subscription.name}, at topic {subscription.topic!r}, partition {partition}, {offsets}"

    def confirm(self, at_end: Collection[int], elapsed_ms: int) -> None:
        """Take note of which partitions have nothing to read, which may close windows."""
        for windows in self._windows.values():
            windows.watermark.confirm(self.partitions, at_end, elapsed_ms)
            windows.watermark.advance(self.partitions)
        self._close_windows()

    def advance_to(self, ms: int) -> None:
        for windows in self._windows.values():
            windows.watermark.value = max(ms, windows.watermark.value)
        self._close_windows()

    def finish(self) -> None:
        """Close every window."""
        for _ in range(len(self._windows)):  # a callback may feed another window
            for windows in list(self._windows.values()):
                windows.pass_all()
                self._close_windows()
        for name in (name for name, stored in self._unclaimed.items() if stored.cells):
            _log.warning(
                "the window %r of %s stays open until it is next updated, as the handler is not its owner",
                name,
                self._subscription,
            )

    def _close_windows(self) -> None:
        self.is_consistent, self._partition = False, None
        for windows in list(self._windows.values()):
            for closed in windows.close():
                self._publish(self._call_back(windows.window, closed))
                self._counts["windows_closed"] += closed.num_rows
        self.is_consistent = True

    def _call_back(self, window: Windowing, closed: pa.RecordBatch) -> list[pa.RecordBatch]:
        if window.on_close is None:
            return self._attempt_closing(window, closed, (closed,))
        batches = []
        for row, args in enumerate(window.one_by_one(closed)):
            batches += self._attempt_closing(window, closed, args, row)
        return batches

    def _attempt_closing(
        self,
        window: Windowing,
        closed: pa.RecordBatch,
        args: tuple[Any, ...],
        row: int | None = None,
    ) -> list[pa.RecordBatch]:
        try:
            return self._attempt(window.on_close or window.on_close_batch, self.state, *args)
        except _FailedError as failure:
            error = failure.__cause__
        if not self._forgives or isinstance(error, ExpressionError):
            what = "" if row is None else f" at {args[0]}"
            raise _located(
                error, f"in {self._subscription}, closing {window.name!r}{what}"
            ) from error
        if row is None and len(closed) > 1:
            halves = closed[: len(closed) // 2], closed[len(closed) // 2 :]
            return [batch for half in halves for batch in self._call_back(window, half)]
        reason = f"{_describe(error)} (closing the window {window.name!r})"
        self._reject_rows(closed.slice(row or 0, 1), [reason])
        return []

    def _publish(self, batches: list[pa.RecordBatch]) -> None:
        for batch in results.joined(batches):
            self._outlet.publish(batch)
            self._counts["published"] += batch.num_rows

    def _reject_rows(self, rows: pa.RecordBatch, reasons: list[str]) -> None:
        place = self._subscription.topic, self._partition
        pairs = zip(reasons, origins(rows, self._messages), strict=True)
        self._reject([Rejection.of(reason, *place, *origin) for reason, origin in pairs])

    def _reject(self, rejections: list[Rejection]) -> None:
        if rejections:
            self._outlet.reject(rejections)
            self._counts["rejected"] += len(rejections)

    def store(self) -> HandlerState:
        windows = self._unclaimed | {name: each.store() for name, each in self._windows.items()}
        types = self._decoder.types if self._decoder.infers else None
        return HandlerState(types, self.state._store(), windows, sorted(self._declared))


def _describe(error: BaseException | None) -> str:
    return error.problem if isinstance(error, ComputeError) else f"{type(error).__name__}: {error}"


def _located(error: BaseException | None, place: str) -> TurbineError:
    if isinstance(error, ComputeError):
        return ComputeError(f"{error.problem}\n  {place}", error.row)
    if isinstance(error, ExpressionError):
        return ExpressionError(f"{error}\n  {place}")
    return HandlerError(f"{_describe(error)}\n  {place}")
