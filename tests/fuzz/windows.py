"""Windows against a brute-force model, under random batching, partitioning and restarts."""

import json
import random
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

import pyarrow as pa
import pytest

from tests.fuzz.aggregates import aggregate_of, summary
from tests.fuzz.search import shorter
from tests.windowing.model import Model
from turbine import aggregates as agg
from turbine import windowing as win
from turbine.testing import Harness
from turbine.windowing import cells, sliding

SCHEMA = pa.schema({"id": "int64", "t": "int64", "k": "string", "x": "int64", "word": "string"})
SCHEMA = SCHEMA.append(pa.field("price", pa.decimal128(30, 2)))
PRICES = [None, *map(Decimal, ["19.99", "-0.29", "1.15", "7e20", "-92233720368547758.09"])]


SETS = [  # each member is an aggregate, its columns and its options
    [
        ("Count", ["id"], {}),
        *((name, ["x"], {}) for name in ("Sum", "Min", "Variance", "First")),
        *((name, ["id", "x"], {}) for name in ("First", "Last")),
        *((name, ["price"], {}) for name in ("Sum", "Min")),
    ],
    [
        *((name, ["word"], {}) for name in ("Max", "Last", "CountDistinct")),
        *((name, ["id", "word"], {}) for name in ("First", "Last")),
        ("ApproxCountDistinct", ["x"], {}),
        ("TDigestQuantile", ["x"], {"q": 0.5}),
        *((name, ["word"], {}) for name in ("Mode", "StringAgg")),
        ("List", ["id", "x"], {}),
        ("Median", ["x"], {}),
        ("Last", ["x"], {"skip_nulls": False}),
    ],
]
SHAPES = [
    (win.PersistentTumbling, {"size_ms": 10}),
    (win.PersistentSliding, {"size_ms": 60, "slide_ms": 10}),
    (win.PersistentSliding, {"size_ms": 25, "slide_ms": 7}),
    (win.PersistentSliding, {"size_ms": 11, "slide_ms": 10}),
    (win.PersistentSliding, {"size_ms": 4, "slide_ms": 9}),
    (win.PersistentSliding, {"size_ms": 100, "slide_ms": 1}),
    (win.PersistentSliding, {"size_ms": 131, "slide_ms": 3}),
    (win.PersistentSession, {"gap_ms": 1}),
    (win.PersistentSession, {"gap_ms": 15}),
]


def random_batches(draw):
    time, number = draw.choice([-300, 0, 1_700_000_000_000]), 0
    pace, jitter = draw.choice([0.2, 1, 6]), draw.choice([0, 8, 70])
    fast_share = draw.choice([0, 0, 0.1])
    for _ in range(draw.randrange(10, 30)):
        time += draw.choice([0] * 12 + [150, 10**6])
        rows = []
        for _ in range(draw.choice([1, 2, 5, 40])):
            time, number = time + draw.random() * pace, number + 1
            is_fast = draw.random() < fast_share
            rows.append(
                {
                    "id": number,
                    "t": int(time - draw.random() ** 3 * jitter + is_fast * draw.random() * 500),
                    "k": draw.choice([None, "a", "b", f"a key of some length {number // 25}"]),
                    "x": draw.choice([None, -1, 0, 3, 40]),
                    "word": draw.choice([None, "", "a", "ab", "something rather longer"]),
                    "price": PRICES[number % len(PRICES)],
                }
            )
        yield rows


def _comparable(value, is_exact):
    if not isinstance(value, Fraction | Decimal):
        return value
    return Fraction(value) if is_exact else float(value)


