"""Chooses the operators for a normalised plan, fusing projections and filters into the next one."""

import functools
from collections.abc import Iterable, Sequence

from turbine import dtypes
from turbine import functions as fn
from turbine.errors import ExpressionError
from turbine.expr import Expr
from turbine.expr.node import COLUMN, Node, column, literal
from turbine.functions.types.promotion import promote
from turbine.operators.aggregate import AggregateOperator
from turbine.operators.as_of import AsOfJoinOperator
from turbine.operators.base import Operator
from turbine.operators.changelog import ChangelogOperator
from turbine.operators.compute import ComputeOperator
from turbine.operators.gather import GatherOperator
from turbine.operators.join import HashJoinOperator, KeyColumns
from turbine.operators.lateral import JoinColumns, LateralJoinOperator
from turbine.operators.limit import KeepFirstOperator, KeepLastOperator, LimitOperator
from turbine.operators.pieces import OP, ROW, spare_names
from turbine.operators.retraction import RowNumberingOperator
from turbine.operators.sort import SortOperator
from turbine.operators.top_k import TopKOperator
from turbine.operators.union import UnionOperator
from turbine.operators.window.operator import WindowOperator
from turbine.planner.columns import References
from turbine.relational import plan
from turbine.relational.normalising import check_depth, columns_named, is_identity, substitute
from turbine.relational.pruning import required_columns
from turbine.relational.sources import RequiredColumns
from turbine.relational.stages import Apply, Read, Reuse, Stage
from turbine.relational.windows import arguments_of
from turbine.runtime.selection import MOST_TOP_ROWS, is_harmless
from turbine.udfs.tables.declared import Udtf


def lower(root: plan.Relation) -> Stage:
    """Return the physical plan for a logical one."""
    steps, required = plan.steps_of(root), required_columns(root)
    is_aggregated = any(isinstance(step, plan.Group) for step in steps)
    flows: dict[plan.Relation, _Flow] = {}
    for step in steps:
        if isinstance(step, plan.Scan):
            flows[step] = _scan(step, is_aggregated)
        else:
            flows[step] = _lower(step, [flows[each] for each in step.inputs], required[step])
    flow = flows[root]
    stage = flow.computed({name: flow.columns[name] for name in root.names.known}).stage
    check_depth(stage.depth)
    return stage


class _Flow:
    """A stage, and then the filter and the projection of its output that no operator has taken."""

    def __init__(
        self,
        stage: Stage,
        names: Iterable[str],
        columns: dict[str, Node] | None = None,
        where: Node | None = None,
    ) -> None:
        self.stage, self.names, self.where = stage, list(names), where  # the names are the stage's
        self.columns = columns_named(self.names) if columns is None else columns

    def then(self, operator: Operator, names: Iterable[str] | None = None) -> "_Flow":
        """Apply an operator to the stage's output. By default it keeps that output's columns."""
        return _Flow(Apply(operator, self.stage), self.names if names is None else names)

    def projected(self, columns: dict[str, Node]) -> "_Flow":
        return _Flow(self.stage, self.names, columns, self.where)

    def showing(self, step: plan.Relation) -> "_Flow":
        """Hide the columns that were computed only as an operator's arguments."""
        names = set(step.names.known)
        return self.projected({name: v for name, v in self.columns.items() if name in names})

    def used(self, wanted: RequiredColumns) -> dict[str, Node]:
        return {name: node for name, node in self.columns.items() if wanted.has(name)}

    def computed(self, columns: dict[str, Node], *, is_limited: bool = False) -> "_Flow":
        """Add an operator that filters and computes these columns, unless it would do nothing."""
        if not self.where and is_identity(columns, self.names):
            return _Flow(self.stage, self.names)
        columns = columns or {ROW: literal(None)}
        return self.then(ComputeOperator(columns, self.where, is_limited=is_limited), columns)

    def with_arguments(
        self, kept: dict[str, Node], nodes: Iterable[Node], taken: Iterable[str] = ()
    ) -> tuple["_Flow", dict[Node, str]]:
        """Compute the `kept` columns and an operator's arguments, and say what those are called.

        No argument is given one of the `taken` names, unless it is a kept column.
        """
        names = {node: name for name, node in kept.items()}
        taken = {*taken, *kept}
        spare = spare_names({*taken, *self.names})
        # Many nodes may stand for one column of the input, which must still get one name.
        shown = {v.options["name"]: name for name, v in kept.items() if v.function == COLUMN}
        for node in nodes:
            if node.function == COLUMN:
                own = node.options["name"]
                names.setdefault(node, shown.setdefault(own, next(spare) if own in taken else own))
            elif node not in names:
                names[node] = next(spare)
        return self.computed(kept | {name: node for node, name in names.items()}), names


