"""Gives an aggregation less to do for each row, and fewer groups to finish."""

import collections
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from turbine import aggregates as agg
from turbine import dtypes
from turbine import functions as fn
from turbine.aggregates import Aggregate
from turbine.expr import Expr
from turbine.expr.node import CALL, COLUMN, LITERAL, Node, column, walk
from turbine.operators.aggregate import FirstGroups
from turbine.operators.pieces import spare_names
from turbine.relational.normalising import columns_named, substitute
from turbine.relational.plan import Filter, Group, Limit, Project, Relation, Scan, Sort, rebuild
from turbine.relational.rewrites.columns import type_of_node
from turbine.relational.rewrites.conditions import names_in
from turbine.relational.rewrites.constants import with_fixed_type

_FEWEST_SHIFTED_SUMS = 3  # fewer cost no more than the sum and the extremes that would replace them


def _each_group(plan: Relation, change: Callable[[Group], Relation]) -> Relation:
    return rebuild(
        plan, lambda step: change(step) if isinstance(step, Group) and not step.is_stream else step
    )


def _type_in_source(step: Relation, node: Node) -> pa.DataType:
    """Return the type of an expression that is just a source's column, or else the null type."""
    while node.function == COLUMN:
        name = node.options["name"]
        if isinstance(step, Scan) and step.opened:
            return step.opened.schema.field(name).type
        if isinstance(step, Project):
            node = step.columns[name]
        elif not isinstance(step, Filter | Limit | Sort):
            break
        step = step.input
    return dtypes.NULL


def _showing(original: Group, rows: Relation, computed: dict[str, Node]) -> Relation:
    """Return the columns of a grouping, given a simpler one and formulas for those it lacks."""
    return Project((rows,), columns_named(original.names.known) | computed)


def drop_dependent_keys(plan: Relation) -> Relation:
    """Compute a key that follows from the others once for each group, as in `GROUP BY x, x + 1`."""

    def change(group: Group) -> Relation:
        # Floats are no basis, as a function can tell the two zeros apart and a key cannot.
        basis = {
            node.options["name"]: column(name)
            for name, node in group.keys.items()
            if _is_exact(_type_in_source(group.input, node))
        }
        dependent = {
            name: with_fixed_type(node, group.input)
            for name, node in group.keys.items()
            if basis
            and node.function != COLUMN
            and names_in(node) <= basis.keys()
            and not any(each.function == CALL for each in walk([node]))
            and not _may_hold_floats(type_of_node(group.input, node))
        }
        if not dependent:
            return group
        new = substitute(list(dependent.values()), basis)
        keys = {name: node for name, node in group.keys.items() if name not in dependent}
        computed = {name: new[node] for name, node in dependent.items()}
        return _showing(group, replace(group, keys=keys), computed)

    return _each_group(plan, change)


def _may_hold_floats(dtype: pa.DataType) -> bool:
    """Return whether grouping may change a key of this type, as it makes -0.0 into 0.0."""
    return bool(dtypes.is_float(dtype) or pa.types.is_nested(dtype))


def _is_exact(dtype: pa.DataType) -> bool:
    return pa.types.is_integer(dtype) or dtype in (dtypes.STR, pa.large_string(), pa.string_view())


class _ShiftedSum(NamedTuple):
    """A sum of a column of small integers, to each of which a constant is added."""

    name: str  # of the column
    shift: int
    term: Node  # the expression that is summed


def _as_shifted_sum(value: Aggregate, rows: Relation) -> _ShiftedSum | None:
    if type(value) is not agg.Sum or value.where is not None:
        return None
    (term,) = value.args
    if term.function not in ("add", "subtract") or len(term.args) != 2:
        return None
    x, constant = term.args
    if constant.function != LITERAL or constant.options["dtype"] is not None:
        return None
    shift = constant.options["value"]
    is_small = type(shift) is int and abs(shift) < 2**31
    if not is_small or _type_in_source(rows, x) not in (dtypes.I8, dtypes.I16, dtypes.I32):
        return None
    return _ShiftedSum(x.options["name"], shift if term.function == "add" else -shift, term)


def factor_sums(plan: Relation) -> Relation:
    """Compute many sums like `sum(x + 1)` from one sum and one count."""

    def change(group: Group) -> Relation:
        found = {name: _as_shifted_sum(value, group.input) for name, value in group.values.items()}
        uses = collections.Counter(each.name for each in found.values() if each)
        sums = {n: s for n, s in found.items() if s and uses[s.name] >= _FEWEST_SHIFTED_SUMS}
        if not sums:
            return group
        values = {name: value for name, value in group.values.items() if name not in sums}
        spare, names = spare_names(group.names.known), dict[tuple[type, str], str]()

        def result(kind: type[Aggregate], of: str) -> Expr:
            if (kind, of) not in names:
                values[names.setdefault((kind, of), next(spare))] = kind(fn.col(of))
            return fn.col(names[kind, of])

        def formula(name: str, shift: int, term: Node) -> Node:
            # Some row's term overflows only if that of the extreme does, so computing that one
            # keeps the error.
            extreme = result(agg.Max if shift > 0 else agg.Min, name)
            furthest = Expr(replace(term, args=(extreme.node, term.args[1])))
            total = result(agg.Sum, name) + result(agg.Count, name) * shift
            return fn.when(fn.is_not_null(furthest)).then(total).node

        computed = {name: formula(*each) for name, each in sums.items()}
        return _showing(group, replace(group, values=values), computed)

    return _each_group(plan, change)


def group_to_count_distinct(plan: Relation) -> Relation:
    """Count the distinct values of a whole column by grouping, which holds each of them once."""

    def change(group: Group) -> Relation:
        (name, value), *others = group.values.items()
        if group.keys or others or type(value) is not agg.CountDistinct or value.where:
            return group
        if not _is_exact(_type_in_source(group.input, value.args[0])):
            return group
        distinct = replace(group, keys={"value": value.args[0]}, values={"rows": agg.Count()})
        return Group((distinct,), {}, {name: agg.Count(fn.col("value"))})

    return _each_group(plan, change)


def limit_groups(plan: Relation) -> Relation:
    """Tell an aggregation which of its groups a later limit keeps, so that it finishes no more."""

    def change(step: Relation) -> Relation:
        if isinstance(step, Limit):
            keys, count = [], step.offset + step.count
        elif isinstance(step, Sort) and step.limit is not None:
            keys, count = list(step.keys), step.limit
        else:
            return step
        project = step.input if isinstance(step.input, Project) else None
        group = (project or step).input
        if not isinstance(group, Group) or group.is_stream or not group.keys:
            return step
        if project:
            new = substitute([node for node, _ in keys], project.columns)
            keys = [(new[node], descending) for node, descending in keys]
        if any(node.function != COLUMN for node, _ in keys):
            return step
        order = tuple((node.options["name"], descending) for node, descending in keys)
        limited = replace(group, first=FirstGroups(order, count))
        return step.with_inputs(project.with_inputs(limited) if project else limited)

    return rebuild(plan, change)
