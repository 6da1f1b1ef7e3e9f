"""The watermark: the time up to which a window's input counts as complete.

Only confirmed event time moves it, and a window that it passes is closed finally. Silence, and
times that too few rows have followed, move a *horizon* instead. A window that the horizon passes is
emitted early and keeps its state, so a wrong guess costs a revision and loses no row.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import msgspec

from turbine.runtime.group_state import Numbers
from turbine.windowing import times
from turbine.windowing.progress import RECENT_ROWS, InputProgress, StoredProgress
from turbine.windowing.times import MAX_TIME, MIN_TIME, TimedRows

# An *input* is a stream of rows that are in time order among themselves. Its id is a partition,
# followed by the indexes of an origin if its rows have one. An input may also be a *feeder*:
# another window, whose callback sends rows to this one. Its id is then that window's name.
InputId: TypeAlias = tuple[int | str, ...]
# The path that a row took to its topic. Each step is an index and the number of its siblings, such
# as a partition and the number of partitions.
Origin: TypeAlias = tuple[tuple[int, int], ...]
# This marks rows that came from one of the known origins, though it is not known which. The
# watermark ignores them.
UNKNOWN_ORIGIN: Origin = ((0, 0),)

_CLOCK_STEP_MS = 60_000  # a smaller change of the host's clock is an ordinary correction
# How long a forward jump of the host's clock must last to be believed.
_SECONDS_TO_TRUST_A_JUMP = 3600
_CATCHING_UP_MS = 60_000  # an origin that lags the clock by more than this still has a backlog
# A silence of all the inputs counts for at most the idle timeout divided by this.
_SHARED_SILENCES_PER_TIMEOUT = 6


class StoredWatermark(msgspec.Struct):
    """The state of a `Watermark` in a checkpoint."""

    value: int = MIN_TIME
    inputs: list[tuple[InputId, StoredProgress]] = []
    latest_clock: int = MIN_TIME  # the latest time that the host's clock has shown
    drift_ms: int = 0  # how far the horizon has moved on while every input was idle


class Probe(NamedTuple):
    """The state of the partitions, against the end offsets that were requested `elapsed_ms` ago."""

    caught_up: Collection[int]  # the partitions that have been read up to those offsets
    silent: Collection[int]  # the caught-up partitions that also had no open transaction
    elapsed_ms: int


@dataclass
class _AtLastProbe:
    """The state of an input when the end offsets were last requested.

    Reaching those offsets says nothing about later rows, so it can confirm only these times.
    """

    rows: int = 0
    median: int = MIN_TIME
    confirmed: int = MIN_TIME
    quiet_ms: int | None = None  # how long the input had been silent, or None if it was not


class _SteadyClock:
    """Follows the host's clock, but ignores a jump forward until it has lasted an hour."""

    def __init__(self) -> None:
        self._offset, self._checked_at = MAX_TIME, 0.0

    def __call__(self, now: int) -> int:
        seconds = time.monotonic()
        offset = now - int(1000 * seconds)
        has_persisted = seconds > self._checked_at + _SECONDS_TO_TRUST_A_JUMP
        if offset < self._offset + _CLOCK_STEP_MS or has_persisted:
            self._offset, self._checked_at = offset, seconds
        return now - offset + self._offset


