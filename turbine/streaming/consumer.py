"""One subscription at work: from its source, through its processor, to sinks and checkpoints."""

import contextlib
import logging
import time
from collections import Counter
from concurrent.futures import Future
from pathlib import Path

import pyarrow as pa

from turbine import dtypes
from turbine import functions as fn
from turbine.errors import TurbineError
from turbine.files.json_rows import json_rows
from turbine.runtime.program import Program
from turbine.streaming import checkpoint
from turbine.streaming.checkpoint import Checkpoint
from turbine.streaming.file_topics import FileSink, ObjectSink
from turbine.streaming.messages import with_keys_as_text
from turbine.streaming.processor import Processor
from turbine.streaming.rejects import Rejection, RejectionLog
from turbine.streaming.store import Folder, Store
from turbine.streaming.subscription import Subscription
from turbine.streaming.transport import Ends, Sink, Transport
from turbine.windowing.open_windows import ChangedError

_log = logging.getLogger("turbine")

_SECONDS_BETWEEN_PROBES = 0.25
_LONGEST_CONFIRMED_SECONDS = 2.0  # a longer gap between two probes is not known to have been idle
_HELD_OUTPUT_SECONDS, _MOST_HELD_BYTES = 0.1, 1 << 25
_WORK_PER_CHECKPOINT = 10  # so that large state spends at most a tenth of the time on them
_REJECTED = ""  # stands for a topic's name, for the file that takes the place of `dead_letter`


