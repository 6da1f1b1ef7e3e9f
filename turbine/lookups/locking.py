"""The lock that keeps a lookup from changing while a program is reading it."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

from turbine.errors import TurbineError

T = TypeVar("T")
R = TypeVar("R")

# How long a reader lets a waiting writer go first. It cannot wait for ever, as the readers that the
# writer is waiting for may in turn be waiting for it.
_PATIENCE_SECONDS = 0.5


class ReadWriteLock:
    """Admits any number of readers, or one writer. Readers take no mutex unless one waits."""

    def __init__(self) -> None:
        self._readers: list[int] = []  # a thread is listed once for each read that it is inside
        self._start()
        _all_locks.add(self)

    def _start(self) -> None:
        self._readers[:] = [each for each in self._readers if each == threading.get_ident()]
        self._changed = threading.Condition()  # a writer holds it for as long as it writes
        self._writers = self._writes = 0

    def guarding(self, read: Callable[[T], R]) -> Callable[[T], R]:
        """Return a function that calls `read` as a reader."""
        readers, identify = self._readers, threading.get_ident

        def guarded(given: T) -> R:
            thread = identify()
            try:
                readers.append(thread)
                if self._writers and readers.count(thread) == 1:
                    self._give_way(thread)
                return read(given)
            finally:
                readers.remove(thread)
                if self._writers:
                    with self._changed:
                        self._changed.notify_all()

        return guarded

    def _give_way(self, thread: int) -> None:
        with self._changed:
            writes = self._writes
            try:
                self._readers.remove(thread)
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._writes != writes or not self._writers, _PATIENCE_SECONDS
                )
            finally:
                self._readers.append(thread)

    def refuse_readers(self) -> None:
        """Raise if this thread is a reader, which could only wait for itself."""
        if threading.get_ident() in self._readers:
            raise TurbineError(
                "a lookup cannot be changed from inside a program that reads it; change it "
                "between batches"
            )

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self._changed:
            try:
                self._writers += 1
                self._changed.wait_for(lambda: not self._readers)
                yield
            finally:
                self._writers, self._writes = self._writers - 1, self._writes + 1
                self._changed.notify_all()


_all_locks = weakref.WeakSet[ReadWriteLock]()


def _forget_other_threads() -> None:
    for lock in _all_locks:
        lock._start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