class Watermark:
    """Tracks the progress of each input of one window, and derives its watermark and horizon."""

    def __init__(
        self, lateness_ms: int, idle_timeout_ms: int | None, stored: StoredWatermark | None = None
    ) -> None:
        self._lateness, self._idle_timeout = lateness_ms, idle_timeout_ms
        stored = stored or StoredWatermark()
        self.value = stored.value
        self._inputs = {name: InputProgress(progress) for name, progress in stored.inputs}
        self._latest_clock = stored.latest_clock
        self._drift_ms = stored.drift_ms  # how far silence has carried the horizon
        # The proper prefixes of the inputs' ids, which are not inputs to wait for themselves.
        self._branches = {name[:depth] for name in self._inputs for depth in range(len(name))}
        # The origins whose siblings have been registered.
        self._origins: set[tuple[int, Origin]] = set()
        self._probed = {name: _AtLastProbe(each.rows) for name, each in self._inputs.items()}
        self._since_any_row_ms = MAX_TIME
        self._steady_clock = _SteadyClock()

    def store(self) -> StoredWatermark:
        inputs = [(name, progress.store()) for name, progress in self._inputs.items()]
        return StoredWatermark(self.value, inputs, self._latest_clock, self._drift_ms)

    @property
    def has_rows(self) -> bool:
        return any(each.rows for each in self._inputs.values())

    @property
    def feeders(self) -> list[str]:
        """The names of the windows whose callbacks feed this one."""
        return [name[0] for name in self._inputs if isinstance(name[0], str)]

    def latest_now(self) -> int:
        """Return the present time, from which `max_future_ms` counts.

        If the host's clock was set back by a minute or more, the result does not go back with it.
        """
        now = times.wall_clock()
        self._latest_clock = max(self._latest_clock, now)
        if now + _CLOCK_STEP_MS > self._latest_clock:
            return now
        return max([self._latest_clock, *(each.recent_median() for each in self._inputs.values())])

    def time_of(self, partition: int) -> int | None:
        """Estimate the event time that a partition has reached, or return None with no rows."""
        own = [each for name, each in self._inputs.items() if name[0] == partition and each.rows]
        return min((min(each.recent[-RECENT_ROWS // 4 :]) for each in own), default=None)

    # Rows

    def add(self, partition: int, origin: Origin, row_times: Numbers, backlog: int) -> None:
        """Record the times of rows from a partition that has `backlog` more messages waiting."""
        if origin[-1:] == UNKNOWN_ORIGIN:
            return
        if origin and (partition, origin) not in self._origins:
            self._expect_siblings(partition, origin)
        progress = self._record_rows((partition, *(index for index, _ in origin)), row_times)
        # An upstream step may have a backlog that is not visible here.
        backlog = MAX_TIME if origin else backlog
        progress.confirm(min(progress.long_median(backlog), self._steady_clock(times.wall_clock())))

    def add_fed(self, feeder: str, row_times: Numbers) -> None:
        """Record the times of rows from another window's callback."""
        self._record_rows((feeder,), row_times)

    def confirm_fed(self, feeder: str, latest: int) -> None:
        """Confirm a time from a feeder's final result, which needs no later rows to support it."""
        self._inputs.setdefault((feeder,), InputProgress()).confirm(min(latest, times.wall_clock()))

    def _record_rows(self, name: InputId, row_times: Numbers) -> InputProgress:
        if name not in self._inputs:
            self._inputs[name] = InputProgress()
        self._inputs[name].add(row_times)
        self._drift_ms = 0
        return self._inputs[name]

    def _expect_siblings(self, partition: int, origin: Origin) -> None:
        """Register an origin's siblings as inputs, so that they are awaited before they send."""
        self._origins.add((partition, origin))
        branch: InputId = (partition,)
        for index, count in origin:
            self._branches.add(branch)
            if branch in self._inputs and not self._inputs[branch].rows:
                del self._inputs[branch]
            for sibling in range(count):
                if (*branch, sibling) not in self._branches:
                    self._inputs.setdefault((*branch, sibling), InputProgress())
            branch = (*branch, index)

    def _awaited(self, partitions: Collection[int]) -> dict[InputId, InputProgress]:
        """Return the inputs to wait for: those of these partitions, and all the feeders.

        A window that only callbacks feed does not wait for any partition.
        """
        if any(isinstance(name[0], int) for name in self._inputs):
            for partition in partitions:
                if (partition,) not in self._inputs and (partition,) not in self._branches:
                    self._inputs[partition,] = InputProgress()
        inputs = self._inputs.items()
        return {n: each for n, each in inputs if n[0] in partitions or isinstance(n[0], str)}

    def follow_clock_back(self, rows: TimedRows) -> bool:
        """Forget future times after the host's clock was set back, once new rows agree with it.

        Return whether the watermark has gone back.
        """
        now = times.wall_clock()
        if now + _CLOCK_STEP_MS > self._latest_clock or rows.earliest > now + self._lateness:
            return False
        self._latest_clock = now
        for name, progress in self._inputs.items():
            if progress.confirmed > now:
                self._inputs[name] = InputProgress()
                self._probed.pop(name, None)
        if self.value <= now:
            return False
        self.value = int(rows.times[rows.times <= now + self._lateness][0]) - self._lateness
        return True

    # Advancing

    def reachable(self, partitions: Collection[int]) -> int:
        """Return the furthest watermark that the confirmed times of all the inputs allow."""
        confirmed = (each.confirmed for each in self._awaited(partitions).values())
        return min(confirmed, default=MIN_TIME) - self._lateness

    def trust_first_rows(self, count: int) -> None:
        """Confirm the newest time of each partition that has had fewer than `count` rows."""
        for name, progress in self._inputs.items():
            if progress.rows < count and isinstance(name[0], int):
                progress.confirm(
                    progress.newest_supported(self._lateness, ceiling=times.wall_clock())
                )

    def probe(
        self, partitions: Collection[int], probe: Probe, *, is_binding: bool
    ) -> tuple[int, int]:
        """Return how far the watermark may move now, and the horizon.

        `is_binding` is set for a window that never revises its results. The horizon then closes
        windows finally, so it trusts no time in the future.
        """
        now, inputs = times.wall_clock(), self._awaited(partitions)
        probed = {name: self._probed.get(name) or _AtLastProbe() for name in inputs}
        toward_idle_ms = self._time_toward_idle(
            any(inputs[n].rows > probed[n].rows for n in inputs), probe
        )
        confirmed, likely, quiet_ms = {}, {}, {}
        for name, progress in inputs.items():
            before, is_feeder = probed[name], isinstance(name[0], str)
            sources = partitions if is_feeder else [name[0]]
            reached = guess = before.confirmed
            if is_feeder:
                reached, guess = progress.confirmed, max(progress.recent, default=MIN_TIME)
            elif name[0] in probe.caught_up:
                reached, guess = self._times_when_caught_up(
                    name, before, now, is_binding=is_binding
                )
                progress.confirm(reached)
            likely[name] = max(reached, guess)
            if progress.rows == before.rows and all(p in probe.silent for p in sources):
                quiet_ms[name] = (before.quiet_ms or 0) + probe.elapsed_ms
                progress.behind_ms += toward_idle_ms
            if name not in quiet_ms or not self._is_idle(progress.behind_ms):
                confirmed[name] = reached
            self._probed[name] = _AtLastProbe(
                progress.rows, progress.recent_median(), progress.confirmed, quiet_ms.get(name)
            )
        horizon = self._horizon(likely, quiet_ms, probe.elapsed_ms)
        horizon = min(horizon, self._steady_clock(now) if is_binding else now) - self._lateness
        return min(confirmed.values(), default=MIN_TIME) - self._lateness, horizon

    def _times_when_caught_up(
        self, name: InputId, before: _AtLastProbe, now: int, *, is_binding: bool
    ) -> tuple[int, int]:
        """Return the time that a caught-up input has surely reached, and its likely time."""
        progress = self._inputs[name]
        reached = guess = min(before.median, progress.recent_median())
        # A time in the future means that a producer's clock is fast, or that the host's is slow.
        if reached > now + self._lateness:
            reached = min(reached, progress.long_median(0))
        elif name[1:] and reached < now - _CATCHING_UP_MS:  # the upstream step still has a backlog
            reached = min(reached, progress.long_median(MAX_TIME))
        reached = max(before.confirmed, min(reached, self._steady_clock(now)))
        if (fresh := progress.rows - before.rows) <= RECENT_ROWS // 2:
            ceiling = now + self._lateness if is_binding else MAX_TIME
            guess = progress.newest_supported(self._lateness, skipped=fresh, ceiling=ceiling)
        elif is_binding:
            guess = reached
        return reached, guess

    def _time_toward_idle(self, has_rows: bool, probe: Probe) -> int:
        """Return how much of the elapsed time counts toward the idle timeout of quiet inputs.

        An input is idle when it is silent while others send rows. So a silence of all the inputs
        counts for only part of the timeout.
        """
        self._since_any_row_ms += probe.elapsed_ms
        if not has_rows:
            return 0
        longest = max(probe.elapsed_ms, (self._idle_timeout or 0) // _SHARED_SILENCES_PER_TIMEOUT)
        credit, self._since_any_row_ms = min(self._since_any_row_ms, longest), 0
        return credit

    def _is_idle(self, ms: int | None) -> bool:
        return ms is not None and self._idle_timeout is not None and ms >= self._idle_timeout

    def _horizon(
        self, likely: dict[InputId, int], quiet_ms: dict[InputId, int], elapsed_ms: int
    ) -> int:
        """Return the earliest likely time of an active input.

        When every input is idle, the horizon moves on from the newest time at the clock's rate.
        """
        active = [time for name, time in likely.items() if not self._is_idle(quiet_ms.get(name))]
        if active or not likely:
            return min(active, default=MIN_TIME)
        self._drift_ms += min(elapsed_ms, min(quiet_ms.values()) - (self._idle_timeout or 0))
        return max(likely.values()) + self._drift_ms
