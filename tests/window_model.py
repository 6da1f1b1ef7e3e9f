"""Windows by brute force: every window keeps a list of its rows."""

import math


class Model:
    """Rows are dicts with a time `t` and a key `k`. `closed` has (key, start, end, rows)."""

    def __init__(self, lateness, partitions, *, size_ms=None, slide_ms=None, gap_ms=None):
        self.size, self.slide, self.gap = size_ms, slide_ms or size_ms, gap_ms
        self.lateness, self.watermark = lateness, -math.inf
        self.newest = dict.fromkeys(range(partitions), -math.inf)
        self.open, self.closed, self.late = {}, [], []
        self.arrivals = 0

    def send(self, rows, partition=0):
        numbered = list(enumerate(rows, self.arrivals))
        self.arrivals += len(rows)
        (self._add_to_sessions if self.gap else self._add_to_windows)(numbered)
        self.newest[partition] = max([self.newest[partition], *(row["t"] for row in rows)])
        self.advance_to(min(self.newest.values()) - self.lateness)

    def _add_to_windows(self, numbered):
        for number, row in numbered:
            last = row["t"] // self.slide * self.slide
            starts = range(last, row["t"] - self.size, -self.slide)
            still_open = [start for start in starts if start + self.size > self.watermark]
            for start in still_open:
                self.open.setdefault((row["k"], start, start + self.size), []).append((number, row))
            if len(still_open) < len(starts):
                self.late.append(row)

    def _add_to_sessions(self, numbered):
        for number, row in numbered:
            key, start, end, members = row["k"], row["t"], row["t"] + self.gap, [(number, row)]
            for other in [w for w in self.open if w[0] == key and w[1] < end and start < w[2]]:
                start, end = min(start, other[1]), max(end, other[2])
                members += self.open.pop(other)
            self.open[key, start, end] = members
        for window in [window for window in self.open if window[2] <= self.watermark]:
            self.late += [row for _, row in self.open.pop(window)]

    def advance_to(self, time):
        self.watermark = max(self.watermark, time)
        for window in [window for window in self.open if window[2] <= self.watermark]:
            members = sorted(self.open.pop(window), key=lambda member: member[0])
            self.closed.append((*window, [row for _, row in members]))

    def finish(self):
        self.advance_to(max((end for _, _, end in self.open), default=-math.inf))
