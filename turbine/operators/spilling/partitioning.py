"""Splits an operator's inputs by a hash of their keys, so that it can run on each part alone.

The rows are numbered first, and the parts' outputs are put back in order by those numbers.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turbine import dtypes
from turbine import functions as fn
from turbine.arrow import arrays
from turbine.errors import ComputeError
from turbine.functions.types.promotion import promote
from turbine.operators.base import Operator, drive
from turbine.operators.pieces import ROW, Piece, as_one_batch, spare_names, take_piece
from turbine.operators.spilling.sizes import in_chunks
from turbine.operators.words import as_words, converted, is_comparable
from turbine.runtime.program import Program

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Partitioning:
    """How to run an operator that has `partition_keys` on parts of inputs with these schemas."""

    def __init__(self, planned: Operator, given: Sequence[pa.Schema]) -> None:
        self._keys = {}  # each with a type in which values that are equal are the same
        for key in planned.partition_keys:
            types = [dtypes.logical(given[n].field(name).type) for n, name in enumerate(key.names)]
            if (common := promote(types[0], types[-1])) is not None and not pa.types.is_nested(
                common
            ):
                self._keys[key._replace(names=tuple(key.names))] = common
        taken = {name for each in (*given, planned.schema(*given)) for name in each.names}
        # The columns of row numbers, for the first input and for any other that orders the output.
        self.numbers = list(itertools.islice(spare_names(taken, "$row:"), planned.ordering_inputs))
        self.order = [(name, False) for name in self.numbers]
        self.operator = planned.carrying(self.numbers)

    def numbered(self, piece: Piece, port: int, first: int) -> Piece:
        """Add the rows' numbers, which start at `first`, if the output's order needs them."""
        if port >= len(self.numbers):
            return piece
        numbers = arrays.from_numbers(np.arange(first, first + len(piece)))
        return piece.append_column(self.numbers[port], numbers)

    def unnumbered(self, piece: Piece) -> Piece:
        rest = piece.drop_columns(self.numbers)
        return rest if rest.num_columns else pa.record_batch({ROW: pa.nulls(len(piece))})

    def split(self, piece: Piece, port: int, count: int, seed: int = 0) -> list[pa.RecordBatch]:
        """Return the rows of each of `count` parts. Another `seed` divides them in another way."""
        batch = as_one_batch(piece)
        keys = [converted(batch[key.names[port]], dtype) for key, dtype in self._keys.items()]
        parts = parts_of(keys, len(batch), count, seed)
        for key, values in zip(self._keys, keys, strict=True):
            if not key.nulls_equal and values.null_count:
                unmatched = np.flatnonzero(~arrays.is_valid(values))  # so they may go anywhere
                parts[unmatched] = np.arange(len(unmatched)) % count
        return split_rows(batch, parts, count)

    def run(self, inputs: Sequence[Iterable[Piece]], chunk_bytes: int) -> Iterator[Piece]:
        """Run the operator on one part. An error gets the number of its row in the whole input."""
        reads = (functools.partial(in_chunks, each, chunk_bytes) for each in inputs)
        try:
            yield from drive(self.operator, *reads)
        except ComputeError as error:
            row = error.row
            for piece in inputs[0]:
                if 0 <= row < len(piece):
                    error.shift(piece[self.numbers[0]][row].as_py() - error.row)
                row -= len(piece)
            raise


def parts_of(keys: Sequence[pa.Array], rows: int, count: int, seed: int = 0) -> NDArray[np.uint16]:
    """Return the part that each row of some plain keys belongs to. It is the same everywhere."""
    hashes = np.full(rows, seed + 1, np.uint64)
    for values in keys:
        hashes *= _MULTIPLIER
        hashes ^= (_hash_words(values) * is_comparable(values)).view(np.uint64)
        for _ in range(2):
            hashes *= _MULTIPLIER
            hashes ^= hashes >> np.uint64(32)
    return ((hashes >> np.uint64(32)) * np.uint64(count) >> np.uint64(32)).astype(np.uint16)


def _hash_words(values: pa.Array) -> NDArray[np.int64]:
    """Return words that are equal where the values are. A type with no hash has only zeros."""
    values = values.storage if isinstance(values, pa.ExtensionArray) else values
    if dtypes.logical(values.type) in (dtypes.STR, dtypes.BINARY):
        values = _text_hasher()(pa.record_batch([values], ["text"]))
    elif dtypes.is_decimal(values.type) and values.type.bit_width >= 64:
        return arrays.numbers(values, f"V{values.type.byte_width}")[:, None].view(np.int64)[:, 0]
    words = as_words(values)
    return np.zeros(len(values), np.int64) if words is None else words


@functools.cache
def _text_hasher() -> Program:
    return Program(fn.hash64("text"))


def split_rows(
    batch: pa.RecordBatch, parts: NDArray[np.integer], count: int
) -> list[pa.RecordBatch]:
    """Return the rows of each part, in their order."""
    rows = take_piece(batch, np.argsort(parts, kind="stable"))
    bounds = [0, *np.cumsum(np.bincount(parts, minlength=count)).tolist()]
    return [rows[start:stop] for start, stop in itertools.pairwise(bounds)]
