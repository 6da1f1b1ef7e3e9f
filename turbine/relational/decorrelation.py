"""Joins a relation with a subquery that reads its columns, without running that for each row.

The *domain* is the distinct values of those columns. The subquery is rewritten to give its result
for every row of the domain at once, and is then joined back on the domain's columns. The method is
that of Neumann and Kemper's "Unnesting Arbitrary Queries".
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from turbine import aggregates as agg
from turbine import functions as fn
from turbine.expr.node import COLUMN, Node, column, literal, replace_nodes
from turbine.operators.join import KEEPS_RIGHT, JoinKind
from turbine.operators.pieces import spare_names
from turbine.relational import plan
from turbine.relational.checks import checked
from turbine.relational.normalising import columns_named
from turbine.relational.plan import Join, JoinKey, Project, Relation
from turbine.relational.rewrites.conditions import as_key, names_in, terms


def distinct(rows: Relation, columns: Mapping[str, Node]) -> Relation:
    """Return the distinct values of some expressions, in no particular order."""
    # A grouping needs an aggregate. This one never changes, so a stream emits no updates for it.
    groups = plan.Group((rows,), columns, {next(spare_names(columns)): agg.AnyTrue(True)})
    return Project((checked(groups),), columns_named(columns))


def dependent_join(
    left: Relation,
    right: Relation,
    correlation: Mapping[str, Node],
    how: JoinKind,
    keys: Sequence[JoinKey] = (),
    conditions: Sequence[Node] = (),
) -> Relation:
    """Join two relations. The right one may read the left's expressions in `correlation`."""
    is_exists = how in ("semi", "anti") and not keys and not conditions
    if is_exists and correlation and (found := _as_conditions(right, correlation, left)):
        right, conditions = found
    elif correlation:
        right = _for_each(distinct(left, correlation), right)
        right, renamed = _set_apart(right, list(correlation), left)
        keys = [*keys, *(JoinKey(correlation[n], node, True) for n, node in renamed.items())]
    return checked(Join((left, right), how, keys, conditions))


def _as_conditions(
    subquery: Relation, correlation: Mapping[str, Node], left: Relation
) -> tuple[Relation, list[Node]] | None:
    """Split the subquery of an EXISTS into rows and a join's conditions, which need no domain.

    That is done if it reads the enclosing query only in equalities of its last filter. With other
    conditions the domain is faster, as a join would try them on every pair of equal keys.
    """
    conditions: list[Node] = []
    while isinstance(subquery, Project):
        subquery = subquery.input
    while isinstance(subquery, plan.Filter):
        conditions = [*subquery.conditions, *conditions]
        subquery = subquery.input
    if any(correlation.keys() & names_in(*step.nodes) for step in plan.steps_of(subquery)):
        return None
    own = names_in(*conditions) - correlation.keys()
    for term in (term for condition in conditions for term in terms(condition)):
        if correlation.keys() & names_in(term) and not as_key(term, correlation, own):
            return None
    if not conditions or any(node.function != COLUMN for node in correlation.values()):
        return None
    spare = spare_names({*left.names.known, *own}, "$inner:")
    new_names = dict(zip(sorted(own), spare, strict=False))
    rows = Project((subquery,), {new: column(old) for old, new in new_names.items()})
    columns = {old: column(new) for old, new in new_names.items()} | dict(correlation)
    new = replace_nodes(
        conditions, lambda node: columns[node.options["name"]] if node.function == COLUMN else None
    )
    return rows, [new[each] for each in conditions]


def _set_apart(
    right: Relation, names: Sequence[str], left: Relation
) -> tuple[Relation, dict[str, Node]]:
    """Rename some columns so that another relation lacks them, and return their new nodes."""
    spare = spare_names({*left.names.known, *right.names.known}, "$domain:")
    new_names = dict(zip(names, spare, strict=False))
    columns = {new_names.get(name, name): column(name) for name in right.names.known}
    return Project((right,), columns), {old: column(new) for old, new in new_names.items()}


