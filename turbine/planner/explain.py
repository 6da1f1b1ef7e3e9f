"""Showing a plan: as stages, as generated source, as LLVM IR or as assembly."""

import itertools
from collections import ChainMap
from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

from turbine import dtypes
from turbine.codegen.kernels import compiled_kernel
from turbine.codegen.source import KernelSource
from turbine.errors import ExpressionError
from turbine.expr.node import COLUMN, LAMBDA, LITERAL, Node, walk
from turbine.expr.printer import call_text, quote, shorten, show, to_python
from turbine.graph import postorder
from turbine.ir.ops import Kind, Op
from turbine.ir.text import SCRATCH
from turbine.native.routines import GeneratedRoutine
from turbine.planner.bind import Binding
from turbine.planner.fingerprints import fingerprints_of
from turbine.planner.plan import FoldStage, KernelStage, Pieces, VectorStage

ExplainStage: TypeAlias = Literal["plan", "source", "llvm", "asm"]
STAGES: tuple[ExplainStage, ...] = get_args(ExplainStage)


def explain(binding: Binding, stage: ExplainStage) -> str:
    if stage not in STAGES:
        raise ExpressionError(f"unknown stage {stage!r}; the stages are {', '.join(STAGES)}")
    if stage == "plan":
        return "\n".join(_describe(binding)) + "\n"
    comment = ";" if stage == "llvm" else "#"
    sections = []
    for number, kernel in enumerate(binding.plan.stages, 1):
        if not isinstance(kernel, KernelStage):
            for source in _sources_of_lambdas(kernel):
                sections.append(f"{comment} stage {number}, for a lambda\n{_code(source, stage)}")
            continue
        for source, calls in kernel.sources.items():
            if isinstance(kernel.code, Pieces):
                legend = [f"stage {number}, for {calls:,} of its {len(kernel.code.calls):,} pieces"]
            else:
                legend = [f"stage {number}", *_legend(kernel, binding)]
            header = "".join(f"{comment} {line}\n" for line in legend)
            sections.append(header + _code(source, stage))
    return "\n".join(sections) or f"{comment} this plan needs no kernel\n"


def _sources_of_lambdas(stage: VectorStage) -> Iterator[KernelSource]:
    for each in (each for body in stage.bodies.values() for each in body.plan.stages):
        yield from each.sources if isinstance(each, KernelStage) else _sources_of_lambdas(each)


def _code(source: KernelSource, stage: ExplainStage) -> str:
    if stage == "source":
        called = source.library.values()
        generated = [each.source for each in called if isinstance(each, GeneratedRoutine)]
        return "\n\n".join([*generated, source.text])
    compiled = compiled_kernel(source)
    return compiled.llvm() if stage == "llvm" else compiled.asm()


def _legend(kernel: KernelStage, binding: Binding) -> Iterator[str]:
    """Yield comments that say what a kernel's variables stand for. They are not compiled."""
    replaced, values = binding.plan.replacements, reversed(binding.values.items())
    origins = {replaced.get(value.data, value.data): node for node, value in values}

    def describe(op: Op) -> str:
        if op in binding.columns:
            return f"col({quote(op.detail)})"
        return to_python(origins[op], longest=80) if op in origins else "an intermediate result"

    arrays, constants = {}, []
    for variable, op in kernel.inputs.items():
        if op is SCRATCH:
            continue
        if op.kind is Kind.LITERAL:
            constants.append(f"{variable} = {show(op.detail)}")
        else:
            arrays[variable.removesuffix("_valid")] = op.array
    if isinstance(kernel, FoldStage):
        arrays |= {f"text{number}": op for number, op in enumerate(kernel.texts)}
    yield from (f"{variable} = {describe(op)}" for variable, op in arrays.items())
    yield from (", ".join(constants[at : at + 6]) for at in range(0, len(constants), 6))
    for number, write in enumerate(kernel.writes):
        name = binding.output_name(write.array)
        yield f"out{number} = {describe(write.data) if name is None else quote(name)}"


