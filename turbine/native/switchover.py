"""`Switchover`, which decides when work moves from a general route to a routine."""

from typing import Any

from turbine.native.routines import Routine


class Switchover:
    """Keeps a little work from waiting for the compiler, where a routine has not been built yet.

    `threshold` is the work that repays compiling, in any unit, such as values or bytes.
    """

    def __init__(self, routine: Routine[..., Any], threshold: int) -> None:
        self._routine, self._work_left = routine, threshold

    def should_run(self, work: int) -> bool:
        """Count some work, and return whether the routine should do it."""
        self._work_left -= work
        if self._work_left > 0 and self._routine.is_ready:
            self._work_left = 0
        return self._work_left <= 0
