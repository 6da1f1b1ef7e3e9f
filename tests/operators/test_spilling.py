"""A run with a small memory budget gives the same rows as with a large one, or says why not."""

import tempfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import turbine
from turbine import dataframe as tdf
from turbine.operators.spilling import budget, driving, merging, partitioned, sizes

ROWS = 4000


def table_of(seed, rows):
    draw = np.random.default_rng(seed)
    keys = pa.array(draw.integers(0, ROWS, rows), mask=draw.random(rows) < 0.1)
    texts = keys.cast(pa.string())
    return pa.table(
        {
            "id": np.arange(rows),
            "k": keys,
            "few": draw.integers(0, 5, rows),
            "f": np.where(draw.random(rows) < 0.01, np.nan, draw.integers(-5, ROWS, rows) * -1.0),
            "view": texts.cast(pa.string_view()),
            "coded": texts.dictionary_encode(),
        }
    )


A, B = table_of(1, ROWS), table_of(2, ROWS // 2 * 3)


@pytest.fixture
def files(monkeypatch):
    """The temporary files that have been made. They must all be closed in the end."""
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: made.append(make(**k)) or made[-1])
    monkeypatch.setattr(merging, "FAN_IN", 3)  # so that each takes several passes
    monkeypatch.setattr(partitioned, "FAN_IN", 4)
    monkeypatch.setattr(budget, "_SMALLEST_BLOCK", 1 << 13)
    yield made
    tdf.set_memory_budget(None)
    assert all(file.closed for file in made)


def rows_of(table):
    return repr(table.to_pydict())  # in which a NaN equals a NaN


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM a ORDER BY few DESC",
        "SELECT * FROM a ORDER BY coded NULLS FIRST, f DESC",
        "SELECT id FROM b ORDER BY id DESC",
        "SELECT id FROM b ORDER BY view LIMIT 3000 OFFSET 7",
        "SELECT a.id, b.id FROM a JOIN b USING (k)",
        "SELECT a.id, b.coded FROM a FULL JOIN b ON a.view = b.coded AND a.id < 2000",
        "SELECT a.id, b.id FROM a LEFT JOIN b ON -a.k = b.f AND a.few < b.few",
        "SELECT a.id FROM a ANTI JOIN b ON a.k::DECIMAL(9, 2) = b.k",
        "SELECT 1 FROM a RIGHT JOIN b ON a.k = b.k AND a.id < 0",
        "SELECT a.id, b.id FROM a ASOF LEFT JOIN b ON a.k = b.k AND a.id >= b.id",
        "SELECT id, sum(few) OVER (PARTITION BY id % 700 ORDER BY k) FROM b",
        "SELECT coded, first(id), list(few) FROM b GROUP BY 1 ORDER BY 1",
        "WITH s AS (SELECT id, k FROM b LIMIT 5000) SELECT * FROM s UNION ALL SELECT * FROM s",
    ],
)
def test_spilling_changes_no_result(query, files, monkeypatch):
    monkeypatch.setattr(driving, "_SMALL_LIMIT", 0)
    frame = tdf.sql(query, a=A, b=B)
    expected = frame.collect()
    assert not files
    tdf.set_memory_budget("200kB")
    found = frame.collect()
    assert files
    assert found.schema == expected.schema
    assert rows_of(found) == rows_of(expected)


def test_the_last_row_of_each_key(files):
    frame = tdf.from_arrow(B).unique("k", keep="last")
    expected = frame.collect()
    tdf.set_memory_budget("200kB")
    assert rows_of(frame.collect()) == rows_of(expected)
    assert files


def test_a_failure_has_its_row_and_a_limit_comes_before_it(files):
    left = pa.concat_tables([pa.table({"k": [n], "text": [t]}) for n, t in enumerate("12x")])
    late = tdf.sql("SELECT text::INT AS k FROM t", t=left)
    stream = tdf.concat([late.limit(2), late]).join(B.select(["id"]), left_on="k", right_on="id")
    query = "SELECT a.id FROM a JOIN b ON a.id = b.id AND 1 // ((a.id + b.id) % 1000 - 998) < 5"
    tdf.set_memory_budget("200kB")
    assert stream.limit(2).collect().to_pydict() == {"k": [1, 2]}
    with pytest.raises(turbine.ComputeError, match="row 2: the text"):
        stream.collect()
    with pytest.raises(turbine.ComputeError, match="row 499"):
        tdf.sql(query, a=A, b=B).collect()
    assert files


def test_a_reader_that_stops_early_leaves_no_file(files):
    tdf.set_memory_budget("200kB")
    batches = tdf.from_arrow(A).sort("k").to_batches()
    next(batches)
    assert not files[0].closed
    batches.close()


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (tdf.from_arrow(A).join(B, how="cross"), "no key"),
        (tdf.from_arrow(A).join(B, on="few"), "have one key"),
        (tdf.from_stream([A]).join(B, on="k"), "is a stream"),
        (tdf.from_arrow(B).unique("id"), "every key"),
        (tdf.sql("SELECT rank() OVER (ORDER BY k) FROM b", b=B), "no key"),
        (tdf.sql("SELECT list(id) FROM b", b=B), "one group"),
    ],
)
def test_what_cannot_spill_names_the_budget(frame, reason, files):
    tdf.set_memory_budget(100_000)
    with pytest.raises(turbine.MemoryBudgetError, match=f"{reason}.*100.0 kB.*set_memory_budget"):
        frame.collect()


def test_a_missing_folder_is_named(files, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    tdf.set_memory_budget("200kB")
    with pytest.raises(turbine.MemoryBudgetError, match="TMPDIR"):
        tdf.from_arrow(A).sort("k").collect()


def test_setting_the_budget(files, monkeypatch):
    monkeypatch.setenv("TURBINE_MEMORY_BUDGET", "1.5 GiB")
    assert tdf.memory_budget() == 3 << 29
    tdf.set_memory_budget("2mb")
    assert tdf.memory_budget() == 2_000_000
    for size in (0, -1, True, "lots", "3 GBs", Decimal("NaN")):
        with pytest.raises(turbine.TurbineError, match="such as"):
            tdf.set_memory_budget(size)


def test_the_limits_of_control_groups(tmp_path):
    for name, text in {
        "proc/self/cgroup": "3:cpu:/x\n2:memory:/gone\n0::/a/b\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "900\n",
        "sys/fs/cgroup/a/b/memory.max": "max\n",
        "sys/fs/cgroup/a/memory.max": "700\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(budget.cgroup_limits(tmp_path)) == [900, 700]
    assert not list(budget.cgroup_limits(tmp_path / "elsewhere"))


def test_a_slice_is_measured_and_written_without_its_neighbours():
    texts = pa.array([f"{n:050}" for n in range(1000)])
    few = pa.table([texts.cast(pa.string_view()), texts.dictionary_encode()], ["a", "b"])[500:510]
    assert sizes.size_of(few) < 2000
    assert (written := sizes.serialize([few])).size < 3000
    assert sizes.deserialize(written).to_pylist() == few.to_pylist()
