"""An event loop in a thread of its own, so that async functions also work inside a running one."""

import inspect
import threading
from collections.abc import Callable
from typing import Any


class EventLoop:
    """It starts when it is first used."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loop: Any = None
        self._semaphore: Any = None
        self._thread = threading.current_thread()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a plain or async function in the loop, and wait for its result."""
        import asyncio

        async def run() -> Any:
            result = function(*args)
            return await result if inspect.isawaitable(result) else result

        with self._lock:
            if self._loop is None or not self._thread.is_alive():  # a fork has lost the thread
                self._loop, self._semaphore = asyncio.new_event_loop(), None
                self._thread = threading.Thread(target=_serve, args=[self._loop], daemon=True)
                self._thread.start()
            future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    def semaphore(self, count: int) -> Any:
        """One for all that run in the loop, and only for them."""
        import asyncio

        self._semaphore = self._semaphore or asyncio.Semaphore(count)
        return self._semaphore

    def close(self) -> None:
        with self._lock:
            loop, self._loop = self._loop, None
        if loop is not None:
            loop.call_soon_threadsafe(loop.stop)


def _serve(loop: Any) -> None:
    import asyncio

    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels what is left
        runner.get_loop().run_forever()
