"""Estimates how far one input has got in event time, when some rows come from fast clocks.

No single time is trusted. Progress is the median time of the latest rows, which a minority of fast
clocks cannot move. Rows from fast clocks also come in bursts, so while a backlog remains, the
median of a much longer run of rows has to agree too.
"""

import msgspec
import numpy as np

from turbine.runtime.group_state import Numbers
from turbine.windowing.times import MIN_TIME

RECENT_ROWS = 64  # how many of an input's latest times are kept
# Every 61st time is sampled. The step is prime, so that senders who take turns are all sampled.
SAMPLE_EVERY, MAX_SAMPLES = 61, 256


def _median_of_last(times: Numbers, count: int) -> int:
    """Return the latest time that most of the last `count` rows reached.

    If there are fewer than `count` rows, the missing ones count as the earliest.
    """
    last = times[-count:].copy()
    if (position := len(last) - 1 - count // 2) < 0:
        return MIN_TIME
    last.partition(position)
    return int(last[position])


def _last_of(earlier: Numbers, later: Numbers, count: int) -> Numbers:
    """Return a copy of the last `count` items of two arrays in a row."""
    if len(later) >= count:
        return later[-count:].copy()
    return np.concatenate([earlier[len(later) - count :], later])


class StoredProgress(msgspec.Struct):
    """The fields of an `InputProgress` in a checkpoint, so that a restart changes no decision."""

    confirmed: int = MIN_TIME  # the input is known to have reached this time
    rows: int = 0  # how many rows the input has had in all
    recent: list[int] = []  # the times of the last `RECENT_ROWS` rows
    samples: list[int] = []  # every `SAMPLE_EVERY`th time, up to the last `MAX_SAMPLES`
    behind_ms: int = 0  # how long the input has been quiet while others moved on


class InputProgress:
    """The recent event times of one input. `StoredProgress` describes its fields."""

    def __init__(self, stored: StoredProgress | None = None) -> None:
        stored = stored or StoredProgress()
        self.confirmed, self.rows, self.behind_ms = stored.confirmed, stored.rows, stored.behind_ms
        self._recent = np.array(stored.recent, np.int64)
        self._samples = np.array(stored.samples, np.int64)

    def store(self) -> StoredProgress:
        samples = self._samples.tolist()
        return StoredProgress(self.confirmed, self.rows, self.recent, samples, self.behind_ms)

    @property
    def recent(self) -> list[int]:
        times: list[int] = self._recent.tolist()
        return times

    def add(self, times: Numbers) -> None:
        first_sample = -self.rows % SAMPLE_EVERY
        self._samples = _last_of(self._samples, times[first_sample::SAMPLE_EVERY], MAX_SAMPLES)
        self._recent = _last_of(self._recent, times, RECENT_ROWS)
        self.rows += len(times)
        self.behind_ms = 0

    def confirm(self, time: int) -> None:
        self.confirmed = max(self.confirmed, time)

    def recent_median(self) -> int:
        """Return the median time of the last `RECENT_ROWS` rows."""
        return _median_of_last(self._recent, RECENT_ROWS)

    def long_median(self, backlog: int) -> int:
        """Return the median time of the last third of the rows, as far back as samples go.

        The `backlog` counts among the rows. A burst of fast rows that is a tenth of the total
        cannot move this median. The result is never later than `recent_median`.
        """
        samples = min(MAX_SAMPLES, (self.rows + backlog) // (3 * SAMPLE_EVERY))
        return min(self.recent_median(), _median_of_last(self._samples, max(samples, 3)))

    def newest_supported(
        self, lateness_ms: int, *, skipped: int = 0, ceiling: int = -MIN_TIME
    ) -> int:
        """Return the newest recent time that does not make most of the rows after it late.

        The last `skipped` rows and times above `ceiling` cannot be chosen, but still count against
        others.
        """
        recent = self.recent
        candidates = enumerate(recent[: len(recent) - skipped])
        for position, time in sorted(candidates, key=lambda pair: pair[1], reverse=True):
            followers = recent[position + 1 :]
            behind = sum(follower < time - lateness_ms for follower in followers)
            if time <= ceiling and (not behind or 2 * behind < len(followers)):
                return time
        return MIN_TIME
