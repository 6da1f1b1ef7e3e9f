"""`Processor`, which runs a handler with its state and windows for a consumer or the harness."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa

from turbine.dtypes import DType
from turbine.errors import ComputeError, TurbineError
from turbine.formats.json.writing import NoJsonError
from turbine.streaming import failures, results
from turbine.streaming.checkpoints.checkpoint import HandlerState
from turbine.streaming.closing import WindowCloser
from turbine.streaming.decoding import DecodedBatch, JsonDecoder
from turbine.streaming.field_use import FieldUse
from turbine.streaming.invoker import FromPartition, Invoker
from turbine.streaming.key_owners import KeyOwners
from turbine.streaming.messages import OFFSET, TIME, Messages
from turbine.streaming.origins import REVISED, OriginRun
from turbine.streaming.outages import Backoff
from turbine.streaming.read_times import SAMPLED_MESSAGES, times_reached
from turbine.streaming.rejects import Rejection, offsets_and_payloads
from turbine.streaming.subscription import Subscription, entry_point
from turbine.streaming.window_set import WindowSet
from turbine.windowing.watermark import Origin, Probe

_log = logging.getLogger("turbine")

# A handler that has had this many rows, and has updated none of its windows, gets a warning.
_ROWS_BEFORE_A_REMINDER = 100_000


class ProcessorOutput(Protocol):
    """Where a processor sends its rows and rejections: an `Output`, or a list in the harness."""

    def publish(self, batch: pa.RecordBatch, runs: list[OriginRun]) -> None: ...

    def reject(self, rejections: list[Rejection]) -> None: ...


class _MessageDecoder(Protocol):
    """The interface that `JsonDecoder` and `AvroDecoder` share."""

    infers: bool
    types: DType

    def decode(self, messages: Messages) -> DecodedBatch: ...


def _decoder_for(subscription: Subscription, handler: Any, types: DType | None) -> _MessageDecoder:
    if subscription.input_format == "json":
        return JsonDecoder(
            subscription.schema, types, FieldUse(handler, subscription.partition_key)
        )
    from turbine.streaming.avro import AvroDecoder

    return AvroDecoder(subscription.registry, subscription.topic, subscription.schema, types)


class _PartialBatch:
    """Messages that were decoded without some fields, which the handler may yet come to use.

    That happens if another thread, or an earlier call for the same batch, replaces a program.
    """

    def __init__(self, decoder: JsonDecoder, messages: Messages, rejected: dict[int, str]) -> None:
        self._decoder, self._messages, self._rejected = decoder, messages, rejected
        self._whole: DecodedBatch | None = None

    def completed(self, rows: pa.RecordBatch) -> pa.RecordBatch | None:
        """Return some of the rows with every field, or None if the handler needs no more of them.

        A message that does not fit the other fields' types is left out, and added to the rejected.
        """
        if not self._decoder.needs_skipped_fields():
            return None
        whole = self._whole = self._whole or self._decoder.decode(self._messages)
        offsets = rows[OFFSET].to_numpy()
        is_among = np.isin(self._messages.offsets, offsets)
        self._rejected.update({n: why for n, why in whole.rejected.items() if is_among[n]})
        return whole.batch.filter(np.isin(whole.batch[OFFSET].to_numpy(), offsets))


class Processor:
    """Decodes messages, calls the handler, closes windows and publishes the output.

    It knows nothing of the transport. `stored` is the state from a checkpoint, and `handler` is an
    existing instance to use instead of making one.
    """

    def __init__(
        self,
        subscription: Subscription,
        stored: HandlerState | None,
        output: ProcessorOutput,
        counts: Counter[str],
        backoff: Backoff,
        handler: Any = None,
        owners: KeyOwners | None = None,
    ) -> None:
        self._subscription, self._output, self._counts = subscription, output, counts
        handler, self._owners = subscription.handler if handler is None else handler, owners
        self.handler = handler() if isinstance(handler, type) else handler
        self._process, takes_state = entry_point(self.handler)
        self.is_stateless = not takes_state
        self._decoder = _decoder_for(subscription, self.handler, stored and stored.types)
        # The inferred types, without any that a failed batch added.
        self.types = self._decoder.types
        self._windows = WindowSet(self.handler, stored, subscription.partition_key)
        self._invoker = Invoker(
            subscription, self._windows, stored and stored.values, self._reject_rows, backoff
        )
        self.state = self._invoker.state
        effects = stored.effects if stored else ()
        self._closer = WindowCloser(
            subscription, self._windows, self._invoker, effects, self._publish_results, counts
        )
        self.partitions: Collection[int] = ()  # the partitions that the windows wait for
        self.partition_count = 1  # how many partitions the whole topic has
        # This is false while a batch is half applied, and stays false if the batch fails in that
        # state. No checkpoint may be taken then.
        self.is_consistent = True
        self._partition: int | None = None  # the partition of the current batch
        self._messages: Messages | None = None
        # The timestamps of each partition's last few messages.
        self._message_times: dict[int, pa.Array] = {}
        self._rows = 0  # how many rows the handler has been given
        # Whether the rows that the handler makes can be traced to their messages, once known.
        self._is_traceable: bool | None = None

    @property
    def closings(self) -> int:
        """A counter that changes when windows close, which can happen with no new message."""
        return self._closer.closings

    @property
    def waited_seconds(self) -> float:
        """The total time that the user's code has spent waiting for outages to end."""
        return self._invoker.waited_seconds

    def time_reached(self, partition: int) -> int:
        """Estimate a partition's progress, by event time or else by its messages' timestamps."""
        return times_reached({partition: self.event_time(partition)}, self._timestamps)[partition]

    def _timestamps(self, partition: int) -> list[int]:
        times = self._message_times.get(partition)
        return [] if times is None else times.drop_null().to_pylist()

    def event_time(self, partition: int) -> int | None:
        """Estimate the event time that a partition has reached, if any window knows it."""
        times = (windows.watermark.time_of(partition) for windows in self._windows)
        return min((time for time in times if time is not None), default=None)

    def start_from(self, types: DType | None) -> None:
        """Adopt another partition's inferred types, since a first batch here may lack a field."""
        if types and self._decoder.infers and not self.types:
            self._decoder, self.types = _decoder_for(self._subscription, self.handler, types), types

    # Messages

    def feed(self, messages: Messages, backlog: int = 0) -> None:
        """Decode and process some messages. `backlog` is about how many more are waiting."""
        partition, offsets, values = messages[:3]
        place = self._subscription.topic, partition
        if messages.refusal:
            rejection = Rejection.of(messages.refusal, *place, int(offsets[0]), messages.payload(0))
            self._reject([msgspec.structs.replace(rejection, is_truncated=True)])
            self._counts.update(consumed=1)
            return
        try:
            batch, rejected, skipped = self._decoder.decode(messages)
        except TurbineError as error:
            where = failures.place(self._subscription, partition, offsets[0], offsets[-1])
            raise failures.located(error, where) from None
        self._messages, self._message_times[partition] = messages, batch[TIME][-SAMPLED_MESSAGES:]
        partial = None
        if isinstance(self._decoder, JsonDecoder) and self._decoder.is_skipping:
            partial = _PartialBatch(self._decoder, messages, rejected)
        self._apply(FromPartition(partition, backlog, messages.origins, batch), partial)
        self.types = self._decoder.types
        self._reject(
            [
                Rejection.of(why, *place, int(offsets[n]), messages.payload(n))
                for n, why in rejected.items()
            ]
        )
        self._counts.update(consumed=len(values), skipped=skipped)
        self.advance()

    def process(self, batch: pa.RecordBatch, partition: int, backlog: int = 0) -> None:
        """Process a batch that is already decoded, as the test harness sends them."""
        self._messages = None
        self._apply(FromPartition(partition, backlog, None, batch))
        self.advance()

    def _apply(self, source: FromPartition, partial: _PartialBatch | None = None) -> None:
        """Run the handler on a batch, and publish what it returns."""
        batch, invoker = source.piece, self._invoker
        if not batch.num_rows:
            return
        has_committed_nothing, rejected = True, self._counts["rejected"]

        def attempt(start: int, stop: int) -> list[pa.RecordBatch]:
            source.piece = batch if stop - start == len(batch) else batch[start:stop]
            if partial is None:
                return invoker.call(self._process, source.piece, self.state)
            return invoker.call(self._process_partial, source, partial)

        def locate(error: Exception, start: int, stop: int) -> Exception:
            is_undone = has_committed_nothing and rejected == self._counts["rejected"]
            self.is_consistent = is_undone and not invoker.has_partial_update
            return failures.with_batch_location(
                error, self._subscription, source.partition, batch[start:stop]
            )

        try:
            if self._owners:
                self._owners.claim(batch, source.partition)
        except TurbineError as error:
            raise locate(error, 0, len(batch)) from None
        self._partition, invoker.source, self.is_consistent = source.partition, source, False
        self.state._commit()  # a test may have put a value, which a failure must not roll back
        pieces = self._pieces(source)
        for start, stop, returned in invoker.isolating_failures(batch, pieces, attempt, locate):
            has_committed_nothing = False
            try:
                invoker.commit()
                self._publish(returned, lambda rows: self._origins_of_rows(rows, source))
            except TurbineError as error:
                raise locate(error, start, stop) from error
        if source.origins is not None:
            self._is_traceable = self._is_traceable is not False and all(source.traced)
        if self._rows < _ROWS_BEFORE_A_REMINDER <= self._rows + batch.num_rows:
            self._remind_to_update()
        self._rows += batch.num_rows

    def _process_partial(self, source: FromPartition, partial: _PartialBatch) -> Any:
        """Call the handler, with every field if it turns out to need one that was skipped."""
        if (rows := partial.completed(source.piece)) is None:
            try:
                return self._process(source.piece, self.state)
            except Exception:
                if (rows := partial.completed(source.piece)) is None:
                    raise
            self._invoker.start_again()
        if not rows.num_rows:
            return None
        source.piece = rows
        return self._process(rows, self.state)

    def _pieces(self, source: FromPartition) -> list[tuple[int, int]]:
        """Return the ranges of the batch to call the handler with.

        If the handler's rows cannot be traced to their messages, it gets one origin at a time.
        """
        needs_origins = self._subscription.publish_to is not None or any(
            True for _ in self._windows
        )
        origins = source.origins
        if (
            origins is None
            or not needs_origins
            or (self._is_traceable and not origins.has_revisions)
        ):
            return [(0, len(source.piece))]
        return [run[1:] for run in origins.runs(source.piece[OFFSET].to_numpy())]

    def _remind_to_update(self) -> None:
        """Warn if the handler owns windows, but has never updated any window."""
        if self._windows.owned and all(windows.depth is None for windows in self._windows):
            _log.warning(
                "%s has had rows, but has fed none to its window %r; call its update(batch, state)",
                *(self._subscription, self._windows.owned[0]),
            )

    # Windows

    @contextmanager
    def _closing(self) -> Iterator[WindowCloser]:
        """Yield the closer. If the block raises, the processor stays marked as inconsistent."""
        self._partition, self._messages, self.is_consistent = None, None, False
        self.state._commit()
        yield self._closer
        self.is_consistent = True

    def advance(self) -> None:
        """Close the windows whose end every input is confirmed to have passed."""
        with self._closing() as closer:
            closer.advance(self.partitions)

    def probe(self, probe: Probe) -> None:
        """Tell the windows which partitions are caught up, which may close some of them."""
        with self._closing() as closer:
            closer.probe(self.partitions, probe)

    def settle(self, caught_up: Collection[int], silent: Collection[int]) -> None:
        """Let the watermarks advance over the newest rows of the partitions that are caught up.

        The arguments are as in `Probe`.
        """
        for _ in range(2):  # a probe covers only the rows that came before the previous probe
            self.probe(Probe(caught_up, silent, elapsed_ms=0))

    def know_partitions_until(self, ms: int) -> None:
        """Record that any partition which is not known yet was added after this time."""
        self._closer.complete_until = ms

    def trust_first_rows(self, count: int) -> None:
        """Confirm the times of partitions with fewer than `count` rows, for the test harness."""
        for windows in self._windows:
            windows.watermark.trust_first_rows(count)
        self.advance()

    def force(self, watermark: int) -> None:
        """Move every window's watermark to this time, for the test harness."""
        with self._closing() as closer:
            closer.force(watermark)

    def finish(self) -> None:
        """Emit every open window."""
        if 0 < self._rows < _ROWS_BEFORE_A_REMINDER:
            self._remind_to_update()
        with self._closing() as closer:
            closer.finish()
        for name, stored in self._windows.unclaimed.items():
            if stored.has_unemitted_rows:
                why = "stays open until it is next updated, as the handler is not its owner"
                _log.warning("the window %r of %s %s", name, self._subscription, why)

    # Output

    def _origins_of_rows(self, rows: pa.RecordBatch, source: FromPartition) -> list[OriginRun]:
        """Return the origins of a handler's output: this partition, then its messages' origins."""
        step = (source.partition, self.partition_count)
        return [run._replace(origin=(step, *run.origin)) for run in source.runs(rows)]

    def _publish_results(self, batches: list[pa.RecordBatch], is_revised: bool) -> None:
        """Publish a callback's output, with this processor's partitions as its origin."""
        origin: Origin = ()
        if self._subscription.partition_key is not None:
            origin = tuple((partition, self.partition_count) for partition in self.partitions)
        origin += REVISED if is_revised else ()
        self._publish(batches, lambda rows: [OriginRun(origin, 0, len(rows))])

    def _publish(
        self, batches: list[pa.RecordBatch], origins_of: Callable[[pa.RecordBatch], list[OriginRun]]
    ) -> None:
        for batch in results.merge_batches(batches):
            self._publish_batch(batch, origins_of(batch))

    def _publish_batch(self, batch: pa.RecordBatch, runs: list[OriginRun]) -> None:
        """Publish a batch, rejecting the rows that cannot be written if `on_error` allows that."""

        def attempt(start: int, stop: int) -> None:
            cut = (
                OriginRun(origin, max(a, start) - start, min(b, stop) - start)
                for origin, a, b in runs
            )
            self._output.publish(batch[start:stop], [run for run in cut if run.start < run.stop])

        for start, stop, _ in self._invoker.isolating_failures(
            batch,
            [(0, len(batch))],
            attempt,
            locate=lambda error, *_: error,  # the caller adds the location
            reason_suffix=" (publishing)",
            # These errors are raised before anything is written.
            tolerated=(ComputeError, NoJsonError, failures.UnwritableError),
        ):
            self._counts["published"] += stop - start

    def _reject_rows(self, rows: pa.RecordBatch, reasons: list[str]) -> None:
        place = self._subscription.topic, self._partition
        pairs = zip(reasons, offsets_and_payloads(rows, self._messages), strict=True)
        self._reject([Rejection.of(reason, *place, *message) for reason, message in pairs])

    def _reject(self, rejections: list[Rejection]) -> None:
        if rejections:
            self._output.reject(rejections)
            self._counts["rejected"] += len(rejections)

    def close(self) -> None:
        """Close the user-defined functions that the windows have opened."""
        for windows in self._windows:
            windows.release()

    def store(self) -> HandlerState:
        """Return the state that a checkpoint has to hold."""
        types = self.types if self._decoder.infers else None
        windows, effects = self._windows.store(), list(self._closer.effects)
        return HandlerState(types, self.state._store(), windows, self._windows.owned, effects)
