"""A handler with its state and windows. Consumers and the test harness both drive one."""

import itertools
import logging
from collections import Counter
from collections.abc import Collection
from typing import Any, Protocol

import msgspec
import pyarrow as pa

from turbine.dtypes import DType
from turbine.errors import ComputeError, TurbineError
from turbine.formats.json.writing import NoJsonError
from turbine.streaming import failures, results
from turbine.streaming.checkpoint import HandlerState
from turbine.streaming.decoding import Decoded, Decoder
from turbine.streaming.key_owners import KeyOwners
from turbine.streaming.messages import Messages, with_offsets
from turbine.streaming.rejects import Rejection, origins
from turbine.streaming.state import TurbineState
from turbine.streaming.subscription import Subscription, entry_point
from turbine.streaming.window_set import WindowSet
from turbine.windowing.definitions import Windowing
from turbine.windowing.layout import Closed
from turbine.windowing.times import BEFORE_ALL

_log = logging.getLogger("turbine")

_ROWS_BEFORE_A_REMINDER = 100_000


class Outlet(Protocol):
    def publish(self, batch: pa.RecordBatch) -> None: ...

    def reject(self, rejections: list[Rejection]) -> None: ...


class _Decoding(Protocol):
    infers: bool
    types: DType

    def decode(self, messages: Messages) -> Decoded: ...


def _decoder_for(subscription: Subscription, types: DType | None) -> _Decoding:
    if subscription.input_format == "json":
        return Decoder(subscription.schema, types)
    from turbine.streaming.avro import AvroDecoder

    return AvroDecoder(subscription.registry, subscription.topic, subscription.schema, types)


