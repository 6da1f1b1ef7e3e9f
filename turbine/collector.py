"""Pausing Python's garbage collector while planning or compiling, which make many objects."""

import contextlib
import gc
import os
import threading
from collections.abc import Iterator

_pausing = threading.Lock()  # held by the one thread that has paused the collector


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Put off collections until a block ends. They would search the whole heap again and again."""
    if not (gc.isenabled() and _pausing.acquire(blocking=False)):
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pausing.locked():
        gc.enable()
        _pausing.release()


if hasattr(os, "register_at_fork"):  # a child lacks the thread that would resume it
    os.register_at_fork(after_in_child=_resume)
