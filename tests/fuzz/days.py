"""Simulates a consumer with default settings, on a simulated clock and simulated topics.

A case has senders with fast clocks, stalls, skewed backlogs, jumps of the host's clock, restarts,
runs to the end, roll-ups and re-keying. Every row with a correct time is in order within its
partition. So no row may be rejected, and the last result of each window has to count all its rows.
"""

import random
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from tests.fuzz.search import shorter
from turbine import aggregates as agg
from turbine import windowing as win
from turbine.streaming import origins
from turbine.streaming.checkpoints import checkpoint
from turbine.streaming.invoker import FromPartition
from turbine.streaming.outages import Backoff
from turbine.streaming.processor import Processor
from turbine.streaming.subscription import Subscription
from turbine.windowing import times, watermark
from turbine.windowing.watermark import Probe

START, MINUTE, DAY = 1_700_000_000_000, 60_000, 86_400_000
KEYS, ROLL_UP_MS = 3, 10 * MINUTE
SHAPES = [
    (win.PersistentTumbling, {"size_ms": 10_000}),
    (win.PersistentTumbling, {"size_ms": 5 * MINUTE}),
    (win.PersistentSliding, {"size_ms": MINUTE, "slide_ms": 20_000}),
    (win.PersistentSession, {"gap_ms": 20_000}),
]


@dataclass(frozen=True)
class Round:
    """Senders write for a while, the consumer catches up, and then something happens."""

    seed: int
    span_ms: int
    rows: tuple  # the number of rows for each partition
    fast: str | None  # "scattered", or "burst"
    then: str  # "go on", "stall", "restart", "until_end", "clock ahead" or "clock behind"


