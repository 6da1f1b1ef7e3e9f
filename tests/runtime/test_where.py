"""`where` closes up the rows that it keeps, with instructions that differ from CPU to CPU."""

import numpy as np
import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn

ROWS = 1000


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64", "float32", "float64"])
def test_the_kept_rows_are_right_for_every_width_and_share(dtype):
    x, rank = fn.col("x"), fn.col("rank")
    draw = np.random.default_rng(0)
    values, ranks = draw.integers(0, 100, ROWS).astype(dtype), draw.integers(0, 100, ROWS)
    batch = pa.record_batch({"x": values, "rank": ranks})
    for least in (0, 3, 20, 50, 97, 100):
        found = turbine.compile(x + 1, where=rank >= least)(batch)
        assert found.to_pylist() == (values[ranks >= least] + 1).tolist()
