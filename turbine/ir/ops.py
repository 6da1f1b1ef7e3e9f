"""Ops: the typed graph of a bound program.

Ops know nothing of nulls or errors. A value's validity and its failures are boolean ops like any
other, so kernels are straight-line code. Equal ops are one object, so a common subexpression is
computed only once.
"""

import enum
import functools
import operator
import os
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import pyarrow as pa

from turbine import dtypes
from turbine.arrow import arrays
from turbine.dtypes import BOOL, I128, DType
from turbine.forking import cached_property


class Kind(enum.Enum):
    """What an op is, which decides where it is computed and what its `detail` holds."""

    COLUMN = enum.auto()  # an input array; `detail` is its name
    LITERAL = enum.auto()  # a constant; `detail` is its value
    NATIVE = enum.auto()  # a `Primitive`, computed inside a kernel
    VALIDITY = enum.auto()  # an array's validity bitmap, read inside a kernel
    PACK = enum.auto()  # the array that a kernel writes from a value and its validity
    VECTOR = enum.auto()  # an `ArrayFunction`, called between kernels
    VARIABLE = enum.auto()  # a value set by the enclosing code, such as a loop variable

    __hash__ = object.__hash__  # `Enum` has a slower one


@dataclass(eq=False, repr=False, slots=True, weakref_slot=True)  # frozen ones are slow to make
class Op:
    """One operation in the graph. Ops are interned, so compare them with `is`, and change none."""

    kind: Kind
    type: DType
    args: tuple["Op", ...]
    detail: Any  # a name, a value, a primitive or an array function; see `Kind`
    options: tuple[Any, ...]  # the constant arguments of an array function
    depth: int  # the number of ops on the longest path down to a leaf

    @property
    def array(self) -> "Op":
        """The array that a kernel reads this input from: for a validity bitmap, its owner."""
        return self.args[0] if self.kind is Kind.VALIDITY else self

    def __and__(self, other: "Op") -> "Op":
        if _are_opposite(self, other):
            return FALSE
        if _implies(self, other):
            return self
        return other if _implies(other, self) else AND(self, other)

    def __or__(self, other: "Op") -> "Op":
        if _are_opposite(self, other):
            return TRUE
        if _implies(other, self):
            return self
        return other if _implies(self, other) else OR(self, other)

    def __invert__(self) -> "Op":
        if self in (TRUE, FALSE):
            return FALSE if self is TRUE else TRUE
        return self.args[0] if self.detail is NOT else NOT(self)


args_of: Callable[[Op], tuple[Op, ...]] = operator.attrgetter("args")
depth_of: Callable[[Op], int] = operator.attrgetter("depth")

_interned: weakref.WeakValueDictionary[Hashable, Op] = weakref.WeakValueDictionary()


def _op(
    kind: Kind,
    dtype: DType,
    args: tuple[Op, ...] = (),
    detail: Any = None,
    options: tuple[Any, ...] = (),
) -> Op:
    # A float goes by its text, which tells 0.0 from -0.0 and lets NaN equal itself.
    identity = repr(detail) if isinstance(detail, (float, list, dict)) else detail
    hashable_type = id(dtype) if isinstance(dtype, pa.ExtensionType) else dtype
    key = (kind, hashable_type, tuple(map(id, args)), identity, options)
    if known := _interned.get(key):
        return known
    depth = 1 + max(map(depth_of, args)) if args else 1
    return _interned.setdefault(key, Op(kind, dtype, args, detail, options, depth))


@dataclass(frozen=True, eq=False)
class Primitive:
    """An operation that runs inside a kernel. Its body works on `codegen.lanes.Lanes`."""

    name: str
    body: Callable[..., Any]
    returns: DType | None = None  # by default, the type of the last argument
    symbol: str | None = None  # set when the body is one of Python's operators
    is_bitwise: bool = False  # whether the body also works on a word of booleans, bit by bit

    def __call__(self, *args: Op) -> Op:
        dtype = dtypes.storage(args[-1].type) if self.returns is None else self.returns
        return _op(Kind.NATIVE, dtype, args, self)

    @cached_property
    def identity(self) -> str:
        """The text that tells this primitive from others of its name in a kernel's cache key."""
        return f"{origin(self.body)} -> {self.returns}"


