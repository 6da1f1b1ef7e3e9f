"""Array functions that are one call of a routine, whose arguments may all be columns.

The routine takes a chunk of each argument, and then the function's options, each of which is an
integer or a `Prepared` struct. A constant argument comes as a chunk that has it in every row.
"""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays, encodings
from turbine.arrow.arguments import as_column
from turbine.dtypes import BINARY, BOOL, F64, I64, STR, DType
from turbine.functions.types import promotion
from turbine.ir import ops
from turbine.ir.ops import ArrayFunction
from turbine.ir.text import (
    STRUCT,
    Fused,
    Prepared,
    found,
    integer,
    numbers,
    routine_call,
)
from turbine.ir.values import Value, all_of, constant, vector
from turbine.native import interop
from turbine.native.routines import Routine
from turbine.native.text.buffers import TextBuffer, release
from turbine.native.text.chunks import Numbers, Spans, read_text
from turbine.native.text.columns import CHUNK

Option = int | Prepared


def text_argument(given: Value | str) -> Value:
    """Return the value of an argument that was declared as `Text`."""
    return constant(given, STR) if isinstance(given, str) else promotion.text(given)


def integer_argument(given: Value | int) -> Value:
    """Return the value of an `Integer`. A constant is clipped to a range that no text reaches."""
    if isinstance(given, int):
        return constant(max(-(2**62), min(given, 2**62)), I64)
    return promotion.integer(given)


class RoutineFunction:
    """A rule that runs a routine, whose result is text, bytes, a condition, an integer or an f64.

    If it `can_fail`, the rows that it leaves out of `found` are null. If it may decline a row, it
    needs a `general` route, which takes arrays and then the options. Otherwise the routine itself
    is the general route, and is called from Python.
    """

    def __init__(
        self,
        routine: Routine[..., Any],
        dtype: DType,
        cost: int,
        *,
        can_fail: bool = False,
        general: Callable[..., pa.Array] | None = None,
    ) -> None:
        self._dtype, self._can_fail = dtype, can_fail
        self._is_text = dtype in (STR, BINARY)
        returns = STR if self._is_text else BOOL if dtype == BOOL else STRUCT
        self._call = routine_call(routine, returns, cost)

        def call(*args: Any) -> pa.Array:
            return self._run(args)

        call.__name__ = self._call.name  # which `explain` shows
        self.function = ArrayFunction(
            general or call,
            cost,
            reads_encoded=not general,
            fuse=self._fuse,
            may_decline=bool(general),
        )

    def __call__(
        self, *args: Value, options: tuple[Option, ...] = (), null_means: str | None = None
    ) -> Value:
        return vector(self.function, self._dtype, *args, options=options, null_means=null_means)

    def _fuse(self, *args: Fused | Option) -> Fused:
        valid = all_of(arg.valid for arg in args if isinstance(arg, Fused))
        result = data = self._call(*map(_as_op, args), rows=valid)
        if result.type == STRUCT:
            data = ops.to(numbers(F64 if self._dtype == F64 else I64)(result), self._dtype)
        return Fused(data, valid & found(result) if self._can_fail else valid)

    def _run(self, args: Sequence[Any]) -> pa.Array:
        """Do what a kernel would, for constants and for the few places that no kernel reaches."""
        count = max(len(arg) for arg in args if isinstance(arg, pa.Array))
        columns = [as_column(arg, count) for arg in args if not isinstance(arg, Option)]
        options = [getattr(arg, "value", arg) for arg in args[len(columns) :]]
        results, buffer = [], TextBuffer()
        try:
            for first in range(0, count, CHUNK):
                chunks = [encodings.plain(column.slice(first, CHUNK)) for column in columns]
                results += self._run_on_chunk(buffer, chunks, options)
        finally:
            release(buffer)
        if self._is_text:  # the bytes are passed on as they are, even if they are not UTF-8
            return pa.array(results, pa.large_binary()).view(dtypes.WIDE[self._dtype])
        return pa.array(results, self._dtype)

    def _run_on_chunk(
        self, buffer: TextBuffer, chunks: list[pa.Array], options: list[Any]
    ) -> list[Any]:
        valid = np.logical_and.reduce([arrays.is_valid(chunk) for chunk in chunks])
        rows = int.from_bytes(np.packbits(valid, bitorder="little"), "little")
        out = _blank(Spans if self._is_text else Numbers)
        leading = [
            each
            for name, each in (("out", out), ("buffer", buffer))
            if name in self._call.parameters
        ]
        mask = self._call.routine(*leading, rows, *map(_as_struct, chunks), *options)
        if buffer.is_out_of_memory:
            raise MemoryError
        rows &= out.found if self._can_fail else rows

        def result(row: int) -> Any:
            if self._is_text:
                return ctypes.string_at(out.starts[row], out.sizes[row])
            if self._dtype == BOOL:
                return bool((mask >> row) & 1)
            return np.frombuffer(out, "f8" if self._dtype == F64 else "i8")[row].item()

        return [result(row) if (rows >> row) & 1 else None for row in range(len(valid))]


def _as_op(arg: Fused | Option) -> ops.Op:
    if isinstance(arg, Fused):
        return arg.data
    return ops.literal(arg, STRUCT) if isinstance(arg, Prepared) else integer(arg)


def _as_struct(chunk: pa.Array) -> Any:
    if dtypes.is_number(chunk.type):
        return Numbers(tuple(arrays.numbers(chunk, np.int64).tolist()))  # type: ignore[arg-type]
    text = _blank(Spans)
    read_text(text, interop.describe(chunk), 0)
    return text


def _blank(struct: Any) -> Any:
    return struct.from_buffer_copy(bytes(struct.BYTES))
