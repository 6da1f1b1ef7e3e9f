"""Draws the stages of a frame that has several inputs, in the order in which its rows pass them."""

from turbine.expr.printer import shorten
from turbine.notebook.picture import Box, draw
from turbine.operators.aggregate import AggregateOperator
from turbine.operators.compute import ComputeOperator
from turbine.relational.stages import Apply, Read, Stage, stages_of

MAX_STAGES = 150  # a larger plan is not drawn
_WIDTH = 44  # of a box, in characters


def stages_html(root: Stage) -> str:
    """Return the picture of a plan, or nothing if it is a single chain or is too large."""
    stages = stages_of(root)
    if len(stages) > MAX_STAGES or all(len(stage.inputs) < 2 for stage in stages):
        return ""
    boxes: dict[Stage, Box] = {}
    for stage in stages:
        title = f"read {stage.source}" if isinstance(stage, Read) else stage.title
        names = ", ".join(repr(name)[1:-1] for name in stage.schema.names)
        inputs = [boxes[each] for each in stage.inputs]
        boxes[stage] = Box(shorten(title, _WIDTH), shorten(names, _WIDTH), _kind(stage), inputs)
    return (
        '<details open="open"><summary style="cursor:pointer">Plan</summary>'
        f'<div style="overflow-x:auto">{draw(list(boxes.values()))}</div></details>'
    )


def _kind(stage: Stage) -> str:
    if not isinstance(stage, Apply):
        return "input"
    if stage.operator.functions:
        return "Python"
    is_program = isinstance(stage.operator, ComputeOperator | AggregateOperator)
    return "fused" if is_program else "vectorised"
