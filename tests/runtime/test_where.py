"""`where` closes up the rows that it keeps, with instructions that differ from CPU to CPU."""

import numpy as np
import pyarrow as pa
import pytest

import turbine
from turbine import functions as fn

ROWS = 3000
TYPES = ["bool", "int8", "int16", "int32", "int64", "float32", "float64"]


def masks(draw):
    """Yield masks that keep various shares, and one with each byte at each place in a word."""
    yield from (draw.random(ROWS) < share for share in (0, 0.002, 0.03, 0.1, 0.5, 0.97, 1))
    octets = (np.arange(256)[:, None] + 37 * np.arange(8)).astype(np.uint8)
    yield np.unpackbits(octets).astype(bool)


@pytest.mark.parametrize("dtype", TYPES)
def test_the_kept_rows_are_right_for_every_width_and_mask(dtype):
    x, draw = fn.col("x"), np.random.default_rng(0)
    program = turbine.compile(~x if dtype == "bool" else x + 1, where=fn.col("keep"))
    for keep in masks(draw):
        for nulls in (0, 0.002, 0.5):
            numbers = draw.integers(0, 2 if dtype == "bool" else 100, len(keep)).astype(dtype)
            is_null = draw.random(len(keep)) < nulls
            found = program(pa.record_batch({"x": pa.array(numbers, mask=is_null), "keep": keep}))
            expected = ~numbers if dtype == "bool" else numbers + 1
            assert found.equals(pa.array(expected[keep], mask=is_null[keep]))


def test_a_map_with_view_keys_keeps_its_dictionary_of_half_floats():
    halves = pa.array(np.array([np.nan, 1.5, 2.5, 4.0], np.float16))
    items = pa.DictionaryArray.from_arrays(pa.array([0, 1, 2, 3], pa.int8()), halves)
    maps = pa.MapArray.from_arrays(range(5), pa.array(list("abcd"), pa.string_view()), items)
    kept = turbine.compile(["m"], fn.col("n") > 0)(pa.record_batch({"m": maps, "n": [0, 1, 0, 1]}))
    assert kept["m"].type == maps.type
    assert kept["m"].to_pylist() == [[("b", 1.5)], [("d", 4.0)]]
