"""Rendering a kernel's ops as Python source.

The source names its inputs by position and takes literals as arguments. So it holds no text of
the user's, and programs of one shape share one kernel.
"""

import inspect
import re
import struct
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pyarrow as pa

from turbine import dtypes
from turbine.forking import cached_property
from turbine.graph import postorder
from turbine.ir import ops
from turbine.ir.loops import MAX_ITERATIONS, LastValue, Loop
from turbine.ir.ops import Kind, Op, Primitive
from turbine.ir.text import Prepared
from turbine.native.job import BLOCK_ROWS
from turbine.native.routines import Routine

LONGEST_INLINE = 44  # characters; a longer subexpression gets a line and a name of its own


# Each primitive and its number of arguments, under the name by which a kernel calls it.
Primitives: TypeAlias = dict[str, tuple[Primitive, int]]


@dataclass(frozen=True, eq=False)
class KernelSource:
    """The Python source of a kernel, with the primitives and functions that its names stand for."""

    text: str
    primitives: Primitives
    library: Mapping[str, Any] = field(default_factory=dict)  # native functions and structs
    width: int = BLOCK_ROWS  # the rows in a block

    @cached_property
    def key(self) -> str:
        """The text that identifies this kernel's machine code, in any process."""
        meanings = (f"{name} = {each.identity}" for name, (each, _) in self.primitives.items())
        natives = (f"{name} = {_identity(f)}" for name, f in self.library.items())
        return "\n".join([self.text, str(self.width), *meanings, *natives])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KernelSource) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _identity(native: Any) -> str:
    return native.name if isinstance(native, Routine) else ops.origin(inspect.unwrap(native))


def reader(op: Op, role: str) -> str:
    """Return the name of the function that reads an op's argument, such as `f64_blocks`."""
    return f"{dtypes.machine_name(dtypes.storage(op.type))}_{role}"


_wide_literals = weakref.WeakKeyDictionary[Op, pa.Buffer]()  # each lasts as long as its op


def word_of(literal: Op) -> int:
    """Return the 64-bit word in which a kernel receives a literal."""
    if isinstance(literal.detail, Prepared):
        return int(getattr(literal.detail.value, "address", literal.detail.value))
    if literal.type == dtypes.I128:
        data = pa.py_buffer(literal.detail.to_bytes(16, "little", signed=True))
        return int(_wide_literals.setdefault(literal, data).address)
    code = "f4x" if literal.type == dtypes.F32 else "d" if dtypes.is_float(literal.type) else "Q"
    value = literal.detail % 2**64 if code == "Q" else literal.detail
    return int(struct.unpack("<q", struct.pack("<" + code, value))[0])


def unpack(readers: dict[str, str]) -> list[str]:
    """Return the lines that give a kernel's arguments their names and types."""
    return [
        f"{variable} = {read}(args[{position}])"
        for position, (variable, read) in enumerate(readers.items())
    ]


