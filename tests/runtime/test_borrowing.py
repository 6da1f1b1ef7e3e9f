"""A small batch is read in place if it can be, and gives what it gives when it is exported."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import turbine
from tests.arrow.layouts import LAYOUTS
from turbine import aggregates as agg
from turbine import functions as fn
from turbine.native import cpp_objects
from turbine.runtime.direct import Pipelines

NUMBERS = [None if n % 7 == 0 else n for n in range(100)]
TEXTS = [None if n % 5 == 0 else "long enough for a buffer"[: n % 25] for n in range(100)]
BATCH = pa.record_batch({"n": NUMBERS, "s": TEXTS})
EXPR = fn.col("n") + fn.length("s")
EXPECTED = [None if None in (n, s) else n + len(s) for n, s in zip(NUMBERS, TEXTS, strict=True)]
FLAT = ["plain", "sliced garbage", "string_view", "among unused columns", "before a guard page"]


@pytest.fixture
def exported(monkeypatch):
    """The batches that pipelines have exported."""
    batches, export = [], Pipelines.export
    monkeypatch.setattr(
        Pipelines,
        "export",
        lambda self, batch, to: (batches.append(batch), export(self, batch, to)),
    )
    return batches


@pytest.mark.parametrize("layout", FLAT)
def test_nothing_is_exported(layout, exported):
    """If this fails with a new pyarrow, results are still right, but small calls are slower."""
    assert turbine.compile(EXPR)(LAYOUTS[layout](BATCH)).to_pylist() == EXPECTED
    assert not exported


def test_an_aggregator_exports_nothing(exported):
    totals = turbine.Aggregator(agg.Sum("n"))
    for _ in range(3):
        totals.update(BATCH)
    assert totals.result()["value"].to_pylist() == [3 * sum(filter(None, NUMBERS))]
    assert not exported


@pytest.mark.parametrize("layout", FLAT)
def test_all_is_exported_if_arrows_objects_are_not_as_expected(layout, exported, monkeypatch):
    monkeypatch.setattr(cpp_objects, "batch_class", cpp_objects.BatchClass)
    assert turbine.compile(EXPR)(LAYOUTS[layout](BATCH)).to_pylist() == EXPECTED
    assert len(exported) == 1


def test_an_aggregator_exports_what_it_cannot_borrow(exported, monkeypatch):
    monkeypatch.setattr(cpp_objects, "batch_class", cpp_objects.BatchClass)
    totals = turbine.Aggregator(agg.Sum("exported"))
    totals.update(BATCH.rename_columns(["exported", "s"]))
    assert totals.result()["value"].to_pylist() == [sum(filter(None, NUMBERS))]
    assert len(exported) == 1


@pytest.mark.parametrize("name", ["BatchFields", "CppBatch", "CppArray", "CppBuffer"])
def test_a_field_that_has_moved_is_noticed(name, monkeypatch):
    struct = getattr(cpp_objects, name)
    monkeypatch.setattr(struct, "at", lambda address: struct.from_address(address - 8))
    assert not cpp_objects.batch_class.__wrapped__().vtable


def test_views_with_many_buffers_are_exported(exported):
    views = pa.concat_arrays([pa.array([text], pa.string_view()) for text in TEXTS])
    program = turbine.compile(EXPR)
    assert program(BATCH.set_column(1, "s", views)).to_pylist() == EXPECTED
    assert program(LAYOUTS["string_view"](BATCH)).to_pylist() == EXPECTED
    assert len(exported) == 1


def test_a_proxy_for_a_batch_is_exported(exported):
    class Proxy:
        __class__ = pa.RecordBatch

        def __getattr__(self, name):
            return getattr(BATCH, name)

    assert turbine.compile(EXPR)(Proxy()).to_pylist() == EXPECTED
    assert len(exported) == 1


def test_threads_that_share_a_program_get_their_own_results():
    """A batch this large releases the GIL, so other calls find the pipeline busy."""
    program = turbine.compile(fn.col("n") * 2)

    def is_right(start):
        batch = pa.record_batch({"n": np.arange(start, start + 5000)})
        return all(np.array_equal(program(batch), batch["n"].to_numpy() * 2) for _ in range(100))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(4)))


def test_a_call_keeps_no_reference_and_survives_a_failed_row():
    program, good = turbine.compile(1 // fn.col("n")), pa.record_batch({"n": [1]})
    counts = sys.getrefcount(good), sys.getrefcount(program(good))
    with pytest.raises(turbine.ComputeError, match="division by zero"):
        program(pa.record_batch({"n": [0]}))
    assert program(good).to_pylist() == [1]
    assert counts == (sys.getrefcount(good), 1)