class Processor:
    def __init__(
        self,
        subscription: Subscription,
        stored: HandlerState | None,
        outlet: Outlet,
        counts: Counter[str],
        handler: Any = None,
        owners: KeyOwners | None = None,
    ) -> None:
        self._subscription, self._outlet, self._counts = subscription, outlet, counts
        self._forgives = subscription.on_error == "dead_letter"
        handler, self._owners = subscription.handler if handler is None else handler, owners
        self.handler = handler() if isinstance(handler, type) else handler
        self._process, takes_state = entry_point(self.handler)
        self.is_stateless = not takes_state
        self._decoder = _decoder_for(subscription, stored and stored.types)
        self.types = self._decoder.types  # without what a batch that failed has added
        self.closings = 0  # of windows, which may close with no new message
        self._windows = WindowSet(self.handler, stored, subscription.partition_key)
        self.state = TurbineState(self._update_window, stored and stored.values)
        self.partitions: Collection[int] = ()
        # False while a batch is half applied, and for good if it stays so. No checkpoint then.
        self.is_consistent = True
        self._partition: int | None = None  # of the batch in hand
        self._messages: Messages | None = None
        self._rows = 0  # that the handler has been given
        self._depth = 0  # how many windows the rows in hand have come through

    def start_from(self, types: DType | None) -> None:
        """Take another partition's types if there are none, as a first batch may lack a field."""
        if types and self._decoder.infers and not self.types:
            self._decoder, self.types = _decoder_for(self._subscription, types), types

    def feed(self, messages: Messages) -> None:
        """Decode some messages, and process those that give rows."""
        partition, offsets, values = messages[:3]
        place = self._subscription.topic, partition
        if messages.refusal:
            start = Rejection.of(messages.refusal, *place, int(offsets[0]), values[0])
            self._reject([msgspec.structs.replace(start, is_truncated=True)])
            self._counts.update(consumed=1)
            return
        try:
            batch, rejected, skipped = self._decoder.decode(messages)
        except TurbineError as error:
            where = failures.place(self._subscription, partition, offsets[0], offsets[-1])
            raise failures.located(error, where) from None
        self._apply(batch, partition, messages)
        self.types = self._decoder.types
        self._reject(
            [Rejection.of(why, *place, int(offsets[n]), values[n]) for n, why in rejected.items()]
        )
        self._counts.update(consumed=len(values), skipped=skipped)
        self.advance()

    def process(self, batch: pa.RecordBatch, partition: int) -> None:
        self._apply(batch, partition, None)
        self.advance()

    def _apply(self, batch: pa.RecordBatch, partition: int, messages: Messages | None) -> None:
        """Run the handler. If it may fail, find the rows that it fails on by halves."""
        if self._owners and batch.num_rows:
            try:
                self._owners.claim(batch, partition)
            except TurbineError as error:
                raise failures.on_batch(error, self._subscription, partition, batch) from None
        self._partition, self._messages, self.is_consistent = partition, messages, False
        self._depth = 0
        self.state._commit()  # a test may have put something, which no failure should take back
        pieces = [batch] if batch.num_rows else []
        while pieces:
            piece = pieces.pop()
            try:
                returned = results.as_batches(self._process(piece, self.state))
            except Exception as error:
                is_undone = self._undo()
                if not self._may_set_aside(error):
                    self.is_consistent = is_undone and piece is batch
                    raise failures.on_batch(error, self._subscription, partition, piece) from error
                pieces += reversed(self._narrow_down(piece, error))
                continue
            try:
                self._commit()
                self._publish(returned)
            except TurbineError as error:
                raise failures.on_batch(error, self._subscription, partition, piece) from error
        if self._rows < _ROWS_BEFORE_A_REMINDER <= self._rows + batch.num_rows:
            self._remind_to_update()
        self._rows += batch.num_rows

    def _remind_to_update(self) -> None:
        if self._windows.owned and all(windows.depth is None for windows in self._windows):
            _log.warning(
                "%s has had rows, but has fed none to its window %r; call its update(batch, state)",
                *(self._subscription, self._windows.owned[0]),
            )

    def _update_window(self, window: Windowing, data: Any) -> None:
        windows = self._windows.of(window)
        windows.depth = max(self._depth, windows.depth or 0)
        batch = with_offsets(data, window.references)
        windows.update(batch, self._partition, staged=self._forgives)

    def _commit(self) -> None:
        self.state._commit()
        for windows in self._windows:
            for rows, reasons in windows.commit(self.partitions) if windows.is_updated else ():
                self._reject_rows(rows, [f"{r} (window {windows.window.name!r})" for r in reasons])

    def _undo(self) -> bool:
        """Take back what the user's code has done, and return whether that was all of it."""
        is_undone = self._forgives or not any(windows.is_updated for windows in self._windows)
        self.state._roll_back()
        for windows in self._windows:
            windows.discard()
        return is_undone

    def confirm(self, at_end: Collection[int], elapsed_ms: int) -> None:
        """Take note of which partitions have nothing to read, which may close windows."""
        for windows in self._windows:
            windows.watermark.confirm(self.partitions, at_end, elapsed_ms)
        self.advance()

    def finish(self) -> None:
        """Close every window."""
        if 0 < self._rows < _ROWS_BEFORE_A_REMINDER:
            self._remind_to_update()
        while any(windows.pass_all() for windows in self._windows.feeders_first()):  # one at a time
            self.advance()
        for name in (name for name, stored in self._windows.unclaimed.items() if stored.cells):
            why = "stays open until it is next updated, as the handler is not its owner"
            _log.warning("the window %r of %s %s", name, self._subscription, why)

    def advance(self, at_least: int = BEFORE_ALL) -> None:
        """Move the watermarks, and close the windows that they have passed."""
        self._partition, self._messages, self.is_consistent = None, None, False
        for windows in self._windows.feeders_first():
            self._depth = 1 + (windows.depth or 0)
            windows.watermark.value = max(at_least, windows.watermark.value)
            windows.watermark.advance(self.partitions)
            for closed in windows.close():
                self._emit(windows.window, closed)
        self.is_consistent = True

    def _emit(self, window: Windowing, closed: Closed) -> None:
        if closed.failure:
            batches = self._retry_closing(window, closed.rows, closed.failure)
        else:
            batches = self._call_back(window, closed.rows)
        try:
            self._publish(batches)
        except TurbineError as error:
            raise failures.on_closing(error, self._subscription, window.name) from error
        self.closings += 1
        self._counts["windows_closed"] += closed.rows.num_rows

    def _call_back(self, window: Windowing, closed: pa.RecordBatch) -> list[pa.RecordBatch]:
        batches, calls = [], window.callback_arguments(closed)
        try:
            first = next(calls)  # which makes Python's values of all the rows
        except (OverflowError, ValueError) as error:
            return self._retry_closing(window, closed, error)
        for row, args in enumerate(itertools.chain([first], calls)):
            try:
                batches += results.as_batches(window.callback(self.state, *args))
            except Exception as error:
                self._undo()
                if window.takes_batches:
                    return self._retry_closing(window, closed, error)
                batches += self._retry_closing(window, closed.slice(row, 1), error, args[0])
            else:
                self._commit()
        return batches

    def _retry_closing(
        self, window: Windowing, rows: pa.RecordBatch, error: Exception, which: object = None
    ) -> list[pa.RecordBatch]:
        if not self._may_set_aside(error):
            raise failures.on_closing(error, self._subscription, window.name, which) from error
        halves = self._narrow_down(rows, error, f" (closing {window.name!r})")
        return [batch for half in halves for batch in self._call_back(window, half)]

    def _publish(self, batches: list[pa.RecordBatch]) -> None:
        for batch in results.joined(batches):
            try:
                self._outlet.publish(batch)
            except (ComputeError, NoJsonError, failures.UnwritableError) as error:  # none wrote
                if not self._may_set_aside(error):
                    raise
                for half in self._narrow_down(batch, error, " (publishing)"):
                    self._publish([half])
            else:
                self._counts["published"] += batch.num_rows

    def _may_set_aside(self, error: Exception) -> bool:
        return self._forgives and failures.is_the_data(error)

    def _narrow_down(
        self, rows: pa.RecordBatch, error: Exception, doing: str = ""
    ) -> list[pa.RecordBatch]:
        """The halves of some rows that failed, to be tried again. A lone row is rejected."""
        if len(rows) > 1:
            return [rows[: len(rows) // 2], rows[len(rows) // 2 :]]
        self._reject_rows(rows, [failures.describe(error) + doing])
        return []

    def _reject_rows(self, rows: pa.RecordBatch, reasons: list[str]) -> None:
        place = self._subscription.topic, self._partition
        pairs = zip(reasons, origins(rows, self._messages), strict=True)
        self._reject([Rejection.of(reason, *place, *origin) for reason, origin in pairs])

    def _reject(self, rejections: list[Rejection]) -> None:
        if rejections:
            self._outlet.reject(rejections)
            self._counts["rejected"] += len(rejections)

    def close(self) -> None:
        """Close the users' functions that the windows have opened."""
        for windows in self._windows:
            windows.release()

    def store(self) -> HandlerState:
        types = self.types if self._decoder.infers else None
        return HandlerState(types, self.state._store(), self._windows.store(), self._windows.owned)