def _scan(scan: plan.Scan, is_aggregated: bool) -> _Flow:
    assert scan.opened is not None
    flow = _Flow(Read(scan.source, scan.opened), scan.names.known)
    if not (scan.has_changes and is_aggregated):
        return flow
    if ROW in flow.names:
        raise ExpressionError(f"the name {ROW!r} is reserved in a stream; rename yours")
    return flow.then(RowNumberingOperator(), [*flow.names, ROW])


def _lower(step: plan.Relation, inputs: list[_Flow], wanted: RequiredColumns) -> _Flow:
    flow = inputs[0]
    match step:
        case plan.Join():
            return _join(step, inputs, wanted)
        case plan.AsOfJoin():
            return _as_of_join(step, inputs, wanted)
        case plan.Union():
            return _union(inputs, [name for name in step.names.known if wanted.has(name)])
        case plan.Project():
            used = {name: node for name, node in step.columns.items() if wanted.has(name)}
            new = substitute(list(used.values()), flow.columns)
            hidden = {ROW: flow.columns[ROW]} if step.has_changes and ROW in flow.columns else {}
            return flow.projected({name: new[node] for name, node in used.items()} | hidden)
    match step.with_nodes(substitute(step.nodes, flow.columns)):
        case plan.Filter(conditions=conditions):
            where = in_turn([*filter(None, [flow.where]), *conditions])
            return _Flow(flow.stage, flow.names, flow.columns, where)
        case plan.Group(keys=keys, values=values) if step.is_stream:
            changes = ChangelogOperator(keys, values, flow.where, retracts=step.input.has_changes)
            return flow.then(changes, [*keys, *values, OP, ROW])
        case plan.Group(keys=keys, values=values, first=first):
            return flow.then(AggregateOperator(keys, values, flow.where, first), [*keys, *values])
        case plan.Sort(limit=int(limit)) as sort if 0 < limit <= MOST_TOP_ROWS:
            return _top_k(sort, limit, flow, wanted).showing(step)
        case plan.Sort(keys=keys, limit=limit) as sort:
            flow, names = flow.with_arguments(flow.used(wanted), sort.nodes)
            flow = flow.then(SortOperator([(names[key], down) for key, down in keys], limit))
            return flow.showing(step)
        case plan.Limit(count=count, offset=offset):
            if flow.where:
                flow = flow.computed(flow.used(wanted), is_limited=True)
            return flow.then(LimitOperator(count, offset)).projected(flow.columns)
        case plan.KeepFirst() | plan.KeepLast() as keep:
            flow, names = flow.with_arguments(flow.used(wanted), keep.keys)
            by = list(dict.fromkeys(names[key] for key in keep.keys))
            if isinstance(keep, plan.KeepLast):
                return flow.then(KeepLastOperator(by)).showing(step)
            return flow.then(KeepFirstOperator(by, keep.count, keep.offset)).showing(step)
        case plan.LateralJoin() as lateral:
            return _lateral_join(lateral, flow, wanted)
        case plan.Window() as window:
            return _window(window, flow, wanted)
        case plan.Compact():
            return _compacted(flow, flow.used(wanted))
        case plan.Shared():
            flow = flow.computed(flow.used(wanted))
            return _Flow(Reuse(flow.stage), flow.names)
    raise AssertionError(f"no operator runs a {type(step).__name__}")


def _compacted(flow: _Flow, columns: dict[str, Node]) -> _Flow:
    """Apply a flow's filter, and leave its projection to the next operator."""
    used = References(columns.values())
    if not (flow.where and used.columns):
        return flow.computed(columns)
    names = list(dict.fromkeys(each.name for each in used.columns))
    return flow.then(GatherOperator(flow.where, names), names).projected(columns)


def in_turn(conditions: Sequence[Node]) -> Node:
    """Combine conditions so that a row which one drops cannot fail in a later one."""
    return functools.reduce(lambda a, b: (fn.if_null(Expr(a), False) & Expr(b)).node, conditions)


def _top_k(sort: plan.Sort, limit: int, flow: _Flow, wanted: RequiredColumns) -> _Flow:
    """Where possible, filter within the top-k, and compute columns only for the rows it keeps."""
    used = flow.used(wanted)
    if (
        all(key.function == COLUMN for key in sort.nodes)
        and not References(used.values()).functions
        and (flow.where is None or is_harmless(flow.where, flow.stage.schema))
    ):
        keys = [(key.options["name"], down) for key, down in sort.keys]
        return flow.then(TopKOperator(keys, limit, flow.where)).projected(used)
    flow, names = flow.with_arguments(used, sort.nodes)
    return flow.then(TopKOperator([(names[key], down) for key, down in sort.keys], limit))


