"""Calls handlers and window callbacks, so that each call takes effect fully or not at all."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turbine.errors import TurbineError
from turbine.runtime.group_state import Numbers
from turbine.streaming import failures, results
from turbine.streaming.effects import Feed
from turbine.streaming.messages import OFFSET, with_offsets
from turbine.streaming.origins import OriginRun, Origins, is_revised
from turbine.streaming.outages import Backoff, ErrorTypes, is_closed_stdout
from turbine.streaming.state import TurbineState
from turbine.streaming.subscription import Subscription
from turbine.streaming.window_set import WindowSet
from turbine.windowing.definitions import WindowDefinition
from turbine.windowing.open_windows import OpenWindows
from turbine.windowing.times import RejectedRows, TimedRows, keep_rows
from turbine.windowing.watermark import Origin

# If a batch has this many rows and all fail in the same way, the data is not the cause.
LARGE_BATCH = 100

# Sends rows to the dead letters, with a reason for each.
Reject = Callable[[pa.RecordBatch, list[str]], None]


@dataclass
class FromPartition:
    """The context of a handler's call, whose rows are messages from one partition."""

    partition: int
    backlog: int  # about how many more messages are waiting
    origins: Origins | None
    piece: pa.RecordBatch  # the rows that the handler was given
    # For each call of `runs`, whether the rows could be traced to their messages.
    traced: list[bool] = field(default_factory=list)

    def runs(self, rows: pa.RecordBatch) -> list[OriginRun]:
        """Return the origins of rows that the handler made, in runs of consecutive rows.

        Rows are *traced* to their messages by their `_kafka_offset` column or, if they have none,
        by position when they are as many as the handler was given. Untraced rows get the origin
        that all those messages share, or else the empty one.
        """
        if self.origins is None:
            return [OriginRun((), 0, len(rows))]
        position = rows.schema.get_field_index(OFFSET)
        offsets = rows.column(position) if position >= 0 else self.piece[OFFSET]
        is_traced = len(offsets) == len(rows) and offsets.type == pa.int64()
        self.traced.append(is_traced := is_traced and not offsets.null_count)
        if is_traced:
            return self.origins.runs(offsets.to_numpy())
        first, *others = self.origins.runs(self.piece[OFFSET].to_numpy())
        return [OriginRun(() if others else first.origin, 0, len(rows))]

    def without_revisions(self, rows: pa.RecordBatch) -> tuple[pa.RecordBatch, RejectedRows | None]:
        """Split off the rows that revise an upstream result, which a window would count twice."""
        if self.origins is None or not self.origins.has_revisions:
            return rows, None
        is_revision = np.zeros(len(rows), np.bool_)
        for origin, start, stop in self.runs(rows):
            is_revision[start:stop] = is_revised(origin)
        reason = (
            "it revises an earlier step's result, which would then count twice; roll that window "
            "up in its own callback"
        )
        revisions = keep_rows(rows, is_revision)
        return keep_rows(rows, ~is_revision), RejectedRows(revisions, [reason] * len(revisions))


class FromWindow(NamedTuple):
    """The context of a callback's call, whose rows are the results of a window."""

    windows: OpenWindows
    is_early: bool
    # The results were emitted before, and only their effects are needed again.
    is_replay: bool = False
    # The windows have lost all their rows, so the call must have no effects.
    is_emptied: bool = False


class _WindowUpdate(NamedTuple):
    """One call of a window's `update`, which is kept until the commit."""

    windows: OpenWindows
    size: int  # how many rows the call was given
    rows: TimedRows | None  # those that the window can take
    unusable: list[RejectedRows]  # the others, which the commit rejects


