"""Skips the long runs of rows that the first term of a filter drops, as sorted data has.

A kernel reads all its columns for every row. Testing one column first spares reading the others.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from turbine import functions as fn
from turbine.errors import TurbineError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, LITERAL, Node
from turbine.operators.pieces import Piece, as_one_array
from turbine.runtime.program import Program

_COMPARISONS = ("equal", "less", "less_equal", "greater", "greater_equal")
_FEWEST_COLUMNS = 3  # with fewer, the test costs about as much as it could save
_BLOCK = 1 << 14  # the rows that are skipped or read together
_TRIAL = 4 * _BLOCK  # the rows that are tested first, to see whether skipping pays


def leading_test(where: Node | None) -> Program | None:
    """Return the first term of a filter, if it compares a column with a constant.

    It is true for a null, as only a false term is sure to keep the later ones from failing.
    """
    while where and where.function in ("and_", "sql_condition", "if_null"):
        if where.function == "if_null" and where.args[1].options.get("value") is not False:
            return None
        where = where.args[0]
    if not where or where.function not in _COMPARISONS:
        return None
    is_simple = {arg.function for arg in where.args} == {COLUMN, LITERAL}
    return Program(fn.if_null(Expr(where), True)) if is_simple else None


class RunSkipper:
    """Finds the rows worth reading in one input. It gives up once the matches prove scattered."""

    def __init__(self, test: Program | None) -> None:
        self._test = test

    def ranges(self, piece: Piece) -> Iterator[tuple[int, int]]:
        """Yield the starts and stops of ranges that have all the matches. There is at least one."""
        rows = len(piece)
        is_large = rows >= _TRIAL and piece.num_columns >= _FEWEST_COLUMNS
        if not is_large or (needed := self._needed_blocks(piece)) is None:
            yield 0, rows
            return
        edges = np.flatnonzero(np.diff(needed, prepend=False, append=False)) * _BLOCK
        for start, stop in edges.reshape(-1, 2).tolist() or [[0, 0]]:
            yield start, min(stop, rows)

    def _needed_blocks(self, piece: Piece) -> np.ndarray | None:
        if self._test is None:
            return None
        try:
            trial = _mask(self._test, piece.slice(0, _TRIAL))
            if trial.true_count < _TRIAL and _blocks_with_a_match(trial).all():
                self._test = None
                return None
            return _blocks_with_a_match(_mask(self._test, piece))
        except TurbineError:  # the whole filter words it
            return None


def _mask(test: Program, piece: Piece) -> pa.Array:
    result = test(piece)
    return as_one_array(result) if isinstance(result, pa.ChunkedArray) else result


def _blocks_with_a_match(mask: pa.Array) -> np.ndarray:
    mask = pa.concat_arrays([mask]) if mask.offset else mask
    bits = np.frombuffer(mask.buffers()[1], np.uint8, (len(mask) + 7) // 8)
    whole = len(bits) - len(bits) % (_BLOCK // 8)
    found = bits[:whole].view(np.uint64).reshape(-1, _BLOCK // 64).max(axis=1) != 0
    return found if whole == len(bits) else np.append(found, bits[whole:].any())