@dataclass(frozen=True)
class Days:
    name = "days"

    kind: type
    lengths: dict
    delay_ms: int  # of the messages, behind the clock
    hop: str | None  # "keyed" or "keyless", if they pass through another topic first
    roll_up: str | None  # the kind of callback that feeds another window and the state
    rounds: list

    @classmethod
    def from_seed(cls, seed):
        draw = random.Random(f"days {seed}")
        partitions, has_fast = draw.choice([1, 2, 4]), draw.random() < 0.7
        events = ["go on", "stall", "stall", "restart", "until_end", "clock ahead", "clock behind"]
        rounds = [
            Round(
                draw.randrange(10**9),
                draw.choice([2000, 45_000, 20 * MINUTE]),
                tuple(draw.choice([3, 30, 100, 1500]) for _ in range(partitions)),
                draw.choice(["scattered", "burst"]) if has_fast else None,
                draw.choice(events),
            )
            for _ in range(draw.randrange(3, 7))
        ]
        hop = draw.choice([None, None, "keyed", "keyless"])
        roll_up = draw.choice([None, None, "on_close", "on_close_batch"])
        return cls(*draw.choice(SHAPES), draw.choice([0, 20_000, DAY]), hop, roll_up, rounds)

    def __len__(self):
        return 1

    def smaller(self):
        yield from (replace(self, rounds=rounds) for rounds in shorter(self.rounds))
        yield from (replace(self, **{n: None}) for n in ("hop", "roll_up") if getattr(self, n))

    def handler(case):
        class Handler:
            def __init__(self):
                callbacks = {"on_close": self.one, "on_close_batch": self.many}
                callback = case.roll_up or "on_close_batch"
                options = {"key": "k", "time_column": "t", callback: callbacks[callback]}
                value = agg.Multi(n=agg.Count(), total=agg.Sum("t"))
                self.window = case.kind(self, name="w", value=value, **options, **case.lengths)
                self.outer = win.PersistentTumbling(
                    self,
                    name="outer",
                    size_ms=ROLL_UP_MS,
                    time_column="window_start_ms",
                    value=agg.Multi(rows=agg.Sum("n"), peak=agg.Max("n")),
                    on_close_batch=lambda state, closed: closed,
                )

            def process(self, batch, state):
                self.window.update(batch, state)
                state.put("uncounted", state.get("uncounted", 0) + len(batch))

            def one(self, state, window, v):
                bounds = {"window_start_ms": window.start_ms, "window_end_ms": window.end_ms}
                return self.many(
                    state, pa.RecordBatch.from_pylist([{**window.group, **bounds, **v}])
                )

            def many(self, state, closed):
                if case.roll_up:
                    self.outer.update(closed, state)
                    counts = closed["n"].to_pylist()
                    state.put("uncounted", state.get("uncounted") - sum(counts))
                    state.put("peak", max(state.get("peak", 0), *counts))
                return closed

        return Handler

    def check(self):
        with pytest.MonkeyPatch.context() as patch:
            world = World(self)
            patch.setattr(times, "wall_clock", lambda: world.now + world.clock_error)
            patch.setattr(watermark, "time", SimpleNamespace(monotonic=lambda: world.now / 1000))
            world.play()
        assert not world.rejections, (len(world.rejections), world.rejections[0])
        expected = self._by_brute_force(world.sent)
        inner = [row for row in world.results if "k" in row]
        found = {window: (row["n"], row["total"]) for window, row in last_results(inner).items()}
        assert found == {window: (len(ts), sum(ts)) for window, ts in expected.items()}
        if self.roll_up:
            self._check_roll_up(world, {window: len(ts) for window, ts in expected.items()})

    def _check_roll_up(self, world, counts):
        parts = defaultdict(list)
        for (_, start, _), count in counts.items():
            parts[start // ROLL_UP_MS * ROLL_UP_MS].append(count)
        outer = last_results([row for row in world.results if "k" not in row])
        found = {start: (row["rows"], row["peak"]) for (_, start, _), row in outer.items()}
        # A session that is revised may leave a window with no rows.
        found = {start: values for start, values in found.items() if values != (None, None)}
        assert found == {start: (sum(each), max(each)) for start, each in parts.items()}
        uncounted = len(world.sent) - sum(counts.values())
        assert dict(world.processor.state.items()) == {
            "uncounted": uncounted,
            "peak": max(counts.values()),
        }

    def _by_brute_force(self, sent):
        windows = defaultdict(list)
        if gap := self.lengths.get("gap_ms"):
            sessions = []
            for key, time in sorted(sent):
                if not sessions or sessions[-1][0] != key or time >= sessions[-1][1][-1] + gap:
                    sessions.append((key, []))
                sessions[-1][1].append(time)
            return {(key, each[0], each[-1] + gap): each for key, each in sessions}
        size = self.lengths["size_ms"]
        slide = self.lengths.get("slide_ms", size)
        for key, time in sent:
            for start in range(time // slide * slide, time - size, -slide):
                windows[key, start, start + size].append(time)
        return windows


def last_results(rows):
    """Return the results that stand. Each replaces, and never repeats, earlier ones within it."""
    by_key = defaultdict(dict)
    for row in rows:
        own, start, end = by_key[row.get("k")], row["window_start_ms"], row["window_end_ms"]
        row.pop("window_revision", None)
        assert own.get((start, end)) != row or "k" not in row, f"{row} is emitted twice"
        for bounds in [bounds for bounds in own if start <= bounds[0] and bounds[1] <= end]:
            del own[bounds]
        own[start, end] = row
    return {(key, *bounds): row for key, own in by_key.items() for bounds, row in own.items()}


class World:
    """Simulated topics. Each partition's log holds rows of a key, a time and any headers."""

    def __init__(self, case):
        self.case, self.now, self.clock_error = case, START, 0
        count = len(case.rounds[0].rows)
        self.inputs = [[] for _ in range(count)]
        self.logs = [[], []] if case.hop else self.inputs
        self.read, self.passed, self.ends = Counter(), Counter(), None
        self.written_until = START - case.delay_ms
        self.sent, self.results, self.rejections = [], [], []
        self.subscription = Subscription(case.handler(), "job", "in", "out")
        self._start(None)

    def _start(self, stored):
        backoff = Backoff(threading.Event())
        self.processor = Processor(self.subscription, stored, self, Counter(), backoff)
        self.processor.partitions, self.ends = range(len(self.logs)), None

    def publish(self, batch, runs):
        self.results += batch.to_pylist()

    def reject(self, rejections):
        self.rejections += rejections

    def play(self):
        for each in self.case.rounds:
            draw = random.Random(each.seed)
            self._write(each, draw)
            self._catch_up(draw)
            self.clock_error = {"clock ahead": DAY, "clock behind": -DAY}.get(each.then, 0)
            for _ in range(40 if each.then == "stall" else 2):
                self._tick(2000 if each.then == "stall" else 250)
            if each.then == "until_end":
                self._finish()
            if each.then in ("restart", "until_end"):
                state = checkpoint.Checkpoint("test", None, self.processor.store(), {})
                self._start(checkpoint.decode(checkpoint.encode(state), "test").handler)
        self._finish()

    def _write(self, round, draw):
        """Write rows whose times continue from the last ones, and so cover any stall."""
        start = self.written_until
        self.now += round.span_ms
        self.written_until = self.now - self.case.delay_ms
        for log, count in zip(self.inputs, round.rows, strict=True):
            burst = draw.randrange(count // 2 + 1) if round.fast == "burst" else count
            for n, time in enumerate(
                sorted(draw.randrange(start, self.written_until) for _ in range(count))
            ):
                is_fast = burst <= n < burst + count // 10
                is_fast |= round.fast == "scattered" and draw.random() < 0.08
                time += draw.randrange(30 * MINUTE) if is_fast else 0
                log.append((n % KEYS, time, None))
                self.sent.append((n % KEYS, time))
            if not self.case.hop and draw.random() < 0.5:  # the other senders are a moment later
                self._catch_up(draw)
                for _ in range(3):
                    self._tick(250)

    def _catch_up(self, draw):
        """Consume the backlog unevenly, with the second step reading before the first is done."""
        steps = [(self._read, self.logs, self.read)]
        steps += [(self._pass_on, self.inputs, self.passed)] if self.case.hop else []
        weights = [draw.choice([1, 20]) for _ in range(4)]
        while work := [
            (step, p)
            for step, logs, done in steps
            for p, log in enumerate(logs)
            if done[p] < len(log)
        ]:
            step, partition = draw.choices(work, [weights[p] for _, p in work])[0]
            step(partition, draw.choice([20, 300]), draw)
            if draw.random() < 0.15:
                self._tick(250)

    def _pass_on(self, partition, count, draw):
        rows = self.inputs[partition][self.passed[partition] :][:count]
        self.passed[partition] += len(rows)
        run = origins.OriginRun(((7, 0), (partition, len(self.inputs))), 0, len(rows))
        has_keys = self.case.hop == "keyed"
        every = origins.label_interval(run, has_keys=has_keys)
        for n, (key, time, _) in enumerate(rows):
            is_labelled = n % every == 0 or n == len(rows) - 1
            # Messages with no key stick to a partition for a while.
            target = key if has_keys else (n * 2 >= len(rows))
            self.logs[target % 2].append((key, time, is_labelled and origins.encode(run.origin)))

    def _read(self, partition, count, draw):
        log, start = self.logs[partition], self.read[partition]
        keys, row_times, found = zip(*log[start : start + count], strict=True)
        offsets, labels = np.arange(start, start + len(keys)), origins.OriginLabels()
        for offset, label in enumerate(found, start):
            if label:
                labels.add(offset, offset, label)
        batch = pa.record_batch({"k": keys, "t": row_times, "_kafka_offset": offsets})
        self.processor._apply(
            FromPartition(partition, len(log) - start, labels.take(offsets), batch)
        )
        self.processor.advance()
        self.read[partition] += len(keys)

    def _tick(self, ms):
        self.now += ms
        caught_up = [p for p, end in enumerate(self.ends or ()) if self.read[p] >= end]
        self.processor.probe(Probe(caught_up, caught_up, ms))
        self.ends = [len(log) for log in self.logs]

    def _finish(self):
        self.processor.settle(self.processor.partitions, self.processor.partitions)
        self.processor.finish()
