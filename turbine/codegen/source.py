"""Rendering a kernel's ops as Python source.

The source names its inputs by position and takes literals as arguments. So it holds no text of
the user's, and programs of one shape share one kernel.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from turbine import dtypes
from turbine.graph import postorder
from turbine.ir.ops import Kind, Op, Primitive

LONGEST_INLINE = 44  # a longer subexpression gets a line and a name of its own


@dataclass(frozen=True)
class KernelSource:
    """Two kernels are equal when their texts are."""

    text: str
    primitives: dict[Primitive, int] = field(compare=False)  # with their numbers of arguments


def render(steps: Sequence[Op], outputs: dict[str, Op]) -> tuple[KernelSource, dict[str, Op]]:
    """The kernel that computes `steps` in order and stores `outputs`, and what it reads.

    Its arguments are those inputs (arrays, bitmaps and literals) followed by the outputs.
    """
    writer = _Writer(steps, outputs)
    loop = writer.loop()
    inputs = dict(sorted(writer.inputs.items(), key=lambda entry: _in_reading_order(entry[0])))
    setup = []
    for position, (variable, op) in enumerate([*inputs.items(), *outputs.items()]):
        role = "constant" if variable in inputs and op.kind is Kind.LITERAL else "blocks"
        machine_type = dtypes.name(dtypes.storage(op.type))
        setup.append(f"{variable} = {machine_type}_{role}(args[{position}])")
    lines = [
        "@njit",
        "def kernel(args, blocks):",
        *(f"    {line}" for line in setup),
        "    for block in range(blocks):",
        *(f"        {line}" for line in loop),
    ]
    primitives = {op.detail: len(op.args) for op in steps}
    return KernelSource("\n".join(lines) + "\n", primitives), inputs


def _in_reading_order(variable: str) -> list[str]:
    return [part.zfill(9) if part.isdigit() else part for part in re.split(r"(\d+)", variable)]


class _Writer:
    """Writes the body of the loop, and names the inputs as it meets them."""

    def __init__(self, steps: Sequence[Op], outputs: dict[str, Op]) -> None:
        self.inputs: dict[str, Op] = {}
        self._steps = steps
        self._stores: dict[Op, list[str]] = {}
        for variable, op in outputs.items():
            self._stores.setdefault(op, []).append(variable)
        self._uses = Counter([*(arg for op in steps for arg in op.args), *outputs.values()])
        self._lines: list[str] = []
        self._texts: dict[Op, str] = {}
        self._infix: dict[Op, str] = {}  # the outermost operator of each text that has one
        self._counts: Counter[str] = Counter()
        computed = set(steps)
        as_written = postorder(outputs.values(), lambda op: op.args if op in computed else ())
        read = (op.array for op in as_written if op not in computed and op.kind is not Kind.LITERAL)
        self._arrays = {array: f"col{number}" for number, array in enumerate(dict.fromkeys(read))}

    def loop(self) -> list[str]:
        for op in self._steps:
            self._define(op, self._expression(op))
            self._store(op)
        for op in list(self._stores):
            self._store(op)
        return self._lines

    def _store(self, op: Op) -> None:
        for variable in self._stores.pop(op, ()):
            self._lines.append(f"{variable}[block] = {self._text(op)}")

    def _expression(self, op: Op) -> str:
        symbol = op.detail.symbol
        args = [self._text(arg) for arg in op.args]
        if symbol is None:
            return f"{op.detail.name}({', '.join(args)})"
        for position, arg in enumerate(op.args):
            chains = position == 0 and len(args) == 2 and symbol in "+*&|"
            if arg in self._infix and not (chains and self._infix[arg] == symbol):
                args[position] = f"({args[position]})"
        if len(args) == 1:
            return f"{symbol}{args[0]}"
        self._infix[op] = symbol
        return f" {symbol} ".join(args)

    def _define(self, op: Op, text: str) -> None:
        if self._uses[op] > 1 or (len(text) > LONGEST_INLINE and op not in self._stores):
            variable = self._fresh("m" if op.type == dtypes.BOOL else "v")
            self._lines.append(f"{variable} = {text}")
            self._infix.pop(op, None)
            text = variable
        self._texts[op] = text

    def _text(self, op: Op) -> str:
        if op.kind is Kind.LITERAL:
            # An argument per use, so that the source is the same when two happen to be equal.
            variable = self._fresh("k")
            self.inputs[variable] = op
            return variable
        if op not in self._texts:
            variable = self._arrays[op.array] + ("_valid" if op.kind is Kind.VALIDITY else "")
            self.inputs[variable] = op
            self._define(op, f"{variable}[block]")
        return self._texts[op]

    def _fresh(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix] - 1}"
