"""`Switchover`, which decides when work moves from a general route to a routine."""

from typing import Any

from turbine.native.routines import Routine


class Switchover:
    """Keeps a little work from waiting for the compiler, where a routine has not been built yet.

    `threshold` is the work that repays compiling, in any unit, such as values or bytes.
    """

    def __init__(self, routine: Routine[..., Any], threshold: int) -> None:
        self._routine, self._threshold = routine, threshold
        self._work = self._next_look = 0

    def should_run(self, work: int) -> bool:
        """Count some work, and return whether the routine should do it."""
        self._work += work
        # Looking for the code on disk is slow, so it is repeated only when the work has doubled.
        if self._next_look <= self._work < self._threshold:
            self._next_look = 2 * self._work + 1
            if self._routine.is_ready:
                self._threshold = 0
        return self._work >= self._threshold
