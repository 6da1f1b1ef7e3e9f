import re
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.conftest import ROOT
from tests.fuzz import aggregates, entries, search
from tests.fuzz.aggregates import Aggregates
from tests.fuzz.days import Days
from tests.fuzz.expressions import Decimals, Expressions, Texts
from tests.fuzz.queries import Queries
from tests.fuzz.windows import Windows
from turbine import Aggregator
from turbine import aggregates as agg
from turbine.expr.node import CATALOG
from turbine.relational.rewrites import filters
from turbine.streaming.effects import StateChange
from turbine.streaming.origins import OriginLabels
from turbine.windowing.progress import InputProgress
from turbine.windowing.watermark import Watermark

SEEDS = {Expressions: 12, Texts: 3, Decimals: 3, Aggregates: 16, Windows: 108, Days: 48, Queries: 4}


@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, seed) for kind, count in SEEDS.items() for seed in range(count)]
)
def test_no_difference(kind, seed):
    search.run(kind, seed)


def test_every_function_and_aggregate_has_an_entry():
    assert set(entries.ENTRIES) == set(CATALOG)
    assert set(aggregates.ENTRIES) == set(agg.__all__) - {"Aggregate", "Multi"}


def caught(kind, seeds=None):
    """What the fuzzer says of the first seed that fails."""
    with pytest.raises(AssertionError, match="fails; repeat it with") as difference:
        for seed in seeds or range(SEEDS[kind]):
            search.run(kind, seed)
    return str(difference.value)


def test_it_catches_a_trim_that_knows_only_the_space(monkeypatch):
    trim = CATALOG["trim"]
    wrong = replace(trim, rule=lambda a, given: trim.rule(a, " " if given is None else given))
    monkeypatch.setitem(CATALOG, "trim", wrong)
    cases = ((seed, Texts.from_seed(seed)) for seed in range(200))
    with_trim = (
        seed
        for seed, case in cases
        if len(case) < 9 and "trim(" in repr([t.expr for t in case.trees])
    )
    _, expression, *batches = caught(Texts, with_trim).partition("Traceback")[0].splitlines()
    assert "trim(" in expression and len(expression) < 100
    assert len(batches) == 1 and ": 1 rows" in batches[0]


def test_it_catches_a_merge_in_the_wrong_order(monkeypatch):
    def backwards(self, other):
        both = self.blank()
        merge(both, other)
        merge(both, self)
        self._state = both._state

    merge = Aggregator.merge
    monkeypatch.setattr(Aggregator, "merge", backwards)
    monkeypatch.setattr(search, "SECONDS_TO_SHRINK", 0)  # each smaller case has to be compiled
    assert re.search(r"AssertionError: (First|Last)\(", caught(Aggregates))


def test_it_catches_a_watermark_that_is_a_millisecond_ahead(monkeypatch):
    reachable = Watermark.reachable
    monkeypatch.setattr(Watermark, "reachable", lambda *args: reachable(*args) + 1)
    assert caught(Windows).count("'id'") < 10  # of some hundreds of rows


@pytest.mark.parametrize(
    ("owner", "method", "wrong"),
    [
        (InputProgress, "long_median", lambda self, backlog: self.recent_median()),
        (InputProgress, "recent_median", lambda self: max(self.recent, default=0)),
        (OriginLabels, "take", lambda *args: None),
        (Watermark, "_time_toward_idle", lambda self, has_rows, probe: probe.elapsed_ms),
        (StateChange, "undo", lambda self, now: now),
    ],
    ids=["bursts", "fast clocks", "origins", "stalls", "state"],
)
def test_it_catches_the_loss_of_a_safeguard_for_event_time(monkeypatch, owner, method, wrong):
    monkeypatch.setattr(owner, method, wrong)
    monkeypatch.setattr(search, "SECONDS_TO_SHRINK", 0)
    caught(Days)


def test_it_catches_a_filter_that_moves_below_an_outer_join(monkeypatch):
    monkeypatch.setattr(filters, "_FILTERS_RIGHT_FIRST", ("inner", "right", "left", "full"))
    monkeypatch.setattr(search, "SECONDS_TO_SHRINK", 0)
    outer_join = r"[^(]* (LEFT|FULL) JOIN \w t1 [^(]* WHERE t1.x IS NULL\n"
    seeds = (seed for seed in range(5000) if re.match(outer_join, str(Queries.from_seed(seed))))
    assert "but DuckDB has" in caught(Queries, seeds)


def test_a_guard_page_stops_a_read_one_byte_too_far():
    script = (
        "import ctypes; from tests.arrow.layouts import guarded_buffer;"
        "b = guarded_buffer(b'a', 'end');"
        "print(ctypes.string_at(b.address, 1), flush=True); ctypes.string_at(b.address, 2)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True)
    assert done.stdout == b"b'a'\n"
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS)
