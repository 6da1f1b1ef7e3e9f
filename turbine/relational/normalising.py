"""Merges each run of projections and filters, so that later passes meet a plan of one form.

In that form a run is at most a `Project` over a `Filter`, the projection lists all its columns,
and each expression names its columns exactly.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turbine.errors import ExpressionError
from turbine.expr.node import COLUMN, LITERAL, Node, column, literal, replace_nodes
from turbine.planner.columns import Reference, References
from turbine.relational.checks import refuse_clashes
from turbine.relational.plan import Filter, LateralJoin, Limit, Project, Relation, rebuild, steps_of

MAX_STAGES = 100  # each pulls from the one before it, which deepens the call stack


def columns_named(names: Iterable[str]) -> dict[str, Node]:
    return {name: column(name) for name in names}


def substitute(nodes: Sequence[Node], columns: Mapping[str, Node]) -> dict[Node, Node]:
    """Replace each column in some expressions by its definition, and map old nodes to new."""
    references, definitions = References(nodes), list(columns.values())
    places = dict(zip(references.columns, references.locate(list(columns)), strict=True))

    def replace(leaf: Node) -> Node | None:
        if leaf.function == COLUMN:
            found = definitions[places[Reference(**leaf.options)]]
            return None if found.function == COLUMN and found.options == leaf.options else found
        # A bare string might have been meant as a column's name. `locate` has ruled that out, so it
        # becomes an ordinary literal.
        is_bare = leaf.function == LITERAL and leaf.options["bare"]
        return literal(leaf.options["value"]) if is_bare else None

    return replace_nodes(nodes, replace)


def is_identity(columns: Mapping[str, Node], names: Sequence[str]) -> bool:
    """Return whether a projection gives exactly the columns of its input."""
    return list(columns) == list(names) and all(
        node.function == COLUMN and node.options["name"] == name for name, node in columns.items()
    )


class _Run(NamedTuple):
    """Projections and filters, as expressions on the columns of the relation before them."""

    base: Relation
    conditions: list[Node]
    columns: dict[str, Node]
    stages: int  # on the longest path up to the base

    def as_relation(self) -> Relation:
        rows = Filter((self.base,), self.conditions) if self.conditions else self.base
        is_whole = is_identity(self.columns, self.base.names.known)
        return rows if is_whole else Project((rows,), self.columns)


def normalise(plan: Relation) -> Relation:
    runs: dict[Relation, _Run] = {}
    for step in steps_of(plan):
        runs[step] = _extended([runs[each] for each in step.inputs], step)
    check_depth(runs[plan].stages)
    return runs[plan].as_relation()


def merge_runs(plan: Relation) -> Relation:
    """Normalise again a plan that a rewrite has changed, touching only the runs that need it."""

    def merged(step: Relation) -> Relation:
        if not isinstance(step, Project | Filter | Limit):
            return step
        chain, base = [step], step.input
        while isinstance(base, Project | Filter):
            chain.append(base)
            base = base.input
        if len(chain) == 1 or (len(chain) == 2 and _may_follow(*chain)):
            return step
        run = _Run(base, [], columns_named(base.names.known), 0)
        for each in reversed(chain):
            run = _extended([run], each)
        return run.as_relation()

    return rebuild(plan, merged)


def _may_follow(step: Relation, before: Relation) -> bool:
    return isinstance(before, Filter) and not isinstance(step, Filter)


def check_depth(stages: int) -> None:
    if stages > MAX_STAGES:
        raise ExpressionError(
            f"the plan has {stages:,} stages, and the limit is {MAX_STAGES}; "
            "collect() a part of it first"
        )


def _extended(inputs: list[_Run], step: Relation) -> _Run:
    """Return the run that ends with a step, given those that end with its inputs."""
    match step, inputs:
        case Project(), [run]:
            new = substitute(step.nodes, run.columns)
            columns = {**run.columns, **step.with_nodes(new).columns}
            return run._replace(columns={name: columns[name] for name in step.names.known})
        case Filter(), [run]:
            new = substitute(step.nodes, run.columns)
            return run._replace(conditions=[*run.conditions, *map(new.__getitem__, step.nodes)])
        case Limit(), [run] if not run.conditions:  # so that only the rows it keeps are computed
            return run._replace(base=step.with_inputs(run.base), stages=run.stages + 1)
    step = step.with_inputs(*(run.as_relation() for run in inputs))
    if isinstance(step, LateralJoin):
        refuse_clashes(step)
    if step.nodes:
        names = (name for each in step.inputs for name in each.names.known)
        step = step.with_nodes(substitute(step.nodes, columns_named(names)))
    stages = max((run.stages + 1 for run in inputs), default=0)
    return _Run(step, [], columns_named(step.names.known), stages)