@dataclass(frozen=True)
class Windows:
    name = "windows"

    kind: type
    lengths: dict
    members: list
    lateness: int
    partitions: int
    on_error: str
    on_late: str
    acts_large: bool  # small inputs take the paths of large ones
    events: list  # "restart", "finish", or some rows and their partition

    @classmethod
    def from_seed(cls, seed):
        draw = random.Random(f"windows {seed}")
        any_sliding = {"size_ms": draw.randint(1, 90), "slide_ms": draw.randint(1, 30)}
        kind, lengths = draw.choice([*SHAPES, *[(win.PersistentSliding, any_sliding)] * 2])
        partitions, events = draw.choice([1, 1, 3]), []
        for rows in random_batches(draw):
            events.append((rows, draw.randrange(partitions)))
            events += ["restart"] * (draw.random() < 0.1) + ["finish"] * (draw.random() < 0.03)
        members, lateness = draw.choices(SETS, [2, 1])[0], draw.choice([0, 5, 100])
        on_error, acts_large = draw.choice(["raise", "raise", "dead_letter"]), draw.random() < 0.5
        on_late = draw.choice(["revise", "revise", "reject"])
        options = lateness, partitions, on_error, on_late, acts_large
        return cls(kind, lengths, members, *options, events)

    def __len__(self):
        return 1

    def _handler(case):
        values = {
            f"v{number}": aggregate_of(name, columns, **options)
            for number, (name, columns, options) in enumerate(case.members)
        }

        class Handler:
            def __init__(self):
                self.window = case.kind(
                    self,
                    name="w",
                    key=["k"],
                    value=agg.Multi(**values),
                    time_column="t",
                    allowed_lateness_ms=case.lateness,
                    on_late=case.on_late,
                    on_close_batch=lambda state, batch: batch,
                    **case.lengths,
                )

            def process(self, batch, state):
                self.window.update(batch, state)

        return Handler

    def check(self):
        with pytest.MonkeyPatch.context() as patch:
            if self.acts_large:
                for name in ("_ROWS_PER_MERGE", "_ROWS_PER_MERGED_KEY", "_SPARE_CELLS"):
                    patch.setattr(cells, name, 0)
                patch.setattr(sliding, "_MAX_RESULTS", 40)
                patch.setattr(sliding, "_MAX_BLOB_RESULTS", 4)
            harness, model = self._play()
        found = harness.output.to_pylist()
        known = {}  # neighbouring windows often have the same rows
        for row, (key, start, end, rows, revision) in zip(found, model.results, strict=True):
            assert (row.pop("window_revision", None) or 0) == revision, (row, revision)
            if (ids := tuple(each["id"] for each in rows)) not in known:
                known[ids] = self._summaries(rows)
            expected = known[ids] | {"k": key, "window_start_ms": start, "window_end_ms": end}
            assert row == expected or row == pytest.approx(expected, abs=1e-9), (row, expected)
        late = [json.loads(payload)["id"] for payload in harness.rejected["payload"].to_pylist()]
        assert sorted(late) == sorted(row["id"] for row in model.late), (late, model.late)

    def _summaries(self, rows):
        found = (
            summary(name, [[row[column] for row in rows] for column in columns], **options)
            for name, columns, options in self.members
        )
        return {
            f"v{n}": _comparable(value, is_exact=columns == ["price"])
            for n, (value, (_, columns, _)) in enumerate(zip(found, self.members, strict=True))
        }

    def _play(self):
        harness = Harness(self._handler(), partitions=self.partitions, on_error=self.on_error)
        model = Model(self.lateness, self.partitions, self.on_late, **self.lengths)
        for event in (*self.events, "finish"):
            if event == "restart":
                harness.restart()
            elif event == "finish":
                harness.finish()
                model.finish()
            else:
                harness.send(pa.RecordBatch.from_pylist(event[0], SCHEMA), event[1])
                model.send(*event)
            found, expected = harness.output.num_rows, len(model.results)
            assert found == expected, f"{found} results, not {expected}"
        return harness, model

    def smaller(self):
        yield from (replace(self, events=events) for events in shorter(self.events))
        for number, event in enumerate(self.events):
            for rows in () if isinstance(event, str) else shorter(event[0]):
                events = [*self.events[:number], (rows, event[1]), *self.events[number + 1 :]]
                yield replace(self, events=events)