class Consumer:
    def __init__(
        self,
        subscription: Subscription,
        transport: Transport,
        folder: Folder,
        group: str,
        counts: Counter[str],
        interval_seconds: float,
        cleanup: contextlib.ExitStack,
    ) -> None:
        self.subscription, self._counts, self._interval = subscription, counts, interval_seconds
        self._transport, self._folder = transport, folder
        self._store = Store(folder, subscription.topic, subscription.name)
        cleanup.enter_context(self._store.claim())
        stored = self._load()
        try:
            self._processor = Processor(subscription, stored and stored.handler, self, counts)
        except ChangedError as error:
            raise self._unusable(error) from None
        cleanup.callback(self._processor.close)
        self._source = transport.source(subscription.topic, group, stored and stored.position)
        cleanup.callback(self._source.close)

        self._rejects = subscription.dead_letter or _REJECTED
        self._sinks = {
            name: self._sink(name) for name in sorted({*subscription.outputs, self._rejects})
        }
        destination = subscription.dead_letter or f"{folder.path}/rejected.jsonl"
        self._rejection_log = RejectionLog(str(subscription), destination)
        self._key_of = None if subscription.output_key is None else Program(subscription.output_key)

        self._saved_position, self._has_output = stored and stored.position, False
        self._saved_closings = counts["windows_closed"]
        self._saved_at, self._saving_seconds = time.monotonic(), 0.0
        self._probe: Future[Ends] | None = None
        self._probed_at, self._is_reachable = 0.0, True
        self._last: Ends | None = None
        self._ends: Ends = {}
        self.is_finished = False
        if stored and stored.undelivered:
            for name, undelivered in stored.undelivered.items():
                self._sink(name).recover(undelivered)
            self._checkpoint()

    def _load(self) -> Checkpoint | None:
        try:
            stored = None if (data := self._store.load()) is None else checkpoint.decode(data)
        except TurbineError as error:
            raise self._unusable(error) from None
        if stored and stored.source != self._transport.name:
            raise self._unusable(f"it was made for {stored.source}, not {self._transport.name}")
        return stored

    def _unusable(self, why: object) -> TurbineError:
        return TurbineError(
            f"{self.subscription} cannot go on from the checkpoint {self._store.path}: {why}. "
            "Put back what made it, or give the app a new app_id to start over"
        )

    def _sink(self, topic: str) -> Sink:
        if topic != _REJECTED:
            return self._transport.sink(topic)
        if self._folder.is_local:
            return FileSink(Path(self._folder.path, "rejected.jsonl"))
        return ObjectSink(self._folder, "rejected")

    def publish(self, batch: pa.RecordBatch) -> None:
        if self.subscription.publish_to is None:
            raise TurbineError(
                f"{self.subscription} returned rows, but has nowhere to publish them; "
                'add publish_to="topic" to subscribe(), or return None'
            )
        keys = None if self._key_of is None else _as_bytes(self._key_of(batch))
        self._sinks[self.subscription.publish_to].write(json_rows(with_keys_as_text(batch)), keys)
        self._has_output = True

    def reject(self, rejections: list[Rejection]) -> None:
        sink = self._sinks[self._rejects]
        sink.write([rejection.encode(sink.most_bytes) for rejection in rejections])
        self._rejection_log.note(rejections)
        self._has_output = True

    def step(self) -> bool:
        """Do what there is to do, without waiting for input. Returns whether there was any."""
        has_read = False
        try:
            for messages in self._source.poll(self.subscription.batch_size):
                self._processor.partitions, has_read = self._source.partitions, True
                self._processor.feed(messages)
        except ChangedError as error:
            raise self._unusable(error) from None
        if self._last is not None and not any(self._source.lag(self._last).values()):
            self._processor.finish()
            self.is_finished = True
        else:
            self._watch_ends()
        if self.is_finished or self._is_checkpoint_due():
            self._checkpoint()
        self._rejection_log.say()
        self._counts["lag"] = sum(self._source.lag(self._ends).values()) if self._ends else 0
        return has_read

    def stop_at_end(self) -> None:
        """Finish once all that the topic holds now has been read."""
        if self._last is None:
            self._last = self._ends = self._source.find_ends().result()
            self._source.stop_at(self._last)

    def _watch_ends(self) -> None:
        """Keep asking where the partitions end, and tell the windows which are read that far."""
        elapsed = time.monotonic() - self._probed_at
        if elapsed < _SECONDS_BETWEEN_PROBES or (self._probe and not self._probe.done()):
            return
        self._probed_at += elapsed
        at_end: list[int] = []
        if self._probe and (problem := self._probe.exception()):
            if self._is_reachable:
                _log.warning("%s is waiting: %s", self.subscription, problem)
            self._is_reachable = False
        elif self._probe:
            self._ends, self._is_reachable = self._probe.result(), True
            at_end = [p for p, behind in self._source.lag(self._ends).items() if not behind]
        self._processor.partitions = self._source.partitions
        self._processor.confirm(at_end, round(1000 * min(elapsed, _LONGEST_CONFIRMED_SECONDS)))
        self._probe = self._source.find_ends()

    def _is_checkpoint_due(self) -> bool:
        held = sum(sink.waiting_bytes for sink in self._sinks.values())
        interval = min(self._interval, _HELD_OUTPUT_SECONDS) if held else self._interval
        waited = time.monotonic() - self._saved_at
        if waited < max(interval, _WORK_PER_CHECKPOINT * self._saving_seconds):
            return held > _MOST_HELD_BYTES
        has_closed = self._counts["windows_closed"] != self._saved_closings  # perhaps while idle
        return self._has_output or has_closed or self._source.position != self._saved_position

    def _checkpoint(self) -> None:
        self._processor.is_consistent = False
        with contextlib.ExitStack() as sinks:
            held = {
                name: sinks.enter_context(s.around_checkpoint()) for name, s in self._sinks.items()
            }
            started = time.monotonic()
            undelivered = {name: lines for name, lines in held.items() if lines}
            position, state = self._source.position, self._processor.store()
            self._store.save(
                checkpoint.encode(Checkpoint(self._transport.name, position, state, undelivered))
            )
        self._source.acknowledge(has_state=state.is_needed)
        # A checkpoint that still holds lines is followed by one that does not.
        self._saved_position, self._has_output = position, bool(undelivered)
        self._saved_closings, self._saved_at = self._counts["windows_closed"], time.monotonic()
        self._saving_seconds = self._saved_at - started
        self._counts["checkpoints"] += 1
        self._processor.is_consistent = True

    def close(self, raised: type[BaseException] | None, *_: object) -> None:
        """Keep all the work that is whole. An interrupt may have struck anywhere."""
        self._rejection_log.say(at_once=True)
        if self._processor.is_consistent and issubclass(raised or Exception, Exception):
            if not self.is_finished:
                self._checkpoint()
            if self._has_output:
                self._checkpoint()


_AS_TEXT = Program(fn.cast("key", "str"))


def _as_bytes(keys: pa.Array) -> list[bytes | None]:
    if dtypes.logical(keys.type) != dtypes.BINARY:
        keys = _AS_TEXT(pa.record_batch({"key": keys})).cast(pa.large_binary())
    return list(keys.to_pylist())
