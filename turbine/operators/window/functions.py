"""The window functions that are not aggregates: ranks, and the values of other rows."""

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.expr.windows import WindowCall, WindowFrame
from turbine.native import windows
from turbine.operators.pieces import take_rows
from turbine.operators.window.partitions import Frames, Partitions, name_of
from turbine.runtime.group_state import Numbers


def result_type(call: WindowCall, given: pa.Schema) -> dtypes.DType:
    if call.args:
        return given.field(name_of(call.args[0])).type
    return dtypes.F64 if call.name in ("percent_rank", "cume_dist") else dtypes.I64


def compute(call: WindowCall, rows: Partitions) -> pa.Array:
    """Return a call's result for each row, in the order of the input."""
    if call.args:
        chosen = _chosen_rows(call, rows)
        return take_rows(rows.rows[name_of(call.args[0])], arrays.from_numbers(chosen, chosen >= 0))
    if call.name in ("row_number", "rank", "dense_rank"):
        return arrays.from_numbers(_ranks(rows, call.name))
    sizes = rows.sizes.take(rows.numbers)
    if call.name == "percent_rank":
        return arrays.from_numbers((_ranks(rows, "rank") - 1) / np.maximum(sizes - 1, 1))
    if call.name == "cume_dist":
        starts, ends = rows.frames(WindowFrame())
        return arrays.from_numbers((ends - starts).take(rows.positions) / sizes)
    assert call.name == "ntile" and call.number
    size, larger = np.divmod(sizes, call.number)  # the first buckets have one more row
    before = _ranks(rows, "row_number") - 1
    later = (before - larger) // np.maximum(size, 1)
    return arrays.from_numbers(np.maximum(before // (size + 1), later) + 1)


def _ranks(rows: Partitions, name: str) -> Numbers:
    ranks, is_new = rows.new_numbers(), 0 if name == "row_number" else rows.starts_peers.ctypes.data
    given = rows.order.ctypes.data, *rows.arguments
    windows.write_ranks(ranks.ctypes.data, *given, is_new, name == "dense_rank")
    return ranks


def _chosen_rows(call: WindowCall, rows: Partitions) -> Numbers:
    """Return the row that each row takes its value from, or -1."""
    number, frame = 1 if call.number is None else call.number, call.frame
    from_end = call.name == "last_value"
    if call.name in ("lag", "lead"):
        offset = -number if call.name == "lag" else number
        if not call.skips_nulls:
            chosen, given = rows.new_numbers(), (rows.order.ctypes.data, *rows.arguments)
            windows.write_shifted(chosen.ctypes.data, *given, offset)
            return chosen
        number, from_end = abs(offset), offset < 0
        frame = WindowFrame("rows", None, -1) if from_end else WindowFrame("rows", 1, None)
    frames, candidates = rows.frames(frame), rows.order
    if call.skips_nulls:
        is_kept = arrays.is_valid(encodings.plain(rows.sorted(name_of(call.args[0]))))
        frames, candidates = frames.among(is_kept), candidates[is_kept]
    return np.append(candidates, -1).take(_nth(frames, number, from_end)).take(rows.positions)


def _nth(frames: Frames, number: int, from_end: bool) -> Numbers:
    """Return a position in each frame, or -1 if the frame is too short."""
    found = frames.ends - number if from_end else frames.starts + (number - 1)
    return np.where(frames.ends - frames.starts >= number, found, -1)