class Invoker:
    """Runs the user's code, with retries during outages and a roll-back after a failure.

    It owns the handler's `TurbineState`, through which that code updates windows. `values` holds
    the keys and values of that state from a checkpoint.
    """

    def __init__(
        self,
        subscription: Subscription,
        windows: WindowSet,
        values: pa.Table | None,
        reject: Reject,
        backoff: Backoff,
    ) -> None:
        self._subscription, self._windows = subscription, windows
        self.reject, self._backoff = reject, backoff
        self._tolerates_errors = subscription.on_error == "dead_letter"
        self.state = TurbineState(self._update_window, values)
        self.source: FromPartition | FromWindow  # the caller sets this before each call
        self.waited_seconds = 0.0  # the time spent waiting for outages to end
        # Whether a failed call left rows in a window that cannot be rolled back.
        self.has_partial_update = False
        self._updates: list[_WindowUpdate] = []
        self._next_update = 0  # how many of `_updates` the current attempt has made or repeated

    @property
    def _is_handling_early_results(self) -> bool:
        return isinstance(self.source, FromWindow) and self.source.is_early

    def _update_window(self, window: WindowDefinition, data: Any) -> None:
        """Add rows to a window. This is what a window's `update` method calls."""
        windows, source = self._windows.of(window), self.source
        depth = 1 + (source.windows.depth or 0) if isinstance(source, FromWindow) else 0
        windows.depth = max(depth, windows.depth or 0)
        batch = with_offsets(data, window.references)
        if not len(batch):
            return
        # An attempt before an outage has already added these rows.
        if self._next_update < len(self._updates):
            earlier = self._updates[self._next_update]
            if (earlier.windows, earlier.size) != (windows, len(batch)):
                raise TurbineError(
                    f"after an outage the window {window.name!r} was given other rows than before "
                    "it, which cannot be taken back; run the app again, or subscribe with "
                    'on_error="dead_letter"'
                )
        else:
            size, revisions = len(batch), None
            if isinstance(source, FromPartition):
                batch, revisions = source.without_revisions(batch)
            rows, unusable = windows.read(batch, is_fed=isinstance(source, FromWindow))
            is_large_and_unusable = rows is None and len(batch) >= LARGE_BATCH
            if unusable and is_large_and_unusable and not windows.watermark.has_rows:
                raise failures.no_usable_time(window.name, len(batch), unusable.reasons[0])
            # Rows fed from early results are not added until those are final. If errors are
            # tolerated they are staged anyway, so that a bad row fails now and not later.
            if rows is not None and (self._tolerates_errors or not self._is_handling_early_results):
                windows.add(rows, staged=self._tolerates_errors)
            self._updates.append(
                _WindowUpdate(windows, size, rows, [*filter(None, [revisions, unusable])])
            )
        self._next_update += 1

    def call(self, function: Callable[..., Any], *args: Any) -> list[pa.RecordBatch]:
        """Call the user's code, retrying through outages, and return its output as batches.

        The caller must call `commit` or `roll_back` afterwards.
        """
        wait = None
        try:
            while True:
                self._next_update = 0
                try:
                    return results.as_batches(function(*args))
                except Exception as error:
                    self.roll_back()
                    wait = wait or self._backoff.for_one_outage(self._subscription)
                    if not (
                        failures.is_outage(error, self._subscription) and self._wait(wait, error)
                    ):
                        raise
        except Exception:
            self.has_partial_update, self._updates = bool(self._updates), []
            raise

    def start_again(self) -> None:
        """Prepare to repeat the current call, so that no window is given the same rows twice."""
        self.roll_back()
        self._next_update = 0

    def _wait(self, wait: Callable[[str], bool], error: Exception) -> bool:
        """Back off after a failure, and return whether to try again."""
        started = time.monotonic()
        may_retry = not is_closed_stdout(error) and wait(failures.describe(error))
        self.waited_seconds += time.monotonic() - started
        return may_retry

    def roll_back(self) -> None:
        """Undo the last call's changes to the state, and discard the rows that it staged."""
        self.state._roll_back()
        if self._tolerates_errors or self._is_handling_early_results:
            for windows in self._windows:
                windows.discard()
            self._updates = []

    def commit(self) -> list[Feed]:
        """Make the last call's changes permanent.

        If the call handled early results, the rows that it fed to windows are not added to them.
        They are returned instead, to be held until those results are final.
        """
        self.state._commit()
        if not self._updates:
            return []
        updates, self._updates, held = self._updates, [], []
        rejected = [(update.windows, each) for update in updates for each in update.unusable]
        for windows, _, rows, _ in updates:
            if rows is not None:
                self._note_times(windows, rows)
                if self._is_handling_early_results:
                    windows.note_change(rows)
                    held.append(Feed(windows.window.name, rows))
                    rejected += ((windows, late) for late in windows.late_among(rows))
        for windows in dict.fromkeys(update.windows for update in updates):
            if self._is_handling_early_results:
                windows.discard()
            else:
                rejected += ((windows, late) for late in windows.commit())
        if not (isinstance(self.source, FromWindow) and self.source.is_replay):
            for windows, (batch, reasons) in rejected:
                self.reject(batch, [f"{r} (window {windows.window.name!r})" for r in reasons])
        return held

    def _note_times(self, windows: OpenWindows, rows: TimedRows) -> None:
        """Report the rows' event times to the watermark, by partition and origin or by feeder."""
        source, watermark = self.source, windows.watermark
        if isinstance(source, FromWindow):
            watermark.add_fed(source.windows.window.name, rows.times)
            if not source.is_early:
                watermark.confirm_fed(source.windows.window.name, rows.latest)
            return
        by_origin: dict[Origin, list[Numbers]] = {}
        for origin, start, stop in source.runs(rows.batch):
            by_origin.setdefault(origin, []).append(rows.times[start:stop])
        for origin, parts in by_origin.items():
            times = np.concatenate(parts) if parts[1:] else parts[0]
            watermark.add(source.partition, origin, times, source.backlog)

    def isolating_failures(
        self,
        rows: pa.RecordBatch,
        pieces: Sequence[tuple[int, int]],
        attempt: Callable[[int, int], Any],
        locate: Callable[[Exception, int, int], Exception],
        reason_suffix: str = "",
        tolerated: ErrorTypes = (Exception,),
    ) -> Iterator[tuple[int, int, Any]]:
        """Call `attempt` on each range of `rows`, and yield the bounds and result of each success.

        With `on_error="dead_letter"`, a range that fails is retried in halves, and a single row
        that fails is rejected. Rejections wait for a first success, because all the rows may turn
        out to fail in the same way. `locate` adds the place in the topic to an error that is
        raised.
        """
        stack, has_succeeded = list(reversed(pieces)), False
        failed: list[tuple[int, str]] = []
        kinds: set[type] = set()

        def reject_failed() -> None:
            for row, reason in failed:
                self.reject(rows.slice(row, 1), [reason + reason_suffix])
            failed.clear()

        while stack:
            start, stop = stack.pop()
            try:
                result = attempt(start, stop)
            except Exception as error:
                is_data_error = failures.is_data_error(error, self._subscription)
                if not (self._tolerates_errors and is_data_error and isinstance(error, tolerated)):
                    if (located := locate(error, start, stop)) is error:
                        raise
                    raise located from error
                if stop - start > 1:
                    stack += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                    continue
                failed.append((start, failures.describe(error)))
                kinds.add(type(error))
                if (
                    not has_succeeded
                    and len(failed) == len(rows) >= LARGE_BATCH
                    and len(kinds) == 1
                ):
                    raise failures.all_rows_failed(
                        locate(error, 0, len(rows)), len(rows)
                    ) from error
            else:
                has_succeeded = True
                reject_failed()
                yield start, stop, result
        reject_failed()
