"""Giving a kernel somewhere to write an array of text, and wrapping the bytes that it wrote."""

from collections.abc import Collection

import pyarrow as pa

from turbine.graph import postorder
from turbine.ir.ops import Kind, Op
from turbine.ir.text import is_text
from turbine.native.interop import has_offsets
from turbine.native.job import Argument
from turbine.native.text.buffers import release
from turbine.native.text.columns import SLACK
from turbine.planner.plan import Write

_MODEST_ROW_BYTES = 256  # a guess over this size per row is capped at twice the last output


class TextAllocator:
    """Allocates one text output of a kernel, and learns how many bytes a row tends to need."""

    def __init__(self, write: Write, steps: Collection[Op], is_filtered: bool) -> None:
        self.last_run = 0, 0  # the bytes and the rows of the last output
        reads = postorder([write.data], lambda op: op.args if op in steps else ())
        arrays = (op for op in reads if op not in steps and op.kind is not Kind.LITERAL)
        # The output shares this input's bytes if no row changes. A few kept rows must not pin it.
        self._source = None if is_filtered else next((a for a in arrays if is_text(a.type)), None)

    def expected_bytes(self, rows: int) -> int:
        """Guess the size of an output. A few long rows say little about a batch of many."""
        last_bytes, last_rows = self.last_run
        in_proportion = last_bytes * rows // max(last_rows, 1)
        return min(in_proportion, max(2 * last_bytes, _MODEST_ROW_BYTES * rows))

    def start(
        self, argument: Argument, arrays_by_op: dict[Op, pa.Array], rows: int
    ) -> "_TextAllocation":
        """Give a kernel's argument a buffer for this many rows, and return that allocation."""
        source = arrays_by_op[self._source] if self._source else None
        shared = source.buffers()[2] if source is not None and has_offsets(source.type) else None
        return _TextAllocation(self, argument, rows, shared)


class _TextAllocation:
    """The bytes of one run, which are in Arrow's pool unless they outgrow the guessed size."""

    def __init__(
        self, output: TextAllocator, argument: Argument, rows: int, source: pa.Buffer | None
    ) -> None:
        self._text, self._output, self._rows, self._source = argument.text, output, rows, source
        self._release = release.releasing_gil
        guess = output.expected_bytes(rows) * 9 // 8
        self._pooled = pa.allocate_buffer(guess + 16 * SLACK, resizable=True)
        self._text.buffer.data, self._text.buffer.capacity = self._pooled.address, self._pooled.size
        if source is not None:
            self._text.source, self._text.source_end = source.address, source.address + source.size

    def finish(self) -> pa.Buffer:
        """Return the output's bytes: a slice of the input, native memory or the pool's buffer."""
        text, pooled, source = self._text, self._pooled, self._source
        size, self._pooled, self._source = text.buffer.size, None, None
        self._output.last_run = size, self._rows
        self._text = text.copy()  # the original is part of the job, which keeps the inputs alive
        if text.borrowed and source is not None:
            return source.slice(text.borrowed - source.address, size)
        if text.buffer.is_owned:
            return pa.foreign_buffer(text.buffer.data, size, self)
        pooled.resize(size, shrink_to_fit=pooled.size > 2 * size + 4096)
        return pooled

    def __del__(self) -> None:
        if self._text.buffer.is_owned:
            self._release(self._text.buffer)
