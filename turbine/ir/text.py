"""Text inside a kernel.

A kernel with text takes a chunk of 64 rows at a time. A text value is the chunk's `Spans`: an
address and a size for each row, in the input or in a scratch buffer. Nothing is copied until an
output is written.

A function of text is an `ArrayFunction`, whose `call` is the general route. If it also has a
`fuse`, the planner uses that to replace it with ops for a kernel:

    def _fuse_trim(text: Fused, characters: str) -> Fused:
        return Fused(_TRIM(text.data, prepared(trim_table, characters)), text.valid)

Those ops are mostly calls of routines. The names of a routine's first parameters say what the
kernel passes to it, and the op's arguments follow:

    out     a struct for the result, if that is more than a mask; its type is `Spans` or `Numbers`
    buffer  a `TextBuffer`, if the routine writes new bytes
    rows    the mask of the rows whose result is needed

A text argument comes as `Spans`, numbers as `Numbers`, and a condition as a mask. A routine with no
`out` returns its mask. Rows outside `rows` may get any result, but every span must be readable.
"""

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BINARY, BOOL, STR, DType
from turbine.forking import cached_property
from turbine.ir import ops
from turbine.ir.ops import TRUE, ArrayFunction, Op, Primitive
from turbine.native import interop
from turbine.native.routines import Routine
from turbine.native.text import chunks
from turbine.native.text.buffers import TextBuffer
from turbine.native.text.columns import SLACK, TextColumn

STRUCT = pa.struct([])  # the type of an op that only accessors read


_NUMBER_IDS = {dtype.id for dtype in dtypes.MACHINE_TYPES}  # these spare `is_text` its slow test


def is_text(dtype: DType) -> bool:
    """Return whether a type is text or bytes, in any encoding."""
    return dtype.id not in _NUMBER_IDS and dtypes.logical(dtype) in (STR, BINARY)


class Fused(NamedTuple):
    """A value inside a kernel: the op for its data, and the mask of its rows that are not null."""

    data: Op
    valid: Op


@dataclass(frozen=True, eq=False)
class RoutineCall(Primitive):
    """A call of a routine on a chunk. The op's first argument is the mask `rows`."""

    routine: Routine[..., Any] = field(kw_only=True)
    cost: int = field(kw_only=True)  # rough nanoseconds a row
    results: int = field(kw_only=True)  # how many structs `out` points to
    is_variadic: bool = field(kw_only=True)  # whether it takes its arguments as `Words` and a count

    def __call__(self, *args: Op, rows: Op = TRUE) -> Op:
        return super().__call__(rows, *args)

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The routine's annotations, by parameter."""
        declared = inspect.signature(self.routine.function, eval_str=True)
        return {name: each.annotation for name, each in declared.parameters.items()}

    @cached_property
    def identity(self) -> str:
        return self.routine.name


def routine_call(
    routine: Routine[..., Any],
    returns: DType,
    cost: int,
    *,
    results: int = 1,
    is_variadic: bool = False,
) -> RoutineCall:
    """Make a primitive of a routine that `returns` BOOL, STR, or a STRUCT for accessors to read."""
    name = routine.function.__name__
    return RoutineCall(
        name,
        NotImplemented,
        returns,
        routine=routine,
        cost=cost,
        results=results,
        is_variadic=is_variadic,
    )


def kernel_function(cost: int) -> Callable[[Callable[..., Fused]], ArrayFunction]:
    """Make an array function that has only a kernel form, and keeps its first argument's nulls.

    Some argument must come from `ops.pack`, since there is no `call` to fold constants with.
    """

    def declare(fuse: Callable[..., Fused]) -> ArrayFunction:
        @functools.wraps(fuse)
        def call(*_: Any) -> pa.Array:
            raise TypeError(f"only a kernel can compute {fuse.__name__}")

        return ArrayFunction(call, cost, keeps_nulls=True, fuse=fuse)

    return declare