def _join(join: plan.Join, inputs: list[_Flow], wanted: RequiredColumns) -> _Flow:
    tested = {each.name for each in References(join.conditions).columns}
    stages, keys, outputs = [], [], []
    for port, (flow, side) in enumerate(zip(inputs, join.inputs, strict=True)):
        own = [name for name in side.names.known if name in flow.columns]
        outputs.append([name for name in own if wanted.has(name) and name in join.names.known])
        kept = {name: flow.columns[name] for name in own if name in tested or name in outputs[-1]}
        nodes = [key.right if port else key.left for key in join.keys]
        new = substitute(nodes, flow.columns)
        flow, names = flow.with_arguments(kept, (new[node] for node in nodes), taken=tested)
        stages.append(flow.stage)
        keys.append([names[new[node]] for node in nodes])
    pairs = list(map(KeyColumns, *keys, (key.nulls_equal for key in join.keys)))
    condition = in_turn(join.conditions) if join.conditions else None
    operator = HashJoinOperator(join.how, pairs, condition, (outputs[0], outputs[1]))
    return _Flow(Apply(operator, *stages), [*outputs[0], *outputs[1]] or [ROW])


def _as_of_join(join: plan.AsOfJoin, inputs: list[_Flow], wanted: RequiredColumns) -> _Flow:
    stages, arguments, outputs = [], [], []
    for port, (flow, side) in enumerate(zip(inputs, join.inputs, strict=True)):
        kept = {name: node for name, node in flow.used(wanted).items() if name in side.names.known}
        nodes = [key.right if port else key.left for key in (join.times, *join.keys)]
        new = substitute(nodes, flow.columns)
        flow, names = flow.with_arguments(kept, (new[node] for node in nodes))
        stages.append(flow.stage)
        arguments.append([names[new[node]] for node in nodes])
        outputs.append(list(kept))
    times, *pairs = zip(*arguments, strict=True)
    keys = [KeyColumns(a, b, key.nulls_equal) for (a, b), key in zip(pairs, join.keys, strict=True)]
    operator = AsOfJoinOperator(times, keys, join.matching, (outputs[0], outputs[1]))
    return _Flow(Apply(operator, *stages), [*outputs[0], *outputs[1]] or [ROW])


def _union(inputs: list[_Flow], names: list[str]) -> _Flow:
    """Concatenate inputs, after casting each column to the type that `coalesce` would give it."""
    flows = [flow.computed({name: flow.columns[name] for name in names}) for flow in inputs]
    casts = {}
    for name in names:
        types = [flow.stage.schema.field(name).type for flow in flows]
        if any(each != types[0] for each in types):
            casts[name] = fn.cast(Expr(column(name)), _common_type(name, types)).node
    stages = [flow.computed(flow.columns | casts).stage for flow in flows]
    return _Flow(Apply(UnionOperator(len(stages)), *stages), flows[0].names)


def _common_type(name: str, types: list[dtypes.DType]) -> dtypes.DType:
    common = dtypes.NULL
    for each in map(dtypes.logical, types):
        if (wider := promote(common, each)) is None:
            raise ExpressionError(
                f"the column {name!r} is {dtypes.name(common)} in one input and "
                f"{dtypes.name(each)} in another; cast one of them"
            )
        common = wider
    return common


def _window(window: plan.Window, flow: _Flow, wanted: RequiredColumns) -> _Flow:
    if not window.calls:
        return flow
    arguments = {name: arguments_of(call) for name, call in window.calls.items()}
    nodes = [*window.ordering.nodes, *(n for each in arguments.values() for n in each.values())]
    flow, names = flow.with_arguments(flow.used(wanted), nodes, taken=window.calls)
    new = {node: column(name) for node, name in names.items()}
    calls = {}
    for name, call in window.calls.items():
        computed = {node: new[value] for node, value in arguments[name].items()}
        calls[name] = call.with_nodes({node: computed.get(node, node) for node in call.nodes})
    operator = WindowOperator(window.ordering.with_nodes(new), calls, window.limit)
    return flow.then(operator, [*flow.names, *calls]).showing(window)


def _lateral_join(join: plan.LateralJoin, flow: _Flow, wanted: RequiredColumns) -> _Flow:
    kept = flow.used(wanted) if join.keeps_others else {}
    kept = {name: node for name, node in kept.items() if name in join.input.names.known}
    if join.args is None:  # the row's columns are passed as one struct
        flow = flow.computed({name: flow.columns[name] for name in join.input.names.known})
        roles = JoinColumns([], None, join.keywords, None, is_sorted=False)
    else:
        flow, names = flow.with_arguments(kept, join.nodes)
        keys = None
        if join.partition_by is not None:
            keys = list(dict.fromkeys(names[key] for key in join.partition_by))
        order = [(key, False) for key in keys or ()]
        order += ((names[key], descending) for key, descending in join.order_by)
        needs_order = bool(join.order_by) or isinstance(join.function, Udtf)
        if is_sorted := bool(order) and not join.is_stream and needs_order:
            flow = flow.then(SortOperator(order, None))
        args = [names[node] for node in join.args]
        roles = JoinColumns(list(kept), args, join.keywords, keys, is_sorted)
    operator = LateralJoinOperator(
        join.function, join.columns, roles, keeps_all=join.keeps_all_rows
    )
    return flow.then(operator, [*kept, *join.columns])
