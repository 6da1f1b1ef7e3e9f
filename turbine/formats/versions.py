"""Tells whether a file has changed without opening it, so that what was read can be kept."""

import os
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from turbine.forking import StateLocks
from turbine.formats.files import File

T = TypeVar("T")

# A file could change again within one tick of the clock that dates it, and so keep its time.
_FINE_TICK_NS, _COARSE_TICK_NS, _REMOTE_TICK_NS = 50 * 10**6, 3 * 10**9, 60 * 10**9


def version_of(file: File) -> Hashable | None:
    """Return a value that any change to a file would alter, or None if there is none yet."""
    if file.is_local:
        try:
            status = os.stat(file.path)
        except OSError:
            return None
        changed = max(status.st_mtime_ns, status.st_ctime_ns)
        tick = _FINE_TICK_NS if changed % 10**9 else _COARSE_TICK_NS
        version: Hashable = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    elif file.modified_ns:
        changed, tick = file.modified_ns, _REMOTE_TICK_NS
        version = file.server, file.name, file.modified_ns
    else:
        return None
    return (file.path, file.size, version) if time.time_ns() - changed > tick else None


class FileCache(Generic[T]):
    """What was read from files, by their versions. The least recently used is evicted."""

    def __init__(self, room: int, size_of: Callable[[T], int]) -> None:
        self._room, self._size_of = room, size_of
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._locks = StateLocks()

    def get(self, file: File, read: Callable[[File], T]) -> T:
        if (version := version_of(file)) is None:
            return read(file)
        with self._locks.change:
            if version in self._values:
                self._values.move_to_end(version)
                return self._values[version]
        value = read(file)
        with self._locks.change:
            if version not in self._values:
                self._values[version] = value
                self._room -= self._size_of(value)
            while self._room < 0:
                self._room += self._size_of(self._values.popitem(last=False)[1])
        return value
