"""Spreading work over a plain pool. Numba's own parallel layers are unsafe with fork."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from turbine import profiling

T = TypeVar("T")
R = TypeVar("R")


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="turbine")  # started on demand


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def map_in_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Apply `work` to each item, in this thread and others, and wait for all of them to stop."""
    if threads < 2 or len(items) < 2 or profiling.current.get():
        return [work(item) for item in items]
    results: dict[int, R] = {}
    queue = list(reversed(range(len(items))))

    def drain() -> None:
        try:
            while True:
                try:
                    index = queue.pop()
                except IndexError:
                    return
                results[index] = work(items[index])
        finally:
            queue.clear()

    helpers = [_pool().submit(drain) for _ in range(min(threads, len(items)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return [results[index] for index in range(len(items))]


def map_ahead(work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Yield the result of `work` for each item in order, while threads work on the next few.

    An error comes in its turn, even if `items` raised it.
    """
    items, pending = iter(items), collections.deque[Future[R]]()
    is_alone = threads < 2 or profiling.current.get()
    yield from map(work, items if is_alone else itertools.islice(items, 1))
    try:
        while True:
            try:
                pending.append(_pool().submit(work, next(items)))
            except Exception as error:
                while pending:
                    yield pending.popleft().result()
                if isinstance(error, StopIteration):
                    return
                raise
            if len(pending) > threads:
                yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def ranges(rows: int, parts: int) -> list[tuple[int, int]]:
    """Split rows into near-equal ranges. Each starts at a multiple of 64, so on a bitmap word."""
    size = max(64, -(-rows // (64 * parts)) * 64)
    return [(start, min(rows, start + size)) for start in range(0, max(rows, 1), size)]
