"""The main loop, which runs an app's consumers in turn on one thread."""

import contextlib
import graphlib
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from turbine.errors import TurbineError
from turbine.native import cache
from turbine.streaming.consumer import Consumer
from turbine.streaming.origins import MAX_HOLD_SECONDS
from turbine.streaming.outages import StoppedError

_log = logging.getLogger("turbine")
_STUCK_SECONDS = 1.0  # after the loop is blocked for this long, another thread updates the lag
_GRACE_SECONDS = 2.0  # how long after a stop signal the app may go on compiling


class _CompilingAbandoned(BaseException):
    """A stop signal came during a long compilation. No handler may take this for its own error."""


def run(
    consumers: Sequence[Consumer],
    stopping: threading.Event,
    wait: Callable[[], None],
    *,
    until_end: bool,
) -> None:
    """Step the consumers until `stopping` is set or, with `until_end`, until all have finished.

    `wait` sleeps briefly, and is called after a round in which nothing was read.
    """
    # For each consumer, the consumers that write the topic which it reads.
    feeders = {
        consumer: [c for c in consumers if consumer.subscription.topic in c.subscription.outputs]
        for consumer in consumers
    }
    if until_end:
        _refuse_cycles(feeders)
    read_at = dict.fromkeys(consumers, time.monotonic())
    while not stopping.is_set() and (working := [c for c in consumers if not c.is_finished]):
        has_read = False
        for consumer in working:
            # A topic that the app itself writes has no end until its writers have finished.
            if until_end and all(feeder.is_finished for feeder in feeders[consumer]):
                consumer.stop_at_end(is_fed=bool(feeders[consumer]))
            is_overdue = time.monotonic() > read_at[consumer] + MAX_HOLD_SECONDS
            if may_read := is_overdue or not _is_ahead(consumer, working):
                read_at[consumer] = time.monotonic()
            try:
                has_read |= consumer.step(may_read=may_read)
            except StoppedError as error:
                _log.warning("%s stopped during an outage: %s", consumer.subscription, error)
                return
        if not has_read:
            wait()


def _is_ahead(consumer: Consumer, others: Sequence[Consumer]) -> bool:
    """Return whether a consumer is ahead in time of another that writes the same topic."""
    topic = consumer.subscription.publish_to
    co_writers = [
        c for c in others if topic and c is not consumer and c.subscription.publish_to == topic
    ]
    if not co_writers or (own := consumer.backlog_time()) is None:
        return False
    return any(
        other is not None and other < own for other in (c.backlog_time() for c in co_writers)
    )


@contextlib.contextmanager
def watching_lag(consumers: Sequence[Consumer]) -> Iterator[None]:
    """Run a thread that keeps the lag up to date while a handler blocks the main loop."""

    def watch() -> None:
        while not is_over.wait(_STUCK_SECONDS):
            for consumer in consumers:
                consumer.report_if_stuck(_STUCK_SECONDS)

    is_over = threading.Event()
    threading.Thread(target=watch, name="turbine-lag", daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _refuse_cycles(feeders: dict[Consumer, list[Consumer]]) -> None:
    try:
        graphlib.TopologicalSorter(feeders).prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(consumer.subscription.topic for consumer in error.args[1])
        raise TurbineError(
            f"until_end finds no end, as the topics feed each other: {cycle}"
        ) from None


@contextlib.contextmanager
def responsive_while_compiling(
    consumers: Sequence[Consumer], seconds_since_signal: Callable[[], float]
) -> Iterator[None]:
    """Keep the consumers in their groups while this thread compiles, and handle a stop signal.

    If compiling goes on for long after the signal, the block ends, and its batch is left for the
    next run.
    """

    def attend() -> None:
        if seconds_since_signal() > _GRACE_SECONDS:
            raise _CompilingAbandoned
        for consumer in consumers:
            consumer.keep_alive()

    token = cache.before_compiling.set(attend)
    try:
        yield
    except _CompilingAbandoned:
        _log.warning("stopped while compiling; the next run repeats the unfinished work")
    finally:
        cache.before_compiling.reset(token)


@contextlib.contextmanager
def stopping_on_signals(stopping: threading.Event) -> Iterator[Callable[[], float]]:
    """Make the first SIGTERM or Ctrl-C request a clean stop. A second has its usual effect.

    This yields a function that returns the seconds since the signal, or 0 if none has come.
    """
    signalled_at: float | None = None
    is_main = threading.current_thread() is threading.main_thread()
    before: dict[int, Any] = {}

    def restore() -> None:
        while before:
            signal.signal(*before.popitem())

    def stop(number: int, frame: object) -> None:
        nonlocal signalled_at
        signalled_at = time.monotonic()
        restore()
        threading.Thread(target=stopping.set).start()  # this thread may hold the event's lock

    if is_main:  # only the main thread may set signal handlers
        for number in (signal.SIGINT, signal.SIGTERM):
            before[number] = signal.signal(number, stop) or signal.SIG_DFL
    try:
        yield lambda: 0.0 if signalled_at is None else time.monotonic() - signalled_at
    finally:
        restore()
