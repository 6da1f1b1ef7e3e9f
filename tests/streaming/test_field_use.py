"""With inferred types, fields that a handler never reads are skipped, and cannot fail a message."""

import functools
import json

import pytest

import turbine
from turbine import aggregates as agg
from turbine import functions as fn
from turbine import windowing as win
from turbine.streaming.field_use import FieldUse
from turbine.testing import Harness

program = turbine.compile(fn.col("b") + 1)


class Totals:
    def __init__(self):
        self.window = win.PersistentTumbling(
            self, name="w", size_ms=1000, key=["a"], value=agg.Sum("b"), on_close=self.emit
        )

    def process(self, batch, state):
        self.window.update(batch, state)

    def emit(self, state, window, total):
        return {"a": [window.group["a"]], "total": [total]}


class Replacing(Totals):
    def process(self, batch, state):
        self.window = state.get("window")
        self.window.update(batch, state)


class WithProperty:
    program = property(lambda self: program)

    def process(self, batch):
        return self.program(batch)


class Reloading:
    def __init__(self):
        self.calls, self.rule = 0, turbine.compile(fn.col("a") + 1)

    def reload(self):
        self.calls += 1
        if self.calls == 3:
            self.rule = program

    def process(self, batch):
        self.reload()
        return {"r": self.rule(batch)}


class ReloadingUnseen(Reloading):
    """The analysis sees no call here, just as it sees none that another thread makes."""

    reloaded = property(Reloading.reload)

    def process(self, batch):
        return self.reloaded or {"r": self.rule(batch)}


class ReloadingInALoop(Reloading):
    def process(self, batch):
        for _ in (1, 2):
            self.rule(batch)
            self.reload()


class ReloadingAfterwards(Reloading):
    def process(self, batch):
        result = {"r": self.rule(batch)}
        self.reload()
        return result


def shadowing(batch, program=lambda batch: batch):
    return program(batch)


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (Totals(), {"a", "b", "_kafka_ts_ms"}),
        (lambda batch: (batch["a"], batch.column("c")), {"a", "c"}),
        (lambda batch: batch.select(["a"]), {"a"}),
        (lambda batch: batch.select(["a", "b", "c"]), {"a", "b", "c"}),
        (lambda batch, state: program(batch) if len(batch) > batch.num_rows else None, {"b"}),
        (lambda batch: batch, None),
        (lambda batch: batch[0], None),
        (lambda batch: batch["absent"], None),
        (lambda batch: batch.select([0]), None),
        (lambda batch: batch.drop_columns(["a"]), None),
        (lambda batch: (batch["a"], batch.schema), None),
        (lambda batch: (batch["a"], print(batch)), None),
        (lambda batch: (print if batch["a"] else program)(batch), None),
        (lambda batch: lambda: batch, None),
        (lambda batch: locals(), None),
        (lambda *args: args[0], None),
        (functools.partial(shadowing), None),
        (shadowing, None),
        (Replacing(), None),
        (WithProperty(), None),
        (Reloading(), None),
        (ReloadingInALoop(), None),
        (ReloadingUnseen(), {"a"}),
        (ReloadingAfterwards(), {"a"}),
    ],
)
def test_the_fields_are_known_only_if_every_use_is_understood(handler, expected):
    assert FieldUse(handler).fields(["a", "b", "c", "d", "_kafka_ts_ms"]) == expected


@pytest.mark.parametrize("batch_size", [1, 5])
def test_only_a_field_that_is_read_can_fail_a_message(batch_size):
    rows = [{"a": "k", "b": 1, "x": odd} for odd in ("text", 5, "\ud800", {"y": [1]})]
    rows.append({"a": "k", "b": "many", "x": "text"})
    harness, at_one_time = Harness(Totals), {"_kafka_ts_ms": 17 * 10**11}
    for start in range(0, len(rows), batch_size):
        harness.send([json.dumps(row | at_one_time) for row in rows[start : start + batch_size]])
        harness.restart()
    harness.finish()
    assert harness.output.to_pylist() == [{"a": "k", "total": 4}]
    (reason,) = harness.rejected["reason"].to_pylist()
    assert "the field 'b'" in reason


def test_a_field_that_is_read_still_widens():
    harness = Harness(lambda batch: batch.select(["a"]))
    for value in (1, 2, 0.5):
        harness.send([{"a": value, "b": value}])
    assert harness.output["a"].to_pylist() == [1, 2, 0.5]


@pytest.mark.parametrize("on_error", ["raise", "dead_letter"])
@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        (Reloading, [1, 2, 21, 31]),
        (ReloadingUnseen, [1, 2, 21, 31]),
        (ReloadingAfterwards, [1, 2, 3, 31]),
    ],
)
def test_a_program_that_is_swapped_in_gets_its_fields(handler, expected, on_error):
    harness = Harness(handler, on_error=on_error)
    for i in range(4):
        harness.send([{"a": i, "b": 10 * i}])
    assert harness.output["r"].to_pylist() == expected
    assert not len(harness.rejected)


def test_a_swap_during_a_call_rejects_only_what_does_not_fit():
    harness = Harness(ReloadingUnseen)
    for values in ([0], [10], [20, "many", 30]):
        harness.send([{"a": 0, "b": b} for b in values])
    assert harness.output["r"].to_pylist() == [1, 1, 21, 31]
    (reason,) = harness.rejected["reason"].to_pylist()
    assert "the field 'b'" in reason


def test_a_swapped_program_may_read_a_field_that_appeared_while_skipped():
    harness = Harness(ReloadingAfterwards)
    for row in ({}, {"b": 10}, {}, {}, {"b": 40}):
        harness.send([{"a": 0} | row])
    assert harness.output["r"].to_pylist() == [1, 1, 1, None, 41]
