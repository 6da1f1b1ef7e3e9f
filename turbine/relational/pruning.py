"""Finds the columns that each step needs, drops the others, and opens the sources."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from turbine.errors import ExpressionError
from turbine.expr.node import COLUMN, LITERAL, Node, walk
from turbine.expr.windows import WindowOrder
from turbine.relational.checks import refuse_on_changes
from turbine.relational.plan import (
    AsOfJoin,
    Filter,
    Group,
    Join,
    KeepLast,
    LateralJoin,
    Limit,
    Project,
    Relation,
    Scan,
    Sort,
    Window,
    steps_of,
)
from turbine.relational.sources import RequiredColumns, refers_to


def required_columns(plan: Relation) -> dict[Relation, RequiredColumns]:
    """Return, for each relation of a plan, the columns that its readers need."""
    required = {plan: RequiredColumns([], is_everything=True)}
    for step in reversed(steps_of(plan)):
        needs = _needs(_pruned(step, required[step]), required[step])
        for each, wanted in zip(step.inputs, needs, strict=False):
            if (other := required.get(each)) is not None:
                is_everything = wanted.is_everything or other.is_everything
                wanted = RequiredColumns([*wanted.mentions, *other.mentions], is_everything)
            required[each] = wanted
    return required


def _pruned(step: Relation, wanted: RequiredColumns) -> Relation:
    if isinstance(step, Window) and not wanted.is_everything:
        calls = {name: call for name, call in step.calls.items() if wanted.has(name)}
        return replace(step, calls=calls, ordering=step.ordering if calls else WindowOrder())
    if not isinstance(step, Project) or wanted.is_everything:
        return step
    return replace(step, columns={name: v for name, v in step.columns.items() if wanted.has(name)})


def _needs(step: Relation, later: RequiredColumns) -> Iterator[RequiredColumns]:
    """Yield what a step needs of each input, given what is needed of the step."""
    mentions, is_everything = later.mentions, later.is_everything
    match step:
        case Group() | Project(keeps_others=False):
            mentions, is_everything = [], False
        case LateralJoin(keeps_others=False):
            mentions, is_everything = [], step.args is None
        case Project() | LateralJoin():
            mentions = [node for node in mentions if not _is_among(node, step.columns)]
        case Window():
            mentions = [node for node in mentions if not _is_among(node, step.calls)]
    mentions = [*_mentions(step), *mentions]
    if isinstance(step, Join | AsOfJoin):
        left, right = (each.names.known for each in step.inputs)
        of_left = [m for m in mentions if _is_among(m, left) or not _is_among(m, right)]
        yield RequiredColumns(of_left, is_everything, may_stop_early=later.may_stop_early)
        has_right = is_everything and not (isinstance(step, Join) and step.how in ("semi", "anti"))
        yield RequiredColumns([m for m in mentions if _is_among(m, right)], has_right)
        return
    is_reduced = isinstance(step, Group) or (
        later.may_be_encoded and isinstance(step, Project | Filter)
    )
    is_limited = isinstance(step, Limit) or (
        later.may_stop_early and not isinstance(step, Group | Sort | KeepLast | Window)
    )
    for _ in step.inputs:
        yield RequiredColumns(mentions, is_everything, is_reduced, may_stop_early=is_limited)


def _is_among(node: Node, names: Iterable[str]) -> bool:
    return any(refers_to(node, name) for name in names)


def _mentions(step: Relation) -> list[Node]:
    """Return a step's column nodes and bare strings, as `RequiredColumns.mentions` has them."""
    leaves = (node for node in walk(step.nodes) if node.function in (COLUMN, LITERAL))
    distinct = {
        (node.function, *node.options.values()): node
        for node in leaves
        if node.function == COLUMN or node.options["bare"]
    }
    return list(distinct.values())


def prune_and_open(
    plan: Relation, *, may_guess: bool = False, warned: set[str] | None = None
) -> Relation:
    """Return a plan with no unused columns, whose scans are open and whose names are complete."""
    required, new = required_columns(plan), dict[Relation, Relation]()
    steps = steps_of(plan)
    for step in steps:
        if isinstance(step, Scan):
            wanted = required[step]._replace(may_guess=may_guess, warned=warned)
            opened = step.source.open(wanted)
            # A retraction is matched to its row by every column, so all of them must be read.
            if step.source.has_changes and any(isinstance(each, Group) for each in steps):
                opened = step.source.open(wanted._replace(is_everything=True))
            for name, count in Counter(opened.schema.names).items():
                if count > 1:
                    problem = f"more than one column is named {name!r}; rename all but one"
                    raise ExpressionError(problem)
            new[step] = replace(step, opened=opened)
        else:
            inputs = [new[each] for each in step.inputs]
            refuse_on_changes(step.with_inputs(*inputs))  # a stream may only now have shown them
            new[step] = _pruned(step, required[step]).with_inputs(*inputs)
    return new[plan]