def indent(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def function(parameters: str, lines: Iterable[str]) -> str:
    return "\n".join(["@njit", f"def kernel({parameters}):", *indent(lines), ""])


def _in_reading_order(variable: str) -> list[str]:
    """Return a sort key that compares the numbers in names by value, so `k2` precedes `k10`."""
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", variable)]


class BlockCode:
    """The body of a kernel's loop: lines that compute one block and `store` each output.

    It also collects the inputs that those lines read. A kernel that takes one row at a time passes
    the names of its `variables` instead of reading arrays.
    """

    width = BLOCK_ROWS

    def __init__(
        self,
        steps: Sequence[Op],
        outputs: dict[str, Op],
        store: str,
        variables: dict[Op, str] | None = None,
    ) -> None:
        self.inputs: dict[str, Op] = {}
        self.primitives: Primitives = {}
        self.library: dict[str, Any] = {}
        self.setup: list[str] = []  # lines that come once, before the loop
        self.needs_row_numbers = False  # whether it uses the parameters `first_row` and `rows`
        self._is_single = variables is not None
        self._store_format = store
        self._stores: dict[Op, list[str]] = {}
        for variable, op in outputs.items():
            self._stores.setdefault(op, []).append(variable)
        self._uses = Counter([*(arg for op in steps for arg in op.args), *outputs.values()])
        self.lines: list[str] = []
        self._sources = dict(variables or {})  # the variable or expression for each op so far
        self._infix: dict[Op, str] = {}  # the outermost operator of each source that has one
        self._counts: Counter[str] = Counter()
        computed = set(steps)
        as_written = postorder(outputs.values(), lambda op: op.args if op in computed else ())
        read = (op.array for op in as_written if op not in computed and op.kind is not Kind.LITERAL)
        self._arrays = {array: f"col{number}" for number, array in enumerate(dict.fromkeys(read))}

        self._compute(steps)
        self._finish()
        self.inputs = dict(sorted(self.inputs.items(), key=lambda pair: _in_reading_order(pair[0])))
        self.readers = {variable: self._reader(op) for variable, op in self.inputs.items()}

    def _finish(self) -> None:
        """Store the outputs that no step computes, such as inputs and constants."""
        for op in list(self._stores):
            self._store(op)

    def _reader(self, op: Op) -> str:
        constant = "single" if self._is_single else "constant"
        return reader(op, constant if op.kind is Kind.LITERAL else "blocks")

    def _compute(self, steps: Sequence[Op]) -> None:
        for op in steps:
            if not isinstance(op.detail, LastValue):
                self._step(op)
            elif op not in self._sources:
                loop = op.detail.loop
                self._loop(
                    loop, [each for each in steps if getattr(each.detail, "loop", None) is loop]
                )
            self._store(op)

    def _step(self, op: Op) -> None:
        self._define(op, self._expression(op))

    def _loop(self, loop: Loop, results: list[Op]) -> None:
        """Add the lines of a loop. `results` are the ops that read its variables' last values."""
        self.needs_row_numbers = True
        variables, steps = loop.needed_for([op.detail.variable for op in results])
        for op in results[0].args:  # so that they are read before the loop, and just once
            if not self._text(op).isidentifier():
                self._name(op, self._text(op))
        for variable in variables:
            first = self._text(loop.first[variable])
            if variable is loop.active and not self._is_single:  # padding rows must not loop
                first += f" {self._declare(ops.AND, 2)} first_lanes(rows - {self.width} * block)"
            self._name(variable, first)
        following = [loop.next[variable] for variable in variables]
        self._uses.update([*(arg for op in steps for arg in op.args), *following])
        outside, self.lines = (
            self.lines,
            [f"if not any_lane({self._sources[loop.active]}):", "    break"],
        )
        self._compute(steps)
        names, values = (", ".join(map(self._text, each)) for each in (variables, following))
        self.lines.append(f"{names} = {values}")
        self.lines = [*outside, f"for _ in range({MAX_ITERATIONS:_}):", *indent(self.lines)]
        self._sources |= {op: self._sources[op.detail.variable] for op in results}

    def _store(self, op: Op) -> None:
        for variable in self._stores.pop(op, ()):
            self.lines.append(self._store_format.format(variable, self._text(op)))

    def _declare(self, primitive: Primitive, arity: int) -> str:
        """Return the name or symbol for a primitive, with a suffix if another has that name."""
        name = primitive.symbol or primitive.name
        meaning = primitive, arity
        while name in self.library or self.primitives.setdefault(name, meaning) != meaning:
            name += "_"
        return name

    def _expression(self, op: Op) -> str:
        name, symbol = self._declare(op.detail, len(op.args)), op.detail.symbol
        args = [self._text(arg) for arg in op.args]
        if symbol is None:
            return f"{name}({', '.join(args)})"
        for position, arg in enumerate(op.args):
            chains = position == 0 and len(args) == 2 and symbol in "+*&|"
            if arg in self._infix and not (chains and self._infix[arg] == symbol):
                args[position] = f"({args[position]})"
        if len(args) == 1:
            return f"{symbol}{args[0]}"
        self._infix[op] = symbol
        return f" {symbol} ".join(args)

    def _define(self, op: Op, text: str) -> None:
        """Record an op's source. If it is long or is used twice, assign it to a variable."""
        if self._uses[op] > 1 or (len(text) > LONGEST_INLINE and op not in self._stores):
            self._name(op, text)
        else:
            self._sources[op] = text

    def _name(self, op: Op, text: str) -> None:
        """Add a line that assigns an op's source to a new variable."""
        self._sources[op] = self._fresh("m" if op.type == dtypes.BOOL else "v")
        self.lines.append(f"{self._sources[op]} = {text}")
        self._infix.pop(op, None)

    def _text(self, op: Op) -> str:
        """Return the source for an op's value. A literal or an array becomes a kernel input."""
        if op.kind is Kind.LITERAL:
            # An argument per use, so that the source is the same when two happen to be equal.
            variable = self._fresh("k")
            self.inputs[variable] = op
            return variable
        if op not in self._sources:
            array = self._arrays.setdefault(op.array, f"col{len(self._arrays)}")
            variable = array + ("_valid" if op.kind is Kind.VALIDITY else "")
            self.inputs[variable] = op
            self._define(op, f"{variable}[block]")
        return self._sources[op]

    def _fresh(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"