def _for_each(domain: Relation, subquery: Relation) -> Relation:
    """Return a subquery's rows for each row of a domain, with that row's columns beside them."""
    names = domain.names.known
    rewritten: dict[Relation, Relation] = {}

    def with_domain(step: Relation) -> Relation:
        return rewritten.get(step) or Join((step, domain), "inner")

    for step in plan.steps_of(subquery):
        if isinstance(step, Join) and (step.right in rewritten or step.how in KEEPS_RIGHT):
            if rewritten.keys() & step.inputs or names_in(*step.nodes).intersection(names):
                rewritten[step] = _join_of_both(step, names, map(with_domain, step.inputs))
        elif rewritten.keys() & step.inputs or names_in(*step.nodes).intersection(names):
            if isinstance(step, Join):
                inputs = with_domain(step.left), step.right
                rewritten[step] = _without_outer_keys(step, names).with_inputs(*inputs)
            else:
                rewritten[step] = _per_row(step.with_inputs(*map(with_domain, step.inputs)), domain)
    return with_domain(subquery)


def _without_outer_keys(join: Join, names: Sequence[str]) -> Join:
    """Make conditions of the keys whose right operand reads the domain, which is on the left."""
    outer = [key for key in join.keys if names_in(key.right).intersection(names)]
    conditions = [*join.conditions, *(Node("equal", (key.left, key.right)) for key in outer)]
    return replace(join, keys=[key for key in join.keys if key not in outer], conditions=conditions)


def _join_of_both(join: Join, names: Sequence[str], inputs: Iterator[Relation]) -> Relation:
    """Join two inputs that both have the domain's columns, within each row of the domain."""
    left, right = inputs
    right, renamed = _set_apart(right, names, left)
    join = _without_outer_keys(join, names)
    keys = [*join.keys, *(JoinKey(column(name), node, True) for name, node in renamed.items())]
    joined = replace(join, inputs=(left, right), keys=keys)
    if join.how not in KEEPS_RIGHT:
        return joined
    either = {name: fn.coalesce(fn.col(name), fn.Expr(node)).node for name, node in renamed.items()}
    return Project((joined,), either, keeps_others=True)


def _per_row(step: Relation, domain: Relation) -> Relation:
    """Make a step whose inputs have the domain's columns work on each domain row separately."""
    columns = columns_named(domain.names.known)
    match step:
        case Project():
            return replace(step, columns={**step.columns, **columns})
        case plan.Group() if step.keys:
            return replace(step, keys={**step.keys, **columns})
        case plan.Group():
            return _aggregate_each(step, domain)
        case plan.Limit():
            return plan.KeepFirst(step.inputs, list(columns.values()), step.count, step.offset)
        case plan.KeepFirst() | plan.KeepLast():
            return replace(step, keys=[*step.keys, *columns.values()])
        case plan.AsOfJoin():
            right, renamed = _set_apart(step.inputs[1], list(columns), step.input)
            keys = [JoinKey(column(name), node, True) for name, node in renamed.items()]
            return replace(step, inputs=(step.input, right), keys=[*step.keys, *keys])
        case plan.Window(ordering=ordering):
            within = [*ordering.partition_by, *columns.values()]
            return replace(step, ordering=ordering._replace(partition_by=within))
        case plan.LateralJoin():
            return replace(step, keeps_others=True)
    assert isinstance(step, plan.Filter | plan.Sort | plan.Union)
    return step


def _aggregate_each(group: plan.Group, domain: Relation) -> Relation:
    """Aggregate with no key for each row of a domain, even for one that has no input rows.

    Each row of the domain is added to the input, to make its group, and the aggregates skip it.
    """
    keys = columns_named(domain.names.known)
    arguments = sorted(names_in(*group.nodes) - keys.keys())
    is_input = next(spare_names(arguments))
    rows = Project(group.inputs, keys | columns_named(arguments) | {is_input: literal(True)})
    blanks = dict.fromkeys(arguments, literal(None)) | {is_input: literal(False)}
    both = plan.Union((rows, Project((domain,), keys | blanks)))
    values = {name: value.filtered(column(is_input)) for name, value in group.values.items()}
    return plan.Group((both,), keys, values)
