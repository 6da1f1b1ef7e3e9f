"""Shows an expression, a program or an aggregator as a picture of its plan, above its source."""

from collections.abc import Callable
from html import escape

import pyarrow as pa

from turbine import dtypes
from turbine.aggregates.definitions import as_aggregate
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, LITERAL, Node
from turbine.expr.printer import call_text, shorten
from turbine.expr.windows import has_window
from turbine.notebook.picture import COLOURS, Box, draw
from turbine.planner.bind import Binding
from turbine.planner.explain import explain, route_of
from turbine.planner.fingerprints import fingerprints_of
from turbine.runtime.aggregator import Aggregator
from turbine.runtime.program import Program

MAX_NODES = 150  # a larger plan is shown as plain text
# The types to try for each column, in order, when the input's schema is not known yet.
_GUESSED_TYPES = (
    dtypes.F64,
    dtypes.STR,
    dtypes.TS_MS,
    dtypes.BOOL,
    dtypes.I64,
    pa.list_(dtypes.F64),
)
_CODE_STYLE = "margin:.4em 0;padding:0;white-space:pre-wrap;font:13px/1.4 monospace;background:none"


def expression_html(expr: Expr) -> str | None:
    if as_aggregate(expr) or has_window(expr.node):
        return None
    return plan_html(Program({expr.name or "value": expr}), repr(expr))


def plan_html(job: Program | Aggregator, heading: str | None = None) -> str | None:
    """Return the HTML for a plan, or None to make the notebook show plain text."""
    if len(job.references.nodes) > MAX_NODES:
        return None
    note = ""
    try:
        binding: Binding = job.binding()
    except ExpressionError:
        try:
            binding = _bind_to_guessed_types(
                job.binding, [column.name for column in job.references.columns]
            )
        except ExpressionError:
            return None
        note = "The input types are guesses until it meets data. "
    boxes = _boxes(binding)
    kinds = (kind for kind in COLOURS if any(box.kind == kind for box in boxes))
    legend = " ".join(
        f'<span style="color:{COLOURS[kind]}">&#9632;</span> {kind}' for kind in kinds
    )
    reasons = (
        f"{name} runs in Python, because it {why}. "
        for name, why in binding.describe_functions()
        if why
    )
    note += "".join(dict.fromkeys(reasons))
    return (
        f'<div><pre style="{_CODE_STYLE}">{_highlight(shorten(heading or repr(job), 400))}</pre>'
        f'<div style="overflow-x:auto">{draw(boxes)}</div>'
        f'<p style="margin:.4em 0;font-size:90%">{legend}<br/>{escape(note)}</p>'
        f"{_collapsible('Stages', explain(binding, 'plan'))}"
        f"{_collapsible('Generated source', explain(binding, 'source'))}</div>"
    )


def _bind_to_guessed_types(bind: Callable[[pa.Schema], Binding], names: list[str]) -> Binding:
    """Bind with each column given the first of `_GUESSED_TYPES` that causes no error.

    The columns are guessed one at a time. Those still to come have the null type, which fits
    anywhere.
    """
    types = dict.fromkeys(names, dtypes.NULL)
    for name in names:
        for guess in _GUESSED_TYPES:
            try:
                bind(pa.schema(types | {name: guess}))
            except ExpressionError:
                continue
            types[name] = guess
            break
    return bind(pa.schema(types))


def _boxes(binding: Binding) -> list[Box]:
    """Return a box for each distinct column and call in a plan, and then one for each output."""
    fingerprints, boxes = fingerprints_of(binding.values), dict[str, Box]()

    def inputs(nodes: list[Node]) -> list[Box]:
        return [boxes[fingerprints[node]] for node in nodes if node.function != LITERAL]

    def label(node: Node) -> str:
        return call_text(node, []) if node.function == LITERAL else "_"

    for node, value in binding.values.items():
        if node.function == COLUMN:
            title, kind = repr(node.options["name"])[1:-1], "input"
        else:
            title, kind = call_text(node, list(map(label, node.args))), route_of(node, binding)
        if node.function != LITERAL and fingerprints[node] not in boxes:
            boxes[fingerprints[node]] = Box(
                shorten(title, 44), shorten(dtypes.name(value.type), 30), kind, inputs([*node.args])
            )
    results = list(binding.results(label))
    if binding.where:
        results.append(("keep rows", "where", [binding.where]))
    outputs = (
        Box(shorten(name, 30), shorten(what, 40), "output", inputs(nodes))
        for name, what, nodes in results
    )
    return [*boxes.values(), *outputs]


def _collapsible(title: str, code: str) -> str:
    summary = f'<summary style="cursor:pointer">{title}</summary>'
    return f'<details>{summary}<pre style="{_CODE_STYLE}">{_highlight(code)}</pre></details>'


def _highlight(code: str) -> str:
    from pygments import highlight
    from pygments.formatters import HtmlFormatter
    from pygments.lexers import get_lexer_by_name
    from pygments.style import Style
    from pygments.token import Comment, Keyword, Name, Number, String

    colours = zip((Comment, String, Number, Name.Decorator, Keyword), COLOURS.values(), strict=True)
    style = type("LightOrDark", (Style,), {"styles": dict(colours)})
    formatter = HtmlFormatter(style=style, noclasses=True, nowrap=True)
    return highlight(code, get_lexer_by_name("python"), formatter).rstrip()