def _describe(binding: Binding) -> Iterator[str]:
    """Yield the lines that show a plan stage by stage."""
    stages, values = binding.plan.stages, binding.values
    stage_of = {op: number for number, stage in enumerate(stages) for op in stage.steps}
    replacements = binding.plan.replacements.items()
    stage_of |= {
        op: stage_of[replacement] for op, replacement in replacements if replacement in stage_of
    }
    lines: list[list[str]] = [[] for _ in stages]
    labels: dict[Node, str] = {}
    shared: dict[object, str] = {}
    places: dict[Node, int] = {}
    fingerprints = fingerprints_of(values)
    in_python = [node for node in values if binding.calls.obstacles.get(node)]
    early, before = set(walk(in_python)), list[tuple[str, str]]()
    for node, value in values.items():
        is_inline = node in binding.per_item or node.function == LAMBDA
        text = shorten(call_text(node, [labels[arg] for arg in node.args], nested=is_inline), 200)
        if is_inline or node.function in (COLUMN, LITERAL) or fingerprints[node] in shared:
            labels[node] = shared.get(fingerprints[node], text)
            continue
        labels[node] = shared[fingerprints[node]] = f"%{len(shared) + 1}"
        own = min((stage_of[op] for op in (value.data, value.valid) if op in stage_of), default=0)
        places[node] = max([own, *(places.get(arg, 0) for arg in node.args)])
        line = f"  {labels[node]}: {dtypes.name(value.type)} = {text}"
        if node in early:
            before.append((_heading_for(node, binding), line))
        elif stages:
            lines[places[node]].append(line)

    filters = (s for s in stages if isinstance(s, KernelStage) and s.filters)
    filtering = next(filters, stages[-1] if stages else None)
    yield "input"
    for column in dict.fromkeys(binding.columns):
        yield f"  {quote(column.detail)}: {dtypes.name(column.type)}"
    for heading, neighbours in itertools.groupby(before, lambda pair: pair[0]):
        yield from (heading, *(line for _, line in neighbours))
    for number, stage in enumerate(stages):
        yield f"stage {number + 1}: {stage.title}"
        yield from lines[number] or [f"  ({stage.summary})"] * bool(stage.steps)
        if stage is filtering and binding.where is not None:
            yield f"  keep rows where {labels[binding.where]}"
    yield from binding.describe_outputs(labels.__getitem__)
    for number, (name, why) in enumerate(dict.fromkeys(binding.describe_functions())):
        yield from ["functions"] * (number == 0)
        yield f"  {name} " + (f"runs in Python, because it {why}" if why else "is compiled")


def _heading_for(node: Node, binding: Binding) -> str:
    """Return the heading for a call that runs in Python, or for one of its arguments."""
    if not binding.calls.obstacles.get(node):
        return "arguments"
    function = node.options["function"]
    number = list(binding.calls.operators()).index(function.concurrency) + 1
    size = binding.calls.batch_sizes().get(function)
    settings = {"concurrency": function.concurrency, "batch_size": size}
    return f"operator {number}: Python" + "".join(f", {n}={v}" for n, v in settings.items() if v)


def route_of(node: Node, binding: Binding) -> str:
    """Return where a call runs: "fused" in a kernel, "vectorised" between kernels, or "Python"."""
    if binding.calls.obstacles.get(node):
        return "Python"
    value, args = binding.values[node], map(binding.values.__getitem__, node.args)
    given = {op for arg in args for op in (arg.data, arg.valid)}
    own = postorder([value.data], lambda op: () if op in given else op.args)
    plans = [binding.plan, *(callout.plan for callout in binding.calls.callouts)]
    replacements = ChainMap(*(dict(plan.replacements) for plan in plans))
    planned = (replacements.get(op, op) for op in own if op not in given)
    return "vectorised" if any(op.kind is Kind.VECTOR for op in planned) else "fused"
