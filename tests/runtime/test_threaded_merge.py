"""Merging the threads' parts gives the groups, and the order, that one thread gives."""

import numpy as np
import pyarrow as pa
import pytest

import turbine
from turbine import aggregates as agg
from turbine.runtime import aggregator, pair_merging


@pytest.mark.parametrize("distinct", [700, 100_000])
@pytest.mark.parametrize("is_text", [False, True])
def test_three_threads_agree_with_python(distinct, is_text, monkeypatch):
    monkeypatch.setattr(aggregator, "ROWS_PER_THREAD", 1000)
    monkeypatch.setattr(aggregator, "_ROWS_PER_PIECE", 500)
    monkeypatch.setattr(pair_merging, "_GROUPS_PER_TASK", 64)
    monkeypatch.setattr(pa, "cpu_count", lambda: 3)
    numbers = np.random.default_rng(0).integers(0, distinct, 4500).tolist()
    keys = [f"{'.' * (n % 90)}{n}" if is_text else n * 7919**3 for n in numbers]
    keys[::400] = [None] * len(keys[::400])
    expected = {}
    for row, key in enumerate(keys):
        total, _ = expected.get(key, (0, None))
        expected[key] = total + row, row

    totals = turbine.Aggregator(agg.Multi(total=agg.Sum("x"), last=agg.Last("x")), "k")
    totals.update(pa.table({"k": keys, "x": range(len(keys))}))
    found = [(row["k"], (row["total"], row["last"])) for row in totals.result().to_pylist()]
    assert found == list(expected.items())
