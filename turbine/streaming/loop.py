"""The loop that gives each of an app's consumers its turn."""

import contextlib
import graphlib
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from turbine.errors import TurbineError
from turbine.streaming.consumer import Consumer

_NAP_SECONDS = 0.01


def run(consumers: Sequence[Consumer], stopping: threading.Event, *, until_end: bool) -> None:
    feeders = {
        consumer: [c for c in consumers if consumer.subscription.topic in c.subscription.outputs]
        for consumer in consumers
    }
    if until_end:
        _refuse_cycles(feeders)
    while not stopping.is_set() and (working := [c for c in consumers if not c.is_finished]):
        has_read = False
        for consumer in working:
            # A topic that the app itself writes has no end until its writers have finished.
            if until_end and all(feeder.is_finished for feeder in feeders[consumer]):
                consumer.stop_at_end(is_fed=bool(feeders[consumer]))
            has_read |= consumer.step()
        if not has_read:
            stopping.wait(_NAP_SECONDS)


def _refuse_cycles(feeders: dict[Consumer, list[Consumer]]) -> None:
    try:
        graphlib.TopologicalSorter(feeders).prepare()
    except graphlib.CycleError as error:
        circle = " -> ".join(consumer.subscription.topic for consumer in error.args[1])
        raise TurbineError(
            f"until_end finds no end, as the topics feed each other: {circle}"
        ) from None


@contextlib.contextmanager
def stopping_on_signals(stopping: threading.Event) -> Iterator[None]:
    """The first SIGTERM or Ctrl-C asks for a clean stop. A second does what it did before."""
    is_main = threading.current_thread() is threading.main_thread()
    before: dict[int, Any] = {}

    def restore() -> None:
        while before:
            signal.signal(*before.popitem())

    def stop(number: int, frame: object) -> None:
        restore()
        threading.Thread(target=stopping.set).start()  # this thread may hold the event's lock

    for number in (signal.SIGINT, signal.SIGTERM) if is_main else ():
        before[number] = signal.signal(number, stop) or signal.SIG_DFL
    try:
        yield
    finally:
        restore()
