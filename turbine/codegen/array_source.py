"""Rendering the source of a kernel that computes arrays."""

from collections.abc import Sequence

from turbine.codegen.source import KernelSource, function, indent, reader, unpack
from turbine.codegen.text_source import block_code
from turbine.ir.ops import Op
from turbine.ir.text import is_text
from turbine.native.job import BLOCK_ROWS


def render(
    steps: Sequence[Op], outputs: dict[str, Op], keep: Op | None = None, width: int = BLOCK_ROWS
) -> tuple[KernelSource, dict[str, Op]]:
    """Return the kernel that computes `steps` in order and stores `outputs`, and its inputs.

    Its arguments are those inputs (arrays, bitmaps and constants) followed by the outputs. An
    output of text gets only the rows to `keep`; the driver compacts any other. A kernel with no
    loop or text may be given a greater `width`.
    """
    body = block_code(steps, outputs, store="{}[block] = {}", keep=keep)
    readers = body.readers | {
        variable: "TextResult.at" if is_text(op.type) else reader(op, "blocks")
        for variable, op in outputs.items()
    }
    lines = [*unpack(readers), *body.setup, "for block in range(blocks):", *indent(body.lines)]
    parameters = "args, blocks" + ", first_row, rows" * body.needs_row_numbers
    source = KernelSource(
        function(parameters, lines), body.primitives, body.library, max(body.width, width)
    )
    return source, body.inputs