def origin(value: Any) -> str:
    """Describe a function by where it is defined and what it closes over, and all else by `repr`.

    The cache's key covers the source of this package only. A function from elsewhere may have been
    edited, so it gets a random origin, and no other process reuses its machine code.
    """
    if isinstance(value, functools.partial):
        return " ".join(map(origin, [value.func, value.args, value.keywords]))
    if not isinstance(value, FunctionType):
        return repr(value)
    if not (value.__module__ or "").startswith("turbine."):
        return os.urandom(32).hex()
    captured = [
        *(cell.cell_contents for cell in value.__closure__ or ()),
        *(value.__defaults__ or ()),
    ]
    return f"{value.__module__}:{value.__code__.co_firstlineno}({', '.join(map(origin, captured))})"


def primitive(returns: DType | None = None) -> Callable[[Callable[..., Any]], Primitive]:
    """Make a primitive of a function. Generated source calls it by that function's name."""
    return lambda body: Primitive(body.__name__.lstrip("_"), body, returns)


@dataclass(frozen=True, eq=False)
class ArrayFunction:
    """An operation on whole Arrow arrays, which runs between kernels.

    `call` takes the arrays and then the options. It never raises for a row: a bad row gives null.
    """

    call: Callable[..., pa.Array]
    cost: int  # rough nanoseconds per row, to judge whether finding distinct values pays
    keeps_nulls: bool = False  # whether the result is null exactly where the first argument is
    reads_encoded: bool = False  # whether it takes text as views or a dictionary too
    makes_plain: bool = False  # whether it only decodes such text, for other functions
    reads_dictionary: bool = False  # whether it needs a whole dictionary column, not its entries
    fuse: Callable[..., Any] | None = None  # its form inside a kernel; see `ir.text`
    may_decline: bool = False  # whether that form may bail out, so that `call` must run
    generates_routine: bool = False  # whether that form compiles code for its first option
    prefers_memo: bool = False  # whether even that form costs more than a memo's lookup

    def __call__(self, dtype: DType, *args: Op, options: tuple[Any, ...] = ()) -> Op:
        if self.reads_encoded:
            args = tuple(map(self.as_encoded, args))
        if any(arg.kind is not Kind.LITERAL for arg in args):
            return _op(Kind.VECTOR, dtype, args, self, options)
        if self.keeps_nulls and not scalar(args[0]).is_valid:
            return literal(None, dtype)
        result = self.call(*(pa.repeat(scalar(arg), 1) for arg in args), *options)
        if dtypes.is_native(dtype):
            result = result.view(dtypes.storage(dtype))
        try:
            return literal(result[0].as_py(), dtype)
        except (OverflowError, ValueError):  # a list or a struct has a time that Python cannot hold
            return literal(result[0], dtype)

    def as_encoded(self, array: Op) -> Op:
        """Skip the step that decodes an argument, for a function that reads any encoding.

        A dictionary's own bitmap does not show its null entries, so a function that keeps nulls
        cannot skip the decoding of one.
        """
        is_copy = array.kind is Kind.VECTOR and array.detail.makes_plain
        return array.args[0] if is_copy and array.detail.keeps_nulls >= self.keeps_nulls else array


def array_function(
    cost: int, **properties: Any
) -> Callable[[Callable[..., pa.Array]], ArrayFunction]:
    return lambda call: ArrayFunction(call, cost, **properties)


def with_args(op: Op, *args: Op) -> Op:
    """Return the same operation on other arguments, simplified if it is logic."""
    if args == op.args:
        return op
    if op.detail in (AND, OR, NOT):
        return op.detail.body(*args)  # type: ignore[no-any-return]
    return (
        select(*args) if op.detail is SELECT else _op(op.kind, op.type, args, op.detail, op.options)
    )


def column(name: str, dtype: DType) -> Op:
    return _op(Kind.COLUMN, dtype, detail=name)


def variable(dtype: DType) -> Op:
    return _op(Kind.VARIABLE, dtype, detail=object())


def literal(value: Any, dtype: DType) -> Op:
    """Return a constant. Times and decimals are given as their stored integers."""
    if value is not None and dtypes.is_float(dtype):
        value = float(value)
    elif value is not None and dtype.id == I128.id:
        value = int(value)
    return _op(Kind.LITERAL, dtype, detail=value)


def scalar(op: Op) -> pa.Scalar:
    """Return a literal as an Arrow scalar."""
    if op.detail is not None and dtypes.is_decimal(op.type) and dtypes.is_native(op.type):
        stored = pa.py_buffer(op.detail.to_bytes(op.type.byte_width, "little", signed=True))
        return pa.Array.from_buffers(op.type, 1, [None, stored])[0]
    return arrays.scalar(op.detail, op.type)


