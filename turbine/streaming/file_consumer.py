"""A subscription to a file. One process reads it, and has one checkpoint that it replaces."""

import contextlib
import time
from collections import Counter

from turbine.streaming import checkpoint
from turbine.streaming.checkpoint import Checkpoint
from turbine.streaming.consumer import Consumer
from turbine.streaming.file_topics import FileTransport
from turbine.streaming.output import Output
from turbine.streaming.processor import Processor
from turbine.streaming.store import Folder, Store
from turbine.streaming.subscription import Subscription
from turbine.windowing.open_windows import ChangedError

_HELD_OUTPUT_SECONDS = 0.1


class FileConsumer(Consumer):
    def __init__(
        self,
        subscription: Subscription,
        transport: FileTransport,
        folder: Folder,
        counts: Counter[str],
        interval_seconds: float,
        cleanup: contextlib.ExitStack,
    ) -> None:
        super().__init__(subscription, Output(subscription, transport.sink, folder), counts)
        self._interval = interval_seconds
        self._store = Store(folder, subscription.topic, subscription.name)
        cleanup.enter_context(self._store.claim())
        with checkpoint.going_on(subscription, self._store.path):
            data = self._store.load()
            stored = None if data is None else checkpoint.decode(data, transport.name)
            self._processor = Processor(
                subscription, stored and stored.handler, self._output, counts
            )
            cleanup.callback(self._processor.close)
            self._source = transport.source(subscription.topic, stored and stored.position)
        self._processor.partitions = self._source.partitions
        self._saved, self._holds_lines = stored and (stored.position, 0), False
        if stored and stored.undelivered:
            for name, undelivered in stored.undelivered.items():
                self._output.open(name).recover(undelivered)
            self._checkpoint()

    def step(self) -> bool:
        has_read = False
        try:
            for messages in self._source.poll(self.subscription.batch_size):
                has_read = True
                self._processor.feed(messages)
        except ChangedError as error:
            raise checkpoint.unusable(self.subscription, self._store.path, error) from None
        if self._last is not None and not any(self._source.lag(self._last).values()):
            self._processor.finish()
            self.is_finished = True
        else:
            self._watch_ends(self._source, [self._processor])
        interval = self._interval
        if self._output.waiting_bytes:
            interval = min(interval, _HELD_OUTPUT_SECONDS)
        if self.is_finished or (self._is_checkpoint_due(interval) and self._has_news()):
            self._checkpoint()
        self._report(self._source)
        return has_read

    def stop_at_end(self, *, is_fed: bool) -> None:
        if self._last is None:
            self._last = self._ends = self._source.find_ends().result()
            self._source.stop_at(self._last)

    def _has_news(self) -> bool:
        """A checkpoint that still holds lines is followed by one that does not."""
        return self._holds_lines or self._saved != (self._source.position, self._processor.closings)

    def _checkpoint(self) -> None:
        self._processor.is_consistent = False
        with contextlib.ExitStack() as appending:
            held = {
                name: appending.enter_context(sink.around_checkpoint())
                for name, sink in self._output.sinks.items()
            }
            started = time.monotonic()
            undelivered = {name: lines for name, lines in held.items() if lines}
            position, state = self._source.position, self._processor.store()
            self._store.save(
                checkpoint.encode(Checkpoint(FileTransport.name, position, state, undelivered))
            )
        self._saved, self._holds_lines = (position, self._processor.closings), bool(undelivered)
        self._saved_at = time.monotonic()
        self._saving_seconds.append(self._saved_at - started)
        self._counts["checkpoints"] += 1
        self._processor.is_consistent = True

    def close(self, raised: type[BaseException] | None, *_: object) -> None:
        self._output.rejection_log.say(at_once=True)
        if self._processor.is_consistent and issubclass(raised or Exception, Exception):
            if not self.is_finished:
                self._checkpoint()
            if self._holds_lines:
                self._checkpoint()
