"""Moves semi joins down, and adds those that shrink the input which a join builds into a table."""

from dataclasses import replace

from turbine.expr.node import COLUMN, column
from turbine.operators.join import KEEPS_RIGHT
from turbine.operators.pieces import spare_names
from turbine.planner.columns import References
from turbine.relational.normalising import substitute
from turbine.relational.plan import (
    Filter,
    Group,
    Join,
    JoinKey,
    Project,
    Relation,
    Shared,
    rebuild,
    steps_of,
)
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.rewrites.estimates import Estimates
from turbine.relational.rewrites.join_order import is_inner

# A right input is reduced if it has this many rows, and this many times those of the left.
ROWS_WORTH_REDUCING, _LEAST_RATIO = 50_000, 4
_MOST_MATCHED = 0.5  # and if at most this share of them has a match


def _is_filtering(step: Relation) -> bool:
    return isinstance(step, Join) and step.how in ("semi", "anti")


def push_down_semi_joins(plan: Relation) -> Relation:
    """Apply each semi or anti join before the joins and groupings that it would save work."""
    estimates = Estimates(plan)
    return rebuild(plan, lambda step: _sunk(step, estimates))


def _sunk(join: Relation, estimates: Estimates) -> Relation:
    if not (isinstance(join, Join) and _is_filtering(join)) or join.is_stream:
        return join
    if join.conditions or not join.keys or any(key.left.function != COLUMN for key in join.keys):
        return join  # these could fail on rows that a join drops
    step, nodes = join.left, [key.left for key in join.keys]
    if isinstance(step, Project | Group):
        made = step.keys if isinstance(step, Group) else step.columns
        passed = {name: node for name, node in made.items() if node.function == COLUMN}
        clashes = set(step.input.names.known).intersection(join.right.names.known)
        if clashes or not names_in(*nodes).issubset(passed):
            return join
        new = substitute(nodes, passed)
        keys = [key._replace(left=new[key.left]) for key in join.keys]
        below = replace(join, inputs=(step.input, join.right), keys=keys)
        if isinstance(step, Group) and estimates.rows(below) > estimates.rows(step.input) / 2:
            return join
        return step.with_inputs(_sunk(below, estimates))
    for port, side in enumerate(step.inputs if is_inner(step) else ()):
        if names_in(*nodes).issubset(side.names.known):
            below = join.with_inputs(side, join.right)
            # Of the two, the one that leaves fewer rows goes first.
            if estimates.rows(below) <= estimates.rows(step):
                inputs = [_sunk(below, estimates) if n == port else step.inputs[n] for n in (0, 1)]
                return step.with_inputs(*inputs)
    return join


def reduce_built_inputs(plan: Relation) -> Relation:
    """Where a join's right input is far the larger, filter it by the keys of the left one.

    The left input is computed first and kept. So the join builds a small table, and yet keeps the
    order of its rows.
    """
    steps = steps_of(plan)
    if not any(isinstance(step, Join) for step in steps):
        return plan
    estimates = Estimates(plan)
    spare = spare_names({name for step in steps for name in step.names.known}, "$key:")

    def reduce(join: Relation) -> Relation:
        if not isinstance(join, Join) or not join.keys or join.how in KEEPS_RIGHT:
            return join
        if join.is_stream or References(join.nodes).functions:
            return join
        # As a filter of the right rows that have a match, these need not be tried on each pair.
        tests_right = _is_filtering(join) and bool(join.conditions)
        tests_right = tests_right and names_in(*join.conditions).issubset(join.right.names.known)
        if not (tests_right or _is_lopsided(join, estimates)):
            return join
        left = join.left if isinstance(join.left, Shared) else Shared((join.left,))
        named = dict(zip(spare, join.keys, strict=False))
        wanted = Project((left,), {name: key.left for name, key in named.items()})
        keys = [JoinKey(key.right, column(name), key.nulls_equal) for name, key in named.items()]
        right = _sunk(Join((join.right, wanted), "semi", keys), estimates)
        if tests_right:
            return replace(join, inputs=(left, Filter((right,), join.conditions)), conditions=())
        return join.with_inputs(left, right)

    return rebuild(plan, reduce)


def _is_lopsided(join: Join, estimates: Estimates) -> bool:
    if not estimates.is_large:
        return False
    rows = estimates.rows(join.right)
    if rows < ROWS_WORTH_REDUCING or rows < _LEAST_RATIO * estimates.rows(join.left):
        return False
    keys = [key._replace(left=key.right, right=key.left) for key in join.keys]
    return estimates.matched_share(Join((join.right, join.left), "semi", keys)) <= _MOST_MATCHED