def validity(array: Op) -> Op:
    """Return the mask of an array's rows that are not null, from the earliest op that has it."""
    while array.kind is Kind.VECTOR and array.detail.keeps_nulls:
        array = array.args[0]
    if array.kind is Kind.LITERAL:
        return FALSE if array.detail is None else TRUE
    return array.args[1] if array.kind is Kind.PACK else bitmap(array)


def bitmap(array: Op) -> Op:
    """Return the op that reads this array's own validity bitmap."""
    return _op(Kind.VALIDITY, BOOL, (array,))


def pack(dtype: DType, data: Op, valid: Op) -> Op:
    """Return the Arrow array that a kernel writes from values and their validity."""
    return _op(Kind.PACK, dtype, (data, valid))


TRUE, FALSE = literal(True, BOOL), literal(False, BOOL)

AND = Primitive("and", operator.and_, symbol="&", is_bitwise=True)
OR = Primitive("or", operator.or_, symbol="|", is_bitwise=True)
NOT = Primitive("not", operator.invert, symbol="~", is_bitwise=True)


def _valid_and(a_valid: Any, a: Any, b_valid: Any, b: Any) -> Any:
    return (a_valid & b_valid) | (a_valid & ~a) | (b_valid & ~b)


def _valid_or(a_valid: Any, a: Any, b_valid: Any, b: Any) -> Any:
    return (a_valid & b_valid) | (a_valid & a) | (b_valid & b)


# Where SQL's `a AND b` and `a OR b` are not null. As single ops, they keep a large program small.
VALID_AND = Primitive("valid_and", _valid_and, is_bitwise=True)
VALID_OR = Primitive("valid_or", _valid_or, is_bitwise=True)

SELECT = Primitive("select", lambda condition, yes, no: condition.select(yes, no))

# These wrap around on integers; the catalog pairs them with overflow tests.
ADD = Primitive("add", operator.add, symbol="+")
SUBTRACT = Primitive("subtract", operator.sub, symbol="-")
MULTIPLY = Primitive("multiply", operator.mul, symbol="*")
NEGATE = Primitive("negate", operator.neg, symbol="-")
DIVIDE = Primitive("divide", operator.truediv, symbol="/")

EQUAL = Primitive("equal", operator.eq, BOOL, "==")
NOT_EQUAL = Primitive("not_equal", operator.ne, BOOL, "!=")
LESS = Primitive("less", operator.lt, BOOL, "<")
LESS_EQUAL = Primitive("less_equal", operator.le, BOOL, "<=")
GREATER = Primitive("greater", operator.gt, BOOL, ">")
GREATER_EQUAL = Primitive("greater_equal", operator.ge, BOOL, ">=")

_CONVERSIONS = {
    dtype: Primitive(f"to_{dtypes.machine_name(dtype)}", operator.methodcaller("to", dtype), dtype)
    for dtype in (*dtypes.MACHINE_TYPES, I128)
}


def to(op: Op, dtype: DType) -> Op:
    """Convert between machine types, with no check for overflow."""
    return op if dtypes.storage(op.type) == dtype else _CONVERSIONS[dtype](op)


def like(op: Op, value: float) -> Op:
    """Return a constant of the op's own machine type."""
    return literal(value, dtypes.storage(op.type))


def select(condition: Op, yes: Op, no: Op) -> Op:
    if yes is no or condition is TRUE:
        return yes
    if condition is FALSE:
        return no
    if yes in (TRUE, FALSE):
        return condition | no if yes is TRUE else ~condition & no
    if no in (TRUE, FALSE):
        return ~condition | yes if no is TRUE else condition & yes
    return SELECT(condition, yes, no)


def _are_opposite(a: Op, b: Op) -> bool:
    return (a.detail is NOT and a.args[0] is b) or (b.detail is NOT and b.args[0] is a)


def _implies(a: Op, b: Op, reach: int = 3) -> bool:
    """Return whether `b` is plainly true wherever `a` is. This keeps validity logic short.

    The search looks through at most `reach` levels of ANDs.
    """
    if a is b or a is FALSE or b is TRUE:
        return True
    if not reach:
        return False
    reach -= 1
    if a.detail is AND and (_implies(a.args[0], b, reach) or _implies(a.args[1], b, reach)):
        return True
    return b.detail is AND and _implies(a, b.args[0], reach) and _implies(a, b.args[1], reach)