@dataclass(frozen=True, eq=False)
class Accessor(Primitive):
    """Reads a part of a routine's `out`, so it must be in the same kernel as the call."""

    template: str = field(kw_only=True)  # its source, with {} for the struct


def _accessor(template: str, returns: DType) -> Accessor:
    return Accessor("accessor", NotImplemented, returns, template=template)


found = _accessor("as_mask({}.found)", BOOL)  # the rows that have a result, where some may not
# The rows on which the routine bailed out. If there are any, the batch takes the general route.
declined = _accessor("as_mask({}.declined)", BOOL)


@functools.cache
def numbers(dtype: DType, field: str = "values") -> Accessor:
    """Return the accessor for the values of a `Numbers`, or for such a field of another struct."""
    return _accessor(f"{dtypes.name(dtype)}_block({{}}.{field})", dtype)


@functools.cache
def nth_numbers(number: int) -> Accessor:
    """Return the accessor for the integers in one of several `Numbers` that a routine writes."""
    return _accessor(f"i64_block(Numbers.at({{}}.address, {number}).values)", dtypes.I64)


@functools.cache
def nth_text(number: int) -> Accessor:
    """Return the accessor for one of the `Spans` of a routine that writes several."""
    return _accessor(f"Spans.at({{}}.address, {number})", STR)


@dataclass(frozen=True)
class Prepared:
    """A constant for a routine: an integer or a struct, which `build(*args)` makes at first use."""

    build: Callable[..., Any]
    args: tuple[Hashable, ...]

    @cached_property
    def value(self) -> Any:
        # Jobs hold only its address, so threads that build it at once must settle on one.
        return vars(self).setdefault("value", self.build(*self.args))

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.args))
        return shown if len(self.args) == 1 else f"{self.build.__name__.lstrip('_')}({shown})"


def prepared(build: Callable[..., Any], *args: Hashable) -> Op:
    """Return the op for a constant struct. It lives as long as the plan does."""
    return ops.literal(Prepared(build, args), STRUCT)


def integer(value: int) -> Op:
    """Return the op for a constant that a routine takes as an `int`."""
    return prepared(int, value)


SCRATCH = prepared(TextBuffer)  # stands for a buffer that the driver supplies


def constant_text(value: str | bytes | None) -> Op:
    return ops.literal(Prepared(chunks.repeated, (value or "",)), STR)


def text_table(*constants: str | bytes | None) -> TextColumn:
    """Return the table of constants that `text_at_index` reads."""
    values = [each.encode() if isinstance(each, str) else each or b"" for each in constants]
    return interop.describe(arrays.from_bytes([*values, bytes(SLACK)]))


text_at_index = routine_call(chunks.text_at_index, STR, cost=1)  # takes indices and a `text_table`
choose_text = routine_call(chunks.choose_text, STR, cost=1)  # takes a condition and two texts
EMPTY = constant_text("")
_has_value = routine_call(chunks.has_value, BOOL, cost=0)


def select_text(condition: Op, yes: Op, no: Op) -> Op:
    """Return the text that is `yes` where a condition holds, and else `no`."""
    is_read_as_such = yes.kind is ops.Kind.COLUMN and condition is ops.validity(yes) and no is EMPTY
    if condition is TRUE or yes is no or is_read_as_such:  # a column's null rows are read as empty
        return yes
    return no if condition is ops.FALSE else choose_text(condition, yes, no)


def as_fused(array: Op) -> Fused:
    """Return an array or a literal as a kernel reads it."""
    if array.kind is ops.Kind.PACK:
        return Fused(*array.args)
    if array.kind is ops.Kind.LITERAL:
        number = ops.literal(array.detail or 0, dtypes.storage(array.type))
        data = constant_text(array.detail) if is_text(array.type) else number
        return Fused(data, ops.validity(array))
    # A dictionary's own bitmap does not show its null entries.
    is_dictionary = pa.types.is_dictionary(array.type)
    return Fused(array, _has_value(array) if is_dictionary else ops.validity(array))
